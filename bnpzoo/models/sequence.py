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
from ..data.inputs import frozen, numbers, positive, same_length
from ..hyperpriors import Spec, check_spec, noise_hyper
from ..operators import Operator
from ..priors.series import HeavyTailed, SeriesPrior, SeriesScales, Sieve, Sobolev
from ..solvers.sequence import Sequence
from ..solvers.sieve import SieveSequence
from ..solvers.student import StudentSequence
from .base import Model
from .gridded import Gridded, place, transform
from .points import label

_SPECIAL = {Sieve: (SieveSequence, "Sieve"), HeavyTailed: (StudentSequence, "HeavyTailed")}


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
            self._set(operator=operator.settled(len(self.obs), np.ptp(self.interval)))
        self.structure  # noqa: B018 - settles the priors, and so checks them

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
            operator = options["operator"] = operator.settled(len(t), ends[1] - ends[0])
        image = operator.image(basis) if operator else basis
        obs, gridded = transform(t, values, sigma, image, ends, cells, not any(image.zero_ends))
        precision = cells / sigma**2 if isinstance(sigma, float) else None
        model = cls(obs, precision, gridded=gridded, **options)
        model._set(axis=axis, labels=(label(x, "x"), "f" if operator else label(y, "y")))
        return model

    @property
    def entry(self) -> str:
        special = _SPECIAL.get(type(self._prior))
        return f"{special[1]} prior" if special else super().entry

    @property
    def interval(self) -> tuple[float, float]:
        return self.gridded.interval if self.gridded else (0.0, 1.0)

    @property
    def points(self) -> Array | None:
        return self.gridded.t if self.gridded else None

    @property
    def scatter(self) -> tuple[Array, Array] | None:
        return (self.gridded.t, self.gridded.y) if self.gridded and not self._operator else None

    @cached_property
    def structure(self) -> Sequence:
        count, grid, operator = len(self.obs), self.gridded, self._operator
        kappa = (
            operator.singular_values(count, np.ptp(self.interval)) if operator else np.ones(count)
        )
        gain = np.abs(kappa).max()
        if gain < 1e-100:
            raise ValueError("the operator leaves nothing of f: every kappa is below 1e-100")
        n = grid.cells if grid else 1.0
        sigma = grid.sigma if grid else self.precision**-0.5
        spread = float(np.sqrt(np.mean((grid.y - grid.offset) ** 2))) if grid else 1.0
        noise = (sigma if isinstance(sigma, float) else spread) / np.sqrt(n)
        size = max(np.abs(self.obs).max(), noise) / gain
        hypers = self._prior.hypers(SeriesScales(count, size, noise / gain, noise**-2))
        extra: dict[str, Any] = {}
        if grid:
            extra = {
                "spare_ss": grid.spare_ss,
                "spare_dof": grid.spare_dof,
                "interval": grid.interval,
            }
            # The level of measurements is arbitrary, so the constant term gets a vague prior.
            if not any(self.basis.zero_ends) and abs(kappa[0]) > 1e-8 * gain:
                extra |= {
                    "offset": grid.offset / kappa[0],
                    "level_variance": (1e6 * size * gain / kappa[0]) ** 2,
                }
        kind = _SPECIAL.get(type(self._prior), (Sequence,))[0]
        hypers += (noise_hyper(sigma, spread or noise),)
        resolution = self.basis.resolution(count, bool(grid))
        return kind(self.obs, kappa, n, self._prior, hypers, self.basis, resolution, **extra)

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
