"""One model as text in both languages. Users' names and labels go only into its data."""

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..._common import Array, Formula
from ...hyperpriors import Hyper
from ..base import stan_source

PYTHON = '''\
"""{heading}
"""

import json
{math}from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pymc as pm
{tensor}
data = json.loads(Path(__file__).with_name("data.json").read_text())
d = SimpleNamespace(**{{name: np.array(value) for name, value in data.items()}})
coords = json.loads(Path(__file__).with_name("coords.json").read_text())


{model}

if __name__ == "__main__":
    idata = pm.sample(model=model, target_accept=0.95)
    # A simultaneous 95% band for f, at coords["x"]. With bnpzoo: bnpzoo.credible_band(idata).
    f = idata.posterior["f"].values.reshape(-1, d.M)
    mean, sd = f.mean(axis=0), f.std(axis=0) + 1e-300
    q = np.quantile(np.abs((f - mean) / sd).max(axis=1), 0.95)
    print("lower, mean, upper", np.column_stack([mean - q * sd, mean, mean + q * sd]), sep="\\n")
'''
STAN_ENDING = """\
// fit = cmdstanpy.CmdStanModel(stan_file="model.stan").sample("data.json", adapt_delta=0.95)
// A simultaneous 95% band is mean(f) +- q sd(f), for q the 95% point of max |f - mean(f)| / sd(f).
// With bnpzoo, and x from coords.json: bnpzoo.credible_band(fit, var_name="f", x=x).
"""
BLOCKS = (
    "functions",
    "data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
)
WIDTH = 100


def _definition(name: str, source: str, gap: str) -> list[str]:
    """A function with its comment, if the source has it."""
    start = re.compile(rf"^\w+ {name}\(", re.MULTILINE)
    return [part.strip("\n") for part in source.split(gap) if start.search(part)]


def _indented(lines: list[str], depth: int) -> list[str]:
    return [" " * depth + line for text in lines for line in text.splitlines()]


def total(start: str, terms: list[str], end: str = "") -> str:
    """A sum, with a line for each term if one line would be too long."""
    if len(whole := start + " + ".join(terms) + end) < WIDTH - 4:
        return whole
    return f"{start}(" + f"\n{' ' * (len(start) + 1)}+ ".join(terms) + ")" + end


def call(start: str, *arguments: str) -> str:
    """The rest of a call in Python, on a line of its own if need be."""
    listed = ", ".join(arguments)
    return f"{start}{listed})" if len(start + listed) < WIDTH - 5 else f"{start}\n    {listed})"


def _dims(shape: dict[str, str]) -> str:
    names = ", ".join(f'"{name}"' for name in shape.values())
    return f"({names})" if len(shape) > 1 else names


