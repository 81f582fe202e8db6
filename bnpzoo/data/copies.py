"""Rows that were given more than once, which would pass for proof of tiny noise."""

import numpy as np

from .._common import Array
from .pooling import Pooled

GLANCE = 4000  # rows, which usually show that there are no copies
MOST_ORDERED = 200_000  # rows, up to which ties are put in an order that theirs does not affect
LEAST_COPIED = 12  # with fewer distinct rows, y that agree at each x are a table, with no noise


def _by_value(rows: Pooled) -> Pooled:
    return rows.picked(np.lexsort([*rows.Z.T, rows.y, rows.x]))


def _originals(rows: Pooled) -> Array | None:
    """For rows by value: the first of each identical set, if most ties are copies and not chance."""
    table = np.column_stack([rows.x, rows.y, rows.Z])
    new = np.flatnonzero(np.r_[True, (table[1:] != table[:-1]).any(axis=1)])
    repeated = np.mean(np.diff(new, append=len(table)) > 1)
    place, value = (np.unique(v[new], return_inverse=True)[1] for v in (rows.x, rows.y))
    real_ties, keys = 1 - (place[-1] + 1) / len(new), place * len(new) + value
    if not repeated or len(new) <= LEAST_COPIED:
        return None
    by_chance = np.isin(keys + len(new), keys).mean()  # that a y recurs at the next x
    return new if not real_ties or (repeated > 0.5 > real_ties and by_chance < 0.1) else None


def without_copies(rows: Pooled) -> Pooled:
    """The rows are in the order of x, and stay so."""
    if (rows.x[1:] > rows.x[:-1]).all():
        return rows
    if len(rows.x) > MOST_ORDERED:
        first = _by_value(rows.picked(np.arange(GLANCE)))
        if _originals(first) is None:
            return rows
    rows = _by_value(rows)
    new = _originals(rows)
    return rows if new is None else rows.picked(new)
