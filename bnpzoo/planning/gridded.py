"""Values on an even grid, turned into coefficients by a fast transform."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from ..bases.base import Orthonormal
from ..hyperpriors import Spec


@dataclass(frozen=True, eq=False)
class Gridded:
    """The measurements behind a sequence model's coefficients."""

    t: Array  # x as numbers, in the caller's order
    y: Array
    sigma: Spec
    interval: tuple[float, float]
    cells: float  # grid steps in the interval
    offset: float
    residual_ss: float
    residual_dof: int


def place(
    t: Array, image: Orthonormal, interval: Any, strict: bool
) -> tuple[tuple[float, float], float]:
    """The interval on which a sorted grid keeps `image` orthogonal, and its length in steps.

    An end where the basis vanishes may lie 0, 1/2 or 1 step beyond the grid. Any other end lies
    half a step beyond it.
    """
    step = (t[-1] - t[0]) / (len(t) - 1)
    if step == 0:
        raise ValueError("all x are equal, so there is no curve to fit")
    if np.abs(t - t[0] - step * np.arange(len(t))).max() > 0.02 * step:
        raise ValueError(
            "x must be evenly spaced, with no gaps; GPRegression and LinearInverse take any x"
        )
    start, stop = (0.0, 1.0) if interval is None else map(float, interval)
    margins = []
    for gap, zero, end in zip((t[0] - start, stop - t[-1]), image.zero_ends, (start, stop)):
        halves = round(2 * gap / step)
        fits = zero and halves in (0, 1, 2) and abs(2 * gap / step - halves) < 0.04
        if zero and not fits and (strict or interval is not None):
            raise ValueError(
                f"x must come within 0, 1/2 or 1 step of the end at {end:g}; "
                "pass the true ends as interval=(start, stop)"
            )
        margins.append(halves / 2 if fits else 0.5)
    if image.periodic and interval is not None and abs(stop - start - len(t) * step) > 0.02 * step:
        raise ValueError("a periodic grid must cover the interval once: leave out the repeated end")
    ends = float(t[0] - margins[0] * step), float(t[-1] + margins[1] * step)
    return ends, len(t) - 1 + sum(margins)


def transform(
    t: Array,
    y: Array,
    sigma: Spec,
    image: Orthonormal,
    ends: tuple[float, float],
    cells: float,
    centre: bool,
) -> tuple[Array, Gridded]:
    order, offset = np.argsort(t), float(y.mean()) * centre
    first = round(2 * (t.min() - ends[0]) / (ends[1] - ends[0]) * cells) / 2 / cells
    values = y[order] - offset
    obs, residual_ss = image.analyse(values, first, cells), 0.0
    if len(obs) < len(y):
        fitted = image.synthesise(obs[None], first + np.arange(len(y)) / cells)[0]
        residual_ss = float(((values - fitted) ** 2).sum())
    return obs, Gridded(t, y, sigma, ends, cells, offset, residual_ss, len(y) - len(obs))
