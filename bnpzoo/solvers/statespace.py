"""Regression with a Markov prior.

    state_i ~ N(T(dt_i) state_(i-1), Q(dt_i))       T and Q: see gaussian/markov.py
    f(t_i)  = offset + state_i[0] + sum_k beta_k t_i^k,     beta flat
    y_i     ~ N(f(t_i) + Z_i gamma, sigma^2 / weight_i),    gamma flat

With AR(1) noise (likelihoods/correlation.py), `nugget` takes sigma's place above.

Time t is x rescaled to [0, 1], and the rows are pooled (data/pooling.py). The first state is flat
where that stands in for the polynomial's lower terms; else it grew from zero over a time `lead`.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._common import Array, Tensor, Theta, batches
from ..bases.block import monomials
from ..data.pooling import Pooled, merge
from ..gaussian import kalman, markov
from ..gaussian.laws import Gaussians, certain
from ..gaussian.marginal import MarginalLikelihood
from ..gaussian.sde import FOREVER
from ..hyperpriors import Hyper
from ..likelihoods.correlation import Correlation
from ..terms.contrast import Query
from ..terms.smooth import Smooth
from .base import Solver, Variables, columns, draw, nodes_of
from .design import Design, values_of

SKETCH = 400


@dataclass(eq=False)
class StateSpace(Solver):
    term: Smooth
    covariates: Design  # of Z, which is centred on their means
    rows: Pooled
    offset: float
    hypers: tuple[Hyper, ...]
    grid: Array
    correlation: Correlation | None = None
    dims: ClassVar = {
        "f": ("x",),
        "state": ("knot", "order"),
        "beta": ("power",),
        "gamma": ("covariate",),
    }

    def __post_init__(self) -> None:
        rows, self.prior = self.rows, self.term.prior
        self.d, self.span = self.prior.order, rows.x[-1] - rows.x[0]
        self.polynomial = int(self.term.poly_degree or 0) + 1
        self.flat = self.polynomial + rows.Z.shape[1]
        self.dof = len(rows.x) + rows.residual_dof - self.flat
        self.t = self.time(rows.x)
        self.flat_start = not self.prior.stationary and self.polynomial >= self.d
        self.pinned = not self.prior.stationary and not self.flat_start
        self.powers = np.arange(self.d if self.flat_start else 0, self.polynomial)
        self.load = self.correlation.load if self.correlation else np.empty(0)
        self.knots = self._knots(self.t, rows.y, rows.weight, rows.Z, self.load)

    def time(self, x: Array) -> Array:
        return (x - self.rows.x[0]) / self.span

    def _knots(self, t: Array, y: Array, weight: Array, Z: Array, load: Array) -> kalman.Knots:
        lead = -1.0 if self.flat_start else FOREVER
        if self.pinned:
            lead = max(t[0] + self.rows.x[0] / self.span, 0.0)
        X = np.hstack([monomials(t, self.powers), Z])
        return kalman.Knots(t, y, weight, X, lead, np.array(load))

    def knots_with(self, t: Array, apart: bool = False) -> tuple[kalman.Knots, Array]:
        """The knots with sorted times t among them, and where those are.

        Unless they are kept `apart`, times that have data are not repeated.
        """
        slot = np.searchsorted(self.t, t)
        new = (self.t[slot.clip(max=len(self.t) - 1)] != t) | apart
        data = (
            np.insert(old, slot[new], 0.0, axis=0) if len(old) else old
            for old in (self.rows.y, self.rows.weight, self.rows.Z, self.load)
        )
        return self._knots(np.insert(self.t, slot[new], t[new]), *data), slot + new.cumsum() - new

    def knots_to_draw(self) -> tuple[kalman.Knots, Array]:
        """The knots with the grid's, and where those are. Before them comes a copy of the first
        for each covariate, with that one raised by 1, so that a draw there gives gamma too.
        """
        count = self.rows.Z.shape[1]
        knots, asked = self.knots_with(self.time(np.r_[self.grid[[0] * count], self.grid]), True)
        knots.X[asked[:count], len(self.powers) :] = np.eye(count)
        return knots, asked

    def white_sd(self, theta: Theta) -> Tensor:
        """The sd of the independent noise."""
        return self.correlation.nugget(theta) if self.correlation else theta["sigma"]

    def derived(self, theta: Theta) -> Theta:
        return self.correlation.derived(theta) if self.correlation else {}

    def clock(self, t: Array) -> Array:
        """The times on which the prior runs."""
        return t

    def added_drive(self, t: Array) -> Array:
        """What each drive has beyond the prior's own, over sigma^2, on the way to each time."""
        return np.zeros((len(t), self.d))

    def knots_for(self, theta: Theta, knots: kalman.Knots) -> kalman.Knots:
        return knots

    def _dynamics(self, theta: Theta, t: Array) -> kalman.Dynamics:
        """For knots at these times."""
        drive, rate = self.prior.dynamics(np, self.span, self.term.own(theta))
        length = self.correlation.length(theta) if self.correlation else 1.0
        noise = self.white_sd(theta) ** 2, self.span / length, theta["sigma"] ** 2
        nodes = np.empty((self.d + 4, len(theta["sigma"])))
        for row, values in zip(nodes, (*drive, rate, *noise)):
            row[:] = values
        return kalman.Dynamics(nodes[: self.d], *nodes[self.d :])

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        dynamics, rows = self._dynamics(theta, self.t), self.rows
        logdet, quad = kalman.evidence(self.knots_for(theta, self.knots), dynamics)
        count = len(rows.x) + rows.residual_dof
        return logdet + count * np.log(dynamics.noise), quad + rows.residual_ss / dynamics.noise

    def marginal(self, hypers: tuple[Hyper, ...]) -> MarginalLikelihood:
        """A long record is searched on two sketches: all of it coarsely, and a stretch in full."""
        rows, count, sketches = self.rows, len(self.t), []
        if count > 4 * SKETCH and not self.correlation:
            size = max(SKETCH, int(2 * np.sqrt(count)))  # so that the two overlap in what they see
            starts = np.r_[0, np.linspace(1, count - 1, size).astype(int)]
            coarse = merge(rows, np.repeat(np.arange(len(starts)), np.diff(starts, append=count)))
            picks, share = np.r_[0, (count - size) // 2 + np.arange(size), count - 1], size / count
            squares, dof = rows.residual_ss * share, round(rows.residual_dof * share)
            stretch = rows.picked(picks)._replace(residual_ss=squares, residual_dof=dof)
            parts = (replace(self, rows=own) for own in (coarse, stretch))
            sketches = [MarginalLikelihood(part.evidence, hypers, part.dof) for part in parts]
        return MarginalLikelihood(self.evidence, hypers, self.dof, sketches)

    def _read(self, theta: Theta, t: Array, deriv: int) -> Array:
        """The weights on the state that give a derivative in x, at these times."""
        rate = self.prior.dynamics(np, self.span, self.term.own(theta))[1] if deriv else 0.0
        read = np.zeros(
            (len(theta["sigma"]), self.d + self.knots_for(theta, self.knots).noise_order)
        )
        for j in range(deriv + 1 if deriv < self.d else 0):
            read[:, j] = math.comb(deriv, j) * (-rate) ** (deriv - j)
        return read / self.span**deriv

    def _noise_read(self, theta: Theta, t: Array, query: Query) -> Array:
        """The weight on e at each time, in each node or in all."""
        return query.noise * (t[:, None] > self.time(np.array(query.after)))

    def _trend(self, t: Array, deriv: int) -> Array:
        return monomials(t, self.powers, deriv) / self.span**deriv

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        """A contrast takes f at its points, f's mean over the data, and Z gamma, in any shares."""
        contrast, name, deriv = query.contrast or self.covariates.whole, self.term.name, query.deriv
        here, overall = contrast.weight(str(name)), contrast.weight(str(name), True) * (deriv == 0)
        level = (here + overall) * (deriv == 0)
        x = values_of(self.term.along, query.at, contrast) if here else self._anywhere(query)
        gain, Z = np.full(len(x), here), self.covariates.centred(query, level)
        if overall:
            points, weights = self.term.quadrature
            x, gain = np.r_[x, points], np.r_[gain, np.full(len(points), overall)]
            Z = np.pad(Z, ((0, len(points)), (0, 0)))
        t, order = np.unique(self.time(x), return_inverse=True)
        knots, asked = self.knots_with(t)
        if query.contrast is None:  # points of equal x are then one point
            gain, Z = gain[: len(t)], Z[: len(t)]
        else:
            rank = np.argsort(order)
            t, asked, gain, Z = t[order[rank]], asked[order[rank]], gain[rank], Z[rank]
            order = np.argsort(rank)
        X = np.column_stack([gain, gain[:, None] * self._trend(t, deriv), Z])
        dynamics, read = self._dynamics(theta, knots.t), self._read(theta, t, deriv)
        if not deriv and read.shape[-1] > self.d:
            read = np.tile(read, (len(t), 1, 1))
            read[:, :, self.d] = self._noise_read(theta, t, query)
        chain = kalman.posterior(self.knots_for(theta, knots), dynamics, asked, read, X, order)
        laws = chain.folded(weights) if overall else chain
        return replace(laws, mean=laws.mean + self.offset * level)

    def mean_at(self, theta: Theta, query: Query) -> Array:
        if query.contrast is None or any(
            p.term == self.term.name for p, _ in query.contrast.weights
        ):
            return super().mean_at(theta, query)
        return self.covariates.centred(query, 0.0) @ self.slopes(theta)

    def slopes(self, theta: Theta) -> Array:
        """gamma's mean, at one node."""
        count, dynamics = self.rows.Z.shape[1], self._dynamics(theta, self.t)
        X, first = (
            np.eye(count, 1 + self.knots.X.shape[1], 1 + len(self.powers)),
            np.zeros(count, np.intp),
        )
        read = self._read(theta, self.t, 0)
        return kalman.posterior(
            self.knots_for(theta, self.knots), dynamics, first, read, X, np.arange(count)
        ).mean[0]

    def _anywhere(self, query: Query) -> Array:
        return np.full(len(query.at), self.rows.x[0])

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        contrast, name = query.contrast or self.covariates.whole, str(self.term.name)
        if "gamma" in variables and all(piece.term != name for piece, _ in contrast.weights):
            return certain(variables["gamma"] @ self.covariates.centred(query, 0.0).T)
        if "state" not in variables:  # the marginal form keeps nothing else of the curve
            return self.curve(theta, query)
        here, overall = contrast.weight(name), contrast.weight(name, True) * (query.deriv == 0)
        x = query.at if here else self.grid[-1:] + self.span  # a time of its own, to be silenced
        points, weights = self.term.quadrature if overall else np.empty((2, 0))
        t, order = np.unique(self.time(np.r_[x, points]), return_inverse=True)
        dynamics, read = self._dynamics(theta, self.t), self._read(theta, t, query.deriv)
        added = self.added_drive(t).T[:, None] * theta["sigma"][:, None] ** 2
        drive, known = dynamics.drive[:, :, None] + added, (self.clock(self.t), variables["state"])
        chain = markov.bridge(
            *known, self.knots.lead, drive, dynamics.rate, self.clock(t), read, order
        )
        trend = variables["beta"] @ self._trend(t, query.deriv)[order].T if len(self.powers) else 0
        chain = replace(chain, mean=chain.mean + trend + self.offset * (query.deriv == 0))
        if not here:
            chain.X[order[0]], chain.mean[:, 0], chain.var[:, 0] = 0, 0, 0
        return chain.folded(overall * weights) if overall else chain

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        count = self.rows.Z.shape[1]
        if "f" in variables or not count:
            return variables
        (knots, asked), order = self.knots_to_draw(), np.arange(count + len(self.grid))
        X, drawn = np.column_stack([np.ones(len(asked)), knots.X[asked]]), []
        for part in batches(len(theta["sigma"]), 256, "draws"):
            own = nodes_of(theta, part)
            dynamics, read = self._dynamics(own, knots.t), self._read(own, knots.t, 0)
            drawn.append(
                draw(
                    kalman.posterior(self.knots_for(own, knots), dynamics, asked, read, X, order),
                    rng,
                )
            )
        raised, f = np.hsplit(np.concatenate(drawn), [count])
        return {"f": self.offset + f, "gamma": raised - f[:, :1]}

    def prior_times(self, t: Array) -> Array:
        """Sorted times, with any at which the prior's drives change."""
        return np.unique(t)

    def prior_steps(self, theta: Theta, t: Array, parts: Any = (1, 1)) -> tuple[Array, Array]:
        """T, and the root of Q, for each node on the way to each of `prior_times`.

        `parts` weighs the prior's own drives, and the added ones. A flat first state is zero.
        """
        drive, rate = self.prior.dynamics(np, self.span, self.term.own(columns(theta)))
        added = self.added_drive(t).T[:, None] * theta["sigma"][:, None] ** 2
        lead = self._knots(t, t, t, np.empty((len(t), 0)), t[:0]).lead
        dt = np.r_[max(lead, 0), np.diff(self.clock(t))]
        drives = [parts[0] * own + parts[1] * more for own, more in zip(drive, added)]
        T, Q = markov.transition(np, dt, rate, self.d), markov.innovation(np, dt, rate, drives)
        roots = markov.stacked(np, markov.cholesky(np, Q))
        return np.broadcast_to(markov.stacked(np, T), roots.shape), roots

    def prior_curves(self, theta: Theta, query: Query, rng: np.random.Generator) -> Array:
        t, paths = self.prior_times(self.time(query.at)), []
        for part in batches(len(theta["sigma"]), 1e5 / len(t), "draws"):
            T, roots = self.prior_steps(nodes_of(theta, part), t)
            paths.append(markov.paths(T, roots @ rng.standard_normal((*T.shape[:-1], 1)))[..., 0])
        return self.offset + np.concatenate(paths)[:, np.searchsorted(t, self.time(query.at))]

    def node_size(self, points: int) -> float:
        points += 512  # for a mean over the data
        return points * (self.d * (2 * self.d + self.knots.X.shape[1] + 1) + 4)

    def check(self, theta: Theta, weights: Array, query: Query) -> None:
        contrast = query.contrast or self.covariates.whole
        if self.pinned and self.term.name in contrast.varying:
            least = values_of(self.term.along, query.at, contrast).min()
            if least < 0:
                raise ValueError(f"this prior starts at x = 0, so it has no value at {least:g}")
