"""A simulated instance of each zoo entry, by name, and the standard targets built on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import operators, priors, problems
from ..data.inputs import one_of
from ..models.base import Model
from ..models.linear_inverse import LinearInverse
from ..models.regression import Regression
from ..models.schrodinger import Schrodinger
from ..models.shorthand import GPRegression, GroupedRegression, SeriesRegression
from ..terms import Linear, Smooth

_X = np.linspace(0, 1, 60)
_CURVE = np.sin(2 * np.pi * _X)


def _noise(sd: float, size: int = len(_X)) -> Any:
    return np.random.default_rng(0).normal(0, sd, size)


def _sequence(name: str, n: float, count: int, prior: Any = None) -> Callable[[], Model]:
    return lambda: problems.get(name).simulate(n, 0, count, prior)


def _regression(prior: Any, **options: Any) -> Callable[[], Model]:
    return lambda: GPRegression(_X, _CURVE + _noise(0.2), prior, **options)


def _deblurring() -> Model:
    forward = operators.blur_matrix(_X, _X, lambda lag: 8 * np.exp(-200 * lag**2))
    return LinearInverse(forward @ _CURVE + _noise(0.1), forward, _X)


def _ar1() -> Model:
    memory = np.convolve(_noise(0.16), 0.6 ** np.arange(len(_X)))[: len(_X)]
    return GPRegression(_X, _CURVE + memory, noise_model="ar1")


def _poisson() -> Model:
    return GPRegression(_X, np.random.default_rng(0).poisson(np.exp(2 + _CURVE)), family="poisson")


def _grouped() -> Model:
    group, noise = np.arange(len(_X)) % 6, _noise(0.2, len(_X) + 6)
    return GroupedRegression(_X, _CURVE + noise[6:] + 3 * noise[group] * np.cos(3 * _X), group)


def _with_terms(second: Any) -> Model:
    z = np.random.default_rng(1).random(len(_X))
    return Regression(_CURVE + z**2 + _noise(0.2), [Smooth(_X), second(z)])


def _schrodinger() -> Model:
    obs = Schrodinger.simulate(lambda x: 4 + 2 * np.sin(2 * np.pi * x), 31, 0.02, seed=0)
    return Schrodinger(obs, 0.02)


MODELS: dict[str, Callable[[], Model]] = {
    "white-noise": _sequence("standard", 1e4, 200),
    "white-noise-fixed": _sequence("standard", 1e4, 200, priors.Sobolev(1.0, 1.0)),
    "white-noise-large": _sequence("standard", 1e5, 1000),
    "derivative": _sequence("derivative", 1e5, 100),
    "heat": _sequence("heat", 1e8, 50),
    "sieve": _sequence("standard", 1e3, 100, priors.Sieve()),
    "heavy-tailed": _sequence("standard", 1e4, 100, priors.HeavyTailed()),
    "deblurring": _deblurring,
    "spline": _regression(priors.IntegratedBM()),
    "gp": _regression(priors.SquaredExponential()),
    "ar1": _ar1,
    "season": _regression({"trend": priors.IntegratedBM(), "season": priors.Seasonal(0.25, 2.0)}),
    "poisson": _poisson,
    "series": lambda: SeriesRegression(_X, _CURVE + _noise(0.2)),
    "fixed-series": lambda: SeriesRegression(_X, _CURVE + _noise(0.2), terms=12),
    "grouped": _grouped,
    "covariates": lambda: _with_terms(Linear),
    "additive": lambda: _with_terms(Smooth),
    "schrodinger": _schrodinger,
}

# From easy to hard, as model and parameterisation. docs/samplers.md says what each one tests.
TARGETS = {
    "hyperparameters": ("spline", "marginal"),
    "scales": ("white-noise-fixed", "centered"),
    "tails": ("heavy-tailed", "noncentered"),
    "ridge": ("white-noise", "noncentered"),
    "latent-gp": ("gp", "noncentered"),
    "stiff": ("spline", "centered"),
    "funnel": ("white-noise", "centered"),
    "deep-funnel": ("white-noise-large", "centered"),
}


def model_of(model: Any) -> Model:
    """A model, given as itself or by its name here."""
    if isinstance(model, str):
        return MODELS[one_of("model", model, MODELS)]()
    if not isinstance(model, Model):
        raise TypeError(
            f"expected a model, such as GPRegression(x, y), or its name, not {type(model).__name__}"
        )
    return model
