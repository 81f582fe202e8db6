"""Global maximisation of a smooth function of a few log hyperparameters.

The function takes many points at once, because solvers gain most when they do.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._common import Array

Objective = Callable[[Array], Array]
STEP = 2e-3  # for finite differences
STARTS = 4


class Peaks(NamedTuple):
    """Local maxima, the highest first."""

    point: Array
    value: Array
    hessian: Array


def survey(f: Objective, low: Array, high: Array, size: int = 0) -> Array:
    """Starting points: the best local maxima of `f` on a grid of about `size` points over the box."""
    width = high - low
    wide = width > 0
    dims = int(wide.sum())
    if dims > 3:  # a grid would be too coarse along every axis
        points = low + width * np.random.default_rng(0).random((256 * dims, len(low)))
        return points[np.argsort(-f(points))[: 2 * STARTS]]
    spacing = (np.prod(width[wide]) / (size or (1, 62, 190, 700)[dims])) ** (1 / max(dims, 1))
    counts = np.where(wide, np.maximum(np.ceil(width / spacing), 7), 1).astype(int)
    axes = [np.linspace(*edge) for edge in zip(low, high, counts)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = f(points.reshape(-1, len(low))).reshape(counts)
    peak = np.isfinite(values)
    for axis in range(len(low)):
        rise = np.diff(np.nan_to_num(values), axis=axis, prepend=-np.inf, append=-np.inf)
        peak &= (np.delete(rise, -1, axis) > 0) & (np.delete(rise, 0, axis) <= 0)
    if not peak.any():
        raise ArithmeticError("the likelihood is not finite at any hyperparameter value")
    return points[peak][np.argsort(-values[peak])[:STARTS]]


@cache
def _stencil(dims: int) -> tuple[Array, Array]:
    """Offsets, and the matrix that turns values there into a gradient and Hessian."""
    eye = np.eye(dims)
    pairs = [eye[i] + eye[j] for i, j in combinations(range(dims), 2)]
    half = np.array([*eye, *pairs])
    offsets = np.vstack([np.zeros(dims), half, -half])
    quadratic = np.einsum("ni,nj->nij", offsets, offsets).reshape(len(offsets), -1) / 2
    solve = np.linalg.pinv(np.hstack([offsets, quadratic]))
    return STEP * offsets, solve.T / np.repeat([STEP, STEP**2], [dims, dims**2])


def local(f: Objective, points: Array) -> tuple[Array, Array, Array]:
    """The value, gradient and Hessian at each point."""
    count, dims = points.shape
    offsets, solve = _stencil(dims)
    values = f((points[:, None] + offsets).reshape(-1, dims)).reshape(count, -1)
    usable = np.isfinite(values).all(axis=1)
    values[~usable] = 0
    slopes = (values - values[:, :1]) @ solve
    value = np.where(usable, values[:, 0], -np.inf)
    return value, slopes[:, :dims], slopes[:, dims:].reshape(count, dims, dims)


def _secant(f: Objective, points: Array, old: tuple[Array, Array, Array]) -> tuple[Array, ...]:
    """As `local`, but only along the axes. The Hessian is that at the `old` points, brought up to date."""
    count, dims = points.shape
    offsets = STEP * np.vstack([np.zeros(dims), np.eye(dims), -np.eye(dims)])
    values = f((points[:, None] + offsets).reshape(-1, dims)).reshape(count, -1)
    usable = np.isfinite(values).all(axis=1)
    values[~usable] = 0
    up, down = np.hsplit(values[:, 1:] - values[:, :1], 2)
    gradient, step, hessian = (up - down) / (2 * STEP), points - old[0], old[2].copy()
    hessian[:, range(dims), range(dims)] = (up + down) / STEP**2
    # Powell's symmetric update makes it agree with the change in the gradient.
    unit = step / ((step**2).sum(axis=1, keepdims=True) + 1e-300)
    missed = gradient - old[1] - np.einsum("nij,nj->ni", hessian, step)
    missed -= unit * (missed * step).sum(axis=1, keepdims=True) / 2
    hessian += missed[:, :, None] * unit[:, None] + unit[:, :, None] * missed[:, None]
    return np.where(usable, values[:, 0], -np.inf), gradient, hessian


def climb(
    f: Objective, starts: Array, low: Array, high: Array, tolerance: float, frugal: bool = False
) -> Peaks:
    """Trust-region Newton from every start at once, until it can gain less than `tolerance`.

    If `frugal`, most steps take no mixed derivatives, and starts that fall far behind are given up.
    """
    point = starts.copy()
    value, gradient, hessian = local(f, point)
    radius, eye = np.full(len(point), 1.5), np.eye(point.shape[1])
    for turn in range(1, 201):
        held = ((point <= low) & (gradient < 0)) | ((point >= high) & (gradient > 0))
        slope = np.where(held, 0, gradient)
        bend, axes = np.linalg.eigh(np.where(held[:, :, None] | held[:, None], eye, -hessian))
        along = np.einsum("nij,ni->nj", axes, slope)
        move = along / np.maximum(bend, np.abs(along) / radius[:, None] + 1e-300)
        gain = (along * move - bend * move**2 / 2).sum(axis=1)
        # Rounding in a large likelihood sets a floor on the gain that can be seen.
        active = (gain > tolerance + 1e-14 * np.abs(value)) & (radius > 1e-7)
        active &= value + (5 if frugal else 30) * gain > value.max() - (5 if frugal else 100)
        if not active.any():
            break
        which = np.flatnonzero(active)
        trial = (point + np.einsum("nij,nj->ni", axes, move)).clip(low, high)[which]
        old = point[which], gradient[which], hessian[which]
        new = _secant(f, trial, old) if frugal and turn % 5 else local(f, trial)
        ratio = (new[0] - value[which]) / gain[which]
        length = np.abs(move[which]).max(axis=1)
        grown = np.maximum(radius[which], np.where(ratio > 0.7, 2 * length, 0))
        radius[which] = np.where(ratio > 0.1, grown.clip(max=6), length / 4)
        better = ratio > 0
        for own, fresh in zip((point, value, gradient, hessian), (trial, *new)):
            own[which[better]] = fresh[better]
    order = np.argsort(-value)
    return Peaks(point[order], value[order], hessian[order])
