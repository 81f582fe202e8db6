"""The numbers of a regression's plain program, and the way back from its draws to the solver's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from ..._common import Array, Theta, changed
from ...bases.spectral import Spectral
from ...hyperpriors import Hyper, all_hypers
from ...planning.plan import Plan, planned_terms
from ...planning.problem import Problem
from ...priors import Differential, Seasonal
from ...solvers.base import columns
from ...solvers.statespace import StateSpace
from ...solvers.sums import MarkovSum
from ...terms.base import Term
from ...terms.contrast import Query
from ...terms.intercept import INTERCEPT
from ..base import Draws
from .parts import Flat, Part, Places, drifting_part, markov_parts
from .program import MOST_NUMBERS, check_size, hold, mode, roughest

WIDE = 10.0  # a flat coefficient's prior sd, in sizes of y
MOST_ROWS, MOST_CORRELATED = 100_000, 1000
TOLERANCE = 0.005  # in posterior sds, for a basis that stands in for a Markov prior
CYCLES = 4, 6, 9, 14, 21, 32, 48, 72, 108, 150


def check_rows(count: int, correlated: bool) -> None:
    if count > (limit := MOST_CORRELATED if correlated else MOST_ROWS):
        noise = " in correlated noise" if correlated else ""
        raise ValueError(f"a plain program takes at most {limit:,} rows{noise}, not {count:,}")


def _drifts(term: Term) -> bool:
    return isinstance(getattr(term, "prior", None), Seasonal)


@dataclass
class Arrangement:
    problem: Problem
    plan: Plan
    solver: Any
    hypers: tuple[Hyper, ...]
    grid: Array

    def __post_init__(self) -> None:
        problem, solver = self.problem, self.solver
        self.ensemble = vars(solver).get("ensemble")
        self.kept, self.amounts = self._without_copies()
        self.x, self.y = problem.rounded_x[self.kept], problem.y[self.kept]
        self.theta, self.filtered = (
            mode(solver, self.hypers),
            isinstance(solver, StateSpace | MarkovSum),
        )
        best = self.theta
        if self.filtered:  # its basis must serve the whole posterior
            held = [t for t in problem.predictor if self.ensemble or _drifts(t)]
            shape = {t.prefix + name for t in held for name in t.hyper_names[:-1]}
            shape |= self.held_noise
            learned = [h for h in self.hypers if h.free and h.name not in shape]
            self.theta = roughest(solver, learned, self.theta)
        self.terms = planned_terms(
            problem, changed(self.plan, blocks={}) if self.ensemble else self.plan
        )
        if "terms" in self.theta:
            self.terms = solver.designs[solver.position(self.theta["terms"])].terms
        self.places = Places(self._rows(self.kept), Query(self.grid), problem.predictor.whole)
        self.flat = Flat.of([t for t in self.terms if not t.pooled], self.places, self.whiten)
        self.error = 0.0
        self.parts = self._stand_ins() if self.filtered else self._own_parts()
        for part in self.parts:
            if part.formula and not part.term.pooled:
                part.sd = (
                    np.tile(part.term.variance(np, part.term.own(best)), part.term.levels) ** 0.5
                )
                part.decorrelate(self.whiten)
        used = {name for part in self.parts for name in part.hypers}
        unused = {t.prefix + name for t in self.terms for name in t.hyper_names} - used
        unused |= self.held_noise
        self.hypers, self.gaps = hold(self.hypers, self.theta, unused)
        if copies := len(problem.y) - len(self.y):
            self.gaps.append(f"{copies:,} rows that are copies of others are left out")
        if self.flat.owners:
            self.gaps.append("wide normal priors stand in for flat ones")
        if self.filtered:
            size = sum(len(part.sd) for part in self.parts)
            self.gaps.append(
                f"{size} basis functions stand in for the prior, which moves the curve's mean and sd "
                f"by about {self.error:.2g} sd"
            )

    @property
    def held_noise(self) -> set[str]:
        own = self.plan.correlation
        return {"noise_length", "noise_damping"} if own and own.order == 2 else set()

    # The data

    def _rows(self, kept: Any) -> Query:
        predictor, x = self.problem.predictor, self.problem.rounded_x
        values = (x if (c,) == predictor.along else c.values for c in predictor.columns.values())
        return predictor.at_columns([own[kept] for own in values], predictor.rows.contrast)

    def _without_copies(self) -> tuple[Any, Array]:
        """The rows that the fit counts, and their weights, exposures or trials."""
        problem, every = self.problem, slice(None)
        if not (self.ensemble and self.ensemble.copies):
            return every, problem.amounts
        table = np.column_stack([self._rows(every).at, problem.y])
        _, first, kind = np.unique(table, axis=0, return_index=True, return_inverse=True)
        weight = np.bincount(kind, problem.amounts) / np.bincount(kind)
        return np.sort(first), weight[np.argsort(first)]

    @cached_property
    def correlated(self) -> dict[str, Array]:
        """Each row's `position` along the noise's own clock, and its `load` on that noise."""
        own, solver, x = self.plan.correlation, self.solver, self.x
        assert own
        if isinstance(solver, MarkovSum):  # arms are so far apart that they share nothing
            arms, position = self.problem.predictor.arms, own.clock(x, np.unique(x))
            position = position - position.min() + (1e4 * np.ptp(x) * arms.codes if arms else 0)
            pooled = self.problem.pools
            return {
                "position": position,
                "load": np.interp(x, solver.x, own.load) if pooled else self.amounts**-0.5,
            }
        if self.filtered:
            return {"position": x - x.min(), "load": np.interp(x, solver.rows.x, own.load)}
        order = np.argsort(x, kind="stable")
        position = np.r_[0, np.diff(x[order]).clip(own.spacing / 2).cumsum()]
        return {"position": position[np.argsort(order)], "load": self.amounts**-0.5}

    @cached_property
    def _noise_root(self) -> Array:
        own, (position, load), theta = self.plan.correlation, self.correlated.values(), self.theta
        assert own
        cov = own.at(theta, position - position[:, None]) * np.outer(load, load)
        return np.linalg.cholesky(
            theta["sigma"] ** 2 * cov + np.diag(own.nugget(theta) ** 2 / self.amounts)
        )

    def _standardised(self, table: Array) -> Array:
        if self.plan.correlation:
            return linalg.solve_triangular(self._noise_root, table, lower=True)
        weight = self.plan.working[1] if self.plan.working else self.amounts
        return np.sqrt(weight)[:, None] / self.theta.get("sigma", 1.0) * table

    def whiten(self, table: Array) -> Array:
        forward = self.problem.forward
        return self._standardised(table if forward is None else forward @ table)

    @cached_property
    def _outcome(self) -> Array:
        y = self.plan.working[0] + self.problem.offset if self.plan.working else self.y
        return self._standardised(y[:, None])[:, 0]

    def precision(self, table: Array) -> Array:
        """The data's, about each column's coefficient, were the others known."""
        return (self.whiten(table) ** 2).sum(axis=0)

    def group_precision(self, part: Part, mirror: Array) -> Array:
        """As `precision`, for each row of the groups' coefficients after that reflection."""
        assert part.term.factor
        codes, squares = part.term.factor.codes, self.whiten(part.rows).T ** 2
        own = np.array([np.bincount(codes, column, len(mirror)) for column in squares]).T
        others = np.einsum(
            "gr,rsk,gs->gk", mirror, np.einsum("gr,gs,gk->rsk", mirror, mirror, own), mirror
        )
        return (own * (1 - 2 * (mirror**2).sum(axis=1, keepdims=True)) + others).clip(0)

    def mirror(self, part: Part) -> Array:
        """M, such that I - M M' is a reflection across the groups.

        The groups' mean trades off with the intercept, and their contrasts with any column that is
        constant in each group. NUTS is slow along those directions, so this makes them axes.
        """
        assert part.term.factor
        codes, rows, count = part.term.factor.codes, self.flat.rows, part.term.levels
        means = np.zeros((count, rows.shape[1]))
        np.add.at(means, codes, rows / np.bincount(codes)[codes, None])
        shared = ((rows - means[codes]) ** 2).sum(axis=0) < 0.1 * rows.var(axis=0) * len(rows)
        means = means[:, shared] / np.linalg.norm(means[:, shared], axis=0)
        loose = linalg.orth(np.column_stack([np.full(count, count**-0.5), means]), 1e-6)
        picks = linalg.qr(loose.T, mode="r", pivoting=True)[1][: loose.shape[1]]
        axes, cosines, turn = np.linalg.svd(loose[picks])
        halfway = loose @ turn.T
        halfway[picks] += axes
        return halfway / np.sqrt(1 + cosines)

    @cached_property
    def beta_prior(self) -> tuple[Array, Array]:
        """Means and sds. The intercept is about the data's level, and no slope moves y by much more
        than WIDE times its size.
        """
        problem, flat = self.problem, self.flat
        one = self.whiten(np.ones((len(flat.rows), 1)))[:, 0]
        level = np.array([t.name == INTERCEPT for t in flat.owners], float)
        size = problem.scales(self.terms[-1]).size * (1 if problem.forward is None else WIDE)
        size /= 1 if problem.likelihood.link == "identity" else 2
        spread = np.sqrt((flat.rows**2).sum(axis=0) / np.count_nonzero(flat.rows, axis=0).clip(1))
        return level * (one @ self._outcome) / (one @ one + 1e-300), WIDE * size / spread

    # The bases

    def _arranged(self, part: Part) -> Part:
        if not part.term.pooled:
            part.centre(self.flat, self.whiten)
        if not (part.term.pooled or part.formula):
            part.rotate(self.whiten)
        return part

    def _part(self, term: Term) -> Part:
        check_size(len(self.flat.rows) * term.size * (1 if term.pooled else term.levels))
        return self._arranged(Part.of(term, self.places, self.theta, self.hypers))

    def _own_parts(self) -> list[Part]:
        parts = [self._part(term) for term in self.terms if term.size]
        for part in parts:
            part.add_remainder(self.places, self.theta[part.hypers[-1]])
        return parts

    def _stand_ins(self) -> list[Part]:
        """For the filter's prior: sinusoids if it has a shape to learn, and else its eigenfunctions."""
        solver = self.solver
        exact = solver.curve(self._node, self.places.grid)
        mean, sd = exact.mean[0], np.sqrt(exact.var[0] + 1e-20 * exact.var.max())
        terms = [t for t in self.terms if t.hyper_names]
        shapes = {t.prefix + name for t in terms for name in t.hyper_names[:-1]}
        learned = any(h.free and h.name in shapes for h in self.hypers)
        if self.ensemble or not (learned or isinstance(solver, MarkovSum)):
            most = int(min(600, MOST_NUMBERS / 2 / len(self.x)))
            parts = [
                *map(self._arranged, markov_parts(solver, self.x, self.grid, self.theta, most))
            ]
            for part in parts:
                part.prune(self.whiten, TOLERANCE * sd**2)
            self.error = self._error(parts, mean, sd)
            return parts
        for cycles in CYCLES:
            parts = [self._stand_in(term, cycles, TOLERANCE * sd**2) for term in terms]
            self.error = self._error(parts, mean, sd)
            if self.error < TOLERANCE or 2 * sum(p.rows.size for p in parts) > MOST_NUMBERS:
                break
        return parts

    def _stand_in(self, term: Any, cycles: int, allowed: Array) -> Part:
        if isinstance(term.prior, Differential):
            term = changed(term, block=term.plan(cycles, self.problem.context))
        elif not term.periodic:
            term = changed(term, block=Spectral.of(term.prior, term.span, cycles, False, lean=True))
        if not _drifts(term):
            return self._part(term)
        count = int(np.clip(1500 / (term.size * term.levels), 1, cycles))
        check_size(len(self.x) * term.size * term.levels * count)
        part = self._arranged(drifting_part(term, self.places, self.x, self.theta, count))
        part.prune(self.whiten, allowed)
        return part

    @property
    def _node(self) -> Theta:
        return {name: np.array([value]) for name, value in self.theta.items()}

    def _error(self, parts: list[Part], mean: Array, sd: Array) -> float:
        """How far these parts' posterior at theta is from that one, in its sds."""
        level, spread = self.beta_prior
        spread = np.concatenate([spread, *(part.sd for part in parts)])
        rows = self.whiten(np.hstack([self.flat.rows, *(part.rows for part in parts)]))
        grid = np.hstack([self.flat.grid, *(part.grid for part in parts)]) * spread
        table = np.column_stack([rows * spread, self._outcome - rows[:, : len(level)] @ level])
        table = np.vstack([table, np.eye(len(spread), len(spread) + 1)])
        R = linalg.qr(table, mode="r")[0][: len(spread)]
        root = linalg.solve_triangular(R[:, :-1], grid.T, trans="T")
        moved = self.flat.grid @ level + R[:, -1] @ root - mean, np.linalg.norm(root, axis=0) - sd
        return float(np.sqrt(np.mean((np.hypot(*moved) / sd) ** 2)))

    # The way back

    def restore(self, draws: Draws, coefs: list[Array], rng: np.random.Generator) -> Draws:
        """The solver's variables, from the program's `beta` and `f`, and each part's coefficients."""
        flat, solver, count = self.flat, self.solver, len(draws["f"])
        beta = draws.get("beta", np.empty((count, 0)))
        beta = beta - sum(c @ p.absorbed.T for p, c in zip(self.parts, coefs) if not p.term.pooled)
        intercept = np.array([t.name == INTERCEPT for t in flat.owners], float)
        beta = beta @ flat.back.T - self.problem.offset * intercept
        if isinstance(solver, MarkovSum):
            return {"f": draws["f"]}
        if self.filtered:
            slopes = [k for k, term in enumerate(flat.owners) if term.reference]
            return {"f": draws["f"]} | ({"gamma": beta[:, slopes]} if slopes else {})
        theta, own = columns(all_hypers(self.hypers, draws, count)), {}
        for part, coef in zip(self.parts, coefs):
            if (term := part.term).pooled:  # the solver has a spare group, for an unseen one
                spare = rng.normal(0, term.variance(np, term.own(theta)) ** 0.5)
                own[term.name] = np.hstack([coef.reshape(count, -1), spare])
            else:
                own[term.name] = coef @ part.back.T
        terms, arms = solver.design.terms, getattr(solver, "arms", 1)
        flats = [beta[:, [o.name == t.name for o in flat.owners]] for t in terms]
        shaped = [own[t.name] for t in terms if t.size]
        if hasattr(solver, "arms"):
            return {"coef": np.concatenate([v.reshape(count, arms, -1) for v in flats + shaped], 2)}
        coef = np.hstack([np.empty((count, 0)), *shaped])
        found = {
            "coef": np.pad(coef, ((0, 0), (0, solver.design.size - coef.shape[1]))),
            "beta": beta,
        }
        return {name: values for name, values in found.items() if values.size}
