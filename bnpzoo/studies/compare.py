"""`compare_samplers`: one model through many samplers, each timed and held to the exact answer."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array
from ..data.inputs import check_level, one_of, positive, whole
from ..engines import toolchain
from ..engines.run import APPROXIMATIONS, Run, clock, require
from ..models.base import Model
from ..planning.support import SAMPLERS, TABLE, choose
from ..posterior.fitting import fit
from ..sets import plots
from . import journal, runner
from .crosscheck import LEVEL
from .examples import model_of
from .processes import Pool
from .scoring import Judge

USUAL = ("stan:nuts", "pymc:nuts", "pymc:nutpie", "stan:advi", "stan:pathfinder", "stan:laplace")
_SHORT = {"stan": "stan:nuts", "pymc": "pymc:nuts", "nutpie": "pymc:nutpie"}
_SHOWN = {  # column: its heading and format in the printed table
    "compile_cpu_seconds": ("compile s", ".1f"),
    "sample_cpu_seconds": ("sample s", ".1f"),
    "ess_bulk_per_second": ("bulk ESS/s", ".3g"),
    "ess_tail_per_second": ("tail ESS/s", ".3g"),
    "ess_bulk_per_gradient": ("bulk/grad", ".2g"),
    "ess_tail_per_gradient": ("tail/grad", ".2g"),
    "r_hat": ("R-hat", ".2f"),
    "divergences": ("div", ".0f"),
    "mean_error": ("mean error", ".2f"),
    "sd_ratio": ("sd ratio", ".2f"),
    "ball_mass": ("ball", ".3f"),
    "band_mass": ("band", ".3f"),
}
_MIXING = ("ess_bulk", "ess_tail", "r_hat", "divergences", "gradients")
_TIMES = ("compile_seconds", "sample_seconds", "compile_cpu_seconds", "sample_cpu_seconds")
_ERRORS = ("mean_error", "sd_ratio", "ball_mass", "band_mass")


def _prepare(model: Model, sampler: str, form: str) -> Array:
    """Import, and build a Stan program, before the timeout starts. Returns the build's time."""
    warnings.simplefilter("ignore")  # the table says what went wrong
    logging.disable(logging.WARNING)
    _arviz.container({})  # imports ArviZ
    if sampler.startswith("pymc"):
        require("pymc", "pymc")
    if not sampler.startswith("stan"):
        return np.zeros(2)
    require("cmdstanpy", "stan")
    began = clock()
    toolchain.build(model.to_stan(form).code)
    return clock() - began


def _fit(model: Model, sampler: str, form: str, options: dict[str, Any]) -> tuple[dict, dict]:
    """Runs in a process of its own, so that it can be stopped, and can crash."""
    engine, _, algorithm = sampler.partition(":")
    if algorithm:
        options = options | {"sampler": algorithm, "parameterization": form}
    began = clock()
    result = fit(model, engine=engine, cores=1, progress=False, **options)
    groups = _arviz.groups(result.idata)  # an engine that does not sample makes its draws here
    times = Run({}, {}, np.zeros(2), clock() - began).costs
    return groups, times | result.diagnostics


@dataclass
class _Trial:
    model: Model
    options: dict[str, Any]
    timeout: float
    pool: Pool = field(default_factory=Pool)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.model, self.options["method"])

    def __call__(self, sampler: str, form: str) -> dict[str, Any]:
        judge, row = self.judge, dict[str, Any]()
        try:
            built = self.pool.call(_prepare, self.model, sampler, form)
            groups, found = self.pool.call(
                _fit, self.model, sampler, form, self.options, timeout=self.timeout
            )
            # An approximation's draws are independent, so their mixing would only flatter it.
            chained = sampler.partition(":")[2] not in ("", *APPROXIMATIONS)
            row = {name: found.get(name) for name in _TIMES + _MIXING * chained}
            row["compile_seconds"] += built[0]
            row["compile_cpu_seconds"] += built[1]
            score = judge.score(_arviz.container(groups))
        except InterruptedError:
            raise
        except TimeoutError as error:
            return {"verdict": "timed out", "note": str(error)}
        except Exception as error:
            return row | {"verdict": "failed", "note": runner.cause(error)}
        verdict = score.verdict if score.verdict in ("passed", "wrong") else "unmixed"
        row |= {name: getattr(score, name) for name in _ERRORS}
        return row | {
            "verdict": verdict if chained or score.passed else "wrong",
            "worst_z": score.table["z"].abs().max(),
            "reference": score.reference,
            "note": "; ".join(found["warnings"]) if chained else "",
        }


