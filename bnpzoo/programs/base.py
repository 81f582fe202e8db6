"""What a sampler may ask of a model."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._common import Array, resource
from ..hyperpriors import Hyper

Draws = dict[str, Array]  # each has a row for each draw


class StanProgram(NamedTuple):
    """A Stan program with its includes written in, and its data."""

    code: str
    data: dict[str, Any]


def with_includes(code: str) -> str:
    """Write in the files that `#include functions/...` names."""

    def included(match: re.Match[str]) -> str:
        return "".join(match[1] + line for line in stan_source(match[2]).splitlines(keepends=True))

    return re.sub(r"^( *)#include (functions/\w+\.stan)\n", included, code, flags=re.MULTILINE)


def stan_source(name: str) -> str:
    return with_includes((resource("stan", "stan") / name).read_text(encoding="utf-8"))


def as_lists(data: dict[str, Any]) -> dict[str, Any]:
    return {key: np.asarray(value).tolist() for key, value in data.items()}


@dataclass
class Program:
    """A model in one parameterisation, for PyMC and for Stan."""

    hypers: tuple[Hyper, ...]  # those that it holds are fixed
    form: str
    target_accept: ClassVar[float] = 0.9  # the samplers' default
    pymc_mode: ClassVar[str | None] = None  # the PyTensor backend, if not the default

    @property
    def learned(self) -> list[Hyper]:
        """The hyperparameters that a sampler moves."""
        return [h for h in self.hypers if h.free and not h.choices]

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the other variables that a fit needs."""
        raise NotImplementedError

    @property
    def notes(self) -> list[str]:
        """How it differs from the model."""
        return []

    def alias(self, name: str) -> str:
        """Its name for one of the model's hyperparameters."""
        return name

    def restore(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """The solver's variables, from the model's hyperparameters and the program's `variables`."""
        return draws

    def to_pymc(self, curve: bool | None = False) -> Any:
        raise NotImplementedError

    def to_pymc_conditional(self) -> Any:
        """For the marginal form: a model that draws `variables`, given the hyperparameters."""
        raise NotImplementedError

    def to_stan(self) -> StanProgram:
        raise NotImplementedError

    def stan_place(self, name: str) -> tuple[str, Any]:
        """The Stan variable that holds a hyperparameter, and an index into its draws."""
        return self.alias(name), ...

    def stan_start(self, start: dict[str, float]) -> dict[str, Any]:
        """Stan's initial values, from those of the learned hyperparameters."""
        return {self.alias(name): value for name, value in start.items()}
