"""The one place where users' columns, dates and numbers become float arrays."""

import datetime
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._common import Array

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


def positive(name: str, value: Any, otherwise: str = "") -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a positive finite number{otherwise}, not {value!r}")
    return float(value)


def whole(name: str, value: Any, low: int, high: float = np.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        allowed = f"from {low} to {high}" if high < np.inf else f"of at least {low}"
        raise ValueError(f"{name} must be an integer {allowed}, not {value!r}")
    return int(value)


def check_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, such as 0.95, not {level!r}")
    return float(level)


def one_of(name: str, value: Any, allowed: Any) -> Any:
    if value not in tuple(allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def frozen(values: Array) -> Array:
    values.flags.writeable = False
    return values


def column(name: str, values: Any) -> Array:
    array = np.atleast_1d(np.asarray(values))
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column of values, but has shape {array.shape}")
    return array


def numbers(name: str, values: Any, missing: bool = False) -> Array:
    """A fresh float vector. Missing and masked entries become NaN, if `missing` allows them."""
    array = column(name, values)
    if array.dtype.kind not in "fiubO":
        kinds = {"c": "complex numbers", "M": "dates", "m": "durations"}
        kind = kinds.get(array.dtype.kind, "text")
        raise ValueError(f"{name} must hold real numbers, not {kind}")
    if array.dtype.kind == "O":
        import pandas as pd

        array = np.where(pd.isna(array), np.nan, array)
    try:
        array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None
    if np.ma.is_masked(values):
        array[np.ma.getmaskarray(values).ravel()] = np.nan
    bad = np.isinf(array) if missing else ~np.isfinite(array)
    if bad.any():
        first = int(bad.argmax())
        what = "infinite" if np.isinf(array[first]) else "missing (NaN)"
        raise ValueError(f"{name} is {what} at position {first}")
    return array


def plane_points(name: str, values: Any, missing: bool = False) -> Array:
    array = np.asarray(values) if not np.ma.is_masked(values) else values
    array = array[None] if array.shape == (2,) else array
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"{name} must have two columns, but has shape {array.shape}")
    return np.column_stack([numbers(name, side, missing) for side in array.T])


def same_length(**columns: Array) -> None:
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise ValueError(f"the columns must have the same length, but {lengths}")


def _as_times(name: str, values: Any) -> Any:
    """A pandas DatetimeIndex or TimedeltaIndex, or None if the values are not times."""
    zoned = getattr(getattr(values, "dtype", None), "tz", None) is not None
    array = values if zoned else column(name, values)
    if not zoned and array.dtype.kind not in "MmO":
        return None
    import pandas as pd

    if zoned or array.dtype.kind == "M":
        times = pd.DatetimeIndex(array)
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
            times = (times.tz_convert(None) if times.tz else times) - np.datetime64(self.origin)
        elapsed = np.asarray(times.to_numpy().astype(times.dtype.str.replace("M", "m")) / _SECOND)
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
