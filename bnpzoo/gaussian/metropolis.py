"""Reversible-jump Metropolis over the states of patches.py, with the curve integrated out.

Each lane of the filter runs one chain. sigma is proposed afresh with every move, from its law given
the other amplitudes' ratios to it, so those moves are judged with sigma integrated out too.
"""

import math
from typing import NamedTuple

import numpy as np

from .._common import Array
from .compiled import kernel
from .kalman import Knots, sweep
from .packs import WIDTH
from .patches import (
    ALPHA,
    AR_BY_ROW,
    AR_DAMPING,
    AR_KIND,
    AR_LOG_LENGTH,
    AR_SHARE,
    BATCH,
    CENTRE,
    COUNT,
    INDEPENDENT,
    KIND,
    LANE_SIZE,
    LOG_RATE,
    LOG_SCALE,
    LOG_SIGMA,
    LOG_SIZE,
    LOG_SLOPE,
    LOG_WIDTH,
    MOST_PATCHES,
    ORDER,
    PATCHES,
    SECOND_ORDER,
    WARP,
    Layout,
    baseline,
    fill,
    first_above,
)
from .readings import Record, curve_chance, log_doubt

UNIFORMS, NORMALS = 8, 3  # that a step uses

# The hyperpriors, for y of sd 1. docs/smooth.md states them.
ALPHA_SHAPE, ALPHA_RATE = 6.0, 1.7
LOG_RATE_MEAN, LOG_RATE_SD = 0.7, 1.8
SCALE_SD = 1.2
AR_LOG_LENGTH_MEANS, AR_LOG_LENGTH_SDS = (0.0, 3.2, 0.6, -7.0), (1.0, 1.7, 0.8, 0.1)  # in spacings
LOG_DAMPING_MEAN, LOG_DAMPING_SD = -0.7, 0.8
LONGEST = math.log(0.2)  # of the noise's lengths, over the extent of x
FRESH = 0.35  # the share of the moves of correlated noise that draw it afresh
PATCH_ODDS = 0.35  # of one more
KIND_EDGES = (0.0, 0.4, 0.8)  # the chances of a jump, a corner and a bend, cumulated
MOST_LOG_WIDTH = math.log(0.6)
LOG_SIZE_MEAN, LOG_SIZE_SD = -0.8, 1.1
WIDE_GAIN = 0.9  # in log size, for each integration of a wide patch


class Hyperpriors(NamedTuple):
    """The parts that depend on the data."""

    log_sigma: Array  # a table: values of it, then their log densities
    log_warp: Array
    log_slope: float  # with which a line has the sd of y
    log_range: float  # of y, which a patch seldom exceeds
    log_rank_spacing: float
    record: Record
    log_noise_odds: Array  # of each AR_KIND; -inf rules it out
    by_row: float  # the chance that the noise runs from row to row
    known_log_length: float  # of the noise, or NaN


class Target(NamedTuple):
    knots: Knots
    layout: Layout
    priors: Hyperpriors
    residual_ss: Array  # for each lane's noise function
    rows: int  # with those behind `residual_ss`
    known_sigma: bool
    least_variance: float  # added to that of the residuals, if sigma is learned


class Guide(NamedTuple):
    """What makes proposals apt. It does not change their target."""

    births: Array  # the chance of a centre below each knot
    frequency: float  # at which the data tell most about the spectrum
    log_sigma: float
    calming: Array  # how the baseline's columns change when correlated noise takes over its work


@kernel
def log_gain(kind: float, log_width: float) -> float:
    """A wide patch's slopes and bends mostly cancel, so it needs more size to move the curve as far."""
    return WIDE_GAIN * kind / (1 + 0.1 * math.exp(-log_width))


@kernel
def _log_size(state: Array, at: int) -> float:
    """About how far a patch moves the curve, over sigma."""
    return state[at + LOG_SIZE] - log_gain(state[at + KIND], state[at + LOG_WIDTH])


@kernel
def _log_noise_prior(state: Array, p: Hyperpriors) -> float:
    """Given the kind, and less a constant. The sd of the white part is a uniform share of sigma."""
    kind, total = int(state[AR_KIND]), 0.0
    if kind != INDEPENDENT and math.isnan(p.known_log_length):
        gap = state[AR_LOG_LENGTH] - p.record.log_spacing - AR_LOG_LENGTH_MEANS[kind]
        total -= (gap / AR_LOG_LENGTH_SDS[kind]) ** 2 / 2
    if kind == SECOND_ORDER:
        total -= ((math.log(state[AR_DAMPING]) - LOG_DAMPING_MEAN) / LOG_DAMPING_SD) ** 2 / 2
    return total


