"""`smooth`: the applied front door."""

from typing import Any

from .fits import Fit
from .fitting import fit
from .models.gp_regression import GPRegression
from .priors import IntegratedBM


def smooth(
    x: Any,
    y: Any,
    *,
    sigma: Any = None,
    weights: Any = None,
    time_unit: str | None = None,
    prior: Any = None,
    **options: Any,
) -> Fit:
    """Fit a smooth curve to y against x, with no compiler and no MCMC. `options` go to `fit`."""
    model = GPRegression(
        x, y, prior or IntegratedBM(), sigma=sigma, weights=weights, time_unit=time_unit
    )
    return fit(model, **options)