@dataclass
class Script:
    """In Python, data are attributes of `d`."""

    title: str
    equations: list[str] = field(default_factory=list)
    functions: dict[str, None] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    declared: dict[str, list[str]] = field(default_factory=dict)  # the data's names, by Stan type
    coords: dict[str, list] = field(default_factory=dict)
    pymc: list[str] = field(default_factory=list)
    stan: dict[str, list[str]] = field(default_factory=lambda: {name: [] for name in BLOCKS})

    def size(self, name: str, dim: str, labels: Any) -> None:
        """A size for Stan, which is a dimension for PyMC."""
        self.coords[dim] = list(labels)
        self.given(name, len(self.coords[dim]), "int<lower=1>")

    def grid(self, labels: dict[str, list]) -> None:
        self.size("M", "x", labels["x"])
        self.coords |= labels

    def given(self, name: str, value: Any, kind: str = "real") -> None:
        self.data[name] = value
        self.declared.setdefault(kind, []).append(name)

    def hyper(self, name: str, hyper: Hyper) -> None:
        """The arguments of its prior are data, so that changing them compiles nothing."""
        if not hyper.free:
            self.given(name, float(hyper.value))  # type: ignore[arg-type]
            self.pymc.append(f"{name} = d.{name}")
            return
        prior, own = hyper.prior, f"{name}_prior"
        self.given(own, prior.arguments, f"vector[{len(prior.arguments)}]")
        self.pymc.append(f'{name} = pm.{type(prior).__name__}("{name}", *d.{own})')
        self.stan["model"].append(f"{name} ~ {prior.stan_law.format(f'{own}[1]', f'{own}[2]')};")
        first = self.stan["parameters"] = self.stan["parameters"] or ["real<lower=0>;"]
        first[0] = f"{first[0][:-1]}{',' if ' ' in first[0] else ''} {name};"

    def call(self, formula: Formula, prefix: str, size: str, hypers: list[str]) -> tuple[str, str]:
        """A function of its constants and some hyperparameters, in PyMC and in Stan."""
        name, constants = formula
        self.functions[name] = None
        for key, value in constants.items():
            self.given(prefix + key, value, f"vector[{size}]" if np.ndim(value) else "real")
        names = [prefix + key for key in constants]
        own = [f"d.{key}" for key in names]
        return f"{name}({', '.join(own + hypers)})", f"{name}({', '.join(names + hypers)})"

    def coefficients(
        self,
        name: str,
        sd: tuple[str, str],
        precision: Array,
        shape: dict[str, str],
        mean: str = "",
    ) -> None:
        """Normal ones. `shape` maps Stan's sizes to PyMC's dimensions: a group's, if any, is first."""
        (pymc_sd, stan_sd), sizes = sd, ", ".join(shape)
        kind, unit = ("matrix", "group_unit") if len(shape) > 1 else ("vector", "unit")
        known = re.sub("(coef|raw)$", "", name.replace("beta", "beta_")) + "precision"
        self.given(known, precision, f"{kind}[{sizes}]")
        self.functions |= dict.fromkeys(["coefficients", unit])
        if "(" in pymc_sd:
            self.pymc.append(f"sd = {pymc_sd}")
            pymc_sd = "sd"
        rest, offset = (f", d.{mean}", f"offset={mean}, ") if mean else ("", "")
        start = f"{name} = coefficients("
        self.pymc.append(call(start, f'"{name}"', pymc_sd, f"d.{known}", _dims(shape) + rest))
        gap = "\n    " if len(stan_sd + sizes + known + name) > 62 else " "
        scaling = f"{offset}multiplier={unit}({stan_sd},{gap}{known})"
        self.stan["parameters"].append(f"{kind}<{scaling}>[{sizes}] {name};")
        if len(shape) > 1:
            each = f"rep_matrix({stan_sd}', {next(iter(shape))})"
            self.stan["model"].append(f"to_vector({name}) ~ normal(0, to_vector(\n    {each}));")
        else:
            self.stan["model"].append(f"{name} ~ normal({mean or 0}, {stan_sd});")

    def mixed(self, p: str, sd: tuple[str, str], precision: Array, mixing: Array) -> None:
        """Coefficients that are a lower triangular matrix times normal ones."""
        self.given(f"{p}precision", precision, f"vector[{p}K]")
        self.given(f"{p}mixing", mixing, f"matrix[{p}K, {p}K]")
        self.functions |= dict.fromkeys(["mixed", "unit"])
        arguments = f'"{p}coef"', "sd", f"d.{p}mixing", f"d.{p}precision", f'"{p}basis"'
        self.pymc += [f"sd = {sd[0]}", call(f"{p}coef = mixed(", *arguments)]
        gap = "\n    " if p else " "
        self.stan["parameters"].append(
            f"vector<multiplier=unit({sd[1]},{gap}{p}precision)>[{p}K] {p}coef;"
        )
        self.stan["model"].append(
            f"mdivide_left_tri_low({p}mixing, {p}coef){gap}~ normal(0, {sd[1]});"
        )

    def reflected(
        self, p: str, sd: tuple[str, str], precision: Array, shape: dict[str, str], mirror: Array
    ) -> None:
        """Groups' normal coefficients, as a reflection across the groups of others like them."""
        kind, sizes = "matrix" if len(shape) > 1 else "vector", ", ".join(shape)
        self.given(f"{p}R", mirror.shape[1], "int<lower=1>")
        self.given(f"{p}mirror", mirror, f"matrix[{p}G, {p}R]")
        self.coefficients(f"{p}raw", sd, precision, shape)
        self.functions["reflect"] = None
        arguments = f'"{p}coef"', f"{p}raw", f"d.{p}mirror", _dims(shape)
        self.pymc.append(call(f"{p}coef = reflect(", *arguments))
        self.stan["transformed parameters"].append(
            f"// This reflection keeps the prior, and gives the groups' mean an axis, which helps NUTS.\n"
            f"{kind}[{sizes}] {p}coef = {p}raw - {p}mirror * ({p}mirror' * {p}raw);"
        )

    def observed(
        self, name: str, law: str, arguments: str, counts: bool = False, draw: str = ""
    ) -> None:
        """Stan's new observations, and pointwise log likelihood. PyMC finds those itself."""
        draw, kind = draw or f"{law}_rng({arguments.format(i='')})", "lpmf" if counts else "lpdf"
        self.stan["generated quantities"] += [
            f"array[N] {'int' if counts else 'real'} {name}_rep = {draw};",
            "vector[N] log_lik;",
            f"for (i in 1:N) log_lik[i] = {law}_{kind}({name}[i] | {arguments.format(i='[i]')});",
        ]

    def curve(self, pymc: list[str], stan: list[str]) -> None:
        """f on the grid, as a sum."""
        self.pymc.append(total('pm.Deterministic("f", ', pymc, ', dims="x")'))
        self.stan["generated quantities"].insert(0, total("vector[M] f = ", stan, ";"))

    @property
    def heading(self) -> list[str]:
        return [self.title, *_indented(self.equations, 4)]

    @property
    def pymc_model(self) -> str:
        """Code that makes `model` from `d` and `coords`."""
        source = Path(__file__).with_name("functions.py").read_text(encoding="utf-8")
        used = [text for name in self.functions for text in _definition(name, source, "\n\n\n")]
        block = ["with pm.Model(coords=coords) as model:", *_indented(self.pymc, 4)]
        return "\n\n\n".join([*used, "\n".join(block)])

    @property
    def python(self) -> str:
        model = self.pymc_model
        math = "import math\n" if " math." in model else ""
        tensor = "import pytensor.tensor as pt\n" if "pt." in model else ""
        return PYTHON.format(heading="\n".join(self.heading), math=math, tensor=tensor, model=model)

    @property
    def stan_code(self) -> str:
        source = stan_source("functions/smooth.stan")
        blocks = self.stan | {
            "functions": [t for name in self.functions for t in _definition(name, source, "\n\n")],
            "data": [_declaration(kind, names) for kind, names in self.declared.items()],
        }
        lines = [f"// {line}".rstrip() for line in self.heading]
        for name, own in blocks.items():
            lines += [f"{name} {{", *_indented(own, 2), "}"] if own else []
        return "\n".join(lines) + "\n" + STAN_ENDING


def _declaration(kind: str, names: list[str]) -> str:
    return textwrap.fill(f"{kind} {', '.join(names)};", WIDTH - 2, subsequent_indent="    ")
