"""Orthogonal wavelets from PyWavelets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .._common import Array
from .base import Orthonormal


@lru_cache(maxsize=8)
def _templates(name: str, cells: int) -> list[tuple[int, Array]]:
    """For each level, the first function's nonzero stretch: the cell it starts at, and its values."""
    import pywt

    found = []
    for first in [0, *2 ** np.arange(cells.bit_length() - 1)]:
        approximation = np.full(max(first, 1), float(first == 0))
        detail = np.eye(1, len(approximation))[0] * (first > 0)
        while len(approximation) < cells:
            approximation = pywt.idwt(approximation, detail, name, "periodization")
            detail = np.zeros(len(approximation))
        used = np.flatnonzero(approximation)
        gaps = np.diff(used, append=used[0] + cells)
        start = int(used[(gaps.argmax() + 1) % len(used)])
        found.append(
            (start, np.roll(approximation, -start)[: cells + 1 - gaps.max()] * np.sqrt(cells))
        )
    return found


@dataclass(frozen=True)
class Wavelets(Orthonormal):
    """An orthogonal PyWavelets family.

    Sequence models use its periodic basis, from coarse to fine, on 2^J cells joined by straight
    lines. `SeriesRegression` uses its scaling functions, which do not wrap round.
    """

    name: str = "sym4"
    periodic = True

    def __post_init__(self) -> None:
        import pywt

        if (
            self.name not in pywt.wavelist(kind="discrete")
            or not pywt.Wavelet(self.name).orthogonal
            or self.name == "dmey"  # marked orthogonal, but its transform is off by about 1%
        ):
            raise ValueError(
                f"{self.name!r} is not an orthogonal wavelet; try 'sym4', 'db2' or 'haar'"
            )

    def _smooth_enough(self, deriv: int) -> None:
        if deriv:
            raise ValueError(
                "a wavelet basis gives no derivatives; use bases.Cosine() or bases.BSplines()"
            )

    @property
    def least_terms(self) -> int:
        import pywt

        return pywt.Wavelet(self.name).dec_len - 1

    def matrix(self, t: Array, count: int, deriv: int = 0) -> Array:
        import pywt

        self._smooth_enough(deriv)
        phi, _, where = pywt.Wavelet(self.name).wavefun(level=12)
        spill = self.least_terms - 1
        shifted = (count - spill) * t.clip(1e-4, 1 - 1e-4) - np.arange(-spill, count - spill)[
            :, None
        ]
        return np.interp(shifted, where, phi, 0, 0)

    def resolution(self, observed: int, gridded: bool) -> int:
        return observed if gridded else max(1024, 1 << (observed - 1).bit_length())

    def sparse(self, t: Array, cells: int) -> Any:
        """e_i(t), one function in each row."""
        from scipy import sparse

        position = t * cells - 0.5
        left = np.floor(position).astype(int)
        blocks = []
        for level, (start, values) in enumerate(_templates(self.name, cells)):
            count = 1 << max(level - 1, 0)
            stride, padded = cells // count, np.pad(values, (0, cells - len(values)))
            near = np.arange(min(count, len(values) // stride + 2))[:, None]
            shift = ((left + 1 - start) // stride - near) % count
            own = left - start - shift * stride
            low, high = padded[own % cells], padded[(own + 1) % cells]
            column = np.broadcast_to(np.arange(len(t)), shift.shape)
            entries = (
                (low + (position - left) * (high - low)).ravel(),
                (shift.ravel(), column.ravel()),
            )
            blocks.append(sparse.csr_array(entries, shape=(count, len(t))))
        return sparse.vstack(blocks, format="csr")

    def leading(self, t: Array, count: int, resolution: int, deriv: int) -> Array:
        return self.sparse(t, resolution)[:count].toarray()

    def synthesise(self, coef: Array, t: Array, deriv: int = 0, squared: bool = False) -> Array:
        self._smooth_enough(deriv)
        parts = (t[own] for own in np.array_split(np.arange(len(t)), len(t) // 50_000 + 1))
        return np.hstack(
            [coef @ self.sparse(part, coef.shape[1]) ** (1 + squared) for part in parts]
        )

    def analyse(self, y: Array, first: float, cells: float) -> Array:
        import pywt

        if len(y) & (len(y) - 1):
            raise ValueError(
                f"wavelets need a power of two of points, not {len(y)}; bases.Cosine() takes any"
            )
        approximation, details = y / np.sqrt(len(y)), []
        while len(approximation) > 1:
            approximation, detail = pywt.dwt(approximation, self.name, "periodization")
            details.append(detail)
        return np.concatenate([approximation, *details[::-1]])

    def project(self, f: Callable[[Array], Array], resolution: int) -> Array:
        return self.analyse(
            f((np.arange(resolution) + 0.5) / resolution), 0.5 / resolution, resolution
        )
