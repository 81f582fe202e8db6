"""Models whose data are rows, each with its own precision."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..data.inputs import frozen, numbers, same_length
from ..families import Family
from ..hyperpriors import Hyper, check_spec, noise_hyper
from ..solvers.base import Query
from .base import Model


def noise_columns(sigma: Any, weights: Any) -> dict[str, Array]:
    """Whichever of sigma and weights has a value for each row, checked."""
    if np.ndim(sigma) and weights is not None:
        raise ValueError("give a sigma for each point, or weights, not both")
    if np.ndim(sigma):
        values = numbers("sigma", sigma, missing=True)
        if (values <= 0).any():
            raise ValueError(
                f"sigma must be positive, but its least value is {np.nanmin(values):g}"
            )
        return {"sigma": values}
    if weights is None:
        return {}
    values = numbers("weights", weights, missing=True)
    if (values < 0).any():
        raise ValueError(f"weights must not be negative, but one is {np.nanmin(values):g}")
    return {"weights": np.where(values > 0, values, np.nan)}


@dataclass(frozen=True, eq=False, repr=False)
class RowModel(Model):
    """Row i has noise sd `sigma / sqrt(weights[i])`. Rows with a missing value are dropped."""

    sigma: Any = field(default=None, kw_only=True)
    weights: Any = field(default=None, kw_only=True)
    dropped: int = field(default=0, init=False)

    def _keep(self, columns: dict[str, Array]) -> Array:
        """Set these columns and the noise's, less their incomplete rows. Returns the rows kept."""
        if not np.ndim(self.sigma):
            self._set(sigma=check_spec("sigma", self.sigma))
        columns = columns | noise_columns(self.sigma, self.weights)
        same_length(**columns)
        gaps = [np.isnan(v) if v.ndim == 1 else np.isnan(v).any(axis=1) for v in columns.values()]
        rows = ~np.logical_or.reduce(gaps)
        self._set(dropped=len(rows) - int(np.count_nonzero(rows)))
        self._set(**{name: frozen(v[rows] if self.dropped else v) for name, v in columns.items()})
        return rows

    def _enough(self, least: int) -> None:
        count = len(self.outcome)
        if count < least:
            after = f" after dropping {self.dropped} with missing values" if self.dropped else ""
            raise ValueError(f"too few points: y has {count}{after}, and {least} are needed")

    def _at_most(self, limit: int, what: str, count: int) -> None:
        if count > limit:
            raise ValueError(f"{type(self).__name__} takes at most {limit:,} {what}, not {count:,}")

    @property
    def outcome(self) -> Array:
        return self.y  # type: ignore[attr-defined]

    def observed(self) -> dict[str, Any]:
        return {"y": ("row", self.outcome)}

    @cached_property
    def spread(self) -> float:
        return float(self.outcome.std()) if len(self.outcome) else 0.0

    @cached_property
    def noise(self) -> Hyper:
        """sigma. Where each point has its own, this is that of a point of average precision."""
        spec = float(np.mean(self.sigma**-2.0) ** -0.5) if np.ndim(self.sigma) else self.sigma
        weight = 1.0 if self.weights is None else self.weights.mean()
        return noise_hyper(
            spec, self.spread * np.sqrt(weight) or (spec if isinstance(spec, float) else 1.0)
        )

    @property
    def extra(self) -> Array:
        """Each row's precision, in units of 1 / sigma^2."""
        if np.ndim(self.sigma):
            return (self.noise.value / self.sigma) ** 2
        return np.ones(len(self.outcome)) if self.weights is None else self.weights

    @property
    def likelihood(self) -> Family:
        return Family()

    @property
    def row_query(self) -> Query:
        """The curve's values behind the rows."""
        raise NotImplementedError

    def row_means(self, f: Array) -> Array:
        return f

    def describe(self) -> list[str]:
        dropped = f" ({self.dropped:,} rows dropped: missing values or zero weight)" * bool(
            self.dropped
        )
        return [f"{len(self.outcome):,} points{dropped}"]
