"""Numba settings: cached on disk, and with IEEE division so that loops vectorise."""

from collections.abc import Callable
from typing import Any

from numba import njit

inline = njit(inline="always", error_model="numpy", fastmath={"contract"})


def kernel(function: Callable[..., Any]) -> Any:
    """Numba caches beside the source, or else in the user's cache folder."""
    options = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # it can write to neither
        return njit(function, **options)
