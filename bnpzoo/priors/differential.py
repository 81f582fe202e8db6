"""Cox's prior."""

import math
from dataclasses import dataclass

import numpy as np

from .._common import Array, Theta
from ..data.inputs import numbers
from ..gaussian import sde
from ..gaussian.packs import packed
from ..hyperpriors import Hyper, LogNormal, Spec, chosen
from .process import ProcessPrior, Scales

MOST_ORDER = 6
UNDAMPED = 1e-6  # a root's real part, over its size


@dataclass(frozen=True)
class Differential(ProcessPrior):
    """Cox's prior: L f = `scale` times white noise, where L f = sum_k coefficients[k] D^k f.

    D is the derivative in x. The posterior mean is the spline that penalises the square of L f.
    `[0, 0, 1]` is the cubic spline, `[r, 1]` a Matern 1/2, `[0, r, 1]` a damped trend, and
    `[w**2, 2 * r, 1]` a cycle of frequency about w that forgets at the rate r. Leading zeros give a flat
    polynomial. The rest of L starts in its stationary law or, if it has none, with flat solutions.
    """

    coefficients: tuple[float, ...]
    scale: Spec = None

    def __post_init__(self) -> None:
        super().__post_init__()
        a = numbers("coefficients", self.coefficients)
        if not 2 <= len(a) <= MOST_ORDER + 1 or a[-1] == 0:
            raise ValueError(
                f"coefficients are those of f, f', f'' and so on: from 2 to {MOST_ORDER + 1} "
                f"numbers, of which the last is not 0, not {a.tolist()}"
            )
        object.__setattr__(self, "coefficients", tuple(a.tolist()))
        roots = self._roots
        apart = np.abs(roots - roots[:, None]) > 1e-3 * np.abs(roots)
        if (roots.real > UNDAMPED * np.abs(roots)).any():
            raise ValueError(
                f"coefficients={a.tolist()} make curves grow exponentially, at the rate "
                f"{roots.real.max():.3g}; they are those of f, f', f'' and so on, in that order"
            )
        if self._undamped and not (apart | np.eye(len(roots), dtype=bool)).all():
            raise ValueError("an operator with an undamped cycle may have no repeated root")

    @property
    def order(self) -> int:
        return len(self.coefficients) - 1

    @property
    def _integrations(self) -> int:
        return int(np.flatnonzero(self.coefficients)[0])

    @property
    def _roots(self) -> Array:
        """Apart from any at zero."""
        return np.roots(self.coefficients[self._integrations :][::-1]).astype(complex)

    @property
    def _undamped(self) -> bool:
        return bool((self._roots.real > -UNDAMPED * np.abs(self._roots)).any())

    @property
    def stationary(self) -> bool:  # type: ignore[override]
        return not (self._integrations or self._undamped)

    @property
    def poly_degree(self) -> int:
        return max(self._integrations - 1, 0)

    @property
    def derivatives(self) -> float:
        return self.order - 1

    def flat(self, t: Array, span: float, deriv: int) -> Array:
        rates = span * self._roots if self._undamped else np.empty(0, complex)
        solutions = rates**deriv * np.exp(np.outer(t, rates))
        return np.where(rates.imag < 0, solutions.imag, solutions.real)

    def equation(self, span: float, theta: Theta, variances: Array) -> sde.Equation:
        *lower, top = self.coefficients
        a = np.tile(
            np.array(lower) * span ** np.arange(self.order, 0.0, -1) / top, (len(variances), 1)
        )
        drive = (theta["scale"] / top) ** 2 * span ** (2 * self.order - 1)
        return sde.Equation.driven(a, drive, variances, 0 if self._undamped else len(self._roots))

    def steps(self, span: float, lags: Array) -> tuple[Array, Array, Array]:
        """T and Q over each lag in x / span, and the first state's covariance, at scale 1."""
        equation = self.equation(span, {"scale": 1.0}, np.ones((1, 1)))
        a, drive = (packed(values)[0] for values in equation[:2])
        T, Q = sde.steps(a, drive, lags)[..., 0]
        return T, Q, sde.first_covariance(a, drive, equation.stationary)[..., 0]

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        """Without damping they are those of `IntegratedBM`."""
        k, lags = self.poly_degree, np.array([1, data.spacing / data.span])
        far, near = np.sqrt(self.steps(data.span, lags)[1][:, 0, 0])
        usual = 1.5 * 10**k / math.factorial(k) / math.sqrt(2 * k + 1) * data.size / far
        low, high = 1e-3 * data.noise / data.n**0.5 / far, 1e7 * max(data.size, data.noise) / near
        prior = chosen(self.scale, LogNormal(np.log(usual), 2 + 0.75 * k))
        return (Hyper("scale", prior, low, high, amplitude=True),)
