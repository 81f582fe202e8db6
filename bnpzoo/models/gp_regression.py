"""Gaussian process regression: y_i ~ family(polynomial(x_i) + f(x_i)), f ~ prior.

A lone Markov prior with normal noise is solved in O(n) by solvers/statespace.py, and all else
on features by solvers/features.py.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..data.inputs import one_of, positive
from ..data.pooling import pool
from ..families import FAMILIES, Family
from ..hyperpriors import HalfNormal, Hyper, LogNormal
from ..priors.process import Adaptive, IntegratedBM, MarkovPrior, Periodic, Scales, ThinPlate
from ..solvers.base import Structure
from ..solvers.blocks import Representers
from ..solvers.design import Design
from ..solvers.features import Basis
from ..solvers.nongaussian import NonGaussian
from ..solvers.rotated import Rotated
from ..solvers.statespace import StateSpace
from . import expansion, nongaussian
from .points import PointModel

MAX_PLANE = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class GPRegression(expansion.Summed, PointModel):
    """Noisy values y of a curve at any x.

    `prior` is a process prior, or a dict of named ones to add up. `poly_degree` is the degree of
    the flat polynomial part; -1 is none. `noise_model` is "iid", "heteroscedastic" or "ar1", the
    last with correlation `rho` at the median spacing, learned if None. `family` is "gaussian",
    "poisson" (with `exposure`), "binomial" (with `trials`) or "student_t" (with `df`).
    """

    prior: Any = IntegratedBM()
    _: KW_ONLY
    poly_degree: Any = None
    rho: float | None = None
    family: str = "gaussian"
    exposure: Any = None
    trials: Any = None
    df: float = 4.0
    sizes: Any = field(default=None, init=False)  # of each component's basis
    basis_error: float = field(default=0.0, init=False)
    working: Any = field(default=None, init=False)  # Gaussian stand-ins for non-Gaussian data

    def __post_init__(self) -> None:
        terms = expansion.components(self.prior)
        if isinstance(self.prior, Mapping):
            self._set(prior=terms)
        degree, least = expansion.poly_degree(self.prior, self.poly_degree)
        self._set(poly_degree=degree)
        self._check_options()
        self._clean(
            *filter(lambda name: getattr(self, name) is not None, ("exposure", "trials")),
            plane=self._plane,
        )
        if self._plane:
            self._at_most(MAX_PLANE, "points in the plane", len(self.y))
        if self._counts:
            nongaussian.check_counts(self.family, self.y, self.extra)
        self._require(degree)
        if degree < least:
            if not self._markov or isinstance(self.prior, Adaptive):
                raise ValueError(f"this prior needs poly_degree of at least {least}")
            if self.interval[0] < 0:
                raise ValueError(
                    f"with poly_degree={degree} the prior starts at x = 0, "
                    f"but x goes down to {self.interval[0]:g}"
                )
        if not self._markov:
            self._size_basis()
        self._shape_noise()

    def _check_options(self) -> None:
        one_of("family", self.family, FAMILIES)
        for name, family in ("exposure", "poisson"), ("trials", "binomial"):
            if getattr(self, name) is not None and self.family != family:
                raise ValueError(f"{name} applies only to family={family!r}")
        if self._counts and not (self.sigma is None and self.weights is None):
            raise ValueError(f"family={self.family!r} has no sigma or weights")
        if self.family != "gaussian" and (self.noise_model not in (None, "iid") or self._plane):
            raise ValueError(f"family={self.family!r} takes neither a noise_model nor ThinPlate")
        if self.noise_model == "ar1" and (self.cells or not (self._markov or self.rho)):
            raise ValueError(
                'noise_model="ar1" takes no cells, and learns rho only under a lone Markov prior'
            )
        if self.rho is not None and (self.noise_model != "ar1" or positive("rho", self.rho) >= 1):
            raise ValueError('rho must lie between 0 and 1, and needs noise_model="ar1"')
        positive("df", self.df)

    @property
    def _plane(self) -> bool:
        return isinstance(self.prior, ThinPlate)

    @property
    def _markov(self) -> bool:
        return isinstance(self.prior, MarkovPrior) and self.family == "gaussian"

    @property
    def _counts(self) -> bool:
        return self.family in ("poisson", "binomial")

    @property
    def entry(self) -> str:
        if self.family != "gaussian":
            return "GPRegression, other families"
        return "GPRegression, AR(1) noise" if self.noise_model == "ar1" else "GPRegression"

    @property
    def likelihood(self) -> Family:
        return FAMILIES[self.family](self.df * (self.family == "student_t"))

    @property
    def extra(self) -> Array:
        given = self.exposure if self.family == "poisson" else self.trials
        return super().extra if given is None else given

    @property
    def offset(self) -> float:
        return super().offset if self.poly_degree >= 0 and not self._counts else 0.0

    @cached_property
    def noise(self) -> Hyper:
        return (
            Hyper("sigma", 1.0, 1.0, 1.0, amplitude=True, hidden=True)
            if self._counts
            else super().noise
        )

    @cached_property
    def scales(self) -> Scales:
        return super().scales._replace(size=1.0, noise=1.0) if self._counts else super().scales

    @cached_property
    def structure(self) -> Structure:
        hypers = (*expansion.prior_hypers(self.prior, self.scales), self.noise)
        if not self._markov:
            return self._on_features(self.sizes, self.working)
        space = StateSpace(
            *self.pooled, self.offset, self.prior, self.poly_degree, hypers, self.grid
        )
        return self._with_memory(space) if self.noise_model == "ar1" else space

    def _with_memory(self, space: StateSpace) -> StateSpace:
        """AR(1) noise at uneven times is an Ornstein-Uhlenbeck process. Close x need a nugget too."""
        gap, noise = float(np.median(np.diff(space.x))), self.noise
        value = LogNormal(np.log(gap), 1.2) if self.rho is None else float(-gap / np.log(self.rho))
        extra = [Hyper("noise_length", value, gap / 20, 30 * gap)]
        if space.spare_dof or np.diff(space.x).min() < gap / 2:
            size = noise.typical
            extra += [
                Hyper("nugget", HalfNormal(2 * size), 1e-4 * size, 1e3 * size, amplitude=True)
            ]
        count = pool(self.points, self.y, np.ones(len(self.y))).weight
        return replace(
            space, hypers=(*space.hypers[:-1], *extra, noise), load=np.sqrt(count / space.weight)
        )

    def _on_features(self, sizes: expansion.Sizes, working: Any = None) -> Basis:
        hypers = (*expansion.prior_hypers(self.prior, self.scales), self.noise)
        if self._plane:
            origin, span, x = self.points.min(axis=0), self.scales.span, self.pooled.x
            block = Representers(self.prior, span, (x[_spread_out(x, sizes[""])] - origin) / span)
            return Rotated(
                Design([block], self.poly_degree, origin, span), *self.pooled, self.offset, hypers
            )
        design = expansion.spectral_design(self.prior, self.poly_degree, self.interval, sizes)
        if self.noise_model == "ar1":
            x, y, weight, *_ = self.pooled  # the scatter of ties is no guide to correlated noise
            lags = np.diff(x) / np.median(np.diff(x))
            memory = np.r_[0, self.rho ** lags.clip(0.5)]  # the floor does a nugget's work
            return Basis(design, x, y, weight, 0.0, 0, self.offset, hypers, memory=memory)
        if working is None:
            return Basis(design, *self.pooled, self.offset, hypers)
        real: dict[str, Any] = {
            "family": self.likelihood,
            "outcome": self.y - self.offset,
            "extra": self.extra,
        }
        stand_in = self.points, working[0], working[1], 0.0, 0
        return NonGaussian(design, *stand_in, self.offset, hypers, **real)

    def _size_basis(self) -> None:
        if self._plane:
            count = len(self.pooled.x)
            start, most = {"": count if count <= 1000 else 250}, expansion.MAX_KNOTS // 2
            sized = (
                expansion.Sized(start, 0.0)
                if count <= 1000
                else expansion.settle(self._on_features, start, self.grid, most)
            )
        elif self.family == "gaussian":
            start = expansion.first_sizes(self.prior, self.scales.span)
            sized = expansion.settle(self._on_features, start, self.grid, expansion.MAX_CYCLES)
        else:
            start = expansion.first_sizes(self.prior, self.scales.span)
            sized, working = nongaussian.settle(self, self._on_features, start)
            self._set(working=working)
        if sized.error > 1 and self.family == "gaussian":
            raise ValueError(
                "these data need a finer basis than this prior's limit allows; "
                "priors.Adaptive(), IntegratedBM() and Matern() have no limit"
            )
        self._set(sizes=sized.sizes, basis_error=sized.error)
        if sized.structure:
            self._set(structure=sized.structure)

    @property
    def seasons(self) -> float:
        terms = expansion.components(self.prior).values()
        return sum(self.scales.span / term.period for term in terms if isinstance(term, Periodic))

    @property
    def link(self) -> str:
        return self.likelihood.link

    @property
    def roughness(self) -> str | None:
        if self.family != "gaussian":
            return None
        if isinstance(self.prior, Mapping):
            kinds = {name: type(term) for name, term in self.prior.items()}
            measured = (
                kinds == {"trend": IntegratedBM, "season": Periodic}
                and self.prior["trend"].times == 1
            )
            return "trend_scale" if measured else None
        learned = isinstance(self.prior, Adaptive) and not isinstance(self.prior.alpha, float)
        return "scale" if learned else None

    def for_derivative(self, deriv: int, part: Any) -> "GPRegression":
        """The adaptive prior's terms that are too rough for the derivative are left out."""
        terms = expansion.components(self.prior)
        rough = {
            name: replace(term, floor=deriv)
            for name, term in terms.items()
            if isinstance(term, Adaptive)
            and term.floor < deriv <= 2
            and (part is None or dict(part).get(name))
        }
        return self.changed(prior=rough.get("") or terms | rough) if rough else self

    def describe(self) -> list[str]:
        lines = super().describe() + expansion.describe(self)
        lines += [f"rho = {self.rho:.3g} (held fixed)"] if self.rho and not self._markov else []
        if self.family != "gaussian":
            shape = f", {self.df:g} degrees of freedom" * (self.family == "student_t")
            lines.append(f"family: {self.family}, {self.likelihood.link} link{shape}")
        return lines


def _spread_out(x: Array, count: int) -> Array:
    """`count` rows of x, each the farthest from those before it."""
    if count >= len(x):
        return np.arange(len(x))
    picks, gap = [0], np.full(len(x), np.inf)
    while len(picks) < count:
        gap = np.minimum(gap, ((x - x[picks[-1]]) ** 2).sum(axis=1))
        picks.append(int(gap.argmax()))
    return np.array(picks)
