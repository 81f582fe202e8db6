"""What can be worked out about a sequence model when the truth is known.

A truth is an array of coefficients, taken to be zero beyond its end, so pass a long one.
"""

from typing import Any, NamedTuple

import numpy as np

from ._common import Array
from .data.inputs import numbers, positive, whole
from .gaussian.chisquare import ChiSquares, compress
from .gaussian.mixture import Weights
from .models.base import Model
from .posterior.fitting import fit
from .sets.ball import credible_ball
from .solvers.sequence import Sequence

__all__ = ["error_split", "exact_coverage", "polished_tail", "self_similarity"]


def _blocks(truth: Any, rho: float, start: int) -> tuple[Array, Array, Array]:
    """Each N whose block fits, the sum of f_i^2 from N on, and that from N to rho N."""
    squares = numbers("truth", truth) ** 2
    if positive("rho", rho) <= 1:
        raise ValueError(f"rho must exceed 1, not {rho}")
    N = np.arange(whole("start", start, 1), int(len(squares) / rho) + 1)
    if not len(N):
        raise ValueError(f"truth needs at least rho * start = {rho * start:g} coefficients")
    tails = np.r_[squares[::-1].cumsum()[::-1], 0]
    return N, tails[N - 1], tails[N - 1] - tails[(rho * N).astype(int)]


def polished_tail(truth: Any, rho: float = 2.0, start: int = 1) -> float:
    """The least L0 with tail(N) <= L0 block(N, rho N) for all N >= start. Infinite across a gap."""
    _, tail, block = _blocks(truth, rho, start)
    with np.errstate(divide="ignore"):
        return float((tail[tail > 0] / block[tail > 0]).max(initial=1.0))


class SelfSimilarity(NamedTuple):
    radius: float  # the largest i^(1 + 2 beta) f_i^2
    epsilon: float  # the least block(N, rho N) N^(2 beta) / radius; 0 if it is not self-similar


def self_similarity(truth: Any, beta: float, rho: float = 2.0, start: int = 1) -> SelfSimilarity:
    """The constants with which the truth is self-similar of smoothness `beta`."""
    N, _, block = _blocks(truth, rho, start)
    squares, beta = numbers("truth", truth) ** 2, positive("beta", beta)
    radius = float((np.arange(1.0, len(squares) + 1) ** (1 + 2 * beta) * squares).max())
    return SelfSimilarity(
        radius, float((block * N ** (2 * beta)).min() / radius) if radius else 0.0
    )


class ErrorSplit(NamedTuple):
    """The expected squared error of the posterior mean is squared_bias + variance."""

    squared_bias: float
    variance: float
    spread: float  # the posterior's expected squared distance from its mean


def _sampling_law(model: Model, truth: Any) -> tuple[Array, Array, float]:
    """The bias and variance of each coefficient's posterior mean, and the posterior's spread."""
    solver = model.solver
    if not isinstance(solver, Sequence) or not solver.normal or any(h.free for h in model.hypers()):
        raise ValueError(
            "this needs a sequence model with a Gaussian prior and every hyperparameter fixed"
        )
    theta = {h.name: np.array([h.value]) for h in model.hypers()}
    laws, f, count = solver.coefficients(theta), numbers("truth", truth), len(solver.obs)
    f, noise = np.pad(f, (0, max(0, count - len(f)))), theta["sigma"] ** 2 / solver.n
    gain = np.pad(laws.var[0, :count] * solver.kappa / noise, (0, len(f) - count))
    bias = (gain * np.pad(solver.kappa, (0, len(f) - count)) - 1) * f
    return bias, gain**2 * noise, float(laws.var[0] @ laws.count)


def error_split(model: Model, truth: Any) -> ErrorSplit:
    """Bias, sampling variance and posterior spread in l2. The model's own data play no part."""
    bias, variance, spread = _sampling_law(model, truth)
    return ErrorSplit(float(bias @ bias), float(variance.sum()), spread)


def exact_coverage(model: Model, truth: Any, level: float = 0.95, blowup: float = 1.0) -> float:
    """The chance, over fresh data, that a fixed prior's credible ball holds the truth."""
    bias, variance, _ = _sampling_law(model, truth)
    error = ChiSquares(
        compress(variance[None], bias[None] ** 2, np.ones(len(bias))), *Weights.equal(1)
    )
    return error.cdf(credible_ball(fit(model), level, blowup).radius ** 2)
