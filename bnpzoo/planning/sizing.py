"""How many features each term needs: enough that twice as many would change nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._common import Theta
from ..solvers.base import Solver, noise_sd
from ..solvers.design import values_of
from ..solvers.features import FeatureSpace
from ..terms.base import Sizes, Term
from ..terms.contrast import Query
from ..terms.predictor import Predictor
from .noise import neighbour_agreement

TOLERANCE = 0.05  # in posterior sds
LEAST_NOISE = 1e-5  # as a share of the spread of y
SURVEYED = 60  # cycles and harmonics
Blocks = dict[str, Any]  # by the terms' names
BlockOf = Callable[[str, int], Any]  # from a term's name, and a size
Build = Callable[[Blocks], Any]  # the solver


class Sized(NamedTuple):
    blocks: Blocks
    error: float  # what doubling would change, in posterior sds
    solver: Any  # on these blocks
    mode: Theta | None = None  # of an additive model's hyperparameters


def best_theta(solver: Solver, near: Theta | None = None) -> tuple[Theta, float]:
    """The likelihood's maximiser, near enough to judge a model by, and its height."""
    return solver.marginal(solver.hypers).best(1e-2, near)


def patterned(solver: Any, theta: Theta, terms: list[Term]) -> list[str]:
    """The terms along whose x neighbouring residuals agree, as features too coarse would leave them."""
    if type(solver) is not FeatureSpace or solver.rows.forward is not None or solver.correlation:
        return []
    where, rows = solver.rows.where, solver.rows.sample
    residual = solver.residuals(theta, rows)
    if np.mean(solver.rows.weight[rows] * residual**2) < 0.1 * noise_sd(theta)[0] ** 2:
        return []  # far below the noise, any pattern is harmless
    contrast, lines = where.contrast or solver.design.whole, [t for t in terms if len(t.along) == 1]
    places = [values_of(t.along, where.at[rows], contrast) for t in lines]
    return [str(t.name) for t, x in zip(lines, places) if neighbour_agreement(x, residual) > 4]


def _moved(coarse: Solver, fine: Solver, theta: Theta, query: Query) -> float:
    one, other = coarse.curve(theta, query), fine.curve(theta, query)
    sd = np.sqrt(other.var[0]) + 1e-300
    moved = np.hypot(one.mean[0] - other.mean[0], np.sqrt(one.var[0]) - sd) / sd
    return float(np.sqrt(np.mean(moved**2)))


def check_noise(solver: Solver, theta: Theta) -> None:
    noise = solver.hypers[-1]
    if noise.name == "sigma" and noise.free and theta["sigma"][0] < LEAST_NOISE * noise.typical:
        raise ValueError(
            "the noise is too small for a finite basis to learn; give sigma, or use "
            "GPRegression with priors.IntegratedBM()"
        )


def by_doubling(
    build: Build, limits: dict[str, Sizes], predictor: Predictor, block: BlockOf
) -> Sized:
    """For terms along one column: double each basis, until doubling it again would change no more."""
    sizes = {name: own.first for name, own in limits.items()}
    growing = [name for name, own in limits.items() if own.first != own.most]
    query = Query(predictor.grid(predictor.along))

    def blocks(sizes: dict[str, int]) -> Blocks:
        return {name: block(name, size) for name, size in sizes.items()}

    current, near = build(blocks(sizes)), None
    while growing:
        twice = sizes | {name: 2 * sizes[name] for name in growing}
        doubled = build(blocks(twice))
        # A small basis is surveyed afresh, with room for new signal. A large one only climbs.
        large = near is not None and sum(sizes[name] for name in growing) > SURVEYED
        theta = best_theta(
            current if large else doubled, near if large or current.expensive else None
        )[0]
        check_noise(doubled, theta)
        errors = {}
        for name in growing:
            coarse = current if len(growing) == 1 else build(blocks(twice | {name: sizes[name]}))
            errors[name] = _moved(coarse, doubled, theta, query)
        grow = [name for name, error in errors.items() if error > TOLERANCE]
        if not grow:
            terms = [predictor.named[name] for name in growing]
            terms = [t for t in terms if not getattr(t, "periodic", False)] or terms
            gain = (np.sum(current.evidence(theta)) - np.sum(doubled.evidence(theta))) / 2
            grow = [str(t.name) for t in terms] if gain > 0.5 else patterned(doubled, theta, terms)
        grow = [name for name in grow if twice[name] <= limits[name].most]
        if not grow:
            return Sized(blocks(sizes), max(errors.values()), current)
        near, sizes = theta, sizes | {name: twice[name] for name in grow}
        current = doubled if sizes == twice else build(blocks(sizes))
    return Sized(blocks(sizes), 0.0, current)
