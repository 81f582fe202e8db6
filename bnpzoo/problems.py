"""Named truths that simulate their own data. `problems.get("deceptive")`, or `problems.deceptive`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ._common import Array
from .bases import Cosine
from .data.inputs import one_of, positive, whole
from .models.base import Model
from .models.sequence import InverseProblem, WhiteNoise
from .models.shorthand import GPRegression
from .operators import Heat, Operator, Volterra
from .priors import Sobolev


@dataclass(frozen=True)
class SequenceProblem:
    """A truth given by its coefficients, seen through `operator` in white noise of precision n."""

    name: str
    formula: Callable[[Array], Array]  # of i = 1, 2, ...
    operator: Operator | None = None

    @property
    def basis(self) -> Any:
        return self.operator.basis if self.operator and self.operator.basis else Cosine(half=True)

    def coefficients(self, count: int = 100_000) -> Array:
        return self.formula(np.arange(1.0, count + 1))

    def truth(self, x: Any) -> Array:
        """The function itself, from its first 2,000 terms."""
        return self.basis.synthesise(self.coefficients(2000)[None], np.asarray(x, dtype=float))[0]

    def simulate(
        self, n: float, seed: Any = None, count: int | None = None, prior: Any = None
    ) -> Model:
        """A model holding fresh data. By default 4 sqrt(n) coefficients are seen, from 200 to 20,000."""
        n = positive("n", n)
        usual = int(np.clip(4 * np.sqrt(n), 200, 20_000))
        count = usual if count is None else whole("count", count, 1)
        kappa = self.operator.singular_values(count) if self.operator else 1.0
        noise = np.random.default_rng(seed).normal(0, n**-0.5, count)
        obs = kappa * self.coefficients(count) + noise
        options = {"prior": prior or Sobolev(scale=1.0), "basis": self.basis}
        if self.operator:
            return InverseProblem(obs, n, self.operator, **options)
        return WhiteNoise(obs, n, **options)


@dataclass(frozen=True)
class RegressionProblem:
    """A curve on [0, 1], scaled to sd 1 on `grid`, seen at n uniform points in noise of sd `sigma`."""

    name: str
    formula: Callable[[Array], Array]
    sigma: float = 0.33

    @property
    def grid(self) -> Array:
        """Where coverage is judged."""
        return np.linspace(0.02, 0.98, 150)

    @cached_property
    def _size(self) -> float:
        return float(self.formula(self.grid).std())

    def truth(self, x: Any, deriv: int = 0) -> Array:
        """The curve; its derivatives are central differences."""
        x, step = np.asarray(x, dtype=float), 1e-5 * 10 ** (deriv > 1)
        if deriv:
            return (self.truth(x + step, deriv - 1) - self.truth(x - step, deriv - 1)) / (2 * step)
        return self.formula(x) / self._size

    def data(self, n: int, seed: Any = None) -> tuple[Array, Array]:
        rng = np.random.default_rng(seed)
        x = rng.random(whole("n", n, 1))
        return x, self.truth(x) + rng.normal(0, self.sigma, n)

    def simulate(self, n: int, seed: Any = None, **options: Any) -> Model:
        """A `GPRegression` holding fresh data."""
        return GPRegression(*self.data(n, seed), **options)


def _standard(i: Array) -> Array:
    return i**-1.5 * np.sin(i)


def _heat(i: Array) -> Array:
    """4 x (x - 1) (8 x - 5) in the sine basis."""
    return 8 * np.sqrt(2) * (13 + 11 * (-1) ** i) / (np.pi * i) ** 3


def _deceptive(i: Array) -> Array:
    return 8.0 * (i == 1) + 2 * (i == 3) - 2 * (i == 50)


GAP_PRECISIONS = (30.0, 30.0**4, 30.0**16)


def _gapped(i: Array) -> Array:
    """Smoothness 1, but with blocks that are just too small to see at each of GAP_PRECISIONS."""
    blocks = [((np.cbrt(n) < i) & (i < 2 * np.cbrt(n))) / np.sqrt(n) for n in GAP_PRECISIONS]
    return np.sum(blocks, axis=0)


def _betas(*terms: tuple[float, float, float]) -> Callable[[Array], Array]:
    return lambda x: np.sum(
        [w * x ** (a - 1) * (1 - x) ** (b - 1) / special.beta(a, b) for w, a, b in terms], axis=0
    )


_SEQUENCES = [
    SequenceProblem("standard", _standard),
    SequenceProblem("derivative", _standard, Volterra()),
    SequenceProblem("heat", _heat, Heat(0.1)),
    SequenceProblem("deceptive", _deceptive, Volterra()),
    SequenceProblem("gapped", _gapped),
]
_CURVES: dict[str, Callable[[Array], Array]] = {
    "wahba1": _betas((1, 10, 5), (1, 7, 7), (1, 5, 10)),
    "wahba2": _betas((0.6, 30, 17), (0.4, 3, 11)),
    "wahba3": _betas((1, 20, 5), (1, 12, 12), (1, 7, 30)),
    "sine": lambda x: np.sin(2 * np.pi * x),
    "nearline": lambda x: x + 0.05 * np.sin(2 * np.pi * x),
    "bump": lambda x: np.sin(4 * x) + 2 * np.exp(-((x - 0.5) ** 2) / (2 * 0.03**2)),
    "kink": lambda x: np.abs(x - 0.4),
    "chirp": lambda x: np.sin(2.4 * np.pi / (x + 0.3)) * np.sqrt(x * (1 - x) + 0.05),
    "szabo": _SEQUENCES[0].truth,
    "sigmoid": lambda x: np.tanh(25 * (x - 0.6)),
}
SUITE = tuple(_CURVES)
CATALOGUE: dict[str, Any] = {problem.name: problem for problem in _SEQUENCES}
CATALOGUE |= {name: RegressionProblem(name, formula) for name, formula in _CURVES.items()}


def get(name: str) -> Any:
    return CATALOGUE[one_of("problem", name, CATALOGUE)]


def __getattr__(name: str) -> Any:
    if name not in CATALOGUE:
        raise AttributeError(f"there is no problem {name!r}; there are {', '.join(CATALOGUE)}")
    return CATALOGUE[name]
