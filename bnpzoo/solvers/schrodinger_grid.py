"""Laplacian(u) / 2 = f u by central differences, on the unit interval or square.

On the interior nodes, in row order, this is (f - Laplacian / 2) u = source, where the source
carries the boundary values. The matrix is positive definite and banded.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._common import Array


def even_points(m: int, dims: int) -> Array:
    """The m + 2 nodes along each axis, boundary included: shape (n,), or (n, 2) in row order."""
    t = np.linspace(0, 1, m + 2)
    return t if dims == 1 else np.stack(np.meshgrid(t, t, indexing="ij"), axis=-1).reshape(-1, 2)


@dataclass(eq=False)
class Grid:
    frame: Array  # the boundary values, around zeros for the interior nodes

    def __post_init__(self) -> None:
        self.m, self.dims = len(self.frame) - 2, self.frame.ndim
        self.inside = np.pad(np.ones((self.m,) * self.dims, bool), 1).ravel()
        self.points = even_points(self.m, self.dims)
        self.nodes = self.points[self.inside]
        self.link = (self.m + 1) ** 2 / 2  # the weight of a neighbour in Laplacian / 2
        self.source = self.half_laplacian(self.frame)

    def half_laplacian(self, values: Array) -> Array:
        """At the interior nodes, from values at all nodes."""
        values = values.reshape(self.frame.shape)
        total = sum(
            np.roll(values, 1, axis) + np.roll(values, -1, axis) - 2 * values
            for axis in range(self.dims)
        )
        return self.link * np.ravel(total)[self.inside]

    @cached_property
    def band(self) -> Array:
        """-Laplacian / 2: row i holds the entries (i, i), (i, i + 1), ... of the matrix."""
        band = np.zeros((len(self.nodes), self.m ** (self.dims - 1) + 1))
        band[:, 0] = 2 * self.dims * self.link
        band[: 1 - band.shape[1], -1] = -self.link
        band[np.arange(len(band)) % self.m < self.m - 1, 1] = -self.link
        return band

    def solve(self, f: Array | float, source: Array | None = None) -> Array:
        """u at the interior nodes; or, for other sources in columns, their responses.

        Several potentials may be laid end to end, since no entry of the band links one to the next.
        """
        from scipy.linalg import solveh_banded

        count = max(1, np.size(f) // len(self.band))
        band = np.tile(self.band, (count, 1)).T
        band[0] += f
        source = np.tile(self.source, count) if source is None else source
        return solveh_banded(band, source, overwrite_ab=True, lower=True, check_finite=False)

    def error(self, f: Array) -> Array:
        """About how far `solve` is from the true u: the response to the differences' own error."""
        u = self.frame.copy()
        u[self.inside.reshape(u.shape)] = self.solve(f)
        excess = np.zeros((self.m,) * self.dims)
        for axis in range(self.dims):
            fourth = np.diff(np.moveaxis(u, axis, -1)[(slice(1, -1),) * (self.dims - 1)], 4)
            excess += np.moveaxis(
                fourth[..., np.arange(-1, self.m - 1).clip(0, self.m - 3)], -1, axis
            )
        return self.solve(f, self.link / 12 * excess.ravel())

    def interpolate(self, rows: Array, at: Array, deriv: int = 0, edge: bool = True) -> Array:
        """Cubic splines through each row of interior values, and the boundary's or else zeros."""
        from scipy.interpolate import make_interp_spline

        full = np.tile(edge * self.frame.ravel(), (len(rows), 1))
        full[:, self.inside] = rows
        t = even_points(self.m, 1)
        if self.dims == 1:
            return make_interp_spline(t, full, axis=1)(at, deriv)
        cardinal, squares = make_interp_spline(t, np.eye(len(t))), full.reshape(-1, len(t), len(t))
        first, second = cardinal(at[:, 0]), cardinal(at[:, 1])
        return np.array([(first @ square * second).sum(axis=1) for square in squares])
