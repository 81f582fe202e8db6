"""A regression or a linear inverse problem as it was declared, and its data as solvers take them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._common import Array, changed
from ..data.pooling import Pooled, Rounding, merge, pool
from ..hyperpriors import Hyper
from ..likelihoods import Likelihood
from ..likelihoods.correlation import Correlation
from ..likelihoods.variance import VarianceFunction
from ..priors.process import Scales
from ..solvers.design import Design
from ..solvers.summary import Rows
from ..terms.base import Context, Term
from ..terms.contrast import Query
from ..terms.intercept import INTERCEPT
from ..terms.predictor import Predictor
from . import support


@dataclass(frozen=True, eq=False)
class Problem:
    """y ~ likelihood(predictor), or with `forward` applied to the predictor first."""

    y: Array
    predictor: Predictor
    likelihood: Likelihood
    forward: Array | None = None
    rounding: Rounding | None = None
    variance: VarianceFunction | None = None
    solver: str | None = None  # if it is not to be the usual one

    @cached_property
    def route(self) -> str:
        return self.solver or support.route(
            self.predictor, self.likelihood, self.forward is not None
        )

    @property
    def context(self) -> Context:
        return Context(len(self.y), self.predictor.additive, self.predictor.intercept)

    @cached_property
    def noise(self) -> Hyper | None:
        return self.likelihood.noise(self.y)

    @cached_property
    def spread(self) -> float:
        return float(self.y.std())

    @cached_property
    def level(self) -> float:
        return float(self.y.mean())

    @cached_property
    def offset(self) -> float:
        """Taken off y before fitting, so that a large level costs no digits."""
        direct = self.forward is None and self.likelihood.link == "identity"
        return self.level if direct and self.predictor.intercept else 0.0

    @property
    def resolution(self) -> float:
        """Differences in y below this are lost to floating point."""
        return 4 * float(np.spacing(abs(self.level))) + 1e-13 * self.spread

    @cached_property
    def amounts(self) -> Array:
        """Each row's precision in units of 1 / sigma^2; or its exposure, or its trials."""
        given = self.likelihood.amounts(len(self.y))
        return given * self.variance.precision_at(self.x) if self.variance else given

    @cached_property
    def x(self) -> Array:
        """Where the model's own curve is seen."""
        values = [c.values for c in self.predictor.along] or [np.zeros(len(self.y))]
        return values[0] if len(values) == 1 else np.column_stack(values)

    @property
    def rounded_x(self) -> Array:
        """With any rounding, each x is at the mean of its cell."""
        if not self.rounding:
            return self.x
        cell = self.rounding.cell(self.x)
        return (np.bincount(cell, self.x) / np.bincount(cell).clip(1))[cell]

    @cached_property
    def covariates(self) -> Design:
        terms = [t for t in self.predictor if not t.hyper_names and t.name != INTERCEPT]
        return Design(terms, self.predictor.whole)

    @property
    def pools(self) -> bool:
        """Whether rows of equal x can be merged."""
        direct = self.forward is None and self.likelihood.family == "gaussian"
        return direct and (self.predictor.simple or self.route == "state-space")

    @property
    def replicated(self) -> bool:
        """Whether some arm has several rows at one x."""
        arms, (x, counts) = self.predictor.arms, self.predictor.along[0].tally
        if arms is None or counts.max() == 1:
            return bool(counts.max() > 1)
        return len(np.unique(arms.codes * len(x) + np.searchsorted(x, self.x))) < len(self.y)

    @cached_property
    def pooled(self) -> Pooled:
        Z = self.covariates.centred(self.predictor.rows, 1.0)
        rows = Pooled(self.x, self.y - self.offset, self.amounts, Z)
        rows = merge(rows, self.rounding.cell(self.x)) if self.rounding else pool(rows)
        # Ties that all agree are repeated rows. As evidence they would drive sigma to zero.
        if rows.residual_ss <= rows.weight.sum() * self.resolution**2:
            return rows._replace(residual_ss=0.0, residual_dof=0)
        return rows

    @cached_property
    def rows(self) -> Rows:
        """As the solvers on features, and on sums, take them."""
        correlated = support.correlated(self.likelihood) and self.route != "sum"
        if self.pools:
            x, y, weight, _, squares, dof = self.pooled
            # The scatter of ties is no guide to correlated noise.
            squares, dof = (0.0, 0) if correlated else (squares, dof)
            return Rows(Query(x), y, weight, squares, dof, memo={})
        where, y, weight = self.predictor.rows, self.y - self.offset, self.amounts
        if correlated or self.route == "sum":
            order = np.argsort(self.x, kind="stable" if self.route == "sum" else None)
            where, y, weight = where._replace(at=where.at[order]), y[order], weight[order]
        return Rows(where, y, weight, forward=self.forward, memo={})

    def correlation(self, solver: str) -> Correlation | None:
        if not support.correlated(self.likelihood):
            return None
        x, told = self.pooled.x if self.pools else np.sort(self.x), vars(self.likelihood)
        lag = np.diff(x)
        gap, load = float(np.median(lag[lag > 0])), None
        if solver == "features":
            lag = lag.clip(gap / 2)
        elif self.pools:  # rows of equal x share their e, whose size is that of one of them
            ties = pool(Pooled(self.x, 1 / self.amounts, self.amounts, np.empty((len(self.x), 0))))
            load = np.sqrt(ties.y)[np.searchsorted(ties.x, x).clip(max=len(ties.x) - 1)]
        load = self.rows.weight**-0.5 if load is None else load
        found = Correlation(lag, load, gap, told["rho"], told["noise_model"])
        if found.kind in ("ar1", "ar2"):
            return found
        return changed(found, lag=gap * (lag > 0))

    def scales(self, term: Term) -> Scales:
        """What a term's default hyperpriors may know of the data."""
        count, span, size, noise = len(self.y), float(np.max(term.span)), 1.0, 1.0
        if self.noise:
            sigma = self.noise.typical if self.noise.free else self.noise.value
            size, noise = self.spread, sigma / np.sqrt(self.amounts.mean())
        if self.forward is not None:
            gain = np.sqrt(np.mean(np.abs(self.forward).sum(axis=1) ** 2))  # y's size when f is 1
            return Scales(span, span / min(count, 200), count, (size or noise) / gain, noise / gain)
        if len(term.along) == 1:
            gaps = np.diff(self.pooled.x if self.pools else term.along[0].tally[0])
            gap = max(float(np.median(gaps[gaps > 0])), 1e-3 * span / (len(gaps) + 1))
        else:
            gap = span / np.sqrt(len(self.pooled.x) if self.pools else count)
        return Scales(span, gap, count, size or noise, noise)
