"""A long record in correlated noise, as the means of blocks of rows, whose noise is next to independent."""

from typing import NamedTuple

import numpy as np

from .._common import Array
from ..data.pooling import Pooled

MANY, MANY_WITH_COVARIATES = 1500, 8000  # distinct x
FEWEST = 400  # blocks
STRETCH = 2**14  # values, whose spectrum is looked at


class Blocks(NamedTuple):
    rows: Pooled  # their means, each with the weight of one of its rows if it is of full length
    length: int = 1  # in distinct x
    scatter: float = 0.0  # the variance of the rows about those means, at weight 1
    steps: float = 0.0  # half the variance of the differences between successive x


def _means(rows: Pooled, starts: Array) -> Pooled:
    total = np.add.reduceat(rows.weight, starts)
    x, y, *Z = (
        np.add.reduceat(rows.weight * (v - v[0]), starts) / total + v[0]
        for v in (rows.x, rows.y, *rows.Z.T)
    )
    return Pooled(x, y, total, np.reshape(Z, (-1, len(x))).T)


def _scatter(rows: Pooled, starts: Array) -> float:
    """The weighted sum of squares about the blocks' means."""
    means = np.repeat(_means(rows, starts).y, np.diff(starts, append=len(rows.y)))
    return float(rows.weight @ (rows.y - means) ** 2)


def coloured(y: Array) -> bool:
    """Whether the spectrum still falls at high frequencies, where that of white noise is level.

    Medians let it ignore a season.
    """
    steps = np.diff(y[max(len(y) - STRETCH, 0) // 2 :][: STRETCH + 1])
    power = np.abs(np.fft.rfft(steps * np.hanning(len(steps)))) ** 2
    power = power[1:] / np.sin(np.pi * np.arange(1, len(power)) / len(steps)) ** 2
    _, low, _, high = map(np.median, np.array_split(power, 4))
    # A curve with next to no noise leaves far less than any AR(2) noise does.
    return bool(1.1 + 20 / np.sqrt(len(steps)) < low / (high + 1e-300) < 1e3)


def _starts(x: Array, length: int) -> Array:
    """The least and greatest x stand alone, and no block straddles a gap."""
    starts = np.r_[0, np.arange(1, len(x) - 1, length), len(x) - 1]
    widths = np.repeat(np.diff(x[starts]), np.diff(starts))
    return np.union1d(starts, 1 + np.flatnonzero(np.diff(x) > max(0.5, 6 / length) * widths))


def in_blocks(rows: Pooled, y: Array) -> Blocks:
    """For sorted rows, where y is theirs less any covariates. If the noise looks white, they stay."""
    most = MANY_WITH_COVARIATES if rows.Z.size else MANY
    if len(y) <= most or len(firsts := np.flatnonzero(np.r_[True, np.diff(rows.x) > 0])) <= most:
        return Blocks(rows)
    own = rows._replace(y=y, Z=rows.Z[:, :0])
    single = own if len(firsts) == len(y) else _means(own, firsts)
    length, means = 1, single
    pairs = single.weight[1:] * single.weight[:-1] / (single.weight[1:] + single.weight[:-1])
    steps = np.mean(pairs * np.diff(single.y) ** 2)
    ties = len(y) - len(firsts)
    # Rows of equal x that agree far better than their neighbours do share a batch effect.
    batches = ties > len(firsts) / 2 and steps * ties > 1.3 * _scatter(own, firsts)
    while len(means.x) > most and (coloured(means.y) or (batches and length == 1)):
        length *= 4
        means = _means(single, _starts(single.x, length))
    if length == 1:
        return Blocks(rows)
    # What correlation is left may be too faint to see, and yet narrow the band.
    length = max(length // 2, min(4 * length, len(firsts) // (most if rows.Z.size else FEWEST)))
    starts = firsts[_starts(single.x, length)]
    means = _means(rows, starts)
    weight = means.weight * len(starts) / len(y)
    return Blocks(
        means._replace(weight=weight), length, _scatter(own, starts) / len(y), float(steps)
    )
