"""Priors on a function: series priors on its coefficients, and process priors on its values.

For each hyperparameter a number fixes it, None learns it under a default hyperprior, and a
`bnpzoo.hyperpriors` object learns it under that.
"""

from .differential import Differential
from .local import Local
from .process import (
    Adaptive,
    BrownianMotion,
    IntegratedBM,
    Matern,
    Periodic,
    Seasonal,
    SquaredExponential,
    TensorSpline,
    ThinPlate,
)
from .series import Analytic, HeavyTailed, Sieve, Sobolev, SquaredExponentialType
from .wavelet import GaussianWavelet, UniformWavelet

__all__ = [
    "Adaptive",
    "Analytic",
    "BrownianMotion",
    "Differential",
    "HeavyTailed",
    "IntegratedBM",
    "Local",
    "Matern",
    "Periodic",
    "Seasonal",
    "Sieve",
    "Sobolev",
    "SquaredExponential",
    "SquaredExponentialType",
    "TensorSpline",
    "ThinPlate",
    "UniformWavelet",
    "GaussianWavelet",
]
