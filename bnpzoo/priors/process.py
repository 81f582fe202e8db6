"""Gaussian process priors for regression."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from .._common import Array, Formula, Tensor, Theta, absent
from ..data.inputs import one_of, positive, whole
from ..gaussian.sde import Equation
from ..hyperpriors import Gamma, HalfNormal, Hyper, LogNormal, Spec, chosen
from .base import Prior


class Scales(NamedTuple):
    """What default hyperpriors may know of the data."""

    span: float  # of x
    spacing: float  # the typical gap between distinct x
    n: int
    size: float  # sd of y
    noise: float  # sigma if it is known, else `size`


@dataclass(frozen=True)
class ProcessPrior(Prior):
    """Methods work in time t = x / span, with NumPy or PyTensor as `xp`."""

    stationary: ClassVar[bool] = True
    dims: ClassVar[int] = 1  # of x

    @property
    def stan_kind(self) -> int:
        """Its branch in stan/functions/markov.stan and spectrum.stan."""
        raise NotImplementedError

    @property
    def poly_degree(self) -> int:
        """The degree of the flat polynomial that goes with this prior by default."""
        return 0

    @property
    def derivatives(self) -> float:
        """How many derivatives its paths have."""
        return np.inf

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        """Its shape parameter, if it has one, and then its scale."""
        raise NotImplementedError

    def spectrum(self, xp: Any, omega: Array, span: float, theta: Theta) -> Tensor:
        """S(omega), such that the covariance is the integral of S cos(omega lag) / (2 pi)."""
        raise NotImplementedError

    def formula(self, omega: Array, cell: Array, span: float) -> Formula | None:
        """For plain programs, the root of `cell` times the spectrum, if that has a shape to learn."""
        return None

    def flat(self, t: Array, span: float, deriv: int) -> Array:
        """Any columns with flat coefficients that it needs beside its polynomial."""
        return np.empty((len(t), 0))

    def equation(self, span: float, theta: Theta, variances: Array) -> Equation:
        """The differential equation that it solves, if it has one, with copies of these variances."""
        raise NotImplementedError

    def kernel(self, lag: Array, span: float, deriv: int = 0) -> Array:
        """The covariance at scale 1, or a derivative of it, where only the scale is unknown.

        For a prior with a flat polynomial it is valid only between contrasts.
        """
        raise NotImplementedError


def _scale(spec: Spec, data: Scales, power: float, typical: float, sd: float) -> Hyper:
    """A scale in units of y / x^power, whose hyperprior centres on `typical` times the data's."""
    default = LogNormal(np.log(typical * data.size / data.span**power), sd)
    low = 1e-3 * data.noise / math.sqrt(data.n) / data.span**power
    high = 1e7 * max(data.size, data.noise) / data.spacing**power
    return Hyper("scale", chosen(spec, default), low, high, amplitude=True)


def _length(spec: Spec, data: Scales) -> Hyper:
    default = LogNormal(np.log(data.span / 4), 1.2)
    return Hyper("length", chosen(spec, default), data.spacing / 4, 10 * data.span)


@dataclass(frozen=True)
class MarkovPrior(ProcessPrior):
    """The first of a chain of damped integrators:

    ds_j = (s_(j+1) - rate s_j) dt + sqrt(drive_j) dW_j,    j = 0 .. order - 1.
    """

    @property
    def order(self) -> int:
        raise NotImplementedError

    @property
    def derivatives(self) -> float:
        return self.order - 1

    def dynamics(self, xp: Any, span: float, theta: Theta) -> tuple[list[Tensor], Tensor]:
        """`drive` and `rate`. A plain 0.0 stands for none."""
        raise NotImplementedError

    def spectrum(self, xp: Any, omega: Array, span: float, theta: Theta) -> Tensor:
        drive, rate = self.dynamics(xp, span, theta)
        terms = enumerate(drive, 1)
        return sum(q * (rate**2 + omega**2) ** -k for k, q in terms if not absent(q))

    def equation(self, span: float, theta: Theta, variances: Array) -> Equation:
        """The operator is (D + rate)^order, and D^j f = sum_k C(j, k) (-rate)^(j - k) s_k."""
        drive, rate = self.dynamics(np, span, theta)
        d, k = self.order, np.arange(self.order)
        rate = np.broadcast_to(rate, len(variances))[:, None]
        S = special.comb(k[:, None], k) * (-rate[:, None]) ** (k[:, None] - k).clip(0)
        drives = np.array(np.broadcast_arrays(*drive)).T[:, None]
        a = special.comb(d, k) * rate ** (d - k)
        return Equation(a, S * drives @ S.mT, variances, d if self.stationary else 0)


