"""Planning a sum of Markov terms: its seasons' harmonics and, for `smooth`, its noise."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._common import Array, Theta, changed
from ..bases.spectral import Spectral
from ..gaussian.compiled import announced
from ..likelihoods.variance import VarianceFunction, fit_variance
from ..priors import Seasonal
from ..solvers.base import nodes_of
from . import seasons, support
from .plan import Plan, Planned, build, hypers_of
from .problem import Problem

FIRST_HARMONICS, MOST_HARMONICS, MOST_STILL = 6, 64, 24
STANDS_OUT = 7.5  # a harmonic's power in the innovations, where noise has a mean of 1
RIVAL = 5.0  # how far a mode's log density may be below the highest's
GAINS = {"ar1": 1.0, "ar1_row": 1.0, "batch": 1.0, "ar2": 3.0, "ar2_row": 3.0}  # in log likelihood
VARIES = 0.9  # the probability above which varying noise is adopted


def _block(problem: Problem, term: Any, count: int) -> Spectral:
    """A drifting season leaves out what the data cannot see, and what a shorter season has."""
    block = Spectral.of(term.prior, term.span, count, not problem.predictor.intercept)
    if not isinstance(term.prior, Seasonal):
        return block
    x, period = term.along[0].tally[0], term.prior.period
    kept = (block.features(term.time(x[:2000]), 0) ** 2).mean(axis=0) > 0.1 * (len(x) > 8)
    kept |= (2 * block.omega * (seasons.lattice_step(x) or 0) < 0.99 * period) | (block.omega < 2)
    for other in _seasons(problem):
        multiple = block.omega * other.prior.period / period
        if other.prior.period < period:
            kept &= (np.abs(multiple - multiple.round()) > 1e-9) | (multiple == 0)
    own = (values[kept] for values in (block.omega, block.cell, block.rate, block.phase))
    return Spectral(*own, np.inf)  # type: ignore[call-arg]


def _seasons(problem: Problem) -> list[Any]:
    return [t for t in problem.predictor.shaped if getattr(t, "periodic", False)]


def _harmonics(problem: Problem, term: Any) -> tuple[int, int]:
    """How many to start with, and the most."""
    if not isinstance(term.prior, Seasonal):
        return term.sizes(problem.context).first, MOST_HARMONICS
    step = seasons.lattice_step(term.along[0].tally[0])
    most = int(np.clip(term.prior.period / step / 2 + 0.05, 1, MOST_HARMONICS)) if step else None
    return min(FIRST_HARMONICS, most or MOST_HARMONICS), most or MOST_HARMONICS


def _needed(solver: Any, term: Any, innovations: Array, count: int, most: int) -> int:
    """More harmonics than `count`, if the innovations show some of them."""
    step = seasons.lattice_step(term.along[0].tally[0])
    most = min(most, int(term.prior.period / step / 2 + 0.05)) if step else most
    if count >= most:
        return count
    arm = solver.design.flat_rows(solver.rows.where)[:, : term.levels].argmax(axis=1)
    cells = (
        2048 * arm + ((solver.x - term.origin) / term.prior.period % 1 * 2048).astype(int) % 2048
    )
    folded = np.bincount(cells, innovations, 2048 * term.levels).reshape(-1, 2048)
    power = np.abs(np.fft.rfft(folded)[:, count + 1 : most + 1]) ** 2 / np.bincount(arm)[:, None]
    # Evidence accrues from the next harmonic on, so that many faint ones count too.
    gain = np.cumsum((power.max(axis=0) / innovations.var()).clip(max=50) - 2 - np.log(term.levels))
    if gain.max() < STANDS_OUT - 2:
        return count
    return min(most, 3 * count, int(1.2 * (count + gain.argmax())) + 2)


def _modes(solver: Any, guesses: Theta | None) -> tuple[Theta, float]:
    """The posterior's modes, and the log likelihood at the highest."""
    if not any(h.free for h in solver.hypers):
        return solver.marginal(solver.hypers).best()
    for own in dict.fromkeys([solver.sketch, solver]):
        own.start = guesses
        marginal = own.marginal(own.hypers)
        peaks = marginal.modes()
        points = peaks.point[peaks.value >= peaks.value[0] - RIVAL]
        apart = np.abs(points[:, None] - points).max(axis=2) > 1
        points = points[(apart | ~np.tri(len(points), k=-1, dtype=bool)).all(axis=1)]
        values, logs = marginal.evaluate(points)
        guesses = solver.start = marginal.theta(logs)
    return solver.start, float(values[0, 0])


def _guesses(problem: Problem, plan: Plan, known: Theta) -> Theta:
    """From a mode under other noise: one with short-lived noise, and one in which it calms the trend."""
    own, noise = plan.correlation, np.hypot(known["sigma"][0], known.get("nugget", [0.0])[0])
    theta = {name: np.repeat(values[:1], 2) for name, values in known.items()}
    if not own:
        return nodes_of(known, [0])
    for term in problem.predictor.shaped:
        if not getattr(term, "periodic", False):
            theta[term.prefix + "scale"] *= [0.7, 0.1]
    noise = max(noise, 0.1 * np.diff(problem.rows.y[:2000]).std())
    theta |= {"sigma": noise * np.array([0.8, 1.5]), "nugget": noise * np.array([0.6, 0.5])}
    lengths = own.spacing * np.array([1.5, 10] if own.order == 1 else [1, 3])
    return theta | {"noise_length": lengths, "noise_damping": np.array([0.5, 0.7])}


