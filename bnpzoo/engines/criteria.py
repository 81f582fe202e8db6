"""Ways to choose hyperparameters other than by the likelihood."""

import numpy as np

from .._common import Array, Theta
from ..gaussian.marginal import MarginalLikelihood
from ..hyperpriors import Hyper, fix
from ..solvers.base import Solver
from ..terms.contrast import Query

LEPSKI = 1.0  # calibrated by `benchmarks/bands.py lepski`
_STEP = 5e-3


def residual_terms(solver: Solver, theta: Theta) -> tuple[Array, Array]:
    """RSS and trace(I - A), for hat matrix A. They are the slopes of the evidence in sigma."""
    shifts = _STEP * np.array([-2, -1, 1, 2])
    moved = {name: np.repeat(values, 4) for name, values in theta.items()}
    moved["sigma"] = np.outer(theta["sigma"], np.exp(shifts)).ravel()
    logdet, quad = np.reshape(solver.evidence(moved), (2, -1, 4)) @ [1, -8, 8, -1] / (12 * _STEP)
    return -quad * theta["sigma"] ** 2 / 2, logdet / 2


def _penalty(solver: Solver, hypers: tuple[Hyper, ...], method: str) -> Theta:
    """Minimise generalised cross-validation, or the unbiased estimate of prediction risk."""
    noise = hypers[-1]
    if noise.free and method == "gcv":
        if not all(h.free for h in hypers if h.amplitude):
            raise ValueError('method="gcv" chooses scale / sigma, so leave scale free')
        hypers = fix(hypers, sigma=noise.typical)
    elif noise.free:  # the risk needs a noise level to start from
        hypers = fix(hypers, sigma=solver.marginal(hypers).best()[0]["sigma"][0])

    def loss(theta: Theta) -> tuple[Array, Array]:
        rss, trace = residual_terms(solver, theta)
        value = rss / theta["sigma"] ** 2 - 2 * trace
        if method == "gcv":
            value = (solver.dof or 1) * np.log(rss / trace**2)
        return np.where(trace > 0.01, value, np.inf), 0 * rss  # below that, rounding decides

    theta = MarginalLikelihood(loss, hypers, None).best()[0]
    if noise.free:  # Wahba's estimate
        rss, trace = residual_terms(solver, theta)
        multiplier = np.sqrt(rss / trace) / theta["sigma"]
        theta |= {
            h.name: theta[h.name] * multiplier for h in solver.hypers if h.amplitude and h.free
        }
    return theta


def _lepski(solver: Solver, hypers: tuple[Hyper, ...], grid: Array) -> Theta:
    """The fewest terms whose fit stays within LEPSKI sqrt(log J) sds of the fit with any more, J."""
    terms, scale, _ = hypers
    if scale.free:  # vague, so that the number of terms does all the smoothing
        hypers = fix(hypers, scale=10 * scale.typical)
    marginal, choices = MarginalLikelihood(solver.evidence, hypers, None), np.array(terms.choices)
    nodes = {
        name: np.repeat(value, len(choices))
        for name, value in marginal.best_in(len(choices) - 1)[0].items()
    }
    laws = solver.curve(nodes | {"terms": choices}, Query(grid))
    limits = LEPSKI * np.sqrt(np.log(choices.clip(2))[:, None] * laws.var)
    agrees = [
        (np.abs(laws.mean[k:] - mean) <= limits[k:]).all() for k, mean in enumerate(laws.mean)
    ]
    return marginal.best_in(agrees.index(True))[0]


def choose(solver: Solver, hypers: tuple[Hyper, ...], method: str) -> Theta:
    """Every hyperparameter's value under "gcv", "risk" or "lepski", as one node."""
    if method == "lepski":
        x = vars(solver)["rows"].where.at
        return _lepski(solver, hypers, np.linspace(x[0], x[-1], 1000))
    return _penalty(solver, hypers, method)
