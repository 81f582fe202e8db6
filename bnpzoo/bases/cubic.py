"""Cubic splines with knots that follow the data, for integrated Brownian motion and for surfaces.

Each point touches four B-splines, so a pass over the data costs little however many there are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from .._common import Array
from ..gaussian.compiled import kernel
from .block import Block

EVEN_SHARE = 0.4  # of the knots; the rest go to quantiles of the distinct x
_GAUSS = np.polynomial.legendre.leggauss(4)


@kernel
def _local(knots: Array, t: Array, deriv: int) -> tuple[Array, Array]:
    """The numbers of the four B-splines at each t, and their values or slopes, by de Boor's rule.

    `knots` has each end four times. SciPy's search for t's interval takes several times as long.
    """
    index, values = np.empty((4, len(t)), np.intp), np.empty((4, len(t)))
    inverse = np.zeros((len(knots), 3))  # of the lengths of one, two and three intervals
    for k in range(len(knots) - 3):
        for j in range(3):
            inverse[k, j] = 1 / max(knots[k + j + 1] - knots[k], 1e-300)
    cells = min(8 * len(knots), len(t))  # a guide to the interval that each even cell starts in
    guide = (
        np.minimum(np.searchsorted(knots, np.arange(cells + 1) / cells, "right"), len(knots) - 4)
        - 1
    )
    for i in range(len(t)):
        u, near = t[i], guide[min(max(int(t[i] * cells), 0), cells)]
        while near < len(knots) - 5 and knots[near + 1] <= u:
            near += 1
        a, b, c = u - knots[near - 2], u - knots[near - 1], u - knots[near]
        d, e, f = knots[near + 1] - u, knots[near + 2] - u, knots[near + 3] - u
        p, q = d * inverse[near, 0] * inverse[near - 1, 1], c * inverse[near, 0] * inverse[near, 1]
        p, q, r = (
            d * p * inverse[near - 2, 2],
            (b * p + e * q) * inverse[near - 1, 2],
            c * q * inverse[near, 2],
        )
        if deriv:
            a, b, c, d, e, f = 3.0, 3.0, 3.0, -3.0, -3.0, -3.0
        for j, value in enumerate((d * p, a * p + e * q, b * q + f * r, c * r)):
            index[j, i], values[j, i] = near - 3 + j, value
    return index.T, values.T


def _bsplines(knots: Array, t: Array, deriv: int) -> Array:
    """Every B-spline at t, continued beyond [0, 1] by its tangent."""
    inside, out = t.clip(0, 1), np.zeros((len(t), len(knots) - 4))
    index, values = _local(knots, inside, deriv)
    if not deriv and (inside != t).any():
        values += (t - inside)[:, None] * _local(knots, inside, 1)[1]
    np.put_along_axis(out, index, values, axis=1)
    return out


@dataclass(frozen=True, eq=False)
class CubicSplines(Block):
    """The features B(t) @ transform, which are orthogonal, to straight lines too.

    Feature j has a squared second derivative of integral `penalty[j]`. Two more features, zero on
    [0, 1], give the variance that the prior gains beyond each end.
    """

    knots: Array
    transform: Array
    penalty: Array

    @classmethod
    def of(cls, distinct: Array, intervals: int) -> "CubicSplines":
        """`distinct` holds the data's values of t, in order."""
        mixed = EVEN_SHARE * distinct + (1 - EVEN_SHARE) * np.linspace(0, 1, len(distinct))
        inner = np.interp(np.linspace(0, 1, intervals + 1), mixed, distinct)
        knots, gap = np.concatenate([[0, 0, 0], inner, [1, 1, 1]]), np.diff(inner)
        # The second derivative is a broken line. Whiten its values, and integrate them twice.
        mass = np.diag(knots[4:-2] - knots[2:-4]) / 3 + np.diag(gap, 1) / 6
        T = lapack.dtrtri(lapack.dpotrf(mass)[0])[0]
        for order in 2, 3:
            widths = (knots[order:] - knots[:-order])[4 - order : len(knots) - 4] / order
            T = np.vstack([0 * T[:1], (widths[:, None] * T).cumsum(axis=0)])
        # Any rotation of white coefficients is white. This one sorts them from smooth to rough.
        t = (inner[:-1, None] + np.outer(gap, 1 + _GAUSS[0]) / 2).ravel()
        B = np.sqrt(np.tile(_GAUSS[1], intervals) / 2 / intervals)[:, None] * _bsplines(knots, t, 0)
        norm = lapack.dpotrf(B.T @ B)[0]
        lines = _lines(knots, norm)
        T -= lines @ ((norm @ lines).T @ (norm @ T))
        _, size, axes, _ = lapack.dgesdd(norm @ T, full_matrices=0)
        size = size.clip(1e-15 * size[0])
        return cls(knots, np.hstack([lines, T @ axes.T / size]), np.append([0, 0], size**-2.0))

    @cached_property
    def omega(self) -> Array:
        """The frequencies at which integrated Brownian motion's spectrum is 1 / penalty."""
        return np.append(self.penalty[2:], [1, 1]) ** 0.25

    @cached_property
    def cell(self) -> Array:
        return np.ones(len(self.penalty))

    @property
    def reach(self) -> float:
        return np.inf

    @cached_property
    def local(self) -> Array:
        return np.hstack([self.transform[:, 2:], np.zeros((len(self.transform), 2))])

    def features(self, t: Array, deriv: int) -> Array:
        out = _bsplines(np.array(self.knots), t, deriv) @ self.local
        for k, sign, beyond in (-2, -1, (-t).clip(0)), (-1, 1, (t - 1).clip(0)):
            out[:, k] = sign * np.sqrt(0.75 * beyond) if deriv else beyond * np.sqrt(beyond / 3)
        return out

    def sparse(self, t: Array) -> tuple[Array, Array]:
        return _local(np.array(self.knots), t, 0)


