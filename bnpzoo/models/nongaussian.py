"""Data that are not Gaussian: their checks, and the Gaussian stand-ins that size their basis."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._common import Array
from ..solvers.base import Query
from ..solvers.features import Basis
from . import expansion
from .points import PointModel

SAMPLED_CYCLES = 48  # the most that a sampler should carry


def check_counts(family: str, y: Array, extra: Array) -> None:
    """`extra` is the exposure, or the number of trials."""
    wrong = (y < 0) | (y % 1 > 0)
    if wrong.any():
        raise ValueError(f"y must hold counts for family={family!r}, not {y[wrong][0]:g}")
    if (extra <= 0).any():
        raise ValueError(f"{'exposure' if family == 'poisson' else 'trials'} must be positive")
    if family == "binomial" and ((y > extra).any() or (extra % 1).any()):
        raise ValueError("trials must be whole numbers, and at least y")
    if len(y) and (not y.any() or (family == "binomial" and (y == extra).all())):
        raise ValueError("y is all zeros or all successes, so the curve has no finite level")


def settle(
    model: PointModel, build: Callable[..., Basis], sizes: expansion.Sizes
) -> tuple[expansion.Sized, tuple[Array, Array]]:
    """Alternate between sizing the basis, maximising, and Newton steps on the curve."""
    family, y, extra = model.likelihood, model.y - model.offset, model.extra
    eta, sized, theta = family.start(y, extra), expansion.Sized(sizes, 0.0), None
    working = family.working(y, eta, 1.0, extra)
    for stage in range(4):
        if stage == 2:
            sized = expansion.settle(
                partial(build, working=working), sizes, model.grid, SAMPLED_CYCLES
            )
        structure = build(sized.sizes, working)
        structure.check_latent()
        theta = expansion.best_theta(structure, theta)[0]
        for newton in range(5):
            if newton:
                structure = build(sized.sizes, working)
            fitted = structure.curve(theta, Query(model.points)).mean[0]
            step = fitted - model.offset - eta
            eta = eta + (step if family.link == "identity" else step.clip(-2, 2))
            working = family.working(y, eta, theta["sigma"][0], extra)
    certain = family.link == "logit" and ((y == 0) | (y == extra)).all()
    if certain and np.abs(y - extra / (1 + np.exp(-eta))).max() < 1e-2:
        raise ValueError(
            "a polynomial in x separates successes from failures, so the curve is unbounded; "
            "use prior=priors.Matern(), which has no flat trend"
        )
    return sized._replace(structure=None), working
