"""The marginal likelihood as a function of the free hyperparameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._common import Array, Theta
from ..hyperpriors import Hyper
from .mixture import Weights
from .search import Objective, Peaks, climb, local, survey

Evidence = Callable[[Theta], tuple[Array, Array]]


class Nodes(NamedTuple):
    """A posterior over hyperparameters: all their values in each node, and the nodes' weights."""

    theta: Theta
    weights: Weights

    def values(self, h: Hyper) -> Array:
        """One hyperparameter's value in each component."""
        return self.theta[h.name][self.weights.node] * (
            self.weights.multiplier if h.amplitude else 1
        )


def _log_sum_exp(values: Array) -> Array:
    if values.shape[1] == 1:
        return values[:, 0]
    top = values.max(axis=1).clip(-1e300)
    return top + np.log(np.exp(values - top[:, None]).sum(axis=1))


def _promising(f: Objective, found: list[Peaks]) -> Array:
    """The distinct peaks that come near the best of them under f."""
    points = np.vstack([peaks.point for peaks in found])
    apart = np.abs(points[:, None] - points).max(axis=2) > 0.2
    points = points[(apart | ~np.tri(len(points), k=-1, dtype=bool)).all(axis=1)]
    values = local(f, points)[0]  # the pass that a climb would begin with
    return points[values >= values.max() - 30]


