"""One curve of a fit, or a difference of two: what sets and plots are drawn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from ..planning.noise import sample_rows
from ..sets import plots
from ..sets.band import Band, credible_band
from ..sets.field import Field
from ..terms.contrast import Contrast, Query
from .base import Posterior
from .confidence import confidence_band, has_confidence_band


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """A view of a fit that every set accepts. A `contrast` of None is the model's own curve."""

    fit: Posterior
    contrast: Contrast | None = None
    name: str = ""

    @classmethod
    def chosen(cls, fit: Posterior, **labels: Any) -> "Curve":
        choice = {name: value for name, value in labels.items() if value is not None}
        contrast = fit.model.select(**choice)
        unseen = contrast and any(isinstance(piece.level, str) for piece, _ in contrast.weights)
        name = ", ".join(map(str, choice.values()))
        return cls(fit, contrast, f"{name} (unseen)" if unseen else name)

    def __sub__(self, other: "Curve") -> "Curve":
        if not isinstance(other, Curve) or other.fit is not self.fit:
            raise ValueError("only two curves of the same fit can be subtracted")
        whole = self.fit.model.whole
        contrast = (self.contrast or whole) - (other.contrast or whole)
        if not contrast.weights:
            raise ValueError("these two curves are the same")
        return Curve(self.fit, contrast, f"{self.name or 'whole'} less {other.name or 'whole'}")

    def moment(self, which: int, at: Any, deriv: int) -> Array:
        fit = self.fit.for_derivative(deriv, self.contrast)
        query = fit.model.query(at, deriv, self.contrast)
        points = fit.model.points_of(self.contrast) if at is None else query.at
        if points is None and not deriv:
            law = fit.series_law()
            return (law.sd if which else law.mean)[: fit.model.count].copy()
        return fit.moments(query if points is None else query._replace(at=points))[which]

    def mean(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior mean at `at`, in its order; by default, for each observation."""
        return self.moment(0, at, deriv)

    def sd(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior standard deviation, as `mean` gives the mean."""
        return self.moment(1, at, deriv)

    def field(self, at: Any, deriv: int, series: bool) -> Field:
        field = self.fit.field(at, deriv, series, self.contrast)
        if self.name not in ("", self.fit.model.domain(self.contrast).labels[1]):
            field.labels = (field.labels[0], f"{field.labels[1]}: {self.name}")
        return field

    def band(self, level: float = 0.95, at: Any = None, deriv: int = 0) -> Band:
        """The confidence band where there is one, and else the simultaneous credible band.

        For counts, a whole curve's band is on the response scale.
        """
        at = self.fit.fine_grid(self.contrast) if at is None else at
        if has_confidence_band(self.fit, self.contrast):
            return confidence_band(self, level, at, deriv)
        response = not deriv and self.fit.model.has_response(self.contrast)
        return credible_band(self, level, at, deriv, scale="response" if response else "link")

    def plot(
        self,
        ax: Any = None,
        *,
        level: float = 0.95,
        at: Any = None,
        deriv: int = 0,
        draws: int = 0,
        truth: Any = None,
        among: Any = None,
    ) -> Any:
        """Draw the data, the posterior mean and `band`, labelled. Returns the matplotlib Axes.

        Where other terms stand between the data and this curve, the dots are partial residuals.
        """
        model, contrast = self.fit.model, self.contrast
        data = (
            None if deriv else model.scatter_of(contrast) or partial_residuals(self.fit, contrast)
        )
        shown = data and (model.domain(contrast).axis.decode(data[0]), *data[1:])
        band = self.band(level, at, deriv)
        ax = band.plot(ax, draws=draws, truth=truth, data=shown, among=among)
        if data and at is None and band.x.ndim == 1 and band.x.dtype.kind == "f":
            plots.spread_axis(ax, data[0])
        return ax

    def __repr__(self) -> str:
        return f"Curve({self.name or 'whole'}) of a {type(self.fit.model).__name__} fit"


def partial_residuals(fit: Any, contrast: Contrast | None) -> tuple[Array, Array, str] | None:
    """A curve plus the residuals of the rows at its levels, for a model with covariates."""
    model, own = fit.model, contrast or fit.model.whole
    if (
        not getattr(model, "adjusted", False)
        or model.link != "identity"
        or fit.solver.approximation
    ):
        return None
    if any(weight < 0 and not piece.averaged for piece, weight in own.weights):
        return None  # no row sees a difference
    rows = np.flatnonzero(model.rows_of(contrast))[sample_rows(len(model.y))]
    if not len(rows):
        return None
    x, where = model.points_of(contrast)[rows], model.predictor.rows
    queries = Query(x, 0, contrast), where._replace(at=where.at[rows])
    curve, fitted = (fit.solver.curve(fit.typical, query).mean[0] for query in queries)
    return x, curve + model.y[rows] - fitted, "partial residuals"