@dataclass(repr=False)
class Comparison:
    """`table` is a pandas DataFrame, with a row for each sampler and parameterisation."""

    table: Any
    title: str

    @property
    def heading(self) -> str:
        references = self.table["reference"].dropna()
        return self.title + (f", against {references.iloc[0]}" if len(references) else "")

    def shown(self) -> Any:
        """The main columns, rounded, as text."""
        text = {
            heading: [
                format(float(f"{v:.4g}"), style) if np.isfinite(v) else "" for v in self.table[name]
            ]
            for name, (heading, style) in _SHOWN.items()
        }
        for heading in "bulk ESS/s", "tail ESS/s":
            text[heading] = [f"{float(cell):g}" if cell else "" for cell in text[heading]]
        return self.table[["sampler", "parameterization", "verdict"]].assign(**text)

    def __repr__(self) -> str:
        stopped = self.table[self.table["verdict"].isin(["failed", "timed out"])]
        return "\n".join(
            [
                self.heading,
                self.shown().to_string(index=False),
                f'Times are CPU seconds. "ball" and "band" are true masses of {LEVEL:.0%} sets.',
                *(f"{_label(row)}: {row.note}" for row in stopped.itertuples()),
            ]
        )

    def plot(self, figure: Any = None) -> Any:
        """For each row: its time, its effective draws a second, and its sets' true masses."""
        table, rows = self.table, np.arange(len(self.table))
        figure = plots.figure(figure, (11, 1.8 + 0.27 * len(rows)))
        figure.suptitle(self.heading, parse_math=False, fontsize="medium")
        colours = np.where(table["verdict"] == "passed", plots.BLUE, plots.RED)
        panels = {
            "CPU seconds": {"compile": "compile_cpu_seconds", "sample": "sample_cpu_seconds"},
            "least ESS per second": {"tail": "ess_tail_per_second", "bulk": "ess_bulk_per_second"},
            f'true mass of the "{LEVEL:.0%}" set': {"ball": "ball_mass", "band": "band_mass"},
        }
        axes = figure.subplots(1, 3, sharey=True)
        for ax, (label, columns) in zip(axes, panels.items()):
            plots.axes(ax, (label, "")).grid(axis="y", color="0.92")
            ax.set_axisbelow(True)
            for marker, (name, column) in zip("|o", columns.items()):
                ax.scatter(
                    table[column], rows, s=90 if marker == "|" else 25, c=colours, marker=marker
                )
                ax.scatter([], [], color=plots.GREY, marker=marker, label=name)
            ax.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
            if ax is not axes[2] and (table[list(columns.values())] > 0).any(axis=None):
                ax.set_xscale("log")
                ax.set_xlim(np.multiply(ax.get_xlim(), [1 / 3.2, 3.2]))  # to reach a power of ten
                ax.xaxis.set_minor_formatter("")
        axes[2].axvline(LEVEL, color=plots.GREY, ls="--", lw=1)
        axes[2].set_xlim(-0.03, 1.03)
        axes[0].set_yticks(rows, [f"{_label(row)}: {row.verdict}" for row in table.itertuples()])
        axes[0].set_ylim(len(rows) - 0.5, -0.5)
        for label, colour in zip(axes[0].get_yticklabels(), colours):
            label.set_color(colour)
        return figure


