"""Distributions for hyperparameters. Their arguments are in the units of the data."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ._common import Array, Tensor, Theta
from .data.inputs import positive, whole

__all__ = ["Gamma", "Geometric", "HalfNormal", "InverseGamma", "LogNormal"]


@dataclass(frozen=True)
class Hyperprior:
    """A density on the positive numbers."""

    stan_family: ClassVar[int]  # see stan/functions/hyperprior.stan
    stan_law: ClassVar[str]  # with the arguments as {0} and {1}

    def __post_init__(self) -> None:
        for field in fields(self):
            name = f"{type(self).__name__}'s {field.name}"
            object.__setattr__(self, field.name, positive(name, getattr(self, field.name)))

    def __repr__(self) -> str:
        values = (f"{field.name}={getattr(self, field.name):.4g}" for field in fields(self))
        return f"{type(self).__name__}({', '.join(values)})"

    @property
    def arguments(self) -> tuple[float, ...]:
        return astuple(self)

    def logpdf(self, x: Array) -> Array:
        """The log density, up to a constant."""
        raise NotImplementedError

    def quantile(self, p: Any) -> Any:
        raise NotImplementedError

    def to_pymc(self, name: str | None) -> Tensor:
        """A variable of the PyMC model in context or, with no name, a distribution."""
        import pymc as pm

        kind, arguments = getattr(pm, type(self).__name__), map(np.float64, self.arguments)
        return kind(name, *arguments) if name else kind.dist(*arguments)


@dataclass(frozen=True, repr=False)
class Gamma(Hyperprior):
    """Density proportional to x^(shape - 1) exp(-rate x)."""

    shape: float
    rate: float
    stan_family = 1
    stan_law = "gamma({0}, {1})"

    def logpdf(self, x: Array) -> Array:
        return (self.shape - 1) * np.log(x) - self.rate * x

    def quantile(self, p: Any) -> Any:
        return special.gammaincinv(self.shape, p) / self.rate


@dataclass(frozen=True, repr=False)
class InverseGamma(Hyperprior):
    """Density proportional to x^(-shape - 1) exp(-scale / x)."""

    shape: float
    scale: float
    stan_family = 2
    stan_law = "inv_gamma({0}, {1})"

    def logpdf(self, x: Array) -> Array:
        return -(self.shape + 1) * np.log(x) - self.scale / x

    def quantile(self, p: Any) -> Any:
        return self.scale / special.gammainccinv(self.shape, p)


@dataclass(frozen=True, repr=False)
class LogNormal(Hyperprior):
    """log x is normal with mean `mu` and standard deviation `sd`."""

    mu: float
    sd: float
    stan_family = 3
    stan_law = "lognormal({0}, {1})"

    def __post_init__(self) -> None:
        if not np.isfinite(self.mu):
            raise ValueError(f"LogNormal's mu must be finite, not {self.mu}")
        object.__setattr__(self, "mu", float(self.mu))
        object.__setattr__(self, "sd", positive("LogNormal's sd", self.sd))

    def logpdf(self, x: Array) -> Array:
        return -np.log(x) - ((np.log(x) - self.mu) / self.sd) ** 2 / 2

    def quantile(self, p: Any) -> Any:
        return np.exp(self.mu + self.sd * special.ndtri(p))


@dataclass(frozen=True, repr=False)
class HalfNormal(Hyperprior):
    """The absolute value of a centred normal with standard deviation `sd`."""

    sd: float
    stan_family = 4
    stan_law = "normal(0, {0})"

    def logpdf(self, x: Array) -> Array:
        return -((x / self.sd) ** 2) / 2

    def quantile(self, p: Any) -> Any:
        return self.sd * np.sqrt(2) * special.erfinv(p)


@dataclass(frozen=True, repr=False)
class Geometric(Hyperprior):
    """For a number of terms J: probability proportional to exp(-J / mean) on the allowed J."""

    mean: float

    def logpdf(self, x: Array) -> Array:
        return -x / self.mean


Spec = float | Hyperprior | None  # fixed, learned under this prior, learned under the default


def check_spec(name: str, spec: Any) -> Spec:
    if spec is None or (isinstance(spec, Hyperprior) and not isinstance(spec, Geometric)):
        return spec
    return positive(name, spec, ", a hyperprior on the positive numbers, or None")


@dataclass(frozen=True)
class Hyper:
    """A hyperparameter as a model really uses it.

    Empirical Bayes searches [low, high]. An amplitude is a standard deviation: multiplying all of
    them by c multiplies the covariance of the data by c^2. If sigma is learned, the bounds on other
    amplitudes hold at sigma's `typical` value and move with it. `choices` makes it discrete.
    """

    name: str
    value: float | Hyperprior
    low: float
    high: float
    amplitude: bool = False
    choices: tuple[int, ...] = ()
    typical: float = 1.0

    @property
    def free(self) -> bool:
        return isinstance(self.value, Hyperprior)

    @property
    def prior(self) -> Hyperprior:
        assert isinstance(self.value, Hyperprior)
        return self.value

    def start(self, best: float) -> float:
        """Where a chain should start, given a maximiser that the hyperprior may rule out."""
        return float(
            np.clip(best, *self.prior.quantile([1e-9 if self.name == "sigma" else 1e-3, 0.999]))
        )

    def states(self) -> tuple[Array, Array]:
        """The values of a discrete hyperparameter, and their log prior probabilities."""
        if not self.free:
            return np.array([self.value], dtype=int), np.zeros(1)
        values = np.array(self.choices)
        return values, special.log_softmax(self.prior.logpdf(values))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """From its prior."""
        if self.choices:
            return rng.choice(self.states()[0], size, p=np.exp(self.states()[1]))
        return self.prior.quantile(rng.random(size)) if self.free else np.full(size, self.value)

    def __str__(self) -> str:
        if not self.free:
            return f"{self.name} = {self.value:.6g} (fixed)"
        within = f" on {self.choices[0]} to {self.choices[-1]}" if self.choices else ""
        return f"{self.name} ~ {self.value}{within}"


def fix(hypers: tuple[Hyper, ...], **values: float) -> tuple[Hyper, ...]:
    return tuple(replace(h, value=float(values[h.name])) if h.name in values else h for h in hypers)


def all_hypers(hypers: tuple[Hyper, ...], learned: Mapping[str, Any], size: int) -> Theta:
    """`size` values of each hyperparameter: the learned ones, and the fixed ones repeated."""
    return {
        h.name: np.full(size, learned[h.name] if h.free else h.value).astype(
            int if h.choices else float
        )
        for h in hypers
    }


def chosen(spec: Spec, default: Hyperprior) -> float | Hyperprior:
    return default if spec is None else spec


def noise_hyper(spec: Spec, size: float) -> Hyper:
    """The noise sd, for data whose own sd is `size`.

    The half-normal is flat near zero, so it suits any small noise, and on the log scale it
    fades there, which keeps a fit to few points from running to interpolation.
    """
    value = chosen(spec, HalfNormal(2 * size))
    return Hyper("sigma", value, 1e-12 * size, 1e3 * size, amplitude=True, typical=size)


def terms_hyper(spec: int | Geometric | None, choices: Iterable[int], mean: float) -> Hyper:
    """A number of terms."""
    allowed = tuple(choices)
    return Hyper("terms", chosen(spec, Geometric(mean)), allowed[0], allowed[-1], choices=allowed)


def check_terms(spec: Any) -> int | Geometric | None:
    return spec if spec is None or isinstance(spec, Geometric) else whole("terms", spec, 1)