@dataclass(frozen=True)
class IntegratedBM(MarkovPrior):
    """`scale` times Brownian motion integrated `times` times, plus a flat polynomial.

    The posterior mean is the smoothing spline with penalty (sigma / scale)^2 on the square of
    derivative `times + 1`, so `times=1` gives the cubic spline.
    """

    times: int = 1
    scale: Spec = None
    stationary = False
    stan_kind = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "times", whole("times", self.times, 0, 2))

    @property
    def order(self) -> int:
        return self.times + 1

    @property
    def poly_degree(self) -> int:
        return self.times

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        k = self.times
        return (_scale(self.scale, data, k + 0.5, 1.5 * 10**k, 2 + 0.75 * k),)

    def dynamics(self, xp: Any, span: float, theta: Theta) -> tuple[list[Tensor], Tensor]:
        return [0.0] * self.times + [theta["scale"] ** 2 * span ** (2 * self.times + 1)], 0.0

    def kernel(self, lag: Array, span: float, deriv: int = 0) -> Array:
        power = 2 * self.times + 1
        size = (-1) ** self.order * span**power / (2 * math.factorial(power - deriv))
        return size * np.abs(lag) ** (power - deriv) * np.sign(lag) ** (deriv % 2)


@dataclass(frozen=True)
class BrownianMotion(IntegratedBM):
    """`scale` times Brownian motion, plus a flat constant. With poly_degree=-1 it is 0 at x = 0."""

    times: int = field(default=0, init=False, repr=False)

    @property
    def title(self) -> str:
        return "BrownianMotion"


@dataclass(frozen=True)
class Blend(MarkovPrior):
    """Terms of several smoothnesses. Subclasses have a `floor`, below which those are left out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "floor", whole("floor", vars(self)["floor"], 0, 2))

    @property
    def title(self) -> str:
        return super().title if self.derivatives else type(self).__name__

    @property
    def derivatives(self) -> float:
        return vars(self)["floor"]


@dataclass(frozen=True)
class Adaptive(Blend):
    """A flat quadratic, plus Brownian motion integrated k = 0, 1 and 2 times, in learned shares.

    Term k has variance rate scale^2 100^(2k) p_k per span of x, where the p_k sum to 1 and are
    proportional to exp(-2 (k + 1/2 - alpha)^2). So `alpha` acts as the smoothness. Terms with
    k < `floor` are left out, which gives the paths that many derivatives.
    """

    alpha: Spec = None
    scale: Spec = None
    floor: int = 0
    stationary = False

    @property
    def stan_kind(self) -> int:
        return 3 + self.floor

    @property
    def order(self) -> int:
        return 3

    @property
    def poly_degree(self) -> int:
        return 2

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        alpha = (
            2.5 if self.floor == 2 else chosen(self.alpha, Gamma(4, 2))
        )  # one term has no shares
        return Hyper("alpha", alpha, 0.1, 7.0), _scale(self.scale, data, 0, 1, 2)

    def dynamics(self, xp: Any, span: float, theta: Theta) -> tuple[list[Tensor], Tensor]:
        alpha, kept = xp.minimum(theta["alpha"], 15.0), range(self.floor, 3)
        odds = [xp.exp(-2 * (k + 0.5 - alpha) ** 2) for k in kept]
        unit = theta["scale"] ** 2 / sum(odds)
        return [0.0] * self.floor + [unit * 100.0 ** (2 * k) * p for k, p in zip(kept, odds)], 0.0

    def formula(self, omega: Array, cell: Array, span: float) -> Formula:
        return "adaptive_sd", {"omega": omega, "cell": cell, "least": self.floor}


@dataclass(frozen=True)
class Matern(MarkovPrior):
    """The Matern process of smoothness `nu` (1/2, 3/2 or 5/2), with sd `scale`."""

    nu: float = 1.5
    length: Spec = None
    scale: Spec = None
    stan_kind = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "nu", float(one_of("nu", self.nu, (0.5, 1.5, 2.5))))

    @property
    def order(self) -> int:
        return round(self.nu + 0.5)

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        return _length(self.length, data), _scale(self.scale, data, 0, 1, 1.5)

    def dynamics(self, xp: Any, span: float, theta: Theta) -> tuple[list[Tensor], Tensor]:
        p, rate = self.order - 1, math.sqrt(2 * self.nu) * span / theta["length"]
        return [0.0] * p + [
            theta["scale"] ** 2 * (2 * rate) ** (2 * p + 1) / math.comb(2 * p, p)
        ], rate

    def formula(self, omega: Array, cell: Array, span: float) -> Formula:
        return "matern_sd", {"omega": omega / span, "cell": cell / span, "nu": self.nu}

    def kernel(self, lag: Array, span: float, deriv: int = 0) -> Array:
        assert isinstance(self.length, float)
        rate = math.sqrt(2 * self.nu) * span / self.length
        factor = np.polynomial.Polynomial([1, 1, 1 / 3][: self.order])
        for _ in range(deriv):
            factor = rate * (factor.deriv() - factor)
        return (
            factor(rate * np.abs(lag)) * np.exp(-rate * np.abs(lag)) * np.sign(lag) ** (deriv % 2)
        )


@dataclass(frozen=True)
class SquaredExponential(ProcessPrior):
    """Covariance scale^2 exp(-lag^2 / (2 length^2))."""

    length: Spec = None
    scale: Spec = None
    stan_kind = 6

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        return _length(self.length, data), _scale(self.scale, data, 0, 1, 1.5)

    def spectrum(self, xp: Any, omega: Array, span: float, theta: Theta) -> Tensor:
        length = theta["length"] / span
        return (
            theta["scale"] ** 2
            * math.sqrt(2 * np.pi)
            * length
            * xp.exp(-((length * omega) ** 2) / 2)
        )

    def formula(self, omega: Array, cell: Array, span: float) -> Formula:
        return "squared_exponential_sd", {"omega": omega / span, "cell": cell / span}


@dataclass(frozen=True)
class Periodic(ProcessPrior):
    """Covariance scale^2 exp(-2 sin(pi lag / period)^2 / length^2). Its `length` has no units."""

    period: float
    length: Spec = None
    scale: Spec = None
    stan_kind = 7

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "period", positive("period", self.period))

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        length = Hyper("length", chosen(self.length, LogNormal(0.0, 0.8)), 0.05, 10.0)
        return length, _scale(self.scale, data, 0, 1, 2)

    def spectrum(self, xp: Any, omega: Array, span: float, theta: Theta) -> Tensor:
        """Here `omega` counts harmonics, and the spectrum is discrete."""
        return theta["scale"] ** 2 * (special if xp is np else xp).ive(omega, theta["length"] ** -2)

    def formula(self, omega: Array, cell: Array, span: float) -> Formula:
        return "periodic_sd", {"harmonic": omega, "cell": cell}

    def forgetting(self, span: float, theta: Theta) -> Tensor:
        """The rate, in x / span, at which each harmonic's coefficients forget."""
        return 0.0

    def equation(self, span: float, theta: Theta, variances: Array) -> Equation:
        """Of the harmonics' coefficients. They hold still if they take for ever to forget."""
        rate = np.broadcast_to(self.forgetting(span, theta) + 1e-25, len(variances))
        return Equation.driven(rate[:, None], 2 * rate, variances, 1)


