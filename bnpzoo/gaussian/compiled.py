"""Numba settings: cached on disk, and with IEEE division so that loops vectorise."""

from numba import njit

kernel = njit(cache=True, error_model="numpy", fastmath={"contract"}, nogil=True)
inline = njit(inline="always", error_model="numpy", fastmath={"contract"})
