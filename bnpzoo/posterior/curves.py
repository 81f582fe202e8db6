"""One curve of a fit, or a difference of two: what sets and plots are drawn from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._common import Array
from ..sets.band import Band, credible_band
from ..sets.field import Field
from ..solvers.sequence import Sequence
from .confidence import confidence_band, has_confidence_band

if TYPE_CHECKING:
    from .fits import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """A view of a fit that every set accepts. `part` weights the model's own curves."""

    fit: "Fit"
    part: Any = None
    name: str = ""

    def __sub__(self, other: "Curve") -> "Curve":
        if not isinstance(other, Curve) or other.fit is not self.fit:
            raise ValueError("only two curves of the same fit can be subtracted")
        weights = dict(self.part or self.fit.model.whole)
        for key, weight in other.part or self.fit.model.whole:
            weights[key] = weights.get(key, 0.0) - weight
        part = tuple((key, weight) for key, weight in weights.items() if weight)
        if not part:
            raise ValueError("these two curves are the same")
        return Curve(self.fit, part, f"{self.name or 'whole'} less {other.name or 'whole'}")

    def _moment(self, which: str, at: Any, deriv: int) -> Array:
        fit = self.fit.for_derivative(deriv, self.part)
        model, query = fit.model, fit.model.query(at, deriv, self.part)
        if at is None and model.points is None and not deriv:
            assert isinstance(fit.structure, Sequence)
            return getattr(fit.coefficients(), which)[: len(fit.structure.obs)].copy()
        if at is None and model.points is not None:
            query = query._replace(at=model.points)
        return fit.moments(query)[("mean", "sd").index(which)]

    def mean(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior mean at `at`, in its order; by default, for each observation."""
        return self._moment("mean", at, deriv)

    def sd(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior standard deviation, as `mean` gives the mean."""
        return self._moment("sd", at, deriv)

    def field(self, at: Any, deriv: int, series: bool) -> Field:
        field = self.fit.field(at, deriv, series, self.part)
        if self.name not in ("", self.fit.model.labels_of(self.part)[1]):
            field.labels = (field.labels[0], f"{field.labels[1]}: {self.name}")
        return field

    def band(self, level: float = 0.95, at: Any = None, deriv: int = 0) -> Band:
        """The confidence band where there is one, and else the simultaneous credible band.

        For counts, the whole curve's band is on the response scale.
        """
        at = self.fit.fine_grid() if at is None else at
        if has_confidence_band(self.fit):
            return confidence_band(self, level, at, deriv)
        return credible_band(
            self, level, at, deriv, scale="link" if deriv or self.part else "response"
        )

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
        """Draw the data, the posterior mean and `band`, labelled. Returns the matplotlib Axes."""
        model = self.fit.model
        data = None if deriv else model.scatter_of(self.part)
        shown = data and (model.axis.decode(data[0]), data[1])
        return self.band(level, at, deriv).plot(
            ax, draws=draws, truth=truth, data=shown, among=among
        )

    def __repr__(self) -> str:
        return f"Curve({self.name or 'whole'}) of a {type(self.fit.model).__name__} fit"
