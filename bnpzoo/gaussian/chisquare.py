"""Weighted sums of non-central chi-squares, and mixtures of them: the laws of squared norms."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from .._common import Array
from .compiled import kernel

GROUPS = 96


class Squares(NamedTuple):
    """One row for each node. The cumulant generating function is the sum over columns of

    -dof/2 log(1 - 2 s var) + s offset / (1 - 2 s offset_var).
    """

    var: Array
    dof: Array
    offset: Array
    offset_var: Array


def compress(var: Array, offset: Array, count: Array) -> Squares:
    """The law of sum(var * chi2(count, noncentrality=offset / var)), in at most GROUPS terms.

    The largest terms stay as they are. Later ones are pooled with neighbours of like size so
    that mean and variance are kept, which moves probabilities by less than 1e-4.
    """
    order = np.argsort(-(var / np.maximum(var.max(axis=1, keepdims=True), 1e-300)).sum(axis=0))
    var, offset, count = var[:, order], offset[:, order], count[order]
    size, single = len(count), GROUPS // 3
    pooled = np.geomspace(single, max(size, single), GROUPS - single, endpoint=False)
    starts = np.unique(np.r_[:single, pooled].astype(int).clip(max=size - 1))
    first, second, shift, cross = (
        np.add.reduceat(terms, starts, axis=1)
        for terms in (var * count, var * count * var, offset, offset * var)
    )
    typical = second / np.maximum(first, 1e-300)
    dof = np.divide(first, typical, out=np.zeros_like(first), where=typical > 0)
    return Squares(typical, dof, shift, cross / np.maximum(shift, 1e-300))


@kernel
def _invert(x: float, var: Array, dof: Array, offset: Array, offset_var: Array) -> tuple:
    """P(Q <= x) and its density, by a contour integral through the saddlepoint.

    The path is a hyperbola that bends towards Re s > 0, where exp(-s x) makes the integrand die
    fast, so the trapezoid rule converges geometrically even when one term dominates.
    """
    mean, largest = (var * dof).sum() + offset.sum(), max(var.max(), offset_var.max())
    if x <= 0 or largest <= 1e-18 * abs(x - mean) / (1 + dof.sum()):
        return 1.0 * (x >= mean), 0.0
    upper = x > mean
    low, high = (0.0, 0.5 / largest) if upper else (-1e15 / x, 0.0)
    s = min(1 / x, high / 2) if upper else -1 / x
    curvature = 1.0
    for _ in range(200):
        slope, curvature = -x - 1 / s, 1 / s**2
        for j in range(len(var)):
            a, b = var[j] / (1 - 2 * s * var[j]), 1 / (1 - 2 * s * offset_var[j])
            slope += dof[j] * a + offset[j] * b**2
            curvature += 2 * dof[j] * a * a + 4 * offset[j] * offset_var[j] * b**3
        if slope**2 < 1e-4 * curvature:
            break
        low, high = (low, s) if slope > 0 else (s, high)
        s -= slope / curvature
        if not low < s < high:
            s = (low + high) / 2
    width, step = 1 / math.sqrt(curvature), 0.15
    tail = density = 0.0
    for k in range(400):
        u = k * step
        z = s + width * complex(0.5 * (math.cosh(u) - 1), math.sinh(u))
        exponent = -z * x
        for j in range(len(var)):
            w = -2 * z * var[j]
            log = w - w * w / 2 if abs(w.real) + abs(w.imag) < 1e-5 else cmath.log(1 + w)
            exponent += z * offset[j] / (1 - 2 * z * offset_var[j]) - dof[j] / 2 * log
        term = cmath.exp(exponent) * width * complex(0.5 * math.sinh(u), math.cosh(u))
        term *= step / math.pi * (0.5 if k == 0 else 1.0)
        tail += (term / z).imag
        density += term.imag
        if abs(term / z) < 1e-10:
            break
    return (1 - tail if upper else -tail), density


@kernel
def _mix(x: float, squares: Squares, weight: Array, node: Array, multiplier: Array) -> tuple:
    total = density = 0.0
    for k, g in enumerate(node):
        if weight[k] > 1e-6 / len(node):
            c = multiplier[k] ** 2
            var, dof, offset, offset_var = squares
            p, slope = _invert(x, c * var[g], dof[g], offset[g], c * offset_var[g])
            total += weight[k] * p
            density += weight[k] * slope
    return total, density


@dataclass
class ChiSquares:
    """A mixture: with chance weight[k], row node[k] of `squares`, its random part times multiplier[k]."""

    squares: Squares
    weight: Array
    node: Array
    multiplier: Array

    def _evaluate(self, x: float) -> tuple[float, float]:
        return _mix(float(x), self.squares, self.weight, self.node, self.multiplier)

    def cdf(self, x: float) -> float:
        return float(np.clip(self._evaluate(x)[0], 0, 1))

    def quantile(self, p: float) -> float:
        var, dof, offset, offset_var = self.squares
        c = self.multiplier**2
        mean = c * (var * dof).sum(1)[self.node] + offset.sum(1)[self.node]
        spread = 2 * c**2 * (var * dof * var).sum(1)[self.node]
        sd = np.sqrt(spread + 4 * c * (offset * offset_var).sum(1)[self.node])
        # By Cantelli's inequality these bracket every component's quantile.
        low = max(0.0, (mean - sd * math.sqrt((1 - p) / p)).min())
        high = (mean + sd * math.sqrt(p / (1 - p))).max()
        guesses = np.maximum(mean + special.ndtri(p) * sd, mean * p**2)
        x = math.exp(self.weight @ np.log(guesses + 1e-300))
        for _ in range(200):
            mass, density = self._evaluate(x)
            newton = x - (mass - p) / density if density > 0 else -1.0
            if abs(mass - p) < 1e-5 * min(p, 1 - p) or high - low <= 1e-13 * high:
                return newton if low <= newton <= high else x
            low, high = (low, x) if mass > p else (x, high)
            x = newton if low < newton < high else math.sqrt(max(low, x / 100) * high)
        raise ArithmeticError("the radius did not converge")
