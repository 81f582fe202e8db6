"""The bases of an additive model, from one pass over the data where that will do.

Each term starts with more features than it should need. Their posterior at the hyperparameters'
mode says how much the roughest of them move the fit, and so which can go, or that more are needed.
"""

from typing import Any, NamedTuple

import numpy as np

from .._common import Array, Theta
from ..bases.block import Selection
from ..solvers.base import nodes_of, noise_sd
from ..terms.base import Sizes
from ..terms.predictor import Predictor
from .sizing import TOLERANCE, BlockOf, Build, Sized, check_noise, patterned

MAX_FEATURES = 1500  # in all, past which no basis doubles
NEEDED = 0.75  # the share of a basis that may be needed; past it, the roughest are poorly resolved
FIRST = 110  # the most features of a term to begin with
SURPRISE = 5.0  # a score, in standard errors, that shows signal in a feature that was left out


class Tail(NamedTuple):
    """A term's features from smooth to rough, and what leaving out all from each one on would do."""

    order: Array
    error: Array  # in posterior sds, as a root mean square over the rows
    scores: Array  # how far the data pull each from zero, in standard errors

    def needed(self, tolerance: float) -> int:
        return int(np.count_nonzero(self.error > 0.8 * tolerance))

    def without(self, kept: Array) -> float:
        """The error of keeping only these."""
        first = np.flatnonzero(~np.isin(self.order, kept))
        return (
            float(self.error[first[0]])
            if len(first)
            else float(self.error[int(NEEDED * len(self.order))])
        )


def _tails(solver: Any, theta: Theta) -> dict[str, Tail]:
    (mean, var, size), design, own = (
        solver.coefficient_moments(theta),
        solver.design,
        nodes_of(theta, 0),
    )
    size, tails = size / noise_sd(own) ** 2 + 1e-300, {}
    for term, start, stop in zip(design.terms, design.edges, design.edges[1:]):
        if term.size:
            prior, copies = term.variance(np, term.own(own)), design.copies(term)
            m, v, n = (values[start:stop].reshape(copies, -1) for values in (mean, var, size))
            # The rows' variances add up to the degrees of freedom, in units of the noise's.
            dof = (1 - v / prior).clip(0).sum() + copies * (term.flat_size + 1)
            order = np.argsort(-prior, kind="stable")
            shift, lost = (
                (n * part).sum(axis=0)[order][::-1].cumsum()[::-1] / dof for part in (m**2, v)
            )
            scores = np.abs(m / prior / np.sqrt(n)).max(axis=0)
            tails[term.name] = Tail(order, np.sqrt(shift + (lost / 2) ** 2), scores)
    return tails


def _leading(block: Any) -> Array:
    """The smoother half of a block's features, whatever its hyperparameters."""
    roughness = block.omega if block.cell.min() == 1 else -block.cell
    return np.sort(np.argsort(roughness, kind="stable")[: int(0.6 * len(roughness)) + 2][:FIRST])


def by_pruning(
    build: Build, limits: dict[str, Sizes], predictor: Predictor, block: BlockOf
) -> Sized:
    sizes = {name: own.first for name, own in limits.items()}
    terms = {name: predictor.named[name] for name, own in limits.items() if own.first != own.most}
    kept: dict[str, Array] = {}
    near, fine = None, None
    while True:
        whole = {name: block(name, size) for name, size in sizes.items()}
        fine = fine or build(whole)
        searched = any(h.free for h in fine.hypers if h.name != "sigma")
        tolerance = TOLERANCE if searched else TOLERANCE / 20  # one solve can afford a finer basis
        kept = {
            k: kept[k] if k in kept else _leading(v)
            for k, v in whole.items()
            if searched and hasattr(v, "local")
        }
        blocks = whole | {name: Selection(whole[name], own) for name, own in kept.items()}
        current = build(blocks) if kept else fine
        current.start = near
        near = theta = current.marginal(current.hypers).mode()
        check_noise(current, theta)
        tails = {
            name: tail
            for name, tail in _tails(fine, theta).items()
            if name in terms or name in kept
        }
        errors = {name: tail.without(kept.get(name, tail.order)) for name, tail in tails.items()}
        grow, more = [], {}
        for name, tail in tails.items():
            surprised = (
                name in kept and np.delete(tail.scores, kept[name]).max(initial=0) > SURPRISE
            )
            count = len(tail.order) if surprised else int(1.15 * tail.needed(tolerance))
            if name in kept and (surprised or errors[name] > tolerance):
                more[name] = np.union1d(kept[name], tail.order[:count])
            near = None if surprised else near  # it may have been taken for noise
            grow += [name] * (tail.needed(tolerance) > NEEDED * len(tail.order))
        more = {name: own for name, own in more.items() if len(own) > len(kept[name])}
        if not (more or grow):
            grow = patterned(
                fine, theta, [t for t in terms.values() if not getattr(t, "periodic", False)]
            )
            near = None
        room = fine.design.size < MAX_FEATURES
        grow = [name for name in grow if room and 2 * sizes[name] <= limits[name].most]
        if not (more or grow):
            return Sized(blocks, max(errors.values(), default=0.0), current, theta)
        kept = {name: own for name, own in (kept | more).items() if name not in grow}
        sizes, fine = sizes | {name: 2 * sizes[name] for name in grow}, None if grow else fine
