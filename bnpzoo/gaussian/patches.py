"""The states of `priors.Local`, and the dynamics that each one gives the filter.

A state is a row of numbers, in the columns named below. Amplitudes are logarithms, in units of
sigma. After the first PATCHES columns, each of COUNT patches has four: the integrator that it
drives, its centre and its log half-width in the rank of x, and its amplitude.

The AR columns are for the correlated share of the noise (likelihoods/correlation.py). The data cannot say
whether that is noise at all, so a state may count it in the curve.
"""

import math
from typing import NamedTuple

import numpy as np

from .._common import Array
from . import kalman
from .compiled import inline, kernel
from .packs import WIDTH

ORDER = 4  # of the chain of integrators
ALPHA, LOG_RATE, LOG_SCALE, LOG_SLOPE, LOG_SIGMA, WARP, NOISE = range(7)
AR_SHARE, AR_LOG_LENGTH, AR_KIND, AR_BY_ROW, AR_DAMPING, AR_IN_CURVE, COUNT, PATCHES = range(7, 15)
INDEPENDENT, FIRST_ORDER, SECOND_ORDER, BATCH = range(4)  # the values of AR_KIND
MOST_PATCHES, LANE_SIZE = 40, ORDER + 7
KIND, CENTRE, LOG_WIDTH, LOG_SIZE = range(4)
COLUMNS = PATCHES + 4 * MOST_PATCHES
REACH = 0.02  # in rank: the least stretch over which a patch's slope or bend acts
LEAST_WHITE = 1e-8  # the share of correlated noise that is left independent
WHITE_DOUBT, DOMINANT_DOUBT = 2.5, 4.0  # in log prior probability
_VARIANCE = np.array([math.comb(2 * k, k) / 2 ** (2 * k + 1) for k in range(ORDER)])


class Layout(NamedTuple):
    """What states refer to, at each knot of the data."""

    rank: Array  # from 0 to 1
    times: Array  # (warps, knots)
    variances: Array  # (noise functions, knots)
    floor: int  # integrators below this one get no drive


@kernel
def baseline(state: Array, floor: int, out: Array) -> None:
    """Fill in `kalman.Dynamics`' numbers for sigma = 1, with the noise's lengths in spans of x."""
    rate, total = math.exp(state[LOG_RATE]), 0.0
    for k in range(ORDER):
        odds = math.exp(-2 * (k + 0.5 - state[ALPHA]) ** 2) * (50 + 10 * rate) ** (2 * k)
        out[k] = odds if k >= floor else 0.0
        within = rate**2 / (rate**2 + 4 * k - 2) if k else rate / (rate + 1)
        total += out[k] * _VARIANCE[k] * within / rate ** (2 * k + 1)
    for k in range(ORDER):
        out[k] *= math.exp(2 * state[LOG_SCALE]) / total
    out[ORDER], out[ORDER + 1] = rate, max(1 - state[AR_SHARE], LEAST_WHITE)
    out[ORDER + 2], out[ORDER + 3] = math.exp(-state[AR_LOG_LENGTH]), max(state[AR_SHARE], 1e-20)
    out[ORDER + 4], out[ORDER + 5] = math.exp(2 * state[LOG_SLOPE]), 0.0
    if state[AR_KIND] == SECOND_ORDER:
        out[ORDER + 2], out[ORDER + 5] = state[AR_DAMPING] * out[ORDER + 2], out[ORDER + 2]
    out[ORDER + 6] = state[AR_BY_ROW]


@inline
def _ramp(value: float, low: float, high: float) -> float:
    return min(max(math.log(value / low + 1e-300) / math.log(high / low), 0.0), 1.0)


@inline
def _dominance(state: Array) -> float:
    """From 0 to 1, as the correlated part comes to be most of y. sigma must be in sds of y."""
    return _ramp(state[AR_SHARE] * math.exp(2 * state[LOG_SIGMA]), 0.3, 0.6)


@kernel
def log_doubt(state: Array) -> float:
    """A correlated part is less probable the more it could be a curve in white noise."""
    if state[AR_KIND] == INDEPENDENT:
        return 0.0
    white = _ramp(1 - state[AR_SHARE], 0.1, 0.4) * (state[AR_KIND] != BATCH)
    long = _ramp(math.exp(state[AR_LOG_LENGTH]), 0.01, 0.04)  # so that x has room for few swings
    return -WHITE_DOUBT * white - DOMINANT_DOUBT * (1 + 1.5 * long) * _dominance(state)


