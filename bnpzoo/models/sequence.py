"""White noise and diagonal inverse problems: obs_i ~ N(kappa_i f_i, 1 / precision).

See solvers/sequence.py.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._common import Array
from ..bases import Cosine
from ..bases.base import Orthonormal
from ..data.axis import Axis
from ..data.columns import label
from ..data.inputs import frozen, numbers, positive, same_length
from ..hyperpriors import Hyper, Spec, check_spec
from ..operators import Operator
from ..planning.gridded import Gridded, place, transform
from ..planning.sequence import SPECIAL, SequencePlan, SequenceProblem
from ..priors.series import SeriesPrior, Sobolev
from ..programs.plain.program import Plain
from ..programs.plain.sequence import sequence
from ..solvers.sequence import Sequence
from ..terms.contrast import Contrast
from .base import Domain, Model


def _basis_for(operator: Operator | None, basis: Any) -> Orthonormal:
    if operator is not None and not isinstance(operator, Operator):
        raise TypeError(
            f"operator must be one of bnpzoo.operators, such as Volterra(), not {operator!r}"
        )
    own = operator.basis if operator else None
    if own and basis not in (None, own):
        raise ValueError(f"{type(operator).__name__} is diagonal only in its own basis, {own}")
    if not isinstance(chosen := own or basis or Cosine(), Orthonormal):
        raise TypeError(f"basis must be Cosine(), Sine(), Fourier() or Wavelets(), not {basis!r}")
    return chosen


@dataclass(frozen=True, eq=False, repr=False)
class SequenceModel(Model):
    obs: Any
    precision: Any
    basis: Any = field(default=None, kw_only=True)
    gridded: Gridded | None = field(default=None, kw_only=True)  # set by `from_grid`
    x_axis: Axis = field(default=Axis(), init=False)
    names: tuple[str, str] = field(default=("x", "y"), init=False)

    def __post_init__(self) -> None:
        operator = self._operator
        self._set(obs=frozen(numbers("obs", self.obs)), basis=_basis_for(operator, self.basis))
        if not len(self.obs):
            raise ValueError("obs is empty")
        if not self.gridded:
            self._set(precision=positive("precision", self.precision))
        if not isinstance(self._prior, SeriesPrior):
            raise TypeError(
                f"prior must be a series prior such as priors.Sobolev(), not {self._prior!r}"
            )
        if operator:
            self._set(operator=operator.tabulated(len(self.obs), np.ptp(self.interval)))
        self.solver  # noqa: B018 - it costs nothing to make, and checks the prior against the data

    @property
    def _operator(self) -> Operator | None:
        return getattr(self, "operator", None)

    @property
    def _prior(self) -> Any:
        return self.prior  # type: ignore[attr-defined]

    @classmethod
    def from_grid(
        cls,
        x: Any,
        y: Any,
        sigma: Spec = None,
        *,
        interval: tuple[float, float] | None = None,
        time_unit: str | None = None,
        **options: Any,
    ) -> Self:
        """The model for values y at evenly spaced x, in any order, with noise sd `sigma`.

        `interval` is where the function lives. It matters at ends where the basis vanishes, and
        is (0, 1) there by default. Other arguments are the class's own.
        """
        axis, sigma, operator = (
            Axis.of(x, time_unit),
            check_spec("sigma", sigma),
            options.get("operator"),
        )
        t, values = frozen(axis.encode("x", x, missing=True)), frozen(numbers("y", y, missing=True))
        same_length(x=t, y=values)
        if np.isnan(t + values).any():
            raise ValueError(
                "a grid can have no missing values; GPRegression and LinearInverse drop them"
            )
        if len(t) < 4:
            raise ValueError(f"too few points: x and y have {len(t)}, and 4 are needed")
        if np.ptp(values) == 0 and not isinstance(sigma, float):
            raise ValueError("y is constant, so its noise cannot be learned; give sigma")
        basis = _basis_for(operator, options.get("basis"))
        own = bool(operator and operator.basis)
        ends, cells = place(np.sort(t), operator.image(basis) if operator else basis, interval, own)
        if operator and basis.periodic:
            operator = options["operator"] = operator.tabulated(len(t), ends[1] - ends[0])
        image = operator.image(basis) if operator else basis
        obs, gridded = transform(t, values, sigma, image, ends, cells, not any(image.zero_ends))
        precision = cells / sigma**2 if isinstance(sigma, float) else None
        model = cls(obs, precision, gridded=gridded, **options)
        model._set(x_axis=axis, names=(label(x, "x"), "f" if operator else label(y, "y")))
        return model

    @property
    def entry(self) -> str:
        special = SPECIAL.get(type(self._prior))
        return special[1] if special else super().entry

    def domain(self, contrast: Contrast | None) -> Domain:
        return Domain(self.x_axis, self.names, self.grid)

    @property
    def interval(self) -> tuple[float, float]:
        return self.gridded.interval if self.gridded else (0.0, 1.0)

    @property
    def points(self) -> Array | None:
        return self.gridded.t if self.gridded else None

    def scatter_of(self, contrast: Contrast | None) -> tuple[Array, Array] | None:
        return (self.gridded.t, self.gridded.y) if self.gridded and not self._operator else None

    @cached_property
    def _problem(self) -> SequenceProblem:
        count, operator = len(self.obs), self._operator
        kappa = (
            operator.singular_values(count, np.ptp(self.interval)) if operator else np.ones(count)
        )
        return SequenceProblem(
            self.obs, kappa, self.precision, self._prior, self.basis, self.gridded
        )

    @cached_property
    def plan(self) -> SequencePlan:
        return self._problem.plan()

    @cached_property
    def solver(self) -> Sequence:
        return self._problem.solver(self.plan)

    def plain(self, hypers: tuple[Hyper, ...]) -> Plain:
        return sequence(self.solver, hypers, self.grid, self._grid_labels)

    def observed(self) -> dict[str, Any]:
        return {"obs": ("index", self.obs)}

    def describe(self) -> list[str]:
        if self.gridded:
            data = f"{len(self.gridded.y):,} values on a grid"
        else:
            data = f"{len(self.obs):,} coefficients, precision {self.precision:g}"
        operator = [f"operator: {self._operator.title}"] if self._operator else []
        unit = [f"time unit: {self.axis.unit}"] if self.axis.unit else []
        return [data, *unit, *operator, f"prior: {self._prior.title} on {self.basis}"]


@dataclass(frozen=True, eq=False, repr=False)
class WhiteNoise(SequenceModel):
    """Noisy coefficients `obs` of a function on [0, 1], in `basis` (cosines by default)."""

    prior: SeriesPrior = Sobolev()


@dataclass(frozen=True, eq=False, repr=False)
class InverseProblem(SequenceModel):
    """Noisy coefficients `obs` of `operator` applied to a function on [0, 1]."""

    operator: Operator
    prior: SeriesPrior = Sobolev()
