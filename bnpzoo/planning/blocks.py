"""A long record in correlated noise, as the means of blocks of rows, whose noise is next to independent."""

from typing import NamedTuple

import numpy as np

from .._common import Array
from ..data.pooling import Pooled

MANY = 1500  # distinct x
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


def _steps(rows: Pooled) -> float:
    pairs = rows.weight[1:] * rows.weight[:-1] / (rows.weight[1:] + rows.weight[:-1])
    return float(np.mean(pairs * np.diff(rows.y) ** 2))


def _levels(y: Array, *bands: tuple[float, float]) -> list[float]:
    """The spectrum's medians over bands of cycles a step. Medians let it ignore a season."""
    steps = np.diff(y[max(len(y) - STRETCH, 0) // 2 :][: STRETCH + 1])
    frequency = np.fft.rfftfreq(len(steps))[1:]
    power = np.abs(np.fft.rfft(steps * np.hanning(len(steps)))[1:] / np.sin(np.pi * frequency)) ** 2
    return [
        np.median(power[(low < frequency) & (frequency <= high)]) + 1e-300 for low, high in bands
    ]


def _coloured(y: Array) -> bool:
    """Whether the spectrum still falls at high frequencies, where that of white noise is level."""
    low, high = _levels(y, (1 / 8, 1 / 4), (3 / 8, 1 / 2))
    # A curve with next to no noise leaves far less than any AR(2) noise does.
    return bool(1.1 + 20 / np.sqrt(min(len(y), STRETCH)) < low / high < 1e3)


def _short_lived(y: Array) -> bool:
    """Whether, beside white noise, there is a minor part of y that forgets within some ten steps."""
    slow, middle, white = _levels(y, (1 / 200, 1 / 50), (1 / 50, 1 / 16), (1 / 4, 1 / 2))
    if not (middle > 2 * white and slow < 5 * middle):
        return False
    quick = np.diff(y[: len(y) // 8 * 8].reshape(-1, 8).mean(axis=1)[:STRETCH])
    return bool(quick.var() < 0.15 * y.var())


def _starts(x: Array, length: int) -> Array:
    """The least and greatest x stand alone, and no block straddles a gap."""
    starts = np.r_[0, np.arange(1, len(x) - 1, length), len(x) - 1]
    widths = np.repeat(np.diff(x[starts]), np.diff(starts))
    return np.union1d(starts, 1 + np.flatnonzero(np.diff(x) > max(0.5, 6 / length) * widths))


def in_blocks(rows: Pooled, y: Array) -> Blocks:
    """For sorted rows, where y is theirs less any covariates. If the noise looks white, they stay."""
    if len(y) <= MANY or len(firsts := np.flatnonzero(np.r_[True, np.diff(rows.x) > 0])) <= MANY:
        return Blocks(rows)
    own = rows._replace(y=y, Z=rows.Z[:, :0])
    single = own if len(firsts) == len(y) else _means(own, firsts)
    ties, length = len(y) - len(firsts), 1
    # Rows of equal x that agree far better than their neighbours do share a batch effect.
    batches = ties > len(firsts) / 2 and _steps(single) * ties > 1.3 * _scatter(own, firsts)
    correlated = batches or _coloured(single.y) or _short_lived(single.y)
    while correlated:
        length *= 4
        means = _means(single, _starts(single.x, length))
        correlated = len(means.x) > MANY and (_coloured(means.y) or _short_lived(means.y))
    if length == 1:
        return Blocks(rows)
    # What correlation is left may be too faint to see, and yet narrow the band.
    length = max(length // 2, min(4 * length, len(firsts) // FEWEST))
    starts = firsts[_starts(single.x, length)]
    low, high = _levels(_means(own, starts).y, (1 / 32, 1 / 8), (3 / 8, 1 / 2))
    if low > 25 * high:  # means of whole blocks would make noise this slow look like a smooth curve
        first = np.repeat(starts, sizes := np.diff(starts, append=len(y)))
        kept = np.arange(len(y)) - first < np.repeat(-(-sizes // 6), sizes)
        rows, own, starts = rows.picked(kept), own.picked(kept), kept.cumsum()[starts] - 1
    means, count = _means(rows, starts), len(rows.x)
    means = means._replace(weight=means.weight * len(starts) / count)
    return Blocks(means, length, _scatter(own, starts) / count, _steps(single))
