"""Dates and durations as numbers along x, and back."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from .inputs import column, frozen, numbers, one_of, positive

_DAY = 86400.0
TIME_UNITS = {
    "second": 1.0,
    "minute": 60.0,
    "hour": 3600.0,
    "day": _DAY,
    "week": 7 * _DAY,
    "month": 365.25 * _DAY / 12,
    "year": 365.25 * _DAY,
}
_SECOND = np.timedelta64(1, "s")


def _foreign_zone(values: Any) -> str | None:
    """The zone of a polars or Arrow column, which NumPy receives as bare UTC."""
    dtype = getattr(values, "dtype", getattr(values, "type", None))
    if isinstance(dtypes := getattr(values, "dtypes", None), list) and dtypes:  # a polars frame
        dtype = dtypes[0]
    return getattr(dtype, "time_zone", None) or getattr(dtype, "tz", None)


def _as_times(name: str, values: Any) -> Any:
    """A pandas DatetimeIndex or TimedeltaIndex, or None if the values are not times."""
    zoned = getattr(getattr(values, "dtype", None), "tz", None) is not None
    array = values if zoned else column(name, values)
    if not zoned and array.dtype.kind not in "MmO":
        return None
    import pandas as pd

    if zoned:  # xarray keeps the zone only in the pandas array that it wraps
        times = pd.DatetimeIndex(values.data if hasattr(values, "dims") else values)
    elif array.dtype.kind == "M":
        times, zone = pd.DatetimeIndex(array), _foreign_zone(values)
        times = times.tz_localize("UTC").tz_convert(zone) if zone else times
    else:
        present = array[~pd.isna(array)]
        first = present[0] if len(present) else None
        if isinstance(first, pd.Period):
            times = pd.PeriodIndex(array).to_timestamp()
        elif isinstance(first, datetime.timedelta | np.timedelta64):
            times = pd.to_timedelta(array)
        elif isinstance(first, datetime.date | np.datetime64):
            zone = getattr(first, "tzinfo", None)
            times = pd.to_datetime(array, utc=zone is not None)
            times = times.tz_convert(zone) if zone else times
        else:
            return None
    return times.where(~np.ma.getmaskarray(values).ravel()) if np.ma.is_masked(values) else times


def zone_name(times: Any) -> str | None:
    if getattr(times, "tz", None) is None:
        return None
    named = getattr(times.tz, "key", None) or getattr(times.tz, "zone", None)
    return named or str(datetime.timezone(times.min().utcoffset()))


@dataclass(frozen=True)
class Axis:
    """How the user's x maps to numbers: as it is, or as `unit`s of time since `origin` (UTC)."""

    unit: str | None = None
    origin: str | None = None
    zone: str | None = None

    @classmethod
    def of(cls, x: Any, time_unit: str | None = None) -> "Axis":
        times = _as_times("x", x) if np.ndim(x) < 2 or np.shape(x)[1] == 1 else None
        if times is None:
            if time_unit is not None:
                raise ValueError("time_unit applies only when x holds dates or durations")
            return cls()
        unit = one_of("time_unit", str(time_unit or "day").lower().removesuffix("s"), TIME_UNITS)
        if times.dtype.kind == "m" or times.isna().all():
            return cls(unit)
        return cls(unit, str(times.min().to_datetime64()), zone_name(times))

    def kept(self, x: Any, rows: Array) -> Any:
        """Some rows of dates or durations."""
        times = _as_times("x", x)[rows]
        return times if self.zone else frozen(times.to_numpy(copy=True))

    def duration(self, name: str, value: Any) -> float:
        """A length along x, given as a number of units or as a timedelta."""
        if self.unit and isinstance(value, datetime.timedelta | np.timedelta64):
            value = Axis(self.unit).encode(name, [value])[0]
        return positive(name, value)

    def encode(self, name: str, values: Any, missing: bool = False) -> Array:
        """Numbers from x or from prediction points. Dates with no zone are read in the data's."""
        times = _as_times(name, values)
        if self.origin and times is None:
            import pandas as pd

            if pd.api.types.infer_dtype(text := column(name, values)) == "string":
                times = pd.to_datetime(text, format="ISO8601")
        if self.origin and (times is None or times.dtype.kind == "m"):
            raise ValueError(f"x holds dates, so {name} must hold dates too")
        if times is None:
            return numbers(name, values, missing)
        if self.unit is None or (
            self.origin is None and times.dtype.kind == "M" and times.notna().any()
        ):
            raise ValueError(f"{name} holds dates or durations, but x does not")
        if self.origin:
            if self.zone and not times.tz:
                times = times.tz_localize(self.zone)
            dates = (times.tz_convert(None) if times.tz else times).to_numpy()
            # Whole seconds go first, as a difference in nanoseconds overflows at 292 years.
            ends = dates, np.datetime64(self.origin)
            late, early = (end.astype("M8[s]") for end in ends)
            elapsed = (late - early) / _SECOND + ((ends[0] - late) - (ends[1] - early)) / _SECOND
        else:
            elapsed = times.to_numpy().astype(times.dtype.str.replace("M", "m")) / _SECOND
        return numbers(name, elapsed / TIME_UNITS[self.unit], missing)

    def decode(self, t: Array, local: bool = True) -> Any:
        """Back to dates: in the data's time zone, or in UTC without one if `local` is false."""
        if self.origin is None or self.unit is None:
            return t
        seconds = t * TIME_UNITS[self.unit]
        origin = np.datetime64(self.origin)
        # Nanoseconds reach only from 1678 to 2262, so keep them for short records.
        tick, per_second = ("ns", 1e9) if np.abs(seconds).max() < 1e6 else ("us", 1e6)
        if origin.dtype != "M8[ns]" or tick == "us":
            origin, tick, per_second = origin.astype("M8[us]"), "us", 1e6
        dates = origin + np.rint(seconds * per_second).astype(f"m8[{tick}]")
        if self.zone is None or not local:
            return dates
        import pandas as pd

        return pd.DatetimeIndex(dates, tz="UTC").tz_convert(self.zone)
