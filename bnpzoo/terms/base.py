"""What every term shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._common import Array, Formula, Tensor, Theta, batches, changed, declared
from ..data.columns import Column, Reader, nested
from ..hyperpriors import Hyper, LogNormal, check_spec, chosen
from ..priors.process import MarkovPrior, Scales

EQUAL_VARIANCES = 8  # the branch of stan/functions/spectrum.stan in which each is cell_j scale^2


class Context(NamedTuple):
    """What the choice of a term's basis may know of the rest of its model."""

    rows: int
    additive: bool  # whether the model has curves along several columns
    intercept: bool


class Sizes(NamedTuple):
    """Planning doubles a basis from `first`, until that changes nothing or would pass `most`."""

    first: int = 0
    most: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """An addend of the predictor: flat(t) beta + features(t) coef, for each level of its factor.

    beta is flat, and coef_j ~ N(0, variance_j). t is the field `x` rescaled to [0, 1]. The factor
    is the field `group` or `by`. A subclass declares the fields that it has, and `features`.
    """

    name: str | None = field(default=None, kw_only=True)
    prefix: str = field(default="", init=False)  # of its hyperparameters' names
    block: Any = field(default=None, init=False)  # its basis, once that is planned
    role: ClassVar[str] = "term"  # its name in plain programs
    reference: ClassVar[bool] = False  # whether the first level of its factor is held at zero

    def __post_init__(self) -> None:
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise ValueError(f"a term's name must be text, not {self.name!r}")
        own = [name for name in ("scale", "length") if hasattr(self, name)]
        vars(self).update({name: check_spec(name, getattr(self, name)) for name in own})

    def __getstate__(self) -> dict[str, Any]:
        return declared(self)

    def __repr__(self) -> str:
        given = [vars(self).get(name) for name in ("x", "column", "group", "by")]
        names = [c for own in given for c in (own if isinstance(own, tuple) else [own])]
        shown = [repr(c) for c in names if isinstance(c, str | Column)]
        return f"{type(self).__name__}({', '.join(shown)})"

    # Columns

    def bind(self, reader: Reader) -> Self:
        """The term with its columns read."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        read: dict[str, Any] = {"x": reader.points("x", given["x"])} if "x" in given else {}
        for name in filter(given.__contains__, ("by", "within", "group")):
            read[name] = reader.read(name, given[name], "labels")
        return changed(self, **read)

    def with_columns(self, columns: dict[str, Column]) -> Self:
        """The term on other versions of its columns, by key. A group is then nested, if asked."""
        fields = declared(self).items()
        own: dict[str, Any] = {k: columns[c.key] for k, c in fields if isinstance(c, Column)}
        if self.along:
            own["x"] = tuple(columns[c.key] for c in self.along)
        if "within" in own:
            own |= {"group": nested(own["within"], own["group"]), "within": None}
        return changed(self, **own)

    @property
    def along(self) -> tuple[Column, ...]:
        """Its columns of numbers or dates."""
        x = vars(self).get("x")
        return x if isinstance(x, tuple) and isinstance(x[0], Column) else ()

    @property
    def factor(self) -> Column | None:
        given = (vars(self).get(name) for name in ("group", "by"))
        return next((c for c in given if isinstance(c, Column)), None)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.along if self.factor is None else (*self.along, self.factor)

    @property
    def pooled(self) -> bool:
        """Whether its levels are exchangeable groups, of which there may be unseen ones."""
        return "group" in vars(self)

    @property
    def levels(self) -> int:
        return 1 if self.factor is None else len(self.factor.levels or ())

    @cached_property
    def x_values(self) -> Array:
        values = [c.values for c in self.along]
        return values[0] if len(values) == 1 else np.column_stack(values)

    @cached_property
    def origin(self) -> Any:
        starts = [c.interval[0] for c in self.along] or [0.0]
        return starts[0] if len(starts) == 1 else np.array(starts)

    @cached_property
    def span(self) -> Any:
        spans = [c.interval[1] - c.interval[0] for c in self.along] or [1.0]
        return spans[0] if len(spans) == 1 else np.array(spans)

    def time(self, x: Array) -> Array:
        return (x - self.origin) / self.span

    # The prior

    def flat(self, t: Array, deriv: int) -> Array:
        """The columns whose coefficients are flat, or a derivative of them in t."""
        return np.empty((len(t), 0))

    def features(self, t: Array, deriv: int) -> Array:
        """The columns whose coefficients have a prior, or a derivative of them in t."""
        return np.empty((len(t), 0)) if self.block is None else self.block.features(t, deriv)

    @property
    def hyper_names(self) -> tuple[str, ...]:
        return tuple(name for name in ("length", "scale") if hasattr(self, name))

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        """One for each of `hyper_names`. By default, a `scale` in the units of y."""
        prior = chosen(vars(self).get("scale"), LogNormal(np.log(data.size / 2), 1.5))
        high = 1e7 * max(data.size, data.noise)
        return (Hyper("scale", prior, 1e-3 * data.noise, high, amplitude=True),)

    def variance(self, xp: Any, theta: Theta) -> Tensor:
        """Of each feature's coefficient, with NumPy or PyTensor as `xp`."""
        return theta["scale"] ** 2 * np.ones(self.size)

    def stan(self) -> dict[str, Any]:
        """The same for `basis_variance` in stan/functions/spectrum.stan."""
        return {"kind": EQUAL_VARIANCES, "omega": np.zeros(self.size), "cell": np.ones(self.size)}

    def formula(self) -> Formula | None:
        """For plain programs: a function of its constants and `hyper_names` that gives the sds.

        With none, they learn only `scale`, and hold the rest at their most probable values.
        """
        return None

    def own(self, theta: Theta) -> Theta:
        """Its hyperparameters, without their prefix."""
        return {name: theta[self.prefix + name] for name in self.hyper_names}

    def describe(self) -> str:
        return repr(self)

    def check_derivative(self, deriv: int) -> None:
        """Refuse a derivative that its paths lack."""

    def check_reach(self, x: Array) -> None:
        reach = getattr(self.block, "reach", np.inf)
        if reach < np.inf and np.abs(self.time(x) - 0.5).max() > 0.5 + reach + 1e-9:
            raise ValueError(
                f"this model's basis reaches only {reach:.0%} of the data's range beyond its ends; "
                "a lone priors.IntegratedBM() or priors.Matern() extrapolates to any distance"
            )

    # Planning

    @property
    def markov(self) -> MarkovPrior | None:
        """Its prior, if a filter can run on that."""
        return None

    @property
    def in_sums(self) -> bool:
        """Whether the filter for sums of terms can run on its prior."""
        return False

    @property
    def rotates(self) -> bool:
        """Whether it needs the solver for features that share one variance."""
        return False

    def sizes(self, context: Context) -> Sizes:
        return Sizes()

    def plan(self, size: int, context: Context) -> Any:
        """Its `block` at this size."""
        return None

    @cached_property
    def size(self) -> int:
        """The number of features at each level."""
        if hasattr(self.block, "omega"):
            return len(self.block.omega)
        return self.features(self._somewhere, 0).shape[1]

    @cached_property
    def flat_size(self) -> int:
        return self.flat(self._somewhere, 0).shape[1]

    @property
    def _somewhere(self) -> Array:
        return np.zeros((1, 2) if len(self.along) > 1 else 1)

    @cached_property
    def mean_flat(self) -> Array:
        return self._mean(self.flat)

    @cached_property
    def mean_features(self) -> Array:
        return self._mean(self.features)

    def _mean(self, columns: Callable[[Array, int], Array]) -> Array:
        """Over the data's x."""
        x, weight = self.quadrature
        return np.sum([weight[k] @ columns(self.time(x[k]), 0) for k in batches(len(x), 4096)], 0)

    @property
    def quadrature(self) -> tuple[Array, Array]:
        if len(self.along) == 1:
            return self.along[0].quadrature
        return self.x_values, np.full(len(self.x_values), 1 / len(self.x_values))
