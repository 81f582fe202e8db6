"""A regression's terms as columns with independent priors, arranged so that NUTS samples them well."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ..._common import Array, Formula, Theta, changed
from ...bases.representers import Representers
from ...gaussian import markov
from ...hyperpriors import Hyper
from ...solvers.design import Design
from ...solvers.statespace import StateSpace
from ...terms.base import Term
from ...terms.contrast import Contrast, Query
from ...terms.intercept import INTERCEPT

MOST_TIMES = 400  # besides the grid's, at which a Markov prior's covariance is found
MOST_MIXED = 500  # coefficients
Whiten = Callable[[Array], Array]  # turns columns at the rows into those of data in unit noise


class Places(NamedTuple):
    rows: Query
    grid: Query
    whole: Contrast

    def columns(self, terms: list[Term], kind: int) -> tuple[Array, Array]:
        """The terms' flat columns (0) or features (1), at the rows and on the grid."""
        design = Design(terms, self.whole)
        return design.rows(self.rows)[kind], design.rows(self.grid)[kind]


@dataclass
class Flat:
    """The columns X, with wide normal priors. The solver's beta is `back @ beta`."""

    rows: Array
    grid: Array
    back: Array
    owners: list[Term]
    labels: list[str]

    @classmethod
    def of(cls, terms: list[Term], places: Places, whiten: Whiten) -> "Flat":
        """Slopes are in their columns' units, and polynomials are orthogonal."""
        (rows, grid), design = places.columns(terms, 0), Design(terms, places.whole)
        owners = [t for t in terms for _ in range(t.flat_size * design.copies(t))]
        own = cls(rows, grid, np.eye(len(owners)), owners, [v for t in terms for v in _labels(t)])
        white = whiten(rows)
        for j, term in enumerate(owners):
            if term.reference:
                own.back[j, j] = term.span
            elif term.along:
                earlier = [k for k in own.under(term) if k < j]
                own.back[earlier, j] = -np.linalg.lstsq(white[:, earlier], white[:, j])[0]
        own.rows, own.grid = rows @ own.back, grid @ own.back
        return own

    def under(self, term: Term) -> list[int]:
        """The intercept's columns, and those of a polynomial in the term's x."""
        return [
            k
            for k, other in enumerate(self.owners)
            if other.name == INTERCEPT or (other.along == term.along and not other.reference)
        ]


def _labels(term: Term) -> list[str]:
    levels = (term.factor.levels or ())[int(term.reference) :] if term.factor else [None]
    single = term.reference or not term.along
    powers = [""] if single else [f" trend {k + 1}" for k in range(term.flat_size)]
    suffixes = ["" if level is None else f"[{level}]" for level in levels]
    return [f"{term.name}{end}{power}" for end in suffixes for power in powers[: term.flat_size]]


