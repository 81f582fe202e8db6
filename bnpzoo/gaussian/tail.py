"""Sums over the infinitely many coefficients that have no data."""

from functools import cache

import numpy as np

from .._common import Array

SINGLES = 96
REACH = 200.0  # in log i; at alpha = 0.05 the terms beyond hold e^-20 of the tail


@cache
def tail_nodes(observed: int) -> tuple[Array, Array]:
    """Indices i and counts m such that sum(m g(i)) is the sum of g over all i > observed.

    Up to index SINGLES each term stands alone. The rest is a Gauss-Legendre integral in log i,
    on panels that double in width, good to about 1e-4 of the tail for power laws.
    """
    singles = np.arange(observed + 1.0, SINGLES + 1)
    start = max(observed, SINGLES) + 0.5
    first = np.clip(60 / start, 0.02, 0.7)
    edges = np.r_[0, np.geomspace(first, REACH, int(np.ceil(np.log2(REACH / first))) + 1)]
    nodes, weights = np.polynomial.legendre.leggauss(4)
    half = np.diff(edges)[:, None] / 2
    index = start * np.exp(edges[:-1, None] + half * (1 + nodes)).ravel()
    return np.r_[singles, index], np.r_[np.ones(len(singles)), index * (half * weights).ravel()]
