"""The regression model: y_i ~ family(eta_i), where eta is an intercept plus a sum of terms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._common import Array, changed
from ..bases.spectral import Resized
from ..data.columns import Reader, complete_rows
from ..data.inputs import whole
from ..data.pooling import Rounding
from ..likelihoods import declare
from ..likelihoods.correlation import KINDS
from ..planning import checks, support
from ..planning.findings import findings
from ..planning.plan import Plan
from ..planning.problem import Problem
from ..priors import Local
from ..solvers.local import Ensemble
from ..solvers.sums import LEARNED
from ..terms.base import Term
from ..terms.contrast import Contrast, Query
from ..terms.intercept import INTERCEPT
from ..terms.predictor import GRID_POINTS, Predictor
from .with_terms import TermModel

LIKELY = 0.95  # the probability above which varying noise is reported


def _refit_key(predictor: Predictor) -> str:
    floors = (str(getattr(term.markov, "floor", 0)) for term in predictor)
    return "refit with the floors " + ", ".join(floors)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Regression(TermModel):
    """y against an intercept plus a list of `bnpzoo.terms`.

    `data` is a pandas or polars frame, or a dict of columns, and any column may then be given by
    its name. Rows with a missing value are dropped. Row i has noise of scale
    `sigma / sqrt(weights[i])`. `family` is "gaussian", "student_t" (with `df`, 4 by default),
    "poisson" (with `exposure`) or "binomial" (with `trials`). `noise_model`, along the first
    smooth's x, is "iid", "heteroscedastic", "ar1", "ar2", "ar1_row", "ar2_row" or "batch"; `rho` is an
    AR(1)'s correlation at the median spacing, learned if None. With `cells`, each x moves to the mean x
    of one of that many cells.
    """

    cells: int | None

    def __init__(
        self,
        y: Any,
        terms: Any,
        data: Any = None,
        family: str = "gaussian",
        *,
        sigma: Any = None,
        weights: Any = None,
        exposure: Any = None,
        trials: Any = None,
        df: float | None = None,
        noise_model: str | None = None,
        rho: float | None = None,
        time_unit: str | None = None,
        cells: int | None = None,
    ) -> None:
        terms = list(terms) if isinstance(terms, list | tuple) else [terms]
        if not terms or not all(isinstance(term, Term) for term in terms):
            raise TypeError(f'terms must be a list such as [terms.Smooth("x")], not {terms!r}')
        reader = Reader(data, time_unit)
        terms, outcome = [term.bind(reader) for term in terms], reader.outcome(y)
        if time_unit is not None and not any(c.axis.unit for c in reader.columns.values()):
            raise ValueError("time_unit applies only when x holds dates or durations")
        each = {"sigma": sigma, "weights": weights, "exposure": exposure, "trials": trials}
        plain = noise_model == "iid" and family != "gaussian"
        likelihood = declare(
            family,
            **{name: reader.values(given) for name, given in each.items()},
            df=df,
            noise_model=None if plain else noise_model,
            rho=rho,
        )
        first, *others = [(c.name, c.values) for c in reader.columns.values()]
        rows = complete_rows([first, ("y", outcome.values), *others, *likelihood.per_row().items()])
        dropped, columns = len(rows) - int(np.count_nonzero(rows)), reader.columns
        checks.enough(len(rows) - dropped, 2, dropped)
        if dropped or any(c.levels for c in columns.values()):
            columns = {key: c.kept(rows) for key, c in columns.items()}
            outcome, likelihood = outcome.kept(rows), likelihood.kept(rows)
        self._set(
            outcome=outcome,
            predictor=Predictor.of(
                [term.with_columns(columns) for term in terms], family == "gaussian"
            ),
            likelihood=likelihood,
            dropped=dropped,
            cells=None if cells is None else whole("cells", cells, 8),
        )
        likelihood.check(self.y)
        self._refuse()
        checks.check_columns(self.declared)
        checks.check_flat(self.declared, dropped)
        checks.check_origin(self.predictor, self.declared.route)
        checks.check_sizes(self.declared)

    def _refuse(self) -> None:
        route = support.route(self.predictor, self.likelihood)
        support.refuse(
            support.Case(self.predictor, self.likelihood, route, self.cells), len(self.y)
        )

    def changed(self, cells: Any = ..., **noise: Any) -> Self:
        """The same data and terms, with other `cells` or other options of the likelihood."""
        cells = self.cells if cells is ... else cells
        model = changed(self, likelihood=changed(self.likelihood, **noise), cells=cells)
        model._refuse()
        return model

    @cached_property
    def declared(self) -> Problem:
        rounding = Rounding.over(self.interval, self.cells) if self.cells else None
        variance = getattr(self.likelihood, "variance", None)
        return Problem(self.y, self.predictor, self.likelihood, None, rounding, variance)

    @property
    def entry(self) -> str:
        return support.entry(self.predictor, self.likelihood, self.declared.route)

    @property
    def terms(self) -> Any:
        return [term for term in self.predictor if term.name != INTERCEPT]

    @property
    def x(self) -> Any:
        """The column of the model's own curve, in the rows that were kept."""
        along = self.predictor.along
        return along[0].given if len(along) == 1 else self.points

    @property
    def family(self) -> str:
        return self.likelihood.family

    @property
    def rho(self) -> float | None:
        return getattr(self.likelihood, "rho", None)

    @property
    def noise_model(self) -> str | None:
        """As it was declared or, if the data were left to decide, as they did."""
        told = getattr(self.likelihood, "noise_model", None)
        if told or not self.ensemble:
            return told
        return self.ensemble.noise_kind or ("heteroscedastic" if self._varies else None)

    @property
    def _varies(self) -> bool:
        """Whether an ensemble's noise surely varies, and by enough to speak of."""
        variance, ensemble = self.plan.variance, self.ensemble
        if not (variance and ensemble and ensemble.varies > LIKELY):
            return False
        return bool(variance.precision.max() > 1.3 * variance.precision.min())

    @property
    def ensemble(self) -> Ensemble | None:
        """The warps, patches and noise that were sampled for a lone `priors.Local`."""
        if not support.samples(self.predictor, self.likelihood):
            return None
        return self.plan.blocks[str(self.predictor.shaped[0].name)]

    @cached_property
    def grid(self) -> Array:
        if self.ensemble:
            return self.ensemble.grid(GRID_POINTS)
        return self.predictor.grid(self.predictor.along)

    @property
    def points(self) -> Array:
        return self.declared.x

    @property
    def fitted(self) -> Query | None:
        return None if self.predictor.simple else self.predictor.rows

    def points_of(self, contrast: Contrast | None) -> Array:
        values = [c.values for c in self.columns_of(contrast)]
        return self.predictor.at_columns(values, contrast).at if values else self.points

    def precision_at(self, x: Array) -> Array:
        """The noise's precision at x, in units of 1 / sigma^2, apart from any weights."""
        return self.plan.variance.precision_at(x) if self.plan.variance else np.ones(len(x))

    @property
    def adjusted(self) -> bool:
        """Whether some term stands between the data and the model's own curve, at each level."""
        return any(
            term.along != self.predictor.along for term in self.predictor if term.name != INTERCEPT
        )

    def rows_of(self, contrast: Contrast | None) -> Array:
        """A mask of the rows at a curve's levels."""
        rows = np.ones(len(self.y), bool)
        for piece, weight in (contrast or self.whole).weights:
            factor = self.predictor.named[piece.term].factor
            if factor and weight == 1 and isinstance(piece.level, int):
                rows &= factor.codes == piece.level
        return rows

    def scatter_of(self, contrast: Contrast | None) -> tuple[Array, Array] | None:
        if self.adjusted or not self.has_response(contrast):
            return None
        rows = self.rows_of(contrast)
        return self.points[rows], self.likelihood.response(self.y)[rows]

    def for_derivative(self, deriv: int, contrast: Contrast | None) -> "Regression":
        predictor = self._smoother(deriv, contrast)
        if predictor is None:
            return self
        model = changed(self, predictor=predictor)
        model._set(declared=changed(self.problem, predictor=predictor))  # same rounding and noise
        if known := self.plan.blocks.get(_refit_key(predictor)):
            model._set(plan=known)
        return model

    def plan_for(self, engine: str) -> Plan:
        """With the plans for `Local` priors' derivatives, which a later release might sample otherwise."""
        local = [t for t in self.smooths if isinstance(t.prior, Local)]
        curves = (self.predictor.component(term, {}) for term in local)
        refits = (self.for_derivative(deriv, curve) for curve in curves for deriv in (1, 2))
        plans = {_refit_key(model.predictor): model.plan for model in refits if model is not self}
        return replace(self.plan, blocks={**self.plan.blocks, **plans})

    def reported(self) -> dict[str, tuple[Query, str, Any]]:
        found: dict[str, tuple[Query, str, Any]] = {}
        names, query = self.predictor.slopes()
        if names:
            found["linear"] = query, "coefficient", names
        for term in self.smooths if self.predictor.additive else ():
            if len(term.along) == 1:
                grid, word = self.predictor.grid(term.along), term.prefix.removesuffix("_") or "own"
                while {f"f_{word}", f"x_{word}"} & {*found, *(h.name for h in self.hypers())}:
                    word += "_"
                query = Query(grid, 0, self.predictor.component(term, {}))
                found[f"f_{word}"] = query, f"x_{word}", term.along[0].axis.decode(grid, False)
        return found

    def _term_lines(self) -> list[str]:
        return [f"{term.name}: {term.describe()}" for term in self.terms]

    def describe(self) -> list[str]:
        groups, arms = support.integrated_groups(self.predictor), self.predictor.arms
        first = self._count_line() + (f" in {groups[0].levels:,} groups" if groups else "")
        lines = [first + (f", by {', '.join(map(str, arms.levels or ()))}" if arms else "")]
        if self.axis.unit:
            lines.append(f"time unit: {self.axis.unit}")
        if self.axis.zone not in (None, "UTC") and self.seasons:
            lines.append("seasons follow elapsed time; for the local clock's, drop the time zone")
        if self.cells:
            lines.append(f"x is rounded to {self.cells:,} equal cells")
        if self.ensemble:
            lines += findings(self.ensemble, self.axis)
        if self.plan.variance and (not self.ensemble or self._varies):
            sd = self.plan.variance.precision**-0.5
            lines.append(
                f"noise: heteroscedastic, its sd from {sd.min():.2g} to {sd.max():.2g} times sigma"
            )
        if kind := KINDS.get(str(self.noise_model)):
            rho = ", with correlation rho at the median spacing"
            lines.append(f"noise: {kind}" + ("" if self.noise_model == "batch" else rho))
        for name, block in self.plan.blocks.items():
            if isinstance(block, Resized):
                lines.append(f"the size of {name} follows the trend's level")
        if self.plan.solver == "sum" and len(vars(self.solver)["x"]) > 2 * LEARNED:
            lines.append(f"the hyperparameters are learned from about {LEARNED:,} of the rows")
        lines += self._term_lines() + self._basis_lines()
        if self.plan.correlation and self.plan.solver == "features":
            lines.append(f"rho = {self.rho:.3g} (held fixed)")
        return lines + self.likelihood.describe()