@kernel
def _log_prior(state: Array, p: Hyperpriors, floor: int) -> float:
    """Of all but the patches' kinds, centres and widths, which are uniform."""
    log_sigma, alpha = state[LOG_SIGMA], state[ALPHA]
    if not (floor + 0.1 < alpha < 7 and -5 < state[LOG_RATE] < 25 and state[AR_SHARE] < 1):
        return -math.inf
    logs, densities = p.log_sigma[0], p.log_sigma[1]
    i = first_above(logs, log_sigma)
    total = densities[i] + (log_sigma - logs[i]) * (densities[i] - densities[i - 1]) / (
        logs[i] - logs[i - 1]
    )
    log_scale = state[LOG_SCALE] + log_sigma
    log_slope = state[LOG_SLOPE] + log_sigma - p.log_slope
    total += log_slope / 2 - math.exp(2 * log_slope) / 2
    total += log_scale - math.exp(2 * log_scale) / SCALE_SD**2 / 2
    total += (ALPHA_SHAPE - 1) * math.log(alpha) - ALPHA_RATE * alpha
    total -= ((state[LOG_RATE] - LOG_RATE_MEAN) / LOG_RATE_SD) ** 2 / 2
    total += p.log_warp[int(state[WARP])]
    total += p.log_noise_odds[int(state[AR_KIND])] + _log_noise_prior(state, p)
    if p.log_noise_odds[INDEPENDENT] > -math.inf:  # else the user has said what is noise
        total += log_doubt(state, p.record)
    if floor:  # a curve with a derivative cannot take in the correlated part
        total += math.log(1 + 1e-100 - min(2 * curve_chance(state, p.record), 1.0))
    for j in range(int(state[COUNT])):
        total += math.log(PATCH_ODDS)
        log_size = _log_size(state, PATCHES + 4 * j) + log_sigma
        total -= ((log_size - LOG_SIZE_MEAN) / LOG_SIZE_SD) ** 2 / 2
        total -= math.exp(2 * (log_size - p.log_range)) / 2
    return total


@kernel
def _log_spectrum(state: Array, floor: int, frequency: float, room: Array) -> float:
    baseline(state, floor, room)
    total = 0.0
    for k in range(ORDER):
        total += room[k] / (room[ORDER] ** 2 + frequency**2) ** (k + 1)
    return math.log(total)


@kernel
def _kind(floor: int, u: float) -> int:
    u = KIND_EDGES[floor] + u * (1 - KIND_EDGES[floor])
    return int(u >= KIND_EDGES[1]) + int(u >= KIND_EDGES[2])


@kernel
def _least_log_width(p: Hyperpriors, kind: float) -> float:
    """Any width below the spacing is sharp, which a jump or a corner often is, and a bend is not."""
    return p.log_rank_spacing - 3 if kind < 2 else min(p.log_rank_spacing + 1.5, -2.0)


@kernel
def _birth_or_death(state: Array, target: Target, guide: Guide, u: Array, z: Array) -> float:
    """Returns the log of Hastings' ratio, with the part of the prior that `_log_prior` omits."""
    p, rank, floor, count = target.priors, target.layout.rank, target.layout.floor, state[COUNT]
    born = u[1] < 0.5 or count == 0
    if born and count == MOST_PATCHES:
        return -math.inf
    at = PATCHES + 4 * int(count if born else u[2] * count)
    if born:
        i = first_above(guide.births, u[2])
        state[at + KIND] = _kind(floor, u[3])
        least = _least_log_width(p, state[at + KIND])
        state[at + CENTRE] = rank[i - 1] + u[4] * (rank[i] - rank[i - 1])
        state[at + LOG_WIDTH] = least + u[5] * (MOST_LOG_WIDTH - least)
        state[at + LOG_SIZE] = LOG_SIZE_MEAN + LOG_SIZE_SD * z[0] - guide.log_sigma
        state[at + LOG_SIZE] += log_gain(state[at + KIND], state[at + LOG_WIDTH])
    i = first_above(rank, state[at + CENTRE])
    density = (guide.births[i] - guide.births[i - 1]) / (rank[i] - rank[i - 1])
    score = (_log_size(state, at) + guide.log_sigma - LOG_SIZE_MEAN) / LOG_SIZE_SD
    ratio = score**2 / 2 - math.log(density * (2 if count == (0 if born else 1) else 1))
    state[COUNT] += 1 if born else -1
    # A patch takes over some of the baseline's work, which can then vary more slowly.
    state[LOG_RATE] += (-0.5 if born else 0.5) * max(z[1], 0.0)
    if born:
        return ratio
    for k in range(4):
        state[at + k] = state[PATCHES + 4 * int(count - 1) + k]
    return -ratio


