"""Planning a sum of Markov terms: its seasons' harmonics and, for `smooth`, their size and the noise."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._common import Array, Theta, changed, declared
from ..bases.spectral import Resized, Spectral
from ..gaussian import patches, readings
from ..gaussian.compiled import announced
from ..likelihoods.variance import VarianceFunction, fit_variance
from ..priors import Seasonal
from ..solvers.base import nodes_of
from ..solvers.sums import MarkovSum
from ..terms.contrast import Query
from . import seasons, support
from .plan import Plan, Planned, build, hypers_of
from .problem import Problem

FIRST_HARMONICS, MOST_HARMONICS, MOST_STILL = 6, 64, 24
MOST_DRIFTING = 30  # harmonics, as the filter's work grows with their square
PHASES = 4096  # of three periods, into which innovations are folded
RIVAL = 5.0  # how far a mode's log density may be below the highest's
BUSY = 60  # degrees of freedom
GAINS = 0.5, 3.0  # in height, that noise of the first and the second order must bring
LEAST_NOISE = 1e-5  # in sds of y, below which it is rounding
VARIES = 0.9  # the probability above which varying noise is adopted


class Found(NamedTuple):
    """A plan at its highest mode."""

    problem: Problem
    plan: Plan
    solver: MarkovSum
    height: float  # the log likelihood, plus the log prior of the terms' hyperparameters
    errors: Array  # the rows' standardised innovations

    @property
    def mode(self) -> Theta:
        return nodes_of(self.plan.start or {}, [0])


def _seasons(problem: Problem) -> list[Any]:
    return [t for t in problem.predictor.shaped if getattr(t, "periodic", False)]


def _visible(term: Any) -> int:
    """The highest harmonic that the data can show."""
    step = seasons.lattice_step(term.along[0].tally[0])
    most = MOST_DRIFTING if isinstance(term.prior, Seasonal) else MOST_HARMONICS
    return int(np.clip(term.prior.period / step / 2 + 0.05 if step else np.inf, 1, most))


def _block(problem: Problem, term: Any, count: int | None = None) -> Spectral:
    """A drifting season leaves out what the data cannot see, and what a shorter season has."""
    drifts, (x, _), period = (
        isinstance(term.prior, Seasonal),
        term.along[0].tally,
        term.prior.period,
    )
    first = min(FIRST_HARMONICS, _visible(term)) if drifts else term.sizes(problem.context).first
    block = Spectral.of(term.prior, term.span, count or first, not problem.predictor.intercept)
    if not drifts:
        return block
    kept = (block.features(term.time(x[:2000]), 0) ** 2).mean(axis=0) > 0.1
    kept |= 2 * block.omega * (seasons.lattice_step(x) or 0) < 0.99 * period
    for other in _seasons(problem):
        multiple = block.omega * other.prior.period / period
        if other.prior.period < period:
            kept &= (np.abs(multiple - multiple.round()) > 1e-9) | (multiple == 0)
    return changed(block, **{k: v[kept] for k, v in declared(block).items() if np.ndim(v)})


def _more_harmonics(found: Found, term: Any) -> Spectral | None:
    """If the innovations show any beyond those that the season has."""
    solver, errors, block = found.solver, found.errors, found.plan.blocks[term.name]
    count, room = int(block.omega.max()), support.MAX_STATE - solver.width - 2 * solver.copies
    most = min(_visible(term), count + room // (2 * term.levels * len(found.plan.blocks)))
    if count >= most:
        return None
    arm = solver.arm if term.factor else 0 * solver.arm
    turns = (solver.x - term.origin) / (3 * term.prior.period)
    cell = PHASES * arm + (turns * PHASES + 0.5).astype(int) % PHASES
    folded = np.bincount(cell, errors, PHASES * term.levels).reshape(-1, PHASES)
    power = np.abs(np.fft.rfft(folded)) ** 2 / np.bincount(arm)[:, None] / errors.var()
    # Between the harmonics there is only noise, whose mean power is 1 unless it is correlated.
    between = (power[:, 1 : 3 * most + 15 : 3] + power[:, 2 : 3 * most + 15 : 3]).mean(axis=0) / 2
    noise = np.convolve(between, np.ones(8) / 8, "same").clip(
        1, None if term.span > 3 * term.prior.period else 1
    )
    harmonics = np.arange(count + 1, most + 1)
    power = power[:, 3 * harmonics].max(axis=0) / noise[harmonics]
    # Evidence accrues from the next harmonic on, so that faint ones count too.
    gain = np.cumsum(power.clip(max=50) - 2 - np.log(term.levels))
    if gain.max() < 5.5:
        return None
    more = _block(found.problem, term, min(most, 5 * count, int(1.2 * (count + gain.argmax())) + 2))
    return changed(block, **declared(more)) if len(more.omega) > len(block.omega) else None


def _modes(solver: MarkovSum, guesses: Theta | None) -> tuple[Theta, float]:
    """The posterior's modes, and `Found.height` at the highest."""
    if not any(h.free for h in solver.hypers):
        return solver.marginal(solver.hypers).best()
    solver.start = guesses
    marginal = solver.marginal(solver.hypers)
    with announced():
        peaks = marginal.modes()
    points = peaks.point[peaks.value >= peaks.value[0] - RIVAL]
    apart = np.abs(points[:, None] - points).max(axis=2) > 1
    values, logs = marginal.evaluate(
        points[(apart | ~np.tri(len(points), k=-1, dtype=bool)).all(1)]
    )
    theta = marginal.theta(logs)
    names = {t.prefix + name for t in solver.shaped for name in t.hyper_names}
    own = (h for h in solver.hypers if h.free and h.name in names)
    prior = sum(h.prior.logpdf(theta[h.name][0]) + np.log(theta[h.name][0]) for h in own)
    return theta, float(values[0, 0] + prior)


