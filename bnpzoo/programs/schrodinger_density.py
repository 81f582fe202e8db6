"""The Schrödinger model's log density and gradient in Numba, for PyMC.

The Stan twins of `precondition` and `misfit` are in stan/functions/schrodinger_*.stan.
"""

import numpy as np

from .._common import Array
from ..gaussian.compiled import kernel

LOGISTIC = 1.7  # a standard normal times this is close to a standard logistic


@kernel
def _factor(band: Array) -> None:
    """Overwrite a banded matrix with its factors L D L': 1 / D, then the columns of L."""
    size, width = band.shape
    for i in range(size):
        row = band[i]
        row[0] = 1 / row[0]
        for j in range(1, min(width, size - i)):
            ratio, later, rest = row[j] * row[0], band[i + j], row[j:]
            for k in range(len(rest)):
                later[k] -= ratio * rest[k]
            row[j] = ratio


@kernel
def _solve(factors: Array, source: Array) -> Array:
    size, width = factors.shape
    x = np.concatenate((source, np.zeros(width)))
    for i in range(size):
        value, row, later = x[i], factors[i, 1:], x[i + 1 :]
        for k in range(len(row)):
            later[k] -= value * row[k]
    for i in range(size - 1, -1, -1):
        value, row, later = x[i] * factors[i, 0], factors[i, 1:], x[i + 1 :]
        for k in range(len(row) - 1, -1, -1):
            value -= row[k] * later[k]
        x[i] = value
    return x[:size]


@kernel
def forward(f: Array, band: Array, source: Array) -> tuple[Array, Array]:
    """u, and the factors of f - Laplacian / 2."""
    factors = band.copy()
    factors[:, 0] += f
    _factor(factors)
    return _solve(factors, source), factors


@kernel
def misfit(
    coef: Array, basis: Array, band: Array, source: Array, obs: Array, seen: Array
) -> tuple[float, Array]:
    """Half the residual sum of squares, and its gradient by one adjoint solve."""
    f = np.exp(basis @ coef)
    u, factors = forward(f, band, source)
    residual = seen * (obs - u)
    return residual @ residual / 2, (_solve(factors, residual) * u * f) @ basis


@kernel
def _log_expit(x: float) -> float:
    return min(x, 0.0) - np.log1p(np.exp(-abs(x)))


@kernel
def _truncated(e: float, a: float, b: float) -> tuple[float, float, tuple, tuple]:
    """Map a standard logistic e to one cut to [a, b]: the value, the log slope, their gradients."""
    below_a, below_b = _log_expit(a), _log_expit(b)
    above_a, above_b = below_a - a, below_b - b
    left, right = np.logaddexp(below_a, below_b + e), np.logaddexp(above_a, above_b + e)
    p, q, gap = np.exp(below_a - left), np.exp(above_a - right), 1 / np.expm1(b - a)
    pa, pb = np.exp(below_a), np.exp(below_b)
    left_a, left_b, right_a, right_b = p * (1 - pa), (1 - p) * (1 - pb), -q * pa, (q - 1) * pb
    return (
        left - right,
        below_b + above_a - np.log1p(gap) + e - left - right,
        (q - p, left_a - right_a, left_b - right_b),
        (p + q - 1, -pa - gap - left_a - right_a, 1 - pb + gap - left_b - right_b),
    )


@kernel
def precondition(
    z: Array,
    log_width: Array,
    coupling: Array,
    shift: Array,
    pool: Array,
    basis: Array,
    bounded: bool,
) -> tuple[Array, float, Array, Array]:
    """The coefficients for z; their log prior plus log Jacobian; and partial derivatives.

    From last to first, each is drawn by inversion from about its posterior given the later ones.
    partials[i] has rows for coef_i and its log term, and columns for z_i, slope_i and log_width_i.
    The last result is the gradient of the constant's slope in the other coefficients.
    """
    coef, total, partials = np.zeros(len(z)), 0.0, np.empty((len(z), 2, 3))
    for i in range(len(z) - 1, -1, -1):
        slope, width = shift[i], np.exp(log_width[i])
        if i:
            for j in range(i + 1, len(z)):
                slope -= coupling[i, j] * coef[j]
        else:
            shares = pool * np.exp(basis @ coef)
            slope -= coupling[0, 0] * np.log(shares.sum())
        var = 1 / (coupling[i, i] + 1 / width**2)
        mean, sd, share = var * slope, np.sqrt(var), var / width**2
        # Derivatives in z, the mean, log sd, and log width with those two held.
        if bounded:
            s = sd / LOGISTIC
            a, b = (-width - mean) / s, (width - mean) / s
            y, log_slope, (ye, ya, yb), (le, la, lb) = _truncated(LOGISTIC * z[i], a, b)
            coef[i] = mean + s * y
            total += np.log(sd / width) + log_slope
            own = (sd * ye, 1 - ya - yb, s * (y - a * ya - b * yb), width * (yb - ya))
            term = (LOGISTIC * le, -(la + lb) / s, 1 - a * la - b * lb, width * (lb - la) / s - 1)
        else:
            coef[i] = mean + sd * z[i]
            total += np.log(sd / width) - (coef[i] / width) ** 2 / 2
            pull = -coef[i] / width**2
            own = (sd, 1.0, sd * z[i], 0.0)
            term = (pull * sd, pull, 1 + pull * sd * z[i], -1 - pull * coef[i])
        for row, (by_z, by_mean, by_sd, by_width) in enumerate((own, term)):
            partials[i, row, 0], partials[i, row, 1] = by_z, by_mean * var
            partials[i, row, 2] = by_width + share * (2 * mean * by_mean + by_sd)
    return coef, total, partials, -coupling[0, 0] / shares.sum() * (shares @ basis)


@kernel
def log_density(
    z: Array,
    log_width: Array,
    log_sigma: Array,
    coupling: Array,
    shift: Array,
    pool: Array,
    bounded: Array,
    basis: Array,
    band: Array,
    source: Array,
    obs: Array,
    seen: Array,
) -> tuple[float, Array, Array, Array, Array]:
    """The log density of z and the data, its gradients in the first three inputs, and coef."""
    rows, box = np.ascontiguousarray(basis), bounded[0] > 0
    coef, total, partials, pooled = precondition(z, log_width, coupling, shift, pool, rows, box)
    half, by_coef = misfit(coef, rows, band, source, obs, seen)
    precision, count = np.exp(-2 * log_sigma[0]), seen.sum()
    by_coef *= -precision
    by_z, by_width = np.empty(len(z)), np.empty(len(z))
    for i in range(len(z)):
        own, term = partials[i, 0], partials[i, 1]
        by_z[i], by_width[i] = by_coef[i] * own[0] + term[0], by_coef[i] * own[2] + term[2]
        by_slope = by_coef[i] * own[1] + term[1]
        for j in range(i + 1, len(z)):
            by_coef[j] += by_slope * (-coupling[i, j] if i else pooled[j])
    total -= precision * half + count * log_sigma[0]
    return total, by_z, by_width, np.full(1, 2 * precision * half - count), coef
