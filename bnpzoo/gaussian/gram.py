"""The Gram matrix of sparse rows, in one pass."""

import numpy as np

from .._common import Array
from .compiled import kernel


@kernel
def accumulate(index: Array, values: Array, y: Array, weight: Array, gram: Array) -> None:
    """Add sparse rows, with y as a last column, to the lower triangle of their Gram matrix."""
    places, own = np.empty(len(index) + 1, np.uintp), np.empty(len(index) + 1)
    flat, width = gram.ravel(), np.uintp(len(gram))
    for i in range(len(y)):
        for j in range(len(index)):
            places[j], own[j] = index[j, i], values[j, i]
        places[-1], own[-1] = width - np.uintp(1), y[i]
        for j in range(np.uintp(len(own))):
            weighted, start = weight[i] * own[j], places[j] * width
            for k in range(j + np.uintp(1)):
                flat[start + places[k]] += weighted * own[k]