@dataclass
class MarginalLikelihood:
    """Coordinates u for the free, continuous hyperparameters: in the main, their logarithms.

    `evidence` gives logdet and quad, the log likelihood being -(logdet + quad) / 2, with a column
    for each value of a discrete hyperparameter. When all amplitudes are free and `dof` is given,
    multiplying them by c turns these into logdet + 2 dof log c and quad / c^2. The last coordinate
    is then log c, measured from its maximiser, and moving along it costs no pass over the data.
    """

    evidence: Evidence
    hypers: tuple[Hyper, ...]
    dof: int | None
    sketches: Sequence[
        "MarginalLikelihood"
    ] = ()  # cheap likenesses, whose peaks are this one's starts
    expensive: tuple[str, ...] = ()  # hyperparameters that are far dearer to vary than the others
    additive: bool = False  # whether each axis's best value depends little on the others
    start: Theta | None = None  # the posterior modes, the highest first, or guesses at them
    survey: "MarginalLikelihood | None" = None  # a cheap likeness, on which to look along the axes
    frugal: bool = False  # whether values are so dear that the search should take few

    def __post_init__(self) -> None:
        self.free = [h for h in self.hypers if h.free and not h.choices]
        self.discrete = next((h for h in self.hypers if h.choices), None)
        self.states: Array
        self.log_states: Array
        self.states, self.log_states = (
            self.discrete.states() if self.discrete else (np.zeros(1), np.zeros(1))
        )
        amplitudes = [h for h in self.hypers if h.amplitude]
        self.rescales = bool(self.dof and amplitudes and all(h.free for h in amplitudes))
        self.amplitude = np.array([h.amplitude and self.rescales for h in self.free], dtype=bool)
        self.low = np.log([h.low for h in self.free])
        self.high = np.log([h.high for h in self.free])
        self.reference = 0.0
        if self.rescales:
            self.reference = np.log(self.free[-1].typical)  # sigma comes last
            self.low[-1] = self.high[-1] = 0.0
        self._seen: dict[bytes, int] = {}
        self._terms = np.empty((2, 0, len(self.states)))

    def theta(self, logs: Array) -> Theta:
        """All continuous hyperparameters, from the logarithms of the free ones."""
        fixed = [h for h in self.hypers if not h.free and not h.choices]
        theta = {h.name: np.full(len(logs), h.value) for h in fixed}
        return theta | {h.name: np.exp(column) for h, column in zip(self.free, logs.T)}

    def _nodes(self, u: Array) -> tuple[Array, Array]:
        """The distinct log hyperparameters that the solver must see, and each row's among them."""
        logs = u.copy()
        if self.rescales:
            logs[:, -1] = self.reference
        rounded = logs.round(11)
        new = np.r_[True, (rounded[1:] != rounded[:-1]).any(axis=1)]
        return logs[new], new.cumsum() - 1

    def in_states(self, theta: Theta) -> Array:
        """logdet and quad, as (2, node, state). The solver may have states that are since ruled out."""
        terms = np.array(self.evidence(theta))
        terms = terms.reshape(*terms.shape[:2], -1)
        if self.discrete and terms.shape[2] > len(self.states):
            return terms[:, :, np.searchsorted(self.discrete.choices, self.states)]
        return terms

    def _evidence(self, logs: Array) -> Array:
        keys = [row.tobytes() for row in logs.round(11)]
        missing = {key: row for row, key in enumerate(keys) if key not in self._seen}
        if missing:
            with np.errstate(all="ignore"):
                terms = self.in_states(self.theta(logs[list(missing.values())]))
            # Overflow happens only absurdly far out, where the likelihood is as good as zero.
            terms[:, ~np.isfinite(terms).all(axis=0)] = [[np.inf], [1.0]]
            self._seen.update(zip(missing, range(len(self._seen), len(self._seen) + len(missing))))
            self._terms = np.concatenate([self._terms, terms], axis=1)
        return self._terms[:, [self._seen[key] for key in keys]]

    def evaluate(self, u: Array) -> tuple[Array, Array]:
        """The log likelihood in each discrete state, and the log hyperparameters."""
        logs, node = self._nodes(u)
        logdet, quad = self._evidence(logs)
        if not self.rescales:
            return -(logdet + quad)[node] / 2, logs[node]
        assert self.dof
        best = np.log(quad.clip(1e-300) / self.dof) / 2
        if best.shape[1] > 1:
            height = (-logdet / 2 - self.dof * best).clip(-1e300)
            share = np.exp(height - _log_sum_exp(height)[:, None])
            best = (share * best).sum(axis=1, keepdims=True) / share.sum(axis=1, keepdims=True)
        c = best[node] + u[:, -1:]
        value = -(logdet[node] + quad[node] * np.exp(-2 * c)) / 2 - self.dof * c
        return value, logs[node] + c * self.amplitude

    def log_likelihood(self, u: Array) -> Array:
        return self.evaluate(u)[0].max(axis=1)

    def posterior_table(self, u: Array) -> Array:
        """Columns: the log posterior density of u, then the log hyperparameters."""
        value, logs = self.evaluate(u)
        with np.errstate(all="ignore"):
            total = _log_sum_exp(value + self.log_states) + logs.sum(axis=1)
            for h, column in zip(self.free, logs.T):
                total += h.prior.logpdf(np.exp(column))
        return np.column_stack([np.where(np.isnan(total), -np.inf, total), logs])

    def log_posterior(self, u: Array) -> Array:
        return self.posterior_table(u)[:, 0]

    def _bounds(self, free_last: float) -> tuple[Array, Array]:
        room = np.zeros(len(self.free))
        room[-1] = free_last * self.rescales
        return self.low - room, self.high + room

    def maximise(self, criterion: Objective | None = None, tolerance: float = 1e-10) -> Peaks:
        """The maxima of the likelihood, or of another criterion, within the search box."""
        f = criterion or self.log_likelihood
        if not self.free:
            point = np.zeros((1, 0))
            return Peaks(point, f(point), np.zeros((1, 0, 0)))
        median = self._quantiles()[1].clip(self.low, self.high)
        if self.sketches and not criterion:
            starts = _promising(f, [sketch.maximise(tolerance=1e-4) for sketch in self.sketches])
        elif self.additive:
            start = self._starts()[0] if self.start else median
            starts = self._along_axes(f, self.low, self._surveyed, start)
        elif self.expensive and tolerance > 1e-4:
            starts = self._by_turns(f, self.low, self._surveyed, median)
        else:
            starts = np.vstack([survey(f, self.low, self._surveyed), median])
        return climb(f, starts, *self._bounds(1.0), tolerance)

    def _starts(self) -> Array:
        assert self.start
        logs = np.log([self.start[h.name] for h in self.free]).T
        return np.vstack([self._coordinates(row[None], 0) for row in logs])

    def _along_axes(self, f: Objective, low: Array, high: Array, start: Array) -> Array:
        """One start, from surveying every axis at once, and again from the best of each."""
        axes, count = np.flatnonzero(high > low), 40 if self.survey else 10
        for _ in range(2 * bool(len(axes))):
            lines = np.tile(start, (len(axes), count + 1, 1))
            lines[range(len(axes)), 1:, axes] = np.linspace(low[axes], high[axes], count).T
            values = f(lines.reshape(-1, len(start))).reshape(len(axes), -1)
            moved = lines[range(len(axes)), values.argmax(axis=1)]
            start = start + (moved - start).sum(axis=0)
            if not self.survey:  # two terms may each have taken up the same signal
                tried = np.vstack([moved, start])
                start = tried[f(tried).argmax()]
        return start[None]

    def _by_turns(
        self, f: Objective, low: Array, high: Array, start: Array, warm: bool = False
    ) -> Array:
        """Starts from surveying the cheap axes, each expensive one, and the cheap ones again.

        A `warm` start is near a peak already, and needs only the last.
        """
        expensive = np.array([h.name in self.expensive for h in self.free])
        lines = np.eye(len(expensive), dtype=bool)[expensive][::-1]
        for moved in [~expensive] if warm else [~expensive, *lines, ~expensive]:
            box = np.where(moved, low, start), np.where(moved, high, start)
            found = survey(f, *box, 12 if (moved & expensive).any() else 24 * moved.sum())
            starts = np.vstack([start, found])
            values = f(starts)
            start = starts[values.argmax()]
        # The best, and any other peak of the last survey that comes close.
        return np.vstack([start, found[1:][values[2:] > values.max() - 30]])

    def best_in(self, state: int) -> tuple[Theta, float]:
        """The same as `best`, with the discrete hyperparameter held in one state."""
        assert self.discrete
        peaks = self.maximise(lambda u: self.evaluate(u)[0][:, state])
        theta = self.theta(self.evaluate(peaks.point[:1])[1])
        return theta | {self.discrete.name: self.states[[state]]}, float(peaks.value[0])

    def best(self, tolerance: float = 1e-10, near: Theta | None = None) -> tuple[Theta, float]:
        """The likelihood's maximiser, as one node, and its height; with `near`, the closest peak."""
        if near and self.free:
            f, logs = self.log_likelihood, np.log([near[h.name] for h in self.free]).T
            starts = self._coordinates(logs, 0).clip(self.low, self.high)
            if self.expensive:
                starts = self._by_turns(f, self.low, self._surveyed, starts[0], True)
            peaks = climb(f, starts, *self._bounds(1.0), tolerance)
        else:
            peaks = self.maximise(tolerance=tolerance)
        return self.nodes(peaks.point[:1], np.ones(1), best_state=True).theta, float(peaks.value[0])

    @property
    def _surveyed(self) -> Array:
        """The survey's upper corner. With several axes it leaves near-interpolation to the climb."""
        crowded = len(self.free) - self.rescales > 1
        return np.maximum(
            self.low, self.high - 11 * crowded * np.array([h.amplitude for h in self.free])
        )

    def _quantiles(self) -> Array:
        """Rows for the hyperpriors' 1%, 50% and 99% points, in the coordinates u."""
        return self._coordinates(
            np.log([h.prior.quantile([0.01, 0.5, 0.99]) for h in self.free]).T, 1
        )

    def _coordinates(self, logs: Array, row: int) -> Array:
        """u for rows of log hyperparameters, with amplitudes measured against one row's sigma."""
        if self.rescales:
            logs += (self.reference - logs[row, -1]) * self.amplitude
            logs[:, -1] = 0.0
        return logs

    def modes(self) -> Peaks:
        """The modes of the posterior, wherever the hyperpriors allow them to be."""
        low, median, high = self._quantiles()
        box = (
            np.minimum(self.low, low.clip(median - 10)),
            np.maximum(self._surveyed, high.clip(max=median + 10)),
        )
        if self.start:
            starts = self._starts()
        elif self.sketches:
            starts = _promising(self.log_posterior, [sketch.modes() for sketch in self.sketches])
        elif self.additive:
            reach = 1.5 * (np.array([low, high]) - median)
            lower, upper = median + reach.clip(-12, 12)
            starts = self._along_axes((self.survey or self).log_posterior, lower, upper, median)
        elif self.expensive:
            starts = self._by_turns(self.log_posterior, *box, median)
        else:
            starts = np.vstack([survey(self.log_posterior, *box), median])
        # A stratified design finds its own centre, so it needs the mode only roughly.
        tolerance = 0.03 if self.additive else 1e-3
        return climb(self.log_posterior, starts, box[0] - 60, box[1] + 60, tolerance, self.frugal)

    def mode(self) -> Theta:
        """The posterior's highest point, as one node."""
        point = self.modes().point[:1] if self.free else np.zeros((1, 0))
        return self.nodes(point, np.ones(1), best_state=True).theta

    def nodes(self, u: Array, weights: Array, best_state: bool = False) -> Nodes:
        """Weighted points as a mixture, with a discrete hyperparameter spread over its values."""
        value, logs = self.evaluate(u)
        node = self._nodes(u)[1]
        if best_state:
            share = np.eye(len(self.states))[value.argmax(axis=1)]
        else:
            value = value + self.log_states
            share = np.exp(value - _log_sum_exp(value)[:, None])
        joint = share * weights[:, None]
        row, state = np.nonzero(joint > 1e-8 * joint.max())
        pairs, own = np.unique(node[row] * len(self.states) + state, return_inverse=True)
        order = np.argsort(own, kind="stable")
        row, state, own = row[order], state[order], own[order]
        # Each node takes the amplitudes of its first component, and the rest are rescales of it.
        first = row[np.searchsorted(own, np.arange(len(pairs)))]
        theta = self.theta(logs[first])
        if self.discrete:
            theta[self.discrete.name] = np.asarray(self.states)[pairs % len(self.states)]
        multiplier = (
            np.exp(logs[row, -1] - logs[first, -1][own]) if self.rescales else np.ones(len(row))
        )
        return Nodes(theta, Weights(joint[row, state] / joint[row, state].sum(), own, multiplier))
