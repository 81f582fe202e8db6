"""What a sampling engine is asked, and what it returns."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._common import Array

APPROXIMATIONS = {
    "advi": "mean-field ADVI",
    "fullrank_advi": "full-rank ADVI",
    "pathfinder": "Pathfinder",
    "laplace": "Laplace's method",
}


@dataclass(frozen=True)
class Settings:
    """How a fit was asked for. The options after `seed` matter only if there is a `sampler`."""

    method: str
    engine: str
    chains: int
    draws: int
    seed: int
    sampler: str | None
    form: str
    tune: int
    target_accept: float | None
    cores: int | None
    progress: bool


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@dataclass(frozen=True)
class Request:
    form: str
    sampler: str
    start: dict[str, float]  # where the learned hyperparameters start
    draws: int
    chains: int
    tune: int
    target_accept: float
    seed: int
    cores: int
    progress: bool

    @property
    def dense(self) -> bool:
        """Whether to learn correlations: hyperparameters alone are few and strongly correlated."""
        return self.form == "marginal" and len(self.start) > 1

    def starts(self) -> list[dict[str, float]]:
        """A start for each chain, spread enough for R-hat to mean something."""
        rng = np.random.default_rng(self.seed)
        return [
            {name: value * np.exp(rng.uniform(-0.3, 0.3)) for name, value in self.start.items()}
            for _ in range(self.chains)
        ]


def clock() -> Array:
    """Seconds on the wall, and of CPU time in this process and its finished children."""
    times = os.times()
    cpu = time.process_time() + times.children_user + times.children_system
    return np.array([time.perf_counter(), cpu])


class Run(NamedTuple):
    """Arrays that start (chain, draw, ...), under ArviZ's names."""

    variables: dict[str, Array]
    stats: dict[str, Array]
    compiling: Array  # a difference of two `clock` readings
    sampling: Array  # the same, warm-up included

    @property
    def costs(self) -> dict[str, float]:
        """The times, and NUTS's count of gradients after warm-up."""
        names = "compile_seconds", "compile_cpu_seconds", "sample_seconds", "sample_cpu_seconds"
        costs = dict(zip(names, np.r_[self.compiling, self.sampling].tolist()))
        return costs | ({"gradients": int(self.stats["n_steps"].sum())} if self.stats else {})


@contextmanager
def double_precision() -> Iterator[None]:
    """PyTensor's floatX may be float32, whose rounding would swamp these densities."""
    import pytensor

    if pytensor.config.floatX == "float64":
        yield
        return
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    os.environ["PYTENSOR_FLAGS"] = f"{flags},floatX=float64"  # for chains that are spawned
    try:
        with pytensor.config.change_flags(floatX="float64"):
            yield
    finally:
        os.environ["PYTENSOR_FLAGS"] = flags


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ModuleNotFoundError(
            f"{module} is not installed; install bnpzoo with its [{extra}] extra", name=module
        ) from None
