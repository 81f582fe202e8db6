"""What an ensemble of `priors.Local`'s states found, in words."""

import numpy as np

from .._common import Array
from ..data.axis import Axis
from ..gaussian import patches
from ..gaussian.warps import STRAIGHT
from ..solvers.local import Ensemble, correlations, is_rough

SURE = 0.8  # the share of states that must agree
NEAR = 0.03  # in rank
MOST_NAMED = 12
UNSURE = "the data cannot tell a rough curve from slow noise"


def _places(ensemble: Ensemble, axis: Axis, ranks: Array, spacing: float) -> list[str]:
    """To the digit that tells apart points this far apart in rank."""
    x = np.interp(ranks, ensemble.rank, ensemble.cells)
    if axis.unit:
        return [str(value).split(".")[0].removesuffix("T00:00:00") for value in axis.decode(x)]
    gap = np.ptp(
        np.interp(
            ranks[0].clip(0, 1) + np.array([-spacing, spacing]), ensemble.rank, ensemble.cells
        )
    )
    return [f"{round(value, int(np.ceil(-np.log10(gap / 2)))):.12g}" for value in x]


def features(ensemble: Ensemble, axis: Axis) -> list[str]:
    """Those of the most probable state that most other states have too."""
    states = ensemble.states
    table = states[:, patches.PATCHES :].reshape(len(states), -1, 4)
    owner, slot = np.nonzero(np.arange(table.shape[1]) < states[:, [patches.COUNT]])
    kind, centre, log_width, _ = table[owner, slot].T
    half, found = np.exp(log_width) / 2, []
    free = np.ones(len(owner), bool)
    for k in sorted(np.flatnonzero(owner == 0), key=half.__getitem__):
        near = free & (np.abs(centre - centre[k]) < np.maximum(half + half[k], NEAR))
        near &= np.abs(centre - centre[k]) < max(2 * half[k], 3 * NEAR)
        if not free[k] or len(np.unique(owner[near])) < SURE * len(states):
            continue
        free &= ~near
        middle, reach = np.median(centre[near]), np.median(half[near])
        jumps = near & (kind == 0) & (half * ensemble.distinct < 2)
        corners = near & (kind == 1) & (half < NEAR)
        for name, sharp in ("jump", jumps), ("corner", corners):
            if len(np.unique(owner[sharp])) > len(states) / 2:
                middle = np.median(centre[sharp])
                spacing = max(np.median(np.abs(centre[sharp] - middle)), 1 / ensemble.distinct)
                found.append(
                    (middle, f"a {name} at {_places(ensemble, axis, middle[None], spacing)[0]}")
                )
                break
        else:
            reach = max(reach, 1 / ensemble.distinct)
            start, stop = _places(ensemble, axis, middle + np.array([-reach, reach]), reach / 4)
            found.append((middle, f"fast change from {start} to {stop}"))
    return [text for _, text in sorted(found)]


def _readings(ensemble: Ensemble) -> list[str]:
    """If some states take for noise what others take for the curve."""
    states = ensemble.states
    rho = correlations(states, ensemble.log_spacing)
    noise, curve = np.mean(rho > 0.25), np.mean(rho < 0.1)
    if min(noise, curve) > 0.07:
        return [f"{UNSURE}, which has a probability of {noise:.0%}; the band allows for both"]
    serial = (rho > 0.1) & (states[:, patches.AR_KIND] == patches.FIRST_ORDER)
    if serial.mean() > 0.5 and np.quantile(states[serial, patches.AR_SHARE], 0.25) < 0.9:
        return [f"the noise has fast and slow parts, so {UNSURE}; any slower noise is in the curve"]
    if is_rough(states, ensemble.leverage) or states[:, patches.AR_IN_CURVE].mean() > 0.5:
        return [f"{UNSURE}; the curve is rough, and holds any such noise"]
    return []


def findings(ensemble: Ensemble, axis: Axis) -> list[str]:
    lines = []
    if ensemble.copies:
        lines.append(f"{ensemble.copies:,} rows repeat others exactly, and are counted once")
    if ensemble.inflation > 2:
        lines.append(
            f"outliers make sigma {ensemble.inflation:.3g} times as large, and the curve stiffer; "
            'check them, or use family="student_t"'
        )
    if ensemble.block > 1:
        lines.append(
            f"rows are averaged in blocks of {ensemble.block:,} x, as their noise is correlated; "
            "any quicker change counts as noise"
        )
    if len(ensemble.rank) < ensemble.distinct:
        lines.append(
            f"x is rounded to {len(ensemble.rank):,} cells, finer where the curve needs them"
        )
    centre, width = ensemble.warps[ensemble.states[:, patches.WARP].astype(int)].T
    if np.mean(width < STRAIGHT) > SURE:
        middle = np.median(centre[width < STRAIGHT])
        where = "low end" if middle < 0 else "high end" if middle > 1 else "middle"
        lines.append(f"warp: x is stretched towards its {where}")
    if named := features(ensemble, axis):
        more = [f"and {len(named) - MOST_NAMED} more"] if len(named) > MOST_NAMED else []
        lines.append("found: " + "; ".join(named[:MOST_NAMED] + more))
    return lines + _readings(ensemble)
