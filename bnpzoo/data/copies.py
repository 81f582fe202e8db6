"""Rows that were given more than once, which would pass for proof of tiny noise."""

import numpy as np

from .._common import Array
from .pooling import Pooled

GLANCE = 4000  # rows, which usually show that there are no copies
MOST_ORDERED = 200_000  # rows, up to which ties are put in an order that theirs does not affect
LEAST_REPEATED = 5
LEAST_COPIED = 12  # with fewer distinct rows, y that agree at each x are a table, with no noise


def _by_value(rows: Pooled) -> Pooled:
    return rows.picked(np.lexsort([*rows.Z.T, rows.y, rows.x]))


def _originals(rows: Pooled) -> Array | None:
    """For rows by value: the first of each identical set, if those are copies and not chance."""
    table = np.column_stack([rows.x, rows.y, rows.Z])
    new = np.flatnonzero(np.r_[True, (table[1:] != table[:-1]).any(axis=1)])
    repeated, x, y = np.diff(new, append=len(table)) > 1, rows.x[new], rows.y[new]
    if repeated.sum() < LEAST_REPEATED or len(new) <= LEAST_COPIED:
        return None
    values, value = np.unique(y, return_inverse=True)
    keys = np.unique(x, return_inverse=True)[1] * len(new) + value
    if np.isin(keys + len(new), keys).mean() > 0.1:  # a y often recurs at the next x too
        return None
    real_ties = np.diff(y)[np.diff(x) == 0]
    if not len(real_ties):
        return new
    coarse = np.median(real_ties) <= 3 * np.diff(values).min()
    return new if repeated.mean() > 0.5 > len(real_ties) / len(new) and not coarse else None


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
    if new is None:
        return rows
    weight = np.add.reduceat(rows.weight, new) / np.diff(new, append=len(rows.x))
    return rows.picked(new)._replace(weight=weight)
