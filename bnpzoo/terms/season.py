"""eta += s(x), where s repeats with a given period, and averages zero over it."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from .._common import changed
from ..data.columns import Column, Reader
from ..hyperpriors import Spec
from ..priors import Periodic, Seasonal
from .smooth import Smooth


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Season(Smooth):
    """A curve that repeats every `period`: a number of x's units, or for dates a timedelta too.

    `length` and `scale` are those of `priors.Periodic`. With `drift`, which is True, a number or a
    hyperprior, it changes slowly, as `priors.Seasonal` does.
    """

    period: Any = field(default=None, init=False)

    def __init__(
        self,
        x: Any,
        period: Any,
        by: Any = None,
        *,
        length: Spec = None,
        scale: Spec = None,
        drift: Spec | bool = False,
        name: str | None = None,
    ) -> None:
        prior = Periodic(1.0, length, scale)
        if drift is not False:
            prior = Seasonal(1.0, length, scale, None if drift is True else drift)
        super().__init__(x, prior, by, name=name)
        vars(self).update(period=period, level="ignores")

    def bind(self, reader: Reader) -> Self:
        bound = super().bind(reader)
        period = season_length(bound.along[0], self.period, reader.time_unit)
        return changed(bound, prior=changed(self.prior, period=period), period=period)


def season_length(x: Column, period: Any, time_unit: str | None) -> float:
    """`period` in x's units. For dates with no `time_unit`, one that counts rows is refused."""
    length, distinct = x.axis.duration("period", period), x.tally[0]
    gaps = np.diff(distinct[np.isfinite(distinct)])
    if x.axis.unit and not time_unit and isinstance(period, Real) and len(gaps):
        gap = float(np.median(gaps))
        cycle = any(abs(length * gap / days - 1) < 0.03 for days in (1, 7, 365.25))
        if length < 2 * gaps.min() or (cycle and abs(gap - 1) > 0.1):
            raise ValueError(
                f"period={period:g} would be {period:g} days, on rows {gap:.3g} days apart; say "
                'what it counts with time_unit, such as "hour", "day", "week" or "month"'
            )
    return length
