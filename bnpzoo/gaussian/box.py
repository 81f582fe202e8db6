"""A Gaussian likelihood under independent standard priors: normal, or uniform on [-1, 1].

The normal case is conjugate. In the uniform case each prior is replaced by a Gaussian "site"
exp(pull x - stiffness x^2 / 2) that gives its coordinate the right mean and variance, which is
expectation propagation. The curvature at a mode cannot do this, as a flat prior has none.
"""

import numpy as np

from .._common import Array
from .compiled import kernel

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
DROP = 25.0  # integrals stop where the log density has fallen this far
SWEEPS = 200
SMALL = 0.02  # a site that moves its coordinate less than this tells the others at the next sweep
TOLERANCE = 1e-5  # in posterior sds; the evidence's error is about its square


@kernel
def _tilted(center: float, slope: float, bend: float) -> tuple[float, float, float]:
    """Log integral, mean and variance of t = x - center, under exp(slope t - bend t^2 / 2) dx/2."""
    low, high = -1 - center, 1 - center
    top = min(max(slope / bend, low), high)
    rise = slope - bend * top
    reach = 2 * DROP / (abs(rise) + np.sqrt(rise**2 + 2 * bend * DROP))
    low, high = max(low - top, -reach), min(high - top, reach)
    total = first = second = 0.0
    for k in range(len(_NODES)):
        t = (low + high + (high - low) * _NODES[k]) / 2
        mass = _WEIGHTS[k] * np.exp(t * (rise - bend * t / 2))
        total, first, second = total + mass, first + mass * t, second + mass * t * t
    height = top * (slope - bend * top / 2)
    mean = first / total
    return height + np.log(total * (high - low) / 4), top + mean, second / total - mean**2


@kernel
def condition(
    precision: Array, slope: Array, origin: Array, bounded: bool
) -> tuple[float, Array, Array, Array, Array]:
    """The posterior for the log likelihood slope't - t'(precision)t / 2, where t = x - origin.

    Returns the log evidence (NaN if the sites did not settle), the mean, the covariance, and the
    sites' stiffness and pull.
    """
    size = len(slope)
    stiffness, pull = np.full(size, 3.0 if bounded else 1.0), np.zeros(size)
    floor = 1e-13 * np.diag(precision)  # rounding must not make the matrix indefinite
    moved = np.inf if bounded else 0.0
    for _ in range(SWEEPS):
        total = precision + np.diag(stiffness + floor)
        cov = np.ascontiguousarray(np.linalg.inv(total))
        step = cov @ (slope + pull - stiffness * origin)
        mean = origin + step
        if not moved > TOLERANCE:
            break
        moved = 0.0
        for i in range(size):
            var = cov[i, i]
            tilt, bend = stiffness[i] * mean[i] - pull[i], max(1 / var - stiffness[i], 1e-300)
            _, shift, spread = _tilted(mean[i], tilt, bend)
            spread = min(max(spread, 1e-6 * var), 1 / bend)  # a gentle step keeps cov accurate
            change = max(abs(shift) / np.sqrt(var), abs(spread / var - 1))
            moved = max(moved, change)
            stiffness[i] = max(1 / spread - bend, 0.0)
            pull[i] = stiffness[i] * (mean[i] + shift) + bend * shift - tilt
            if change < SMALL:
                continue
            column = cov[i].copy()
            for j in range(size):
                mean[j] += column[j] * shift / var
                factor, row = column[j] * (var - spread) / var**2, cov[j]
                for k in range(size):
                    row[k] -= factor * column[k]
        if not np.isfinite(stiffness.sum() + pull.sum()):
            return np.nan, mean, cov, stiffness, pull
    value = step @ (slope - precision @ step / 2) - np.linalg.slogdet(total)[1] / 2
    if not bounded:
        return value - mean @ mean / 2, mean, cov, stiffness, pull
    for i in range(size):
        tilt, bend = stiffness[i] * mean[i] - pull[i], max(1 / cov[i, i] - stiffness[i], 1e-300)
        value += _tilted(mean[i], tilt, bend)[0] - np.log(cov[i, i]) / 2
    return value if moved < 1e3 * TOLERANCE else np.nan, mean, cov, stiffness, pull