@dataclass(frozen=True)
class Seasonal(Periodic):
    """A season that drifts in size, phase and shape: in one period, by about `drift` times its size.

    Its covariance is `Periodic`'s times exp(-drift^2 |lag| / (2 period)), without the harmonics that
    are too fast for evenly spaced data. A derivative is that of the season as it stands at each x.
    """

    drift: Spec = None

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        length, scale = super().hypers(data)
        return length, Hyper("drift", chosen(self.drift, HalfNormal(0.12)), 1e-4, 1.0), scale

    def forgetting(self, span: float, theta: Theta) -> Tensor:
        return theta["drift"] ** 2 * span / (2 * self.period)


@dataclass(frozen=True)
class ThinPlate(ProcessPrior):
    """For x in the plane: the thin-plate spline that penalises derivatives of `penalty_order`."""

    penalty_order: int = 2
    scale: Spec = None
    stationary = False
    dims = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "penalty_order", whole("penalty_order", self.penalty_order, 2, 3))

    @property
    def poly_degree(self) -> int:
        return self.penalty_order - 1

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        k = self.penalty_order - 1
        return (_scale(self.scale, data, k, 3 * 10**k, 2 + 0.75 * k),)

    def kernel(self, lag: Array, span: float, deriv: int = 0) -> Array:
        m = self.penalty_order
        size = (
            (-1) ** m
            * span ** (2 * m - 2)
            / (2 ** (2 * m - 1) * np.pi * math.factorial(m - 1) ** 2)
        )
        return size * special.xlogy(lag ** (2 * m - 2), lag)


@dataclass(frozen=True)
class TensorSpline(ProcessPrior):
    """For x in the plane: a cubic spline along each column, with a scale for each.

    The penalty is the mean of (f_11 / scale1)^2 + (f_22 / scale2)^2, with each column rescaled to
    [0, 1], so the columns' units do not matter. Its flat part is a + b x1 + c x2 + d x1 x2.
    """

    scale1: Spec = None
    scale2: Spec = None
    stationary = False
    dims = 2
    stan_kind = 9

    @property
    def poly_degree(self) -> int:
        return 1

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        unit = data._replace(span=1.0, spacing=data.spacing / data.span)
        named = {"scale1": self.scale1, "scale2": self.scale2}
        return tuple(replace(_scale(v, unit, 1.5, 15, 2.75), name=k) for k, v in named.items())

    def spectrum(self, xp: Any, omega: Array, span: float, theta: Theta) -> Tensor:
        """Here `omega` is the first column's share of a feature's penalty."""
        return 1 / (omega / theta["scale1"] ** 2 + (1 - omega) / theta["scale2"] ** 2)

    def formula(self, omega: Array, cell: Array, span: float) -> Formula:
        return "surface_sd", {"share": omega, "cell": cell}
