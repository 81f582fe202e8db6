"""Planning a curve under `priors.Local`."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._common import Array, changed
from ..bases.eigenfunctions import Eigenfunctions
from ..data.copies import without_copies
from ..data.pooling import Pooled, merge, pool
from ..gaussian import patches, runs
from ..gaussian.compiled import announced
from ..hyperpriors import Gamma, Hyper, noise_hyper
from ..likelihoods.correlation import Correlation
from ..likelihoods.variance import VarianceFunction
from ..priors import Local
from ..priors.process import Adaptive, IntegratedBM, Scales
from ..solvers.local import Ensemble, LocalStateSpace, correlations
from ..solvers.statespace import StateSpace
from .blocks import Blocks, in_blocks
from .plan import Plan
from .problem import Problem
from .search import Found, Search
from .sizing import best_theta

PILOT_CELLS = 256
ALLOWANCE, FEW = 0.25, 40  # set by benchmarks/correlated.py


def _sorted(problem: Problem) -> tuple[Pooled, int]:
    """The rows in the order of x, and how many were dropped as copies."""
    x, amounts = problem.rounded_x, problem.amounts
    Z = problem.covariates.centred(problem.predictor.rows, 1.0)
    rows = without_copies(Pooled(x, problem.y - problem.offset, amounts, Z).picked(np.argsort(x)))
    return rows, len(x) - len(rows.x)


def unrounded(problem: Problem, solver: LocalStateSpace) -> LocalStateSpace:
    """The same prior, on every distinct x. Patches change at the cells, so those stay as knots."""
    if len(solver.cells) == solver.ensemble.distinct:
        return solver
    rows = pool(_sorted(problem)[0])
    spare = np.setdiff1d(solver.ensemble.cells, rows.x)
    slots, fills = np.searchsorted(rows.x, spare), (spare, 0.0, 1e-20 * rows.weight.min(), 0.0)
    x, y, weight, Z = (np.insert(rows[k], slots, np.asarray(fills[k]), axis=0) for k in range(4))
    dof = rows.residual_dof - len(spare)
    return replace(solver, rows=Pooled(x, y, weight, Z, rows.residual_ss, dof))


def _less_covariates(problem: Problem, rows: Pooled) -> Array:
    """y less Z gamma, with gamma from a pilot fit under `Adaptive`, along the rank of x."""
    if not rows.Z.size:
        return rows.y
    first = np.searchsorted(rows.x, rows.x)
    cell = np.unique(first * PILOT_CELLS // len(first), return_inverse=True)[1]
    if cell[-1] < 4:  # most rows share one x
        cell = np.unique(first, return_inverse=True)[1]
    pooled = merge(rows._replace(x=cell / max(cell[-1], 1)), cell)
    prior = Adaptive() if cell[-1] > 3 else IntegratedBM()
    term: Any = changed(
        problem.predictor.shaped[0], prior=prior, prefix="", poly_degree=prior.poly_degree
    )
    assert problem.noise
    scales = Scales(1.0, 1 / PILOT_CELLS, len(cell), problem.spread or 1.0, problem.noise.typical)
    pilot = StateSpace(
        term, problem.covariates, pooled, 0.0, (*prior.hypers(scales), problem.noise), pooled.x
    )
    return rows.y - rows.Z @ pilot.slopes(best_theta(pilot)[0])


def _search(
    rows: Pooled, y: Array, floor: int, sigma: Hyper, offset: float, **noise: Any
) -> tuple[Found, float]:
    """What the sampler finds for sorted rows with these y, and the unit of y that it works in."""
    unit = float(y.std()) or sigma.typical
    t = (rows.x - rows.x[0]) / (rows.x[-1] - rows.x[0])
    firsts = np.flatnonzero(np.r_[True, t[1:] > t[:-1], True])
    ordered = runs.Sorted(t, y / unit, rows.weight, firsts)
    with announced():
        return Search(ordered, floor, sigma, unit, offset / unit, **noise).run(), unit


def most_probable(x: Array, y: Array, weight: Array, prior: Local) -> Eigenfunctions:
    """The prior's basis in the state that suits these noisy values best."""
    rows = Pooled(x, y - y.mean(), weight, np.empty((len(x), 0))).picked(np.argsort(x))
    sigma = noise_hyper(None, float(y.std() * np.sqrt(weight.mean())) or 1.0)
    found = _search(rows, rows.y, prior.floor, sigma, 0.0, varies=False, kind="iid")[0]
    cells, state = found.cutting.pooled(found.cutting.rows.y).x, found.states[0]
    warp = found.warps[[int(state[patches.WARP])]]
    return Eigenfunctions.of(state, warp, cells, found.cutting.rank, found.leverage, prior.floor)


