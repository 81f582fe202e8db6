"""Models whose curve is a sum of terms, and whose data are rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array, changed
from ..data.axis import Axis
from ..data.columns import Column, names_in, read_columns
from ..hyperpriors import Hyper
from ..likelihoods import Likelihood
from ..planning.local import unrounded
from ..planning.plan import Plan, Planned
from ..planning.problem import Problem
from ..planning.regression import follow, make_plan
from ..priors.process import Blend, ProcessPrior, Seasonal
from ..programs.fast import Observed
from ..programs.plain.arrangement import Arrangement, check_rows
from ..programs.plain.program import Plain
from ..programs.plain.regression import regression
from ..solvers.base import Solver
from ..solvers.design import values_of
from ..solvers.local import LocalStateSpace
from ..terms.contrast import Contrast, Query
from ..terms.predictor import Predictor
from ..terms.smooth import Smooth
from .base import Domain, Model


def smooths_of(x: Any, prior: Any, poly_degree: int | None) -> list[Smooth]:
    """A term for a prior, or for each in a dict of them. One of their components holds the level."""
    named = dict(prior) if isinstance(prior, Mapping) else {None: prior}
    if not named or not all(isinstance(own, ProcessPrior) for own in named.values()):
        raise TypeError(
            f"prior must be a process prior such as priors.Matern(), or a dict of them, not {prior!r}"
        )
    if isinstance(prior, Mapping):
        if not all(isinstance(name, str) and name.isidentifier() for name in named):
            raise ValueError(f"the names in a sum of priors must be identifiers, not {list(named)}")
        if any(own.dims > 1 for own in named.values()):
            raise ValueError("ThinPlate cannot be part of a sum, and nor can TensorSpline")
    terms = (Smooth(x, own, poly_degree=poly_degree, name=name) for name, own in named.items())
    return [changed(term, level="holds") for term in terms]


def _sources(columns: Iterable[Column]) -> set[str]:
    """The names under which a table would hold these."""
    return {name for c in columns for name in c.nesting or [c.name]}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class TermModel(Model):
    outcome: Column
    predictor: Predictor
    likelihood: Likelihood
    dropped: int  # rows with a missing value

    @cached_property
    def declared(self) -> Problem:
        raise NotImplementedError

    @cached_property
    def _planned(self) -> Planned:
        known = vars(self).get("plan")
        planned = follow(self.declared, known) if known else make_plan(self.declared)
        self._set(plan=planned.plan)
        return planned

    @cached_property
    def plan(self) -> Plan:
        return self._planned.plan

    @cached_property
    def solver(self) -> Solver:
        return self._planned.solver

    @property
    def problem(self) -> Problem:
        """`declared`, with the plan's rounding and variance function."""
        return self._planned.problem

    @property
    def ensemble(self) -> Any:
        return None

    @property
    def correlated(self) -> bool:
        return bool(self.plan.correlation or (self.ensemble and self.ensemble.block > 1))

    @property
    def y(self) -> Array:
        return self.outcome.values

    @property
    def sigma(self) -> Any:
        return getattr(self.likelihood, "sigma", None)

    @property
    def weights(self) -> Any:
        return getattr(self.likelihood, "weights", None)

    @property
    def smooths(self) -> list[Smooth]:
        return [term for term in self.predictor if isinstance(term, Smooth)]

    @property
    def prior(self) -> Any:
        """Its smooth's prior; if they have names, a dict of each one's."""
        priors = {term.name: term.prior for term in self.smooths}
        return priors if any(t.prefix for t in self.smooths) else next(iter(priors.values()), None)

    @property
    def poly_degree(self) -> int:
        return next((t.poly_degree for t in self.smooths if t.poly_degree is not None), 0)

    @property
    def link(self) -> str:
        return self.likelihood.link

    @property
    def seasons(self) -> float:
        return sum(term.span / term.prior.period for term in self.smooths if term.periodic)

    @property
    def row_likelihood(self) -> Likelihood:
        """With any variance function taken into the weights."""
        return self.likelihood.for_rows(self.problem.amounts)

    def row_means(self, eta: Array) -> Array:
        """The rows' means, from values of `predictor.rows`."""
        return eta

    def observed(self) -> dict[str, Any]:
        return {"y": ("row", self.y)}

    def plain(self, hypers: tuple[Hyper, ...]) -> Plain:
        check_rows(len(self.y), self.correlated)
        solver = self.sampled_as("plain").solver
        arranged = Arrangement(self.problem, self.plan, solver, hypers, self.grid)
        return regression(arranged, self._grid_labels, self.dropped)

    def for_form(self, form: str | None) -> Model:
        """The filter for sums has no latent forms, so those are on features."""
        if form in ("marginal", "plain") or self.declared.route != "sum":
            return self
        twin = changed(self)
        twin._set(declared=changed(self.declared, solver="features"))
        return twin

    def sampled_as(self, form: str | None) -> Model:
        """A plain program has the user's rows, which `priors.Local` otherwise rounds to cells."""
        if form != "plain" or not isinstance(self.solver, LocalStateSpace):
            return self
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), solver=unrounded(self.problem, self.solver))
        return twin

    def _unpooled(self) -> Observed | None:
        problem = self.problem
        if not problem.pools:
            return None
        rows: Any = vars(self.solver)["rows"]
        if self.ensemble or len(rows.y) + rows.residual_dof != len(self.y):
            return None  # some rows were taken for copies, or the cells follow a line
        distinct, pooled = np.unique(problem.rounded_x, axis=0, return_inverse=True)
        return Observed(self.y, problem.amounts, pooled) if len(distinct) == len(rows.y) else None

    # Curves

    @property
    def whole(self) -> Contrast:
        return self.predictor.whole

    def select(self, **choice: Any) -> Contrast | None:
        return self.predictor.select(*map(choice.get, ("component", "by", "group")))

    def columns_of(self, contrast: Contrast | None) -> tuple[Column, ...]:
        return tuple(self.predictor.columns[key] for key in (contrast or self.whole).columns)

    def domain(self, contrast: Contrast | None) -> Domain:
        along = self.columns_of(contrast)
        own = (contrast or self.whole).columns == self.whole.columns
        axis, name = (along[0].axis, along[0].name) if len(along) == 1 else (Axis(), "x")
        grid = self.grid if own else self.predictor.grid(along)
        return Domain(axis, (name, self.outcome.name), grid)

    @property
    def interval(self) -> tuple[float, float]:
        """Of the longer side, in the plane."""
        sides = [c.interval for c in self.predictor.along] or [(0.0, 0.0)]
        return max(sides, key=lambda ends: ends[1] - ends[0])

    def places(self, query: Query, contrast: Contrast | None) -> Array:
        along = self.columns_of(contrast)
        if query.contrast is None or not along:
            return query.at if query.at.ndim == 1 or along else np.zeros(len(query.at))
        return values_of(along, query.at, query.contrast)

    def is_continuous(self, contrast: Contrast | None) -> bool:
        return any(c.levels is None for c in self.columns_of(contrast))

    def has_response(self, contrast: Contrast | None) -> bool:
        own = contrast or self.whole
        shares = (
            own.weight(name) + own.weight(name, True)
            for name, t in self.predictor.named.items()
            if not t.pooled
        )
        return all(abs(share - 1) < 1e-9 for share in shares)

    def encode(self, at: Any, contrast: Contrast | None) -> Query:
        """A table's columns are matched by name. With more than x, it asks about whole rows."""
        along, names = self.columns_of(contrast), set(map(str, names_in(at) or ()))
        if names and self.has_response(contrast):
            rows = self.predictor.adjustable(contrast)
            columns = self.columns_of(rows)
            if names & (_sources(columns) - _sources(along)):
                return self.predictor.at_columns(read_columns(columns, at), rows)
        if names and names == _sources(along):  # the points themselves, in any order of columns
            return self.predictor.at_columns([c.read(at) for c in along], contrast)
        if names & _sources(self.predictor.columns.values()):
            return self.predictor.at_columns(read_columns(along, at), contrast)
        if len(along) == 1:
            return Query(along[0].encode("at", at), 0, contrast)
        return super().encode(at, contrast)

    def query(self, at: Any, deriv: int, contrast: Contrast | None = None) -> Query:
        query = super().query(at, deriv, contrast)
        if deriv:
            if query.at.ndim > 1 or not self.is_continuous(contrast):
                raise ValueError("deriv= needs a curve along one column of numbers or dates")
            for name in (contrast or self.whole).varying:
                self.predictor.named[name].check_derivative(deriv)
        return query

    def _prior_lines(self) -> list[str]:
        """For a prior, or a dict of them, that was given with a polynomial."""
        titles = [(f"{t.name}: " if t.prefix else "") + t.prior.title for t in self.smooths]
        if self.poly_degree >= 0 and not self.ensemble:
            titles.append(f"a flat polynomial of degree {self.poly_degree}")
        return ["prior: " + " + ".join(titles)]

    def _basis_lines(self) -> list[str]:
        if not self.plan.basis_error:
            return []
        count, error = vars(self.solver)["design"].size, self.plan.basis_error
        return [f"basis: {count} features; more would move the fit by about {error:.1g} sd"]

    def _count_line(self) -> str:
        why = f" ({self.dropped:,} rows dropped: missing values or zero weight)"
        return f"{len(self.y):,} points{why if self.dropped else ''}"

    def _smoother(self, deriv: int, contrast: Contrast | None) -> Predictor | None:
        """The predictor without what is too rough for a derivative, where that was not asked for."""
        rough: dict[Any, Any] = {
            term: changed(term, prior=changed(term.prior, floor=deriv))
            for term in self.smooths
            if isinstance(term.prior, Blend)
            and term.prior.derivatives < deriv <= 2
            and term.name in (contrast or self.whole).varying
        }
        if deriv == 2 and any(isinstance(t.prior, Seasonal) for t in self.smooths):
            trends = (t for t in self.smooths if getattr(t.prior, "nu", 0) == 1.5)
            rough |= {term: changed(term, prior=changed(term.prior, nu=2.5)) for term in trends}
        return Predictor(tuple(rough.get(t, t) for t in self.predictor)) if rough else None
