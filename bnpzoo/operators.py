"""Forward operators. A diagonal one maps e_i to kappa_i times the i-th function of its image."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ._common import Array
from .bases import Cosine, Fourier, Sine
from .bases.base import Orthonormal
from .bases.trigonometric import Trigonometric, Waves
from .data.inputs import frozen, numbers, positive

__all__ = ["Diagonal", "Heat", "PeriodicConvolution", "Volterra", "blur_matrix"]

MAX_CELLS = 5000
MAX_ENTRIES = 5e7


@dataclass(frozen=True)
class Operator:
    basis: ClassVar[Orthonormal | None] = None  # None if it acts on coefficients in any basis

    def singular_values(self, count: int, span: float = 1.0) -> Array:
        """The first `count` singular values, on an interval of length `span`."""
        raise NotImplementedError

    def image(self, basis: Orthonormal) -> Orthonormal:
        return basis

    def tabulated(self, count: int, span: float) -> "Operator":
        """The same operator, as plain values that can be saved."""
        return self

    @property
    def title(self) -> str:
        return type(self).__name__


@dataclass(frozen=True)
class Volterra(Operator):
    """Integration from the left end, so the unknown is the data's derivative.

    kappa_i = 1 / ((i - 1/2) pi), on the basis sqrt2 cos((i - 1/2) pi t), which is 0 at the right end.
    """

    basis = Cosine(half=True)

    def singular_values(self, count: int, span: float = 1.0) -> Array:
        return span / ((np.arange(count) + 0.5) * np.pi)

    def image(self, basis: Orthonormal) -> Orthonormal:
        return Sine(half=True)


@dataclass(frozen=True)
class Heat(Operator):
    """The temperature after `time` in a rod whose ends are held at 0; the unknown is its start.

    kappa_i = exp(-i^2 pi^2 time), on the basis sqrt2 sin(i pi t).
    """

    time: float
    basis = Sine()

    def __post_init__(self) -> None:
        object.__setattr__(self, "time", positive("time", self.time))

    def singular_values(self, count: int, span: float = 1.0) -> Array:
        return np.exp(-((np.arange(1, count + 1) * np.pi / span) ** 2) * self.time)

    @property
    def title(self) -> str:
        return f"Heat(time={self.time:g})"


@dataclass(frozen=True, eq=False)
class Diagonal(Operator):
    """Any singular values: an array, or a function of i = 1, 2, ..."""

    kappa: Any

    def singular_values(self, count: int, span: float = 1.0) -> Array:
        given = self.kappa(np.arange(1.0, count + 1)) if callable(self.kappa) else self.kappa
        kappa = numbers("kappa", given)
        if len(kappa) < count:
            raise ValueError(f"kappa has {len(kappa)} values, but there are {count} coefficients")
        return kappa[:count]

    def tabulated(self, count: int, span: float) -> Operator:
        return Diagonal(frozen(self.singular_values(count)))


@dataclass(frozen=True, eq=False)
class _Shifted(Trigonometric):
    """The Fourier basis, each wave delayed as a convolution delays it."""

    delay: Callable[[int], Array]
    periodic = True

    def waves(self, count: int) -> Waves:
        waves = Fourier().waves(count)
        return waves._replace(phase=waves.phase + self.delay(count))


@dataclass(frozen=True, eq=False)
class PeriodicConvolution(Operator):
    """The integral of kernel(x - u) f(u) over one period, on the Fourier basis.

    `kernel` is a function of the lag, from minus to plus half a period, or an array of its values
    at even lags from 0 through one period. kappa_i is the modulus of its Fourier coefficient.
    """

    kernel: Any
    basis = Fourier()

    def tabulated(self, count: int, span: float) -> "PeriodicConvolution":
        if callable(self.kernel):
            lags = span * np.fft.fftfreq(max(2**14, 2 * count))
            return replace(self, kernel=frozen(numbers("kernel", self.kernel(lags))))
        values = numbers("kernel", self.kernel)
        if abs(values.sum() - 1) < 1e-6 and abs(values.mean() * span - 1) > 1e-3:
            raise ValueError(
                "kernel sums to 1, like weights, but it is read as a density; "
                f"divide it by the cell width, {span / len(values):g}"
            )
        return replace(self, kernel=frozen(values))

    def _spectrum(self, count: int, span: float) -> Array:
        values = self.tabulated(count, span).kernel if callable(self.kernel) else self.kernel
        spectrum = np.fft.rfft(values) * span / len(values)
        return np.pad(spectrum, (0, count))[(np.arange(count) + 1) // 2]

    def singular_values(self, count: int, span: float = 1.0) -> Array:
        spectrum = self._spectrum(count, span)
        return np.r_[spectrum[0].real, np.abs(spectrum[1:])]

    def image(self, basis: Orthonormal) -> Orthonormal:
        return _Shifted(lambda count: np.r_[0, np.angle(self._spectrum(count, 1.0)[1:])])


def check_forward(rows: int, cells: int) -> None:
    if cells > MAX_CELLS or rows * cells > MAX_ENTRIES:
        raise ValueError(
            f"forward is {rows:,} by {cells:,}, and the limits are {MAX_CELLS:,} columns and "
            f"{MAX_ENTRIES:.0e} entries; InverseProblem.from_grid scales further"
        )


def blur_matrix(x: Any, grid: Any, kernel: Callable[[Array], Array]) -> Array:
    """The matrix that takes f on `grid` to the integral of kernel(x - u) f(u) at each x.

    Each grid point stands for the cell that reaches halfway to its neighbours, and the two end
    cells stop at the grid's ends: the trapezoid rule.
    """
    x, grid = numbers("x", x), numbers("grid", grid)
    if len(grid) < 2 or (np.diff(grid) <= 0).any():
        raise ValueError("grid must hold at least two points, in increasing order")
    check_forward(len(x), len(grid))
    widths = np.diff(np.r_[grid[0], (grid[1:] + grid[:-1]) / 2, grid[-1]])
    return np.broadcast_to(kernel(x[:, None] - grid), (len(x), len(grid))) * widths
