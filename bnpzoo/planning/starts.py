"""States from which the chains of search.py start, or start again."""

from itertools import product

import numpy as np

from .._common import Array
from ..gaussian import metropolis, patches
from ..gaussian.metropolis import Guide, Target
from ..gaussian.packs import WIDTH
from ..gaussian.patches import ALPHA, COUNT, LOG_RATE, LOG_SIGMA, PATCHES

WIDTHS = 0.015, 0.04, 0.1, 0.25  # of the wide patches that are tried, in rank


def first(target: Target, log_sigma: float, straight: int) -> Array:
    """Many lengths, in the likeliest warp and in the `straight` one, with no patches."""
    lanes, p, knots = np.arange(WIDTH), target.priors, target.knots
    states, kinds = np.zeros((WIDTH, patches.COLUMNS)), np.flatnonzero(p.log_noise_odds > -np.inf)
    kind = np.resize(np.r_[kinds, kinds[:1]] if len(kinds) % 2 == 0 else kinds, WIDTH)
    rough = (lanes % (3 if len(kinds) == 1 else 6) == 0) & (kind == patches.INDEPENDENT)
    states[:, ALPHA] = np.where(rough, target.layout.floor + 0.5 + lanes / WIDTH, 3.5)
    states[:, LOG_SIGMA] = log_sigma
    states[:, LOG_RATE] = np.linspace(-1, np.log(2 * (len(knots.t) - 1)), WIDTH)
    states[:, patches.LOG_SCALE] = -log_sigma - np.array([1.5, 0, 0, -2])[lanes % 4]
    states[:, patches.LOG_SLOPE] = p.log_slope - log_sigma - np.where(lanes % 4 == 1, 3, 0.5)
    states[:, patches.WARP] = np.where(lanes % 2, p.log_warp.argmax(), straight)
    if kinds.any():
        noisy, rows = kind > 0, np.log([1.2, 4, 2, 10])[lanes // len(kinds) % 4]
        states[noisy, LOG_RATE] = np.linspace(0, 3, noisy.sum())
        states[:, patches.AR_KIND], states[:, patches.AR_SHARE] = kind, 0.8 * noisy
        states[:, patches.AR_BY_ROW] = (kind == patches.BATCH) | (lanes // 4 % 2 < 2 * p.by_row)
        rows = np.choose(kind, [0, rows, rows / 2, metropolis.AR_LOG_LENGTH_MEANS[patches.BATCH]])
        lengths = (p.record.log_spacing + rows).clip(max=p.record.log_extent + metropolis.LONGEST)
        states[:, patches.AR_LOG_LENGTH] = np.where(
            np.isnan(p.known_log_length), lengths, p.known_log_length
        )
        states[:, patches.AR_DAMPING] = 0.5
    return states


def add_sharp_patches(states: Array, target: Target, guide: Guide) -> None:
    """Give each state one more sharp patch and a calmer baseline, which seldom come in one step."""
    shares = (np.arange(len(states)) + 0.5) / len(states)
    centres = np.interp(shares, guide.births, target.layout.rank)
    width = min(target.priors.log_rank_spacing + 1.6, -1.9)
    for k, state in enumerate(states):
        if state[COUNT] < patches.MOST_PATCHES:
            at, kind = PATCHES + 4 * int(state[COUNT]), max(target.layout.floor, k % 3 == 1)
            state[at : at + 4] = kind, centres[k], width, -0.3 - state[LOG_SIGMA]
            state[COUNT] += 1
    states[:, LOG_RATE] = (states[:, LOG_RATE] - 0.7).clip(-4)


def with_one_wide_patch(state: Array, target: Target, guide: Guide) -> Array:
    """Versions of a state in which a patch, where the curve is busiest, does the baseline's work."""
    rank, trials = target.layout.rank, []
    middles = (rank[1:] + rank[:-1]) / 2
    for width, kind, size, calmer in product(WIDTHS, (0, 1), (0.0, 0.8), (1.0, 2.2)):
        below, above = np.interp([middles - width / 2, middles + width / 2], rank, guide.births)
        trial, kind = state.copy(), max(kind, target.layout.floor)
        size += metropolis.log_gain(float(kind), np.log(width)) - state[LOG_SIGMA]
        trial[PATCHES : PATCHES + 4] = kind, middles[(above - below).argmax()], np.log(width), size
        trial[[ALPHA, LOG_RATE, COUNT]] = max(state[ALPHA], 3), max(state[LOG_RATE] - calmer, -4), 1
        trials.append(trial)
    return np.array(trials)