@kernel
def _move_patch(state: Array, target: Target, u: Array, z: Array, step: float) -> float:
    p, floor, at = target.priors, target.layout.floor, PATCHES + 4 * int(u[1] * state[COUNT])
    ratio = 0.0
    if u[2] < 0.4:
        spacing = math.exp(p.log_rank_spacing)
        state[at + CENTRE] += (
            step * z[0] * (math.exp(state[at + LOG_WIDTH]) / 2 + max(2 * spacing, 0.02 * u[4] ** 3))
        )
    else:
        log_size, least = _log_size(state, at), _least_log_width(p, state[at + KIND])
        state[at + LOG_WIDTH] += step * z[0] * 2
        if u[2] > 0.7:  # a fresh kind, and perhaps a fresh width, from their priors
            state[at + KIND], before = _kind(floor, u[4]), MOST_LOG_WIDTH - least
            least = _least_log_width(p, state[at + KIND])
            if u[2] > 0.83:
                state[at + LOG_WIDTH] = least + u[3] * (MOST_LOG_WIDTH - least)
            else:
                ratio = math.log(before / (MOST_LOG_WIDTH - least))
        state[at + LOG_SIZE] = log_size + step * z[1]
        state[at + LOG_SIZE] += log_gain(state[at + KIND], state[at + LOG_WIDTH])
    inside = 0 < state[at + CENTRE] < 1
    allowed = (
        inside and _least_log_width(p, state[at + KIND]) < state[at + LOG_WIDTH] < MOST_LOG_WIDTH
    )
    return ratio if allowed else -math.inf


@kernel
def _fresh_noise(state: Array, p: Hyperpriors, guide: Guide, u: Array, z: Array) -> float:
    """Of any kind that is allowed, from its prior."""
    allowed = np.flatnonzero(p.log_noise_odds > -math.inf)
    kind, before = allowed[int(u[2] * len(allowed))], _log_noise_prior(state, p)
    change = int(kind != INDEPENDENT) - int(state[AR_KIND] != INDEPENDENT)
    for k in range(len(guide.calming) if u[3] < 0.7 else 0):
        state[k] += change * guide.calming[k]
    state[AR_KIND], state[AR_SHARE] = kind, 0.0 if kind == INDEPENDENT else 1 - u[4] ** 2
    state[AR_BY_ROW] = kind == BATCH or u[0] < p.by_row
    state[AR_DAMPING] = math.exp(LOG_DAMPING_MEAN + LOG_DAMPING_SD * z[2])
    length = p.record.log_spacing + AR_LOG_LENGTH_MEANS[kind] + AR_LOG_LENGTH_SDS[kind] * z[1]
    state[AR_LOG_LENGTH] = length if math.isnan(p.known_log_length) else p.known_log_length
    return before - _log_noise_prior(state, p)


@kernel
def _move_noise(
    state: Array, p: Hyperpriors, guide: Guide, u: Array, z: Array, step: float
) -> float:
    ratio, kind = 0.0, state[AR_KIND]
    if kind == INDEPENDENT or u[1] < FRESH:
        ratio = _fresh_noise(state, p, guide, u, z)
        ratio += math.log(FRESH) * (int(kind == INDEPENDENT) - int(state[AR_KIND] == INDEPENDENT))
    else:
        white = math.sqrt(1 - state[AR_SHARE]) + 0.3 * step * z[1] * (u[4] < 0.6)
        state[AR_SHARE] = 1 - white**2
        state[LOG_SCALE] += 0.5 * step * z[0] * (u[3] < 0.3)
        state[AR_DAMPING] *= math.exp(0.5 * step * z[0] * (u[3] > 0.5))
        if math.isnan(p.known_log_length):
            state[AR_LOG_LENGTH] += 0.6 * step * z[2] * (u[4] > 0.3)
        if kind != BATCH and u[2] < 0.1:
            state[AR_BY_ROW] = u[0] < p.by_row
    if state[AR_KIND] == INDEPENDENT:
        return ratio
    brief = state[AR_LOG_LENGTH] <= p.record.log_extent + LONGEST or not math.isnan(
        p.known_log_length
    )
    oscillates = state[AR_KIND] != SECOND_ORDER or 0.02 < state[AR_DAMPING] <= 1
    inside = oscillates and state[AR_SHARE] > 0 and brief
    return ratio if inside else -math.inf


