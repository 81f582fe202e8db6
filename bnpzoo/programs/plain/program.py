"""A script as a program that the engines can run, and as files."""

import json
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._common import Theta
from ...data.files import atomic, expanded
from ...hyperpriors import Hyper, fix
from ...solvers.base import Solver, nodes_of
from ..base import Draws, Program, StanProgram, as_lists
from .script import Script

MOST_NUMBERS = 2e7  # in its data


@dataclass
class Plain(Program):
    script: Script
    kept: tuple[str, ...]  # the variables that `restored` reads
    restored: Callable[[Draws, np.random.Generator], Draws]
    aliases: dict[str, str] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    target_accept = 0.95

    @property
    def variables(self) -> tuple[str, ...]:
        return self.kept

    @property
    def notes(self) -> list[str]:
        return [f"in the plain program, {gap}" for gap in self.gaps]

    def alias(self, name: str) -> str:
        return self.aliases.get(name, name)

    def restore(self, draws: Draws, rng: np.random.Generator) -> Draws:
        return {h.name: draws[h.name] for h in self.learned} | self.restored(draws, rng)

    def to_pymc(self, curve: bool | None = False) -> Any:
        """By running the text that `write` writes."""
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        data = SimpleNamespace(**{name: np.array(v) for name, v in self.script.data.items()})
        names = {
            "math": math,
            "np": np,
            "pm": pm,
            "pt": pt,
            "d": data,
            "coords": self.script.coords,
        }
        with pytensor.config.change_flags(floatX="float64"):
            exec(self.script.pymc_model, names)
        return names["model"]

    def to_stan(self) -> StanProgram:
        return StanProgram(self.script.stan_code, as_lists(self.script.data))

    def write(self, folder: str | PathLike[str], overwrite: bool) -> Path:
        code, data = self.to_stan()
        files = {
            "model.py": self.script.python,
            "model.stan": code,
            "data.json": _as_json(data),
            "coords.json": _as_json(self.script.coords),
        }
        folder = expanded(folder)
        for name, text in files.items():
            path = folder / name
            if path.exists() and not overwrite and path.read_bytes() != text.encode():
                raise FileExistsError(
                    f"{path} is there already, and may hold your edits; "
                    "choose another folder, or pass overwrite=True (--overwrite)"
                )
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            for name, text in files.items():
                stack.enter_context(atomic(folder / name)).write_bytes(text.encode())
        return folder


def _as_json(entries: dict[str, Any]) -> str:
    """With a line for each entry."""
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def check_size(numbers: float) -> None:
    if numbers > MOST_NUMBERS:
        raise ValueError(
            f"a plain program holds at most {MOST_NUMBERS:.0e} numbers, such as rows times basis "
            f"functions, and this one needs {numbers:.1e}; use fewer rows, or the default form"
        )


def mode(solver: Solver, hypers: tuple[Hyper, ...]) -> Theta:
    """The hyperparameters' most probable values, as scalars."""
    marginal = solver.marginal(hypers)
    peaks = marginal.modes() if marginal.free else marginal.maximise()
    return nodes_of(marginal.nodes(peaks.point[:1], np.ones(1), best_state=True).theta, 0)


def roughest(solver: Solver, learned: list[Hyper], best: Theta) -> Theta:
    """Of values that are nearly as probable as the `best`, those that give the most freedom."""
    steps = (
        np.random.default_rng(0).standard_normal((len(learned), 400))
        * np.linspace(0, 1.2, 400) ** 2
    )
    theta = {name: np.full(400, value) for name, value in best.items()}
    theta |= {h.name: best[h.name] * np.exp(step) for h, step in zip(learned, steps)}
    logdet, quad = solver.evidence(theta)
    height = -(logdet + quad) / 2 + sum(
        h.prior.logpdf(theta[h.name]) + np.log(theta[h.name]) for h in learned
    )
    wider = {h.name: 1.01 * theta[h.name] for h in solver.hypers if h.name.endswith("scale")}
    freedom = solver.evidence(theta | wider)[0] - logdet
    return nodes_of(theta, int(np.where(height >= height[0] - 3, freedom, -np.inf).argmax()))


def hold(
    hypers: tuple[Hyper, ...], theta: Theta, names: set[str]
) -> tuple[tuple[Hyper, ...], list[str]]:
    """Fix these, and any number of terms, which NUTS cannot move. Also returns a note of that."""
    held = {h.name: theta[h.name] for h in hypers if h.free and (h.choices or h.name in names)}
    values = " and ".join(f"{name} at {value:.3g}" for name, value in held.items())
    return fix(hypers, **held), [f"the most probable values hold {values}"] if held else []