def _planned(problem: Problem, near: Planned | None = None) -> tuple[Planned, float] | None:
    """With its log likelihood. None if a season that holds still would be quicker on features."""
    plan = Plan("sum", (), {}, 0.0, problem.rounding, problem.variance, problem.correlation("sum"))
    ranges = {t: _harmonics(problem, t) for t in _seasons(problem)}
    counts = {t: own[0] for t, own in ranges.items()}
    if near:
        counts = {t: int(near.plan.blocks[t.name].omega.max()) for t in counts}
    guesses = None
    while True:
        if max(counts.values(), default=0) > MOST_STILL and support.suits_features(problem):
            return None
        plan = replace(plan, blocks={t.name: _block(problem, t, k) for t, k in counts.items()})
        plan = replace(plan, hypers=hypers_of(problem, plan))
        solver: Any = build(problem, plan)
        support.check_state(solver.width)
        if near and near.plan.start and guesses is None:
            same = (
                vars(near.problem.likelihood)["noise_model"]
                == vars(problem.likelihood)["noise_model"]
            )
            guesses = near.plan.start if same else _guesses(problem, plan, near.plan.start)
        with announced():
            guesses, height = _modes(solver, guesses)
        growing = [t for t in counts if counts[t] < ranges[t][1]]
        errors = solver.innovations(nodes_of(guesses, [0])) if growing else np.empty(0)
        needed = counts | {t: _needed(solver, t, errors, counts[t], ranges[t][1]) for t in growing}
        if needed == counts:
            return Planned(problem, replace(plan, start=guesses), solver), height
        counts = needed


def plan_sum(problem: Problem) -> Planned | None:
    near = None
    if support.correlated(problem.likelihood):  # the search starts from a fit in white noise
        white = _with_noise(problem, None)
        near = _planned(changed(white, likelihood=changed(white.likelihood, rho=None)))
    found = _planned(problem, near and near[0])
    return found and found[0]


def _with_noise(problem: Problem, kind: str | None, **more: Any) -> Problem:
    likelihood = changed(problem.likelihood, noise_model=kind, **more)
    return changed(problem, likelihood=likelihood, solver="sum", **more)


def _kinds(problem: Problem) -> list[list[str]]:
    """The kinds of noise that x's layout allows: of the first order, and then of the second."""
    x, counts = problem.predictor.along[0].tally
    arms = problem.predictor.arms
    ties = counts.sum() > 1.2 * len(x) * (len(arms.levels or ()) if arms else 1)
    clocks = ["", "_row"] if not seasons.lattice_step(x) else [""]
    first = [f"ar1{clock}" for clock in clocks if len(x) >= 10] + ["batch"] * bool(ties)
    return [first, [f"ar2{clock}" for clock in clocks if len(x) >= 40]]


def _patterned(planned: Planned) -> float:
    """How far the innovations are from independent, as a chi-square over its degrees of freedom."""
    solver: Any = planned.solver
    errors = solver.innovations(nodes_of(solver.start, [0]))
    arms = planned.problem.predictor.arms
    if arms:
        arm = solver.design.flat_rows(solver.rows.where)[:, : len(arms.levels or ())].argmax(axis=1)
        errors = errors[np.argsort(arm, kind="stable")]
    products = np.array([errors[k:] * np.roll(errors, k)[k:] for k in range(1, 4)], dtype=object)
    return max(own.sum() ** 2 / (own @ own + 1e-300) for own in products)


def _variance(planned: Planned) -> tuple[VarianceFunction, float]:
    solver: Any = planned.solver
    errors = solver.innovations(nodes_of(solver.start, [0]))
    x, run = np.unique(solver.x, return_inverse=True)
    count, powers = np.bincount(run), np.array([np.bincount(run, errors**k) for k in (2, 3, 4)])
    found = fit_variance(count, 1.0 * count, powers, np.ones(len(x)), cosines=2)
    return VarianceFunction.through(x, found.mean), found.varies


def with_likeliest_noise(problem: Problem) -> Planned:
    """Each kind of correlation holds the simpler ones, so near a threshold the choice matters little."""
    found = _planned(_with_noise(problem, None))
    assert found
    best, height = found
    variance, chance = _variance(best)
    if chance > VARIES:  # first, as correlation can mimic noise that varies
        found = _planned(_with_noise(problem, "heteroscedastic", variance=variance), best)
        assert found
        best, height = found
    told, long = {"variance": best.problem.variance}, len(problem.y) > 1000
    for order, kinds in enumerate(_kinds(problem)):
        if not kinds or ((order or long) and _patterned(best) < 4):
            break
        tried = [_planned(_with_noise(problem, kind, **told), best) for kind in kinds]
        rival, top = max((own for own in tried if own), key=lambda own: own[1])
        if top > height + GAINS[kinds[0]]:
            best, height = rival, top
    return best
