"""One curve of a fit, or a difference of two: what sets and plots are drawn from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._common import Array
from .sets.band import credible_band
from .sets.field import Field

if TYPE_CHECKING:
    from .fits import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """A view of a fit that every set accepts."""

    fit: "Fit"
    part: Any = None
    name: str = ""

    def _moment(self, which: str, at: Any, deriv: int) -> Array:
        model = self.fit.model
        query = model.query(at, deriv, self.part)
        if at is None and model.points is None and not deriv:
            law = self.fit.coefficients()
            return getattr(law, which)[: len(model.structure.obs)].copy()  # type: ignore[attr-defined]
        if at is None and model.points is not None:
            query = query._replace(at=model.points)
        return getattr(self.fit.law(query), which).copy()

    def mean(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior mean at `at`, in its order; by default, for each observation."""
        return self._moment("mean", at, deriv)

    def sd(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior standard deviation, as `mean` gives the mean."""
        return self._moment("sd", at, deriv)

    def field(self, at: Any, deriv: int, series: bool) -> Field:
        field = self.fit.field(at, deriv, series, self.part)
        if self.name:
            field.labels = (field.labels[0], f"{field.labels[1]}: {self.name}")
        return field

    def plot(
        self,
        ax: Any = None,
        *,
        level: float = 0.95,
        at: Any = None,
        deriv: int = 0,
        draws: int = 0,
        truth: Any = None,
    ) -> Any:
        """Draw the data, the posterior mean and a labelled band. Returns the matplotlib Axes."""
        model = self.fit.model
        band = credible_band(self, level, self.fit.fine_grid() if at is None else at, deriv)
        data = model.scatter if self.part is None and not deriv else None
        shown = data and (model.axis.decode(data[0]), np.asarray(data[1]))
        return band.plot(ax, draws=draws, truth=truth, data=shown)

    def __repr__(self) -> str:
        return f"Curve({self.name or 'whole'}) of a {type(self.fit.model).__name__} fit"