def _lines(knots: Array, norm: Array) -> Array:
    """The B-spline coefficients of a constant and a line, orthonormal once multiplied by `norm`."""
    one = np.ones(len(norm)) / np.linalg.norm(norm.sum(axis=1))
    line = knots[1:-3] + knots[2:-2] + knots[3:-1]
    line -= one * ((norm @ one) @ (norm @ line))
    return np.column_stack([one, line / np.linalg.norm(norm @ line)])


@dataclass(frozen=True, eq=False)
class TensorSplines(Block):
    """Products of two sides' splines, less the four that are straight along both.

    Feature j has the penalties omega_j / cell_j along the first side, and (1 - omega_j) / cell_j
    along the second.
    """

    first: CubicSplines
    second: CubicSplines

    @cached_property
    def _total(self) -> Array:
        return np.add.outer(self.first.penalty, self.second.penalty).ravel()

    @cached_property
    def cell(self) -> Array:
        return 1 / self._total[self._total > 0]

    @cached_property
    def omega(self) -> Array:
        return np.repeat(self.first.penalty, len(self.second.penalty))[self._total > 0] * self.cell

    @property
    def reach(self) -> float:
        return np.inf

    def features(self, t: Array, deriv: int) -> Array:
        one, other = (
            _bsplines(np.array(side.knots), own, 0) @ side.transform
            for side, own in zip((self.first, self.second), t.T)
        )
        return (one[:, :, None] * other[:, None]).reshape(len(t), -1)[:, self._total > 0]

    @cached_property
    def local(self) -> Array:
        return np.kron(self.first.transform, self.second.transform)[:, self._total > 0]

    def sparse(self, t: Array) -> tuple[Array, Array]:
        (i, a), (j, b) = self.first.sparse(t[:, 0].copy()), self.second.sparse(t[:, 1].copy())
        index = i[:, :, None] * len(self.second.penalty) + j[:, None]
        return index.reshape(-1, 16), (a[:, :, None] * b[:, None]).reshape(-1, 16)
