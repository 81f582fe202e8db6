"""What a sampling engine is asked, and what it returns."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._common import Array


@dataclass(frozen=True)
class Request:
    form: str
    sampler: str
    fixed: dict[str, float]  # hyperparameters to hold: the empirical Bayes maximiser
    start: dict[str, float]  # where the free ones start
    draws: int
    chains: int
    tune: int
    target_accept: float
    seed: int
    cores: int
    progress: bool

    def starts(self) -> list[dict[str, float]]:
        """A start for each chain, spread enough for R-hat to mean something."""
        rng = np.random.default_rng(self.seed)
        return [
            {name: value * np.exp(rng.uniform(-0.3, 0.3)) for name, value in self.start.items()}
            for _ in range(self.chains)
        ]


class Run(NamedTuple):
    """Arrays that start (chain, draw, ...), under ArviZ's names."""

    variables: dict[str, Array]
    stats: dict[str, Array]
    compile_seconds: float
    sample_seconds: float


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ModuleNotFoundError(
            f"{module} is not installed; install bnpzoo with its [{extra}] extra", name=module
        ) from None