@kernel
def curve_chance(state: Array, log_spacing: float) -> float:
    """The prior probability that a state's correlated part belongs to the curve.

    It does if it is slow, and leaves a share of white noise to be the noise; if it is smooth, and most
    of what y does; or if it is a cycle.
    """
    white, rows = 1 - state[AR_SHARE], math.exp(state[AR_LOG_LENGTH] - log_spacing)
    if state[AR_KIND] == FIRST_ORDER:
        return 0.85 * _ramp(white, 0.15, 0.4) * _ramp(rows, 3.0, 8.0)
    if state[AR_KIND] == SECOND_ORDER:
        slow = _ramp(white, 0.03, 0.15) * _ramp(rows, 1.5, 3.0)
        most = _dominance(state) * _ramp(rows, 1.3, 1.6)
        cycle = _ramp(1 / state[AR_DAMPING], 3.5, 8.0) * _ramp(rows, 0.4, 0.8)
        return max(0.85 * slow, 0.93 * most, cycle)
    return 0.0


@inline
def _below(z: float) -> float:
    """The distribution function of the triweight kernel."""
    z = min(max(z, -1.0), 1.0)
    return 0.5 + z * (35 + z * z * (-35 + z * z * (21 - 5 * z * z))) / 32


@kernel
def first_above(rank: Array, value: float) -> int:
    """The knot that ends the interval in which a rank lies."""
    low, high = 1, len(rank) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if rank[middle] > value else (middle + 1, high)
    return low


@kernel
def fill(state: Array, layout: Layout, out: Array, lane: int) -> None:
    """Write one lane of `kalman.Dynamics.local`."""
    rank, t = layout.rank, layout.times[int(state[WARP])]
    variance = layout.variances[int(state[NOISE])]
    for i in range(len(t)):
        out[i, 0, lane] = max(t[i] - t[i - 1], 1e-30) if i else 1e30
        out[i, 1, lane] = variance[i]
        for k in range(ORDER - 1):
            out[i, 2 + k, lane] = 0.0
    for at in range(PATCHES, PATCHES + 4 * int(state[COUNT]), 4):
        k, centre, width = int(state[at]), state[at + CENTRE], math.exp(state[at + LOG_WIDTH])
        # A slope or a bend moves the curve by about the patch's size, over the stretch around it.
        wider = width / 3 + REACH
        start = max(first_above(rank, centre - wider) - 2, 0)
        stop = min(first_above(rank, centre + wider) + 1, len(t) - 1)
        stretch = t[stop] - t[start]
        for i in range(stop + 1, len(t)):  # it carries on, and must not run wild in a later gap
            stretch = max(stretch, t[i] - t[i - 1])
        variance_added = math.exp(2 * state[at + LOG_SIZE]) / stretch ** (2 * k)
        first, last = first_above(rank, centre - width), first_above(rank, centre + width)
        total, spread = 1e-300, 0.0
        for _ in range(2):  # once to total the kernel over time, and once to spread the variance
            before = _below((rank[first - 1] - centre) / width)
            for i in range(first, last + 1):
                after = _below((rank[i] - centre) / width)
                density = max(after - before, 0.0) / (rank[i] - rank[i - 1] + 1e-300)
                total += density * out[i, 0, lane]
                out[i, 2 + k, lane] += density * spread
                before = after
            spread = variance_added / total


@kernel
def _fill_lanes(states: Array, layout: Layout, out: Array) -> None:
    """Spare lanes repeat the last state."""
    for lane in range(WIDTH):
        fill(states[min(lane, len(states) - 1)], layout, out, lane)


def local(states: Array, layout: Layout) -> Array:
    """`kalman.Dynamics.local` for up to WIDTH states, for sigma = 1."""
    out = np.zeros((len(layout.rank), 2 + ORDER, WIDTH))
    _fill_lanes(np.array(states), layout, out)
    return out


def dynamics(states: Array, layout: Layout) -> kalman.Dynamics:
    """For sigma = 1, at the layout's own knots."""
    lanes = np.empty((len(states), LANE_SIZE))
    for state, lane in zip(states, lanes):
        baseline(state, layout.floor, lane)
    drive, shared, own = np.split(lanes.T, [ORDER, ORDER + 4])
    return kalman.Dynamics(drive, *shared, lambda k: local(states[k], layout), *own)


def scale_noise(states: Array, factor: float) -> None:
    """Multiply sigma by a factor, and leave the curve's prior as it is."""
    states[:, LOG_SIGMA] += np.log(factor)
    states[:, [LOG_SCALE, LOG_SLOPE]] -= np.log(factor)
    states[:, PATCHES + LOG_SIZE :: 4] -= np.log(factor)