def _built(problem: Problem, blocks: dict[str, Any]) -> tuple[Plan, Any]:
    plan = Plan(
        "sum", (), blocks, 0.0, problem.rounding, problem.variance, problem.correlation("sum")
    )
    plan = replace(plan, hypers=hypers_of(problem, plan))
    return plan, build(problem, plan)


def _found(problem: Problem, blocks: dict[str, Any], guesses: Theta | None) -> Found:
    """With as many harmonics as these blocks have, or more."""
    plan, solver = _built(problem, blocks)
    support.check_state(solver.width)
    solver.start, height = _modes(solver.sketch, guesses)
    errors = solver.innovations(nodes_of(solver.start, [0]))
    found = Found(problem, replace(plan, start=solver.start), solver, height, errors)
    more = {t.name: own for t in _seasons(problem) if (own := _more_harmonics(found, t))}
    return _found(problem, blocks | more, solver.start) if more else found


def _first(problem: Problem) -> Found:
    """In independent noise."""
    problem = _with_noise(problem, None, rho=None)
    return _found(problem, {t.name: _block(problem, t) for t in _seasons(problem)}, None)


def _with_noise(problem: Problem, kind: str | None, **more: Any) -> Problem:
    likelihood = changed(problem.likelihood, noise_model=kind, **more)
    return changed(
        problem, likelihood=likelihood, solver="sum", variance=vars(likelihood)["variance"]
    )


def _correlated(problem: Problem, near: Found) -> Found:
    """From a fit in simpler noise. One guess has short-lived noise, and in the other it calms the trend."""
    own, theta = problem.correlation("sum"), nodes_of(near.mode, [0, 0])
    assert own
    for term in set(problem.predictor.shaped) - set(_seasons(problem)):
        theta[term.prefix + "scale"] = theta[term.prefix + "scale"] * [0.7, 0.1]
        for h in (h for h in near.plan.hypers if h.free and h.name == term.prefix + "length"):
            theta[h.name][1] = h.prior.quantile(0.3)
            theta[term.prefix + "scale"][1] = problem.spread
    theta |= {name: v.clip(max=0.2) for name, v in theta.items() if name.endswith("drift")}
    noise = np.hypot(theta["sigma"], theta.get("nugget", 0.0))
    noise = noise.clip(0.1 * np.diff(near.solver.rows.y[:2000]).std())
    theta |= {"sigma": noise * [0.8, 1.5], "nugget": noise * [0.6, 0.5]}
    lengths = own.spacing * np.array([1.5, 10] if own.order == 1 else [1, 3])
    theta |= {"noise_length": lengths, "noise_damping": np.array([0.5, 0.7])}
    return _found(problem, dict(near.plan.blocks), theta)


def plan_sum(problem: Problem) -> Planned | None:
    """None if a season that holds still has so many harmonics that features are quicker."""
    still = support.suits_features(problem)
    if still and any(t.sizes(problem.context).first > MOST_STILL for t in _seasons(problem)):
        return None
    found = _first(problem)
    if still and any(block.omega.max() > MOST_STILL for block in found.plan.blocks.values()):
        return None
    if support.correlated(problem.likelihood):
        found = _correlated(problem, found)
    return Planned(problem, found.plan, found.solver)


