"""The one place where users' columns and numbers are checked, and become floats."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from .._common import Array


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


def check_level(level: Any, name: str = "level") -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, such as 0.95, not {level!r}")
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