@dataclass
class Part:
    """An addend Phi coef, where coef ~ N(0, sd^2).

    sd is a `formula` of `hypers` or, with none, the only one of `hypers` times `decay`.
    """

    term: Term
    role: str
    rows: Array
    grid: Array
    hypers: list[str]  # as the model names them
    sd: Array  # at the hyperparameters' mode
    formula: Formula | None = None
    back: Any = None  # the term's own coefficients are back @ coef,
    absorbed: Any = None  # and its flat ones are less absorbed @ coef
    mixing: Any = None  # if not None, coef is this times those normals
    precision: Any = None  # what the data add to each coefficient's

    @classmethod
    def of(cls, term: Term, places: Places, theta: Theta, hypers: tuple[Hyper, ...]) -> "Part":
        """For a term that has its basis."""
        names, sd = (
            [term.prefix + n for n in term.hyper_names],
            term.variance(np, term.own(theta)) ** 0.5,
        )
        if term.pooled:  # one group's columns
            rows = Design([term], places.whole, split=True).rows(places.rows)[1]
            grid = np.zeros((len(places.grid.at), term.size))
        else:
            (rows, grid), sd = places.columns([term], 1), np.tile(sd, term.levels)
        shaped = (
            any(h.free and h.name in names[:-1] for h in hypers) or "scale" not in term.hyper_names
        )
        formula = term.formula() if shaped else None
        if formula and not term.pooled:
            formula = (
                formula[0],
                {
                    key: np.tile(v, term.levels) if np.ndim(v) else v
                    for key, v in formula[1].items()
                },
            )
        own = names if formula else names[-1:]
        return cls(term, term.role, rows, grid, own, sd, formula, np.eye(len(sd)))

    def centre(self, flat: Flat, whiten: Whiten) -> None:
        """Leave to the flat columns what they can do."""
        own = flat.under(self.term)
        self.absorbed = np.zeros((len(flat.owners), len(self.sd)))
        self.absorbed[own] = np.linalg.lstsq(whiten(flat.rows[:, own]), whiten(self.rows))[0]
        self.rows = self.rows - flat.rows @ self.absorbed
        self.grid = self.grid - flat.grid @ self.absorbed

    def decorrelate(self, whiten: Whiten) -> None:
        """Find `precision`, for a prior with a `formula`.

        Sinusoids overlap, which slows NUTS or makes it diverge. So each coefficient takes in what
        weaker ones add along its column, as in Gram-Schmidt. That needs a spectrum that falls like a
        power. Under others, the precision is that with the other coefficients unknown.
        """
        white, count = whiten(self.rows) * self.sd, len(self.sd)
        R, order = linalg.qr(np.vstack([white, np.eye(count)]), mode="r", pivoting=True)
        R, order, signal = R[:count][::-1, ::-1], order[::-1], (white**2).sum(axis=0)
        if not self.term.markov or count > MOST_MIXED:
            gain = 1 / (linalg.solve_triangular(R, np.eye(count), lower=True) ** 2).sum(axis=1) - 1
            self.precision = gain[np.argsort(order)].clip(0, signal) / self.sd**2
            return
        assert self.formula
        name, constants = self.formula
        self.formula = name, {k: v[order] if np.ndim(v) else v for k, v in constants.items()}
        sd = self.sd[order]
        self.mixing = sd[:, None] * R / R.diagonal()[:, None] / sd
        self.precision = (R.diagonal() ** 2 - 1).clip(0, signal[order]) / sd**2
        unmixing = linalg.solve_triangular(self.mixing, np.eye(count), lower=True)
        self._combine(np.eye(count)[:, order] @ unmixing, sd)

    def _combine(self, weights: Array, sd: Array) -> None:
        self.rows, self.grid, self.sd = self.rows @ weights, self.grid @ weights, sd
        self.back, self.absorbed = self.back @ weights, self.absorbed @ weights

    def rotate(self, whiten: Whiten) -> None:
        """A prior that is known up to scale has a basis in which the data are independent too."""
        axes = self.sd[:, None] * np.linalg.svd(np.linalg.qr(whiten(self.rows) * self.sd, "r"))[2].T
        size = np.sqrt(
            ((self.rows @ axes) ** 2).mean(axis=0) + ((self.grid @ axes) ** 2).mean(axis=0)
        )
        size = size.clip(1e-20 * size.max() + 1e-100) / np.sqrt(2)
        self._combine(axes / size, size)

    def prune(self, whiten: Whiten, allowed: Array) -> None:
        """Drop the weakest columns, while together they add less than `allowed` to the grid's variance."""
        shares = (self.grid * self.sd) ** 2 / allowed[:, None]
        signal = (whiten(self.rows) ** 2).sum(axis=0) * self.sd**2
        order = np.argsort(shares.max(axis=0) + 10 * signal)
        needed = (shares[:, order].cumsum(axis=1).max(axis=0) > 1) | (signal[order] > 0.02)
        kept = np.sort(order[min(np.argmax(np.r_[needed, True]), len(order) - 1) :])
        self._combine(np.eye(len(order))[:, kept], self.sd[kept])

    def add_remainder(self, places: Places, scale: float) -> None:
        """Where the features are only what the data can see, add columns for the rest on the grid."""
        term = self.term
        if isinstance(term.block, Representers) and term.name in places.whole.varying:
            values, axes = np.linalg.eigh(term.block.remainder(term.time(places.grid.at), 0, True))
            kept = (
                values.clip(0).cumsum()
                > 2e-3 * values.clip(0).sum() + 1e-24 * (self.sd[0] / scale) ** 2
            )
            extra, root = ((0, 0), (0, int(kept.sum()))), np.sqrt(len(axes))
            self.rows, self.back, self.absorbed = (
                np.pad(table, extra) for table in (self.rows, self.back, self.absorbed)
            )
            self.grid = np.hstack([self.grid, root * axes[:, kept]])
            self.sd = np.r_[self.sd, scale * np.sqrt(values[kept]) / root]


def drifting_part(term: Any, places: Places, x: Array, theta: Theta, count: int) -> Part:
    """A drifting season at this shape: each harmonic times `count` eigenfunctions of its drift."""
    t, own = np.linspace(0, 1, MOST_TIMES), term.own(theta)
    values, axes = np.linalg.eigh(
        np.exp(-term.prior.forgetting(term.span, own) * np.abs(t - t[:, None]))
    )
    tables = []
    for harmonics, at in zip(places.columns([term], 1), (x, places.grid.at)):
        drifts = np.array([np.interp(term.time(at), t, v) for v in axes.T[-count:]]).T
        tables.append((harmonics[:, :, None] * drifts[:, None]).reshape(len(at), -1))
    sd = np.sqrt(np.outer(np.tile(term.variance(np, own), term.levels), values[-count:].clip(0)))
    back, (rows, grid) = np.empty((0, sd.size)), tables
    return Part(term, term.role, rows, grid, [term.prefix + "scale"], sd.ravel(), back=back)


def markov_parts(solver: StateSpace, x: Array, grid: Array, theta: Theta, most: int) -> list[Part]:
    """The prior at this shape, and any patches, as the leading eigenfunctions of their covariances."""
    term, at, on_grid = solver.term, solver.time(x), solver.time(grid)
    if ensemble := vars(solver).get("ensemble"):
        some = ensemble.cells if len(ensemble.cells) <= MOST_TIMES else ensemble.grid(MOST_TIMES)
        some = np.r_[solver.time(some), np.quantile(at, np.linspace(0, 1, 100))]
    else:
        some = np.unique(at)
        some = some[np.linspace(0, len(some) - 1, MOST_TIMES).astype(int)]
    some = np.union1d(some, on_grid)
    t, node, parts = solver.prior_times(some), {k: np.array([v]) for k, v in theta.items()}, []
    kinds = [(term.role, term.prefix + "scale", (1, 0)), ("patch", "sigma", (0, 1))]
    for role, amplitude, shares in kinds[: 1 + solver.added_drive(t).any()]:
        T, roots = solver.prior_steps(node, t, shares)
        values, axes = np.linalg.eigh(markov.covariance(T[0], roots[0], np.searchsorted(t, some)))
        kept = np.flatnonzero(values > 1e-15 * values[-1])[-most:]
        rows, seen = (
            np.array([np.interp(u, some, v) for v in axes.T[kept]]).T for u in (at, on_grid)
        )
        own = changed(term, block=None), role, rows, seen, [amplitude], np.sqrt(values[kept])
        parts.append(Part(*own, back=np.empty((0, len(kept)))))
    return parts