def _resized(found: Found) -> Found:
    """If y keeps to one side of zero, seasons may be in proportion to the trend, or to its root."""
    problem, solver, named = found.problem, found.solver, found.problem.predictor.named
    if not _seasons(problem) or problem.predictor.arms or problem.y.min() * problem.y.max() < 0:
        return found
    t, first = np.linspace(0, 1.5, 151), solver.first
    pieces = tuple(p for p in solver.whole.weights if named[p[0].term] not in _seasons(problem))
    query = Query(first.origin + first.span * t, 0, replace(solver.whole, weights=pieces))
    level = solver.sketch.mean_at(found.mode, query)
    level, best = (level / level[:101].mean()).clip(0.05), found
    for power in (1, 0.5) if np.ptp(level[:101]) > 0.1 else ():
        own = found.plan.blocks.items()
        blocks = {name: Resized(**declared(block), t=t, size=level**power) for name, block in own}
        tried = _found(problem, blocks, found.mode)
        best = tried if tried.height > max(best.height, found.height + 2) else best
        if tried.height < found.height - 10:
            break
    return best


def _with_variance(found: Found) -> Found:
    x, run = np.unique(found.solver.x, return_inverse=True)
    powers = np.array([np.bincount(run, found.errors**k) for k in (2, 3, 4)])
    own = fit_variance(np.bincount(run), 1.0 * np.bincount(run), powers, np.ones(len(x)), cosines=2)
    if own.varies < VARIES:
        return found
    variance = VarianceFunction.through(x, own.mean)
    problem = _with_noise(found.problem, "heteroscedastic", variance=variance)
    return _found(problem, dict(found.plan.blocks), found.mode)


def _kinds(problem: Problem) -> list[list[str]]:
    """The kinds of noise that x's layout allows: of the first order, and then of the second."""
    x = problem.predictor.along[0].tally[0]
    clocks = [""] if seasons.lattice_step(x) else ["", "_row"]
    first = [f"ar1{clock}" for clock in clocks if len(x) >= 10] + ["batch"] * problem.replicated
    return [first, [f"ar2{clock}" for clock in clocks if len(x) >= 40]]


def _patterned(found: Found) -> bool:
    """Whether innovations up to three rows apart seem to be correlated."""
    errors = found.errors[np.argsort(found.solver.arm, kind="stable")]
    products = (errors[k:] * errors[:-k] for k in (1, 2, 3))
    return any(own.sum() ** 2 > 9 * (own @ own) for own in products)


def is_slow(planned: Planned) -> bool:
    """Whether its correlated noise could as well be a rough curve, as gaussian/readings.py judges."""
    own, theta = planned.plan.correlation, nodes_of(planned.plan.start or {}, 0)
    if not own or own.kind == "batch":
        return False
    span, state = planned.problem.predictor.shaped[0].span, np.zeros(patches.PATCHES)
    total = np.hypot(theta["sigma"], theta["nugget"])
    state[[patches.AR_KIND, patches.AR_SHARE]] = own.order, (theta["sigma"] / total) ** 2
    state[patches.LOG_SIGMA] = np.log(total / planned.problem.spread)
    state[patches.AR_LOG_LENGTH] = np.log(theta["noise_length"] / span)
    state[patches.AR_DAMPING] = theta.get("noise_damping", 1.0)
    return readings.curve_chance(state, readings.Record(np.log(own.spacing / span), 0.0, 1.0)) > 0.3


def with_likeliest_noise(problem: Problem) -> Planned:
    """Each kind of correlation holds the simpler ones, so near a threshold the choice matters little."""
    best = _first(problem)
    if best.mode["sigma"][0] < LEAST_NOISE * best.solver.hypers[-1].typical:
        return Planned(*best[:3])
    best = _with_variance(_resized(best))  # first, as correlation can mimic both
    for order, kinds in enumerate(_kinds(problem)):
        # A busy curve may have taken up the correlation, and left none in the innovations.
        quiet = order or (len(problem.y) > 1000 and best.solver.effective_dof(best.mode) < BUSY)
        if not kinds or (quiet and not _patterned(best)):
            break
        tried = (_correlated(_with_noise(best.problem, kind), best) for kind in kinds)
        rival = max(tried, key=lambda own: own.height)
        best = rival if rival.height > best.height + GAINS[order] else best
    return Planned(*best[:3])