@kernel
def _propose(state: Array, target: Target, guide: Guide, u: Array, z: Array, room: Array) -> float:
    """Change a state. Returns the log of Hastings' ratio."""
    p, floor, step = target.priors, target.layout.floor, 2.0 * 0.1 ** u[5]
    if len(target.knots.load) and u[6] < 0.35:
        return _move_noise(state, p, guide, u, z, step)
    if u[0] < 0.35:
        return _birth_or_death(state, target, guide, u, z)
    if u[0] < 0.6 and state[COUNT]:
        return _move_patch(state, target, u, z, step)
    if u[0] > 0.88:  # the line, which may take over from the baseline
        state[LOG_SLOPE] += 3 * step * z[1]
        state[LOG_SCALE] += step * z[0] * (u[1] < 0.5)
        state[LOG_RATE] -= 0.3 * step * z[0] * (u[1] < 0.5)
        return 0.0
    # The baseline keeps about the same height of its spectrum where the data pin that down.
    frequency = 1.4 * guide.frequency * 0.25 ** u[4]
    height = _log_spectrum(state, floor, frequency, room)
    if u[1] < 0.25:
        warps = len(p.log_warp)
        state[WARP] = int(u[2] * warps) if u[3] < 0.3 else state[WARP] + np.rint(1.5 * z[2])
        if not 0 <= state[WARP] < warps:
            state[WARP] = 0
            return -math.inf
        state[LOG_RATE] += 0.3 * step * z[1]
    elif u[1] < 0.55:
        # A leap, as a rough and long baseline can fit as well as a smooth and short one.
        top = math.log(guide.frequency)
        if not (state[ALPHA] < 5.5 and -2 < state[LOG_RATE] < top):
            return -math.inf
        state[ALPHA], state[LOG_RATE] = floor + u[2] * (5.5 - floor), -2 + u[3] * (top + 2)
        step /= 2
    else:
        state[ALPHA] = min(max(state[ALPHA] + step * z[1] * (u[2] < 0.6), 0.0), 7.0)
        state[LOG_RATE] += step * z[2] * (u[2] > 0.3)
    state[LOG_SCALE] += (height - _log_spectrum(state, floor, frequency, room)) / 2
    state[LOG_SCALE] += 0.4 * step * z[0]
    return 0.0


@kernel
def advance(
    axes: tuple,
    target: Target,
    guide: Guide,
    states: Array,
    uniform: Array,
    normal: Array,
    chi_square: Array,
) -> Array:
    """Take a step for each row of the random numbers, but the first, which rates the given states.

    `states` has a row for each lane, and is changed. Returns each one's log posterior density.
    """
    knots, layout = target.knots, target.layout
    size, none = len(axes[1]) + knots.X.shape[1], np.zeros((0, 0, 0, 0))
    lanes, final = np.zeros((LANE_SIZE, WIDTH)), np.zeros((size + 2, size + 1, WIDTH))
    local, stale = np.zeros((len(knots.t), 2 + ORDER, WIDTH)), np.ones(WIDTH, np.bool_)
    filled = stale.copy()
    trials, room, asked = states.copy(), np.zeros(LANE_SIZE), np.zeros(0, np.intp)
    height, hastings = np.zeros(WIDTH), np.zeros(WIDTH)
    dof = target.rows - 1
    for step in range(len(uniform)):
        for g in range(WIDTH):
            trial, u = trials[g], uniform[step, g]
            for k in range(PATCHES + 4 * int(states[g, COUNT])):
                trial[k] = states[g, k]
            hastings[g] = _propose(trial, target, guide, u, normal[step, g], room) if step else 0.0
            moved = trial[WARP] != states[g, WARP] or trial[COUNT] != states[g, COUNT]
            for k in range(PATCHES, PATCHES + 4 * int(trial[COUNT])):
                moved |= trial[k] != states[g, k]
            filled[g] = (moved or stale[g]) and hastings[g] > -math.inf
            if filled[g]:
                fill(trial, layout, local, g)
                stale[g] = moved
            baseline(trial, layout.floor, room)
            for k in range(len(room)):
                lanes[k, g] = room[k]
        sweep(axes, knots, lanes, local, final, asked, (none, none, len(none)))
        for g in range(WIDTH):
            trial, white = trials[g], lanes[ORDER + 1, g]
            logdet = final[-1, 0, g] + target.rows * math.log(white)
            quad = final[-1, 1, g] + target.residual_ss[g] / white
            if target.known_sigma:
                value = -(logdet + quad * math.exp(-2 * trial[LOG_SIGMA])) / 2
            else:
                quad += dof * target.least_variance / white
                value = -(logdet + dof * math.log(quad)) / 2
                trial[LOG_SIGMA] = math.log(quad / chi_square[step, g]) / 2
            value += _log_prior(trial, target.priors, layout.floor)
            if not step or value + hastings[g] - height[g] > math.log(uniform[step, g, -1]):
                for k in range(PATCHES + 4 * int(trial[COUNT])):
                    states[g, k] = trial[k]
                height[g] = value if value == value else -math.inf
                stale[g] = stale[g] and not filled[g]
    return height
