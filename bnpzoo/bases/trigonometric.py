"""Cosine, sine and Fourier bases: e_i(t) = height_i cos(pi/2 quarters_i t + phase_i)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._common import Array, batches
from .base import Orthonormal
from .sinusoids import sinusoids


class Waves(NamedTuple):
    quarters: Array  # whole quarter-periods in [0, 1]
    phase: Array
    height: Array

    def derivative(self, order: int) -> "Waves":
        gain = (np.pi / 2 * self.quarters) ** order
        return Waves(self.quarters, self.phase + order * np.pi / 2, self.height * gain)

    def at(self, t: Array, part: slice = slice(None)) -> Array:
        quarters, phase, height = (values[part] for values in self)
        return (height * sinusoids(np.array(t, float), np.pi / 2 * quarters, phase, 0)).T

    def total(self, coef: Array, t: Array) -> Array:
        count = len(self.quarters)
        even = len(t) > 2 and np.ptp(t) > 0
        if even and count * len(t) > 2e7:
            order = np.argsort(t)
            step = np.ptp(t) / (len(t) - 1)
            if np.abs(t[order] - t.min() - step * np.arange(len(t))).max() < 1e-6 / count:
                return self._chirp(coef, t.min(), step, len(t))[:, np.argsort(order)]
        parts = batches(count, 4e6 / len(t), "basis")
        return sum((coef[:, part] @ self.at(t, part) for part in parts), np.zeros(()))

    def _chirp(self, coef: Array, start: float, step: float, points: int) -> Array:
        from scipy.signal import ZoomFFT

        stride = np.gcd.reduce(self.quarters - self.quarters[0])
        slot = (self.quarters - self.quarters[0]) // stride
        zoom = ZoomFFT(slot[-1] + 1, [start, start + step * points], points, fs=4 / stride)
        carrier = np.exp(-0.5j * np.pi * self.quarters[0] * (start + step * np.arange(points)))
        turned = self.height * np.exp(-1j * self.phase)
        out = np.empty((len(coef), points))
        for row, terms in zip(out, coef * turned):
            gathered = np.bincount(slot, terms.real) + 1j * np.bincount(slot, terms.imag)
            row[:] = (zoom(gathered) * carrier).real
        return out

    def inner(self, y: Array, first: float, cells: float) -> Array:
        """sum_j y_j e_i(first + j / cells) / cells, where 2 cells is a whole number."""
        spectrum = np.fft.rfft(y, round(4 * cells))[self.quarters].conj()
        turn = np.exp(1j * (np.pi / 2 * self.quarters * first + self.phase))
        return self.height * (spectrum * turn).real / cells


@dataclass(frozen=True)
class Trigonometric(Orthonormal):
    def _shape(self, i: Array) -> tuple[Array, Array]:
        """Quarter-periods of function i (from 0), and whether it is a sine."""
        raise NotImplementedError

    def waves(self, count: int) -> Waves:
        quarters, sine = np.broadcast_arrays(*self._shape(np.arange(count)))
        return Waves(quarters, -np.pi / 2 * sine, np.where(quarters == 0, 1, np.sqrt(2)))

    def matrix(self, t: Array, count: int, deriv: int = 0) -> Array:
        return self.waves(count).derivative(deriv).at(t)

    def synthesise(self, coef: Array, t: Array, deriv: int = 0, squared: bool = False) -> Array:
        waves = self.waves(coef.shape[1]).derivative(deriv)
        if not squared:
            return waves.total(coef, t)
        doubled = Waves(2 * waves.quarters, 2 * waves.phase, waves.height**2 / 2)
        return ((coef @ doubled.height)[:, None] + doubled.total(coef, t)).clip(0)

    def resolved(self, cells: float) -> Waves:
        """The waves below the Nyquist frequency, which are orthonormal on the grid."""
        return self.waves(int((self.waves(int(cells) + 2).quarters < 2 * cells - 0.5).sum()))

    def analyse(self, y: Array, first: float, cells: float) -> Array:
        return self.resolved(cells).inner(y, first, cells)


@dataclass(frozen=True)
class Cosine(Trigonometric):
    """1, sqrt2 cos(pi t), sqrt2 cos(2 pi t), ...; or, with `half`, sqrt2 cos((i - 1/2) pi t)."""

    half: bool = False

    @property
    def zero_ends(self) -> tuple[bool, bool]:
        return False, self.half

    def _shape(self, i: Array) -> tuple[Array, Array]:
        return 2 * i + self.half, np.array(False)


@dataclass(frozen=True)
class Sine(Trigonometric):
    """sqrt2 sin(i pi t); or, with `half`, sqrt2 sin((i - 1/2) pi t)."""

    half: bool = False

    @property
    def zero_ends(self) -> tuple[bool, bool]:
        return True, not self.half

    def _shape(self, i: Array) -> tuple[Array, Array]:
        return 2 * i + 2 - self.half, np.array(True)


@dataclass(frozen=True)
class Fourier(Trigonometric):
    """1, sqrt2 cos(2 pi t), sqrt2 sin(2 pi t), sqrt2 cos(4 pi t), ..."""

    periodic = True

    def _shape(self, i: Array) -> tuple[Array, Array]:
        return 4 * ((i + 1) // 2), (i % 2 == 0) & (i > 0)