def _pooled(rows: Pooled, found: Found, unit: float, x: Array) -> Pooled:
    """One row for each cell, with the mean variance function taken into the weights."""
    cutting, precision = found.cutting, np.exp(-found.noise.mean)
    if rows.Z.size:
        cell = np.repeat(np.arange(len(cutting)), cutting.counts)
        return merge(rows._replace(weight=rows.weight * precision[cell]), cell, x, lines=True)
    cells = cutting.pooled(cutting.rows.y)
    squares, Z = float(found.residual_ss[0]) * unit**2, np.empty((len(x), 0))
    return Pooled(x, cells.y * unit, cells.weight * precision, Z, squares, int(cells.dof.sum()))


def _allowance(states: Array, x: Array) -> float:
    """The curve takes up the slowest noise, so the rest seems to forget sooner than it does.

    That matters where the record is worth FEW independent rows, or fewer.
    """
    noisy = (states[:, patches.AR_KIND] > 0) & (states[:, patches.AR_IN_CURVE] == 0)
    if not noisy.any():
        return 1.0
    rho = correlations(states[noisy], np.log(np.median(np.diff(x)) / np.ptp(x))).clip(0).mean()
    worth = len(x) * (1 - rho) / (1 + rho)
    return float(1 + ALLOWANCE * np.sqrt(noisy.mean() * min(FEW / worth, 1)))


def plan_local(problem: Problem) -> Plan:
    term: Any = problem.predictor.shaped[0]
    assert problem.noise
    rows, copies = _sorted(problem)
    sigma, told = problem.noise, vars(problem.likelihood)
    if told["sigma"] is None:  # a few clean points should not pass for noise about a line
        sigma = replace(sigma, value=Gamma(0.5, 0.5 / sigma.typical))
    kind, y = told["noise_model"], _less_covariates(problem, rows)
    varies = sigma.free and kind != "iid" and problem.variance is None
    if kind == "heteroscedastic" or (kind is None and not sigma.free):
        kind = "iid"
    blocks = Blocks(rows)
    if kind not in ("iid", "batch") and sigma.free and not told["rho"]:
        blocks = in_blocks(rows, y)
    if blocks.length > 1:
        rows, kind = blocks.rows, None
        y = _less_covariates(problem, rows)
    noise_model = {"varies": varies, "kind": kind, "rho": told["rho"]}
    found, unit = _search(rows, y, term.prior.floor, sigma, problem.offset, **noise_model)
    cutting, noise, states, span = found.cutting, found.noise, found.states, rows.x[-1] - rows.x[0]
    x = rows.x[0] + span * cutting.pooled(cutting.rows.y).x
    x = np.where(np.diff(cutting.cuts) > 1, x, rows.x[cutting.edges[:-1]])
    pooled = _pooled(rows, found, unit, x)
    states[:, patches.LOG_SIGMA] += np.log(unit)
    rho = 0.0
    if blocks.length > 1:  # sigma is to be that of one row
        between = np.mean(np.exp(2 * states[:, patches.LOG_SIGMA]))
        ratio, rho = (
            1 + blocks.scatter / between,
            max(1 - blocks.steps / (blocks.scatter + between), 0.0),
        )
        patches.scale_noise(states, np.sqrt(ratio))
        pooled = pooled._replace(
            weight=ratio * pooled.weight, residual_ss=ratio * pooled.residual_ss
        )
    used, states[:, patches.WARP] = np.unique(states[:, patches.WARP], return_inverse=True)
    ensemble = Ensemble(
        *pooled[:4],
        residual_ss=pooled.residual_ss
        * (found.residual_ss + 1e-300)
        / (found.residual_ss[0] + 1e-300),
        residual_dof=pooled.residual_dof,
        counts=cutting.counts,
        rank=cutting.rank,
        leverage=found.leverage,
        warps=found.warps[used.astype(int)],
        variances=np.exp(np.vstack([noise.mean, noise.draws]) - noise.mean),
        states=states[:, : patches.PATCHES + 4 * int(states[:, patches.COUNT].max())].copy(),
        varies=noise.varies,
        distinct=cutting.distinct,
        copies=copies,
        inflation=found.inflation,
        block=blocks.length,
        rho=rho,
        allowance=1.0 if told["rho"] else _allowance(states, x),
    )
    variance = VarianceFunction.through(x, noise.mean) if noise.varies else problem.variance
    gap = float(np.median(np.diff(x)))
    size = sigma.value if isinstance(sigma.value, float) else sigma.typical
    hypers = term.prior.hypers(
        Scales(span, gap, len(rows.x), unit, size / np.sqrt(rows.weight.mean()))
    )
    hypers, correlation = tuple(replace(h, name=term.prefix + h.name) for h in hypers), None
    if np.mean(states[:, patches.AR_KIND] * (1 - states[:, patches.AR_IN_CURVE]) > 0) > 0.5:
        correlation = Correlation(np.diff(pooled.x), ensemble.load, gap, told["rho"])
        hypers += correlation.hypers(sigma, nugget=True)
    own = {term.name: ensemble}
    return Plan("state-space", (*hypers, sigma), own, 0.0, problem.rounding, variance, correlation)
