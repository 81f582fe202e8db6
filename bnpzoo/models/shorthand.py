"""Short ways to write the commonest regressions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._common import changed
from ..bases import BSplines
from ..hyperpriors import Geometric, Spec, check_spec
from ..priors.process import IntegratedBM, ProcessPrior
from ..terms import GroupCurves, Term
from ..terms.contrast import Query
from ..terms.series import Series
from .regression import Regression
from .with_terms import smooths_of

CUBIC, CUBIC_B_SPLINES = IntegratedBM(), BSplines()


def group_curves(x: Any, group: Any, by: Any, **hypers: Spec) -> list[Term]:
    """The groups' term, if there are any. A label that appears in two arms names two groups."""
    checked: Any = {name: check_spec(f"group_{name}", spec) for name, spec in hypers.items()}
    return [] if group is None else [GroupCurves(x, group, within=by, name="group", **checked)]


@dataclass(frozen=True, eq=False, repr=False, init=False)
class GPRegression(Regression):
    """Noisy values y of a curve at any x: a `Regression` with `Smooth` terms in that one column.

    `prior` is a process prior, or a dict of named ones to add up. `poly_degree` is the degree of
    the flat polynomial part; -1 is none. The other arguments are `Regression`'s.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        prior: Any = CUBIC,
        *,
        poly_degree: int | None = None,
        family: str = "gaussian",
        df: float = 4.0,
        **options: Any,
    ) -> None:
        shape = df if family == "student_t" else None
        super().__init__(y, smooths_of(x, prior, poly_degree), family=family, df=shape, **options)

    def _term_lines(self) -> list[str]:
        return self._prior_lines()


@dataclass(frozen=True, eq=False, repr=False, init=False)
class GroupedRegression(Regression):
    """Repeated curves: a `Regression` with `Smooth(x, prior, by)` and `GroupCurves(x, group)`.

    `group` labels exchangeable units, and `by` the arms, each with its own population curve.
    A group's deviation has sd `group_scale` and correlation length `group_length`. A label that
    appears in two arms names two groups. The other arguments are `Regression`'s.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        group: Any,
        by: Any = None,
        *,
        prior: ProcessPrior = CUBIC,
        group_scale: Spec = None,
        group_length: Spec = None,
        **options: Any,
    ) -> None:
        if isinstance(prior, Mapping) or getattr(prior, "dims", 0) != 1:
            raise TypeError(f"prior must be one process prior on the line, not {prior!r}")
        if group is None and by is None:
            raise ValueError("give group, by or both; GPRegression fits a single curve")
        population = changed(smooths_of(x, prior, None)[0], by=by)
        groups = group_curves(x, group, by, scale=group_scale, length=group_length)
        super().__init__(y, [population, *groups], **options)

    @property
    def group(self) -> Any:
        return next((t.factor.given for t in self.predictor if t.pooled and t.factor), None)

    @property
    def by(self) -> Any:
        return self.predictor.arms.given if self.predictor.arms else None

    @property
    def fitted(self) -> Query | None:
        return None

    def _term_lines(self) -> list[str]:
        return self._prior_lines()


@dataclass(frozen=True, eq=False, repr=False, init=False)
class SeriesRegression(Regression):
    """Noisy values y of a curve that is a sum of `terms` basis functions on the range of x.

    Their coefficients are N(0, scale^2), and the level is flat. The other arguments are
    `Regression`'s.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        basis: Any = CUBIC_B_SPLINES,
        *,
        terms: int | Geometric | None = None,
        scale: Spec = None,
        **options: Any,
    ) -> None:
        super().__init__(y, [Series(x, basis, terms=terms, scale=scale)], **options)

    @property
    def series(self) -> Any:
        return self.predictor.shaped[0]

    @property
    def basis(self) -> Any:
        return self.series.basis

    @property
    def terms(self) -> Any:
        return self.series.terms

    def _term_lines(self) -> list[str]:
        return [f"basis: {self.series.describe()} + a flat constant"]
