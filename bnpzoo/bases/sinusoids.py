"""Tables of cosines, which are most of the cost of a spectral design."""

import numpy as np

from .._common import Array
from ..gaussian.compiled import kernel


@kernel
def sinusoids(t: Array, rate: Array, phase: Array, deriv: int) -> Array:
    """A derivative of cos(rate t + phase), with a column for each rate.

    NumPy's cosine of doubles is not vectorised, and takes several times as long as this series.
    """
    out, size = np.empty((len(t), len(rate))), rate**deriv
    for i in range(len(t)):
        for j in range(len(rate)):
            turns = (t[i] * rate[j] + phase[j]) * (0.5 / np.pi) + deriv / 4
            square, value = (2 * np.pi * (turns - np.rint(turns))) ** 2, 1.0
            for k in range(28, 0, -2):
                value = 1 - value * (square * (1 / (k * (k - 1))))
            out[i, j] = size[j] * value
    return out
