"""The states of `priors.Local`, and the dynamics that each one gives the filter.

A state is a row of numbers, in the columns named below. Amplitudes are logarithms, in units of
sigma. After the first PATCHES columns, each of COUNT patches has four: the integrator that it
drives, its centre and its log half-width in the rank of x, and its amplitude.

The AR columns are for the correlated share of the noise (likelihoods/correlation.py). The data cannot say
whether that is noise at all, so a state may count it in the curve (readings.py).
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
    rate, noise, ar_rate, ar_variance, *more = lanes.T[ORDER:]
    return kalman.Dynamics(
        lanes.T[:ORDER],
        rate,
        noise,
        ar_rate,
        ar_variance,
        lambda k: local(states[k], layout),
        *more,
    )


def scale_noise(states: Array, factor: float) -> None:
    """Multiply sigma by a factor, and leave the curve's prior as it is."""
    states[:, LOG_SIGMA] += np.log(factor)
    states[:, [LOG_SCALE, LOG_SLOPE]] -= np.log(factor)
    states[:, PATCHES + LOG_SIZE :: 4] -= np.log(factor)
