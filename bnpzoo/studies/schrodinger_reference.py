"""References for the Schrödinger posterior that use no Markov chain.

Both spread Sobol points over the hyperparameters and coefficients, and weight them by the model's
density in NumPy. The Laplace approximation only decides where the points fall. With few
coefficients the points have Cauchy tails, so that they reach every part of the prior.
"""

from typing import Any

import numpy as np
from scipy import special

from .._common import Array, Theta, batches
from ..engines.exact import Hyperposterior
from ..hyperpriors import all_hypers
from ..posterior.draws import assemble
from ..posterior.fits import Fit
from ..solvers.base import columns, nodes_of
from ..solvers.schrodinger import Potential

FEW = 4  # coefficients, up to which brute force is feasible
POINTS = {1: 2**17, 2: 2**15}
LEAST_EFFECTIVE = 1000
HEAVIEST = 0.5  # the Pareto shape beyond which the weights have no variance
DRAWS = 10_000


def _hypers(solver: Potential, cube: Array) -> tuple[Theta, Array]:
    """Hyperparameters from a t law about their approximate posterior, and their log weights."""
    free = [h for h in solver.hypers if h.free]
    if not free:
        return all_hypers(solver.hypers, {}, len(cube)), np.zeros(len(cube))
    theta, (weight, node, _) = Hyperposterior(solver, solver.hypers, "hb").nodes
    logs = np.log([theta[h.name][node] for h in free])
    root = np.linalg.cholesky(np.atleast_2d(np.cov(logs, aweights=weight, ddof=0)))
    t = special.stdtrit(5, cube[:, : len(free)])
    values = np.exp((logs @ weight + t @ root.T).clip(-100, 100))
    log_weight = 3 * np.log1p(t**2 / 5).sum(axis=1) + np.log(values).sum(axis=1)
    log_weight += sum(h.prior.logpdf(column) for h, column in zip(free, values.T))
    drawn = {h.name: column for h, column in zip(free, values.T)}
    return all_hypers(solver.hypers, drawn, len(cube)), log_weight


def _coefficients(solver: Potential, theta: Theta, cube: Array) -> tuple[Array, Array]:
    """Coefficients from last to first, by inversion, and their log prior less log proposal."""
    from scipy import stats

    law, spread = (stats.cauchy, 1.0) if solver.size <= FEW else (stats.logistic, 0.6)
    widths = np.exp(solver.log_width(np, columns(theta)))
    (coupling, shift, pool), bounded = solver.guide(), solver.prior.bounded
    coef, log_weight = np.zeros(widths.shape), np.zeros(len(cube))
    for i in reversed(range(solver.size)):
        width = widths[:, i]
        others = coef @ coupling[i]
        if not i:  # the constant follows a mean of f: see Guide
            others = coupling[0, 0] * np.log(np.exp(coef @ solver.basis.T) @ pool)
        var = 1 / (coupling[i, i] + width**-2)
        proposal = law(var * (shift[i] - others), spread * np.sqrt(var))
        reach = width if bounded else 10 * width
        low, high = proposal.cdf(-reach), proposal.cdf(reach)
        coef[:, i] = proposal.ppf(low + (high - low) * cube[:, -1 - i])
        log_weight += np.log((high - low) / width) - proposal.logpdf(coef[:, i])
        log_weight -= 0 if bounded else (coef[:, i] / width) ** 2 / 2
    return coef, log_weight


def weighted_points(solver: Potential, size: int) -> tuple[Theta, Array, Array]:
    """Hyperparameters, coefficients and log weights.

    With every hyperparameter fixed, the mean weight is the evidence times a constant.
    """
    from scipy.stats import qmc

    cube = qmc.Sobol(len(solver.hypers) + solver.size, bits=52, rng=0).random(size)
    with np.errstate(all="ignore"):  # the far tails overflow, and have no weight
        theta, log_weight = _hypers(solver, cube)
        coef = np.empty((size, solver.size))
        for part in batches(size, 2e6 / len(solver.obs), "reference"):
            coef[part], own = _coefficients(solver, nodes_of(theta, part), cube[part])
            usable = np.isfinite(own) & ((coef[part] @ solver.basis.T).max(axis=1) < 300)
            coef[part][~usable] = 0
            sigma, squares = theta["sigma"][part], solver.squares(coef[part])
            own -= solver.seen.sum() * np.log(sigma) + squares / sigma**2 / 2
            log_weight[part] += np.where(usable, own, -np.inf)
    return theta, coef, log_weight


def _tail_shape(weight: Array) -> float:
    """Hill's estimate, from the largest weights."""
    top = np.log(np.sort(weight)[-int(np.sqrt(len(weight))) :])
    return float(np.mean(top[1:] - top[0]))


def reference(fit: Fit) -> tuple[Any, str, float] | None:
    """Draws, a name and their effective size; or None if the weights are too uneven to trust."""
    if not isinstance(fit.solver, Potential):
        raise ValueError(
            f"engine={fit.engine!r} gives the posterior of another prior, so it has nothing to "
            "agree with; cross-check a fit from another engine"
        )
    hypers = fit.model.hypers({} if fit.method == "hb" else fit.hyper)
    solver = fit.solver.with_fixed(hypers)
    size = POINTS[solver.grid.dims]
    for count in size // 16, size:  # a small trial saves the time of a hopeless run
        theta, coef, log_weight = weighted_points(solver, count)
        weight = special.softmax(log_weight)
        effective = 1 / (weight @ weight)
        if not effective * size / count >= LEAST_EFFECTIVE:
            return None
    if solver.size > FEW and _tail_shape(weight) > HEAVIEST:
        return None
    rng = np.random.default_rng(0)
    picks = rng.choice(size, DRAWS, p=weight)
    idata = assemble(
        fit.with_shape(1, DRAWS), nodes_of(theta, picks), {"coef": coef[picks]}, {}, rng
    )
    name = (
        f"brute-force quadrature on {size:,} Sobol points"
        if solver.size <= FEW
        else "an importance-corrected Laplace approximation"
    )
    return idata, f"{name} ({effective:,.0f} effective)", 1 / (1 / effective + 1 / DRAWS)
