"""Orthonormal spline wavelets on the unit interval and square, with no wrap-around.

V_l has dimension 2^l. It holds the polynomials of degree below 2^l up to l = 2, and then the
quartic splines with knots k / 2^l, less the two nearest each end. The wavelets of level l span
what V_(l+1) adds to V_l. They have three continuous derivatives, and from level 3 on five
vanishing moments, at the ends as well as inside.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np

from .._common import Array

DEGREE = 4


def _splines(level: int) -> Any:
    """The B-splines of V_level, as one vector-valued spline."""
    from scipy.interpolate import BSpline

    size = 2**level
    degree = min(DEGREE, size - 1)
    knots = np.r_[np.zeros(degree + 1), np.arange(3, size - 2) / size, np.ones(degree + 1)]
    return BSpline(knots, np.eye(size), degree)


@cache
def _family(level: int, detail: bool) -> Any:
    """The wavelets of a level, or else its scaling functions, from left to right."""
    cells, space = 2 ** (level + 1), _splines(level + detail)
    nodes, weights = np.polynomial.legendre.leggauss(DEGREE + 1)
    t = (np.arange(cells)[:, None] + (nodes + 1) / 2).ravel() / cells
    root = np.sqrt(np.tile(weights, cells) / 2 / cells)[:, None]
    values, triangle = np.linalg.qr(root * space(t))
    span = np.eye(len(triangle))
    if detail:
        span = np.linalg.qr(values.T @ (root * _splines(level)(t)), "complete")[0][:, 2**level :]
    # Of all orthonormal bases of a space, the eigenfunctions of position are the most localised.
    span = span @ np.linalg.eigh((values @ span).T * t @ (values @ span))[1]
    shapes = values @ span / root
    lobe = (np.abs(shapes) > 0.6 * np.abs(shapes).max(axis=0)).argmax(axis=0)
    signs = np.sign(shapes[lobe, np.arange(len(lobe))])  # the same under every LAPACK
    return type(space)(space.t, np.linalg.solve(triangle, span * signs), space.k)


def wavelets(points: Array, levels: int, deriv: int = 0) -> Array:
    """The constant, then the wavelets of each level below `levels`, one in each column.

    `points` has shape (n,) or (n, 2). On the square a level's wavelets are the products of its
    wavelets and scaling functions that hold at least one wavelet.
    """
    blocks = [np.full((len(points), 1), float(deriv == 0))]
    for level in range(levels):
        if points.ndim == 1:
            blocks.append(_family(level, True)(points, deriv))
            continue
        for kinds in list(product((False, True), repeat=2))[1:]:
            one, other = (_family(level, kind)(t) for kind, t in zip(kinds, points.T))
            blocks.append((one[:, :, None] * other[:, None]).reshape(len(points), -1))
    return np.hstack(blocks)


def wavelet_levels(levels: int, dims: int) -> Array:
    """The level of each column of `wavelets`, with -1 for the constant."""
    counts = np.diff(2 ** (dims * np.arange(levels + 1)), prepend=0)
    return np.repeat(np.arange(-1, levels), counts)
