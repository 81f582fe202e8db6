"""Regression on a sum of terms along one column, each of which solves a differential equation.

    y_i ~ N(offset + X_i beta + sum of the terms at x_i + load_i e(x_i), white / weight_i)

beta is flat, and e is any correlated noise (likelihoods/correlation.py). Each arm has its own copy of
e, and of each term that is `by` arm. All the copies make one state, for gaussian/sums.py.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .._common import Array, Tensor, Theta, changed
from ..bases.block import Block
from ..gaussian import sums
from ..gaussian.laws import Gaussians
from ..gaussian.marginal import MarginalLikelihood
from ..gaussian.packs import WIDTH
from ..hyperpriors import Hyper
from ..likelihoods.correlation import Correlation
from ..terms.contrast import Contrast, Query
from ..terms.intercept import INTERCEPT
from .base import Solver, Variables, columns, draw, node_count
from .design import Design, values_of
from .summary import Rows

SKETCH = 3000  # rows, on which the search of a longer record starts
LEARNED = 30_000  # rows, from which the hyperparameters of a far longer one are learned


@dataclass(frozen=True, eq=False)
class Derivatives(Block):
    """Reads a state that holds a curve and its first derivatives."""

    order: int

    def features(self, t: Array, deriv: int) -> Array:
        return np.tile(np.eye(1, self.order, deriv), (len(t), 1))


@dataclass(eq=False)
class MarkovSum(Solver):
    terms: list[Any]  # the seasons have their harmonics as blocks
    whole: Contrast
    rows: Rows  # in the order of x
    offset: float
    hypers: tuple[Hyper, ...]
    correlation: Correlation | None = None
    dims: ClassVar = {"f": ("x",)}

    def __post_init__(self) -> None:
        rows, self.shaped = self.rows, [t for t in self.terms if t.hyper_names]
        own = {t: changed(t, block=t.block or Derivatives(t.prior.order)) for t in self.shaped}
        self.design = Design([own.get(t, t) for t in self.terms], self.whole)
        self.flat, self.first = self.design.flat, self.shaped[0]
        self.dof = len(rows.y) + rows.residual_dof - self.flat
        self.arms = next((t for t in self.terms if t.name == INTERCEPT and t.factor), None)
        self.copies = self.arms.levels if self.arms else 1
        self.width = self.design.size
        self.width += self.copies * self.correlation.order if self.correlation else 0
        self.x = self._x(rows.where)
        work = len(rows.y) * (self.width + 8) ** 2
        self.most_nodes = int(np.clip(2 ** round(np.log2(6e7 / work)), 16, 128))
        self.additive = sum(h.free for h in self.hypers) > self.lattice_dims

    @cached_property
    def arm(self) -> Array:
        """Each row's."""
        return (
            self.track.Y[:, : self.copies].argmax(axis=1)
            if self.arms
            else np.zeros(len(self.x), int)
        )

    @property
    def points_to_draw(self) -> int:
        """How many can be drawn jointly in one pass for a whole pack of nodes."""
        return max(int(sums.LINKS / WIDTH / self.width**2), 128)

    def _x(self, query: Query) -> Array:
        contrast = query.contrast or self.whole
        if self.first.along[0].key not in contrast.columns:
            return np.full(len(query.at), self.first.origin)
        return values_of(self.first.along, query.at, contrast)

    def _clocks(self, x: Array) -> Array:
        own = self.correlation.clock(x, self.first.along[0].tally[0]) if self.correlation else x
        return np.column_stack([self.first.time(x), self.first.time(own)])

    def _readings(self, query: Query, load: Any) -> Array:
        """H, for a query that averages nothing. The noise is that of the levels that it takes."""
        H = self.design.features(query)
        if not self.correlation:
            return H
        noise = np.zeros((len(H), self.copies, self.correlation.order))
        levels = [t for t in self.terms if t.name == INTERCEPT]
        shares = Design(levels, self.whole).flat_rows(query) if levels else 1.0
        noise[:, :, 0] = np.reshape(load, (-1, 1)) * shares
        return np.hstack([H, noise.reshape(len(H), -1)])

    @cached_property
    def track(self) -> sums.Track:
        rows, load = self.rows, self.correlation.load if self.correlation else None
        Y = np.column_stack([self.design.flat_rows(rows.where), rows.y])
        H = self._readings(rows.where, load)
        return sums.Track(self._clocks(self.x), H, Y, np.array(rows.weight))

    def white_sd(self, theta: Theta) -> Tensor:
        return self.correlation.nugget(theta) if self.correlation else theta["sigma"]

    def derived(self, theta: Theta) -> Theta:
        return self.correlation.derived(theta) if self.correlation else {}

    def system(self, theta: Theta) -> sums.System:
        count, curves = node_count(theta), []
        for term in self.shaped:
            each = (
                term.variance(np, term.own(columns(theta))) if term.block else np.ones((count, 1))
            )
            curves.append(
                term.prior.equation(term.span, term.own(theta), np.tile(each, term.levels))
            )
        own = self.correlation
        noise = [own.equation(theta, self.first.span, self.copies)] if own else []
        return sums.System(curves, noise, self.white_sd(theta) ** 2)

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        system, rows = self.system(theta), self.rows
        logdet, quad = sums.evidence(self.track, system)
        count = len(rows.y) + rows.residual_dof
        return logdet + count * np.log(system.white), quad + rows.residual_ss / system.white

    def innovations(self, theta: Theta) -> Array:
        """Each row's error of prediction from those before it, over its sd, at one node."""
        return sums.innovations(self.track, self.system(theta))

    def _subset(self, size: int) -> "MarkovSum":
        """On about that many rows: the latest, and short runs of the earlier ones."""
        rows, count, run = self.rows, len(self.x), 8
        starts = np.random.default_rng(0).integers(count, size=size // 2 // run)
        picks = np.union1d(
            (starts[:, None] + np.arange(run)) % count, np.arange(count - size // 2, count)
        )
        share = len(picks) / count
        pure = rows.residual_ss * share, round(rows.residual_dof * share)
        some = Rows(rows.query(picks), rows.y[picks], rows.weight[picks], *pure)
        own = self.correlation and replace(self.correlation, load=self.correlation.load[picks])
        return replace(self, rows=some, correlation=own)

    @cached_property
    def sketch(self) -> "MarkovSum":
        return self._subset(SKETCH) if len(self.x) > 3 * SKETCH else self

    def marginal(self, hypers: tuple[Hyper, ...]) -> MarginalLikelihood:
        own = self._subset(LEARNED) if len(self.x) > 2 * LEARNED else self
        sketches = [] if self.sketch is self or self.start else [self.sketch.marginal(hypers)]
        return MarginalLikelihood(
            own.evidence,
            hypers,
            own.dof,
            sketches,
            (),
            self.additive,
            self.start,
            frugal=self.additive,
        )

    def with_probes(self, query: Query, data: bool = True) -> tuple[sums.Track, Array, Array]:
        """The track with a query's probes, each of its points' probe, and the weights of any mean."""
        contrast, names = query.contrast or self.whole, {t.name for t in self.shaped}
        here = tuple(pair for pair in contrast.weights if not pair[0].averaged)
        x, X = self._x(query), self.design.flat_rows(query)
        load = query.noise * (x > query.after)
        H = self._readings(query._replace(contrast=Contrast(here, contrast.columns)), load)
        common, count = np.zeros(len(x)), len(x)
        means = [(p, w) for p, w in contrast.weights if p.averaged and p.term in names]
        if means and not query.deriv:
            points, weights = self.first.quadrature
            each = tuple((p._replace(averaged=False), w) for p, w in means)
            more = self._readings(Query(points, 0, Contrast(each, (self.first.along[0].key,))), 0.0)
            x, H, common = np.r_[x, points], np.vstack([H, more]), np.r_[common, weights]
            X = np.pad(X, ((0, len(points)), (0, 0)))
        order = np.argsort(x, kind="stable")
        Y = np.column_stack([X[order], np.zeros(len(x))])
        probes = self._clocks(x[order]), H[order], Y, np.zeros(len(x))
        if data:
            own, slots = self.track, np.searchsorted(self.x, x[order], "right")
            rows = own.clocks, own.H, own.Y, own.weight
            track = sums.Track(*(np.insert(a, slots, b, axis=0) for a, b in zip(rows, probes)))
        else:
            track = sums.Track(*probes[:2], Y[:, -1:].copy(), probes[3])
        return track, np.argsort(order)[:count], common[order]

    def curve(self, theta: Theta, query: Query, data: bool = True) -> Gaussians:
        """Without `data` it is the prior, with flat coefficients at zero."""
        table = np.column_stack([*theta.values()])
        _, first, lane = np.unique(table, axis=0, return_index=True, return_inverse=True)
        system = self.system({name: v[np.sort(first)] for name, v in theta.items()})
        track, order, common = self.with_probes(query, data)
        laws = sums.posterior(track, system, order, common, first.argsort().argsort()[lane])
        laws.mean += self.offset * self.design.level(query)
        return laws

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        return self.curve(theta, query)

    def prior_curves(self, theta: Theta, query: Query, rng: np.random.Generator) -> Array:
        return draw(self.curve(theta, query, data=False), rng)

    def node_size(self, points: int) -> float:
        return 1.2 * points
