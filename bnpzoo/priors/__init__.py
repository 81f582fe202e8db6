"""Priors on a function: series priors on its coefficients, and process priors on its values.

For each hyperparameter a number fixes it, None learns it under a default hyperprior, and a
`bnpzoo.hyperpriors` object learns it under that.
"""

from .process import BrownianMotion, IntegratedBM
from .series import Analytic, HeavyTailed, Sieve, Sobolev, SquaredExponentialType

__all__ = [
    "BrownianMotion",
    "IntegratedBM",
    "Sobolev",
    "Analytic",
    "HeavyTailed",
    "Sieve",
    "SquaredExponentialType",
]