def _label(row: Any) -> str:
    return f"{row.sampler}, {row.parameterization}".removesuffix(", ")


def _tasks(settings: dict[str, Any]) -> list[journal.Task]:
    """An engine that does not sample has no parameterisation, and so one row."""
    names, forms = settings["samplers"], settings["parameterizations"]
    sampled = [(name, form) for form in forms for name in names if ":" in name]
    return sampled + [(name, "") for name in names if ":" not in name]


def _samplers(model: Model, given: Any) -> list[str]:
    """Each as "engine:algorithm", or as the name of an engine that does not sample."""
    direct = [e for e in TABLE[model.entry].engines if not SAMPLERS[e] and e != "exact"]
    if given is None:
        return [*USUAL, *direct]
    known = [f"{engine}:{name}" for engine, names in SAMPLERS.items() for name in names] + direct
    names = (_SHORT.get(name, name) for name in runner.listed("samplers", given))
    return list(dict.fromkeys(one_of("sampler", name, known) for name in names))


def summarise(settings: dict[str, Any], results: journal.Results) -> Comparison:
    import pandas as pd

    rows = [
        {"sampler": task[0], "parameterization": task[1]}
        | results.get(task, {"verdict": "not run"})
        for task in _tasks(settings)
    ]
    numeric = [*_TIMES, *_MIXING, *_ERRORS, "worst_z"]
    table = pd.DataFrame(rows).reindex(
        columns=["sampler", "parameterization", "verdict", *numeric, "reference", "note"]
    )
    table = table.astype(dict.fromkeys(numeric, float)).assign(
        note=[r.get("note", "") for r in rows]
    )
    for unit, cost in ("second", "sample_cpu_seconds"), ("gradient", "gradients"):
        for size in "ess_bulk", "ess_tail":
            table.insert(len(table.columns) - 2, f"{size}_per_{unit}", table[size] / table[cost])
    return Comparison(table, settings["title"])


def compare_samplers(
    model: Model | str,
    samplers: str | Sequence[str] | None = None,
    parameterizations: str | Sequence[str] | None = None,
    *,
    method: str = "hb",
    draws: int = 1000,
    chains: int = 4,
    tune: int = 1000,
    target_accept: float | None = None,
    seed: int = 0,
    timeout: float = 600,
    path: runner.Path = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> Comparison:
    """Fit a model, or an example by name, with each sampler in each of its parameterisations.

    A sampler is "engine:algorithm", or an approximate engine such as "laplace". The default is NUTS
    three ways; Stan's ADVI, Pathfinder and Laplace; and the model's own approximate engines.

    Each row runs on one core, and is stopped after `timeout` seconds. Rows run one at a time unless
    `workers` or `client` is given, so that they do not slow each other. See `coverage_study` for
    those and `path`.
    """
    model = model_of(model)
    forms = TABLE[model.entry].forms if parameterizations is None else parameterizations
    forms = [
        choose(model.entry, method, "pymc", f)[1] for f in runner.listed("parameterizations", forms)
    ]
    if target_accept is not None:
        check_level(target_accept, "target_accept")
    options = {
        "method": method,
        "chains": whole("chains", chains, 1),
        "draws": whole("draws", draws, -(-200 // chains)),  # a 95% set needs that many in all
        "tune": whole("tune", tune, 1),
        "seed": whole("seed", seed, 0),
    } | ({"target_accept": target_accept} if target_accept else {})
    trial = _Trial(model, options, positive("timeout", timeout))
    settings = options | {
        "title": f"{model.entry}: {model.describe()[0]}",
        "model": journal.Fingerprint(model),
        "samplers": _samplers(model, samplers),
        "parameterizations": forms,
        "timeout": trial.timeout,
        "target_accept": target_accept,
    }
    workers = 1 if workers is None and client is None else workers
    where = runner.Where(path, workers, client, progress)
    with closing(trial.pool):
        results = runner.run("comparison", settings, trial, _tasks(settings), where)
    return summarise(settings, results)
