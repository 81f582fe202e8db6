"""Regression on features with any likelihood.

    coef_j ~ N(0, l_j),   beta flat
    y_i    ~ family(offset + X_i beta + Phi_i coef)

The Gaussian data of the parent class are a working stand-in for the real ones. They only start and
precondition the samplers, whose target is the posterior above.
"""

from dataclasses import dataclass, field

from .._common import Array
from ..likelihoods import Likelihood
from .features import FeatureSpace

MAX_LATENT = 2e7


@dataclass(eq=False)
class NonGaussian(FeatureSpace):
    likelihood: Likelihood = field(kw_only=True)
    outcome: Array = field(kw_only=True)  # less the offset
    approximation = "working Gaussian data"


def check_latent(points: int, features: int) -> None:
    if points * features > MAX_LATENT:
        raise ValueError(
            f"the latent forms take at most {MAX_LATENT:.0e} points times features, "
            f"not {points:,} by {features}"
        )
