"""Whether the correlated part of a state (patches.py) is noise, or belongs to the curve.

The likelihood is the same either way, so these priors decide. docs/time_series.md states them.
"""

import math
from typing import NamedTuple

from .._common import Array
from .compiled import inline, kernel
from .patches import (
    AR_DAMPING,
    AR_KIND,
    AR_LOG_LENGTH,
    AR_SHARE,
    BATCH,
    FIRST_ORDER,
    INDEPENDENT,
    LOG_SIGMA,
)

WHITE_DOUBT, DOMINANT_DOUBT = 2.5, 4.0  # in log prior probability
USUAL = 0.78  # the most that a part which could well be noise counts as curve


class Record(NamedTuple):
    """What a correlated part is measured against."""

    log_spacing: float  # of x, in spans
    log_extent: float  # of x, less what its gaps add
    variance: float  # of a row's noise on average, over that of y, if sigma is 1


@inline
def _ramp(value: float, low: float, high: float) -> float:
    return min(max(math.log(value / low + 1e-300) / math.log(high / low), 0.0), 1.0)


@inline
def _traits(state: Array, record: Record) -> tuple[float, float, float, float]:
    """Its length in spacings; and from 0 to 1, whether white noise shows beside it, whether it is
    most of y, and whether it has room for few swings.
    """
    share, rows = state[AR_SHARE], math.exp(state[AR_LOG_LENGTH] - record.log_spacing)
    white = _ramp(1 - share, 0.03, 0.15)
    if state[AR_KIND] == FIRST_ORDER:
        white = _ramp((1 - share) / (1 - share * math.exp(-2 / rows)), 0.25, 0.6)
    most = _ramp(share * math.exp(2 * state[LOG_SIGMA]) * record.variance, 0.3, 0.6)
    return rows, white, most, _ramp(math.exp(state[AR_LOG_LENGTH] - record.log_extent), 0.01, 0.06)


@kernel
def log_doubt(state: Array, record: Record) -> float:
    """A correlated part is less probable the more it could be a curve in white noise."""
    if state[AR_KIND] == INDEPENDENT:
        return 0.0
    _, white, most, long = _traits(state, record)
    return -WHITE_DOUBT * white * (state[AR_KIND] != BATCH) - DOMINANT_DOUBT * most * (
        1 + 1.5 * long
    )


@kernel
def curve_chance(state: Array, record: Record) -> float:
    """It is curve if it is slow, and leaves white noise to be the noise; if it is most of y, and no
    quick AR(1); or if it is a cycle.
    """
    if state[AR_KIND] == INDEPENDENT:
        return 0.0
    rows, white, most, long = _traits(state, record)
    sure = USUAL + (1 - USUAL) * long**8
    if state[AR_KIND] == BATCH:
        return sure * most
    if state[AR_KIND] == FIRST_ORDER:
        return max(sure * white, USUAL * most * long) * _ramp(rows, 3.0, 8.0)
    cycle = _ramp(1 / state[AR_DAMPING], 3.5, 8.0) * _ramp(rows, 0.4, 0.8)
    return max(sure * white * _ramp(rows, 1.5, 3.0), 0.93 * most * _ramp(rows, 1.3, 1.6), cycle)
