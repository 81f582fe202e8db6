"""`compare_samplers`: one model through many samplers, each timed and held to the exact answer."""

import logging
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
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
from . import journal, runner
from .comparison import ERRORS, MIXING, TIMES, Comparison, summarise, tasks
from .examples import model_of
from .processes import Pool
from .scoring import Judge, Score
from .target import Target

USUAL = ("stan:nuts", "pymc:nuts", "pymc:nutpie", "stan:advi", "stan:pathfinder", "stan:laplace")
_SHORT = {"stan": "stan:nuts", "pymc": "pymc:nuts", "nutpie": "pymc:nutpie"}
_OWN = "own:"
OwnSampler = Callable[[Target, int, int, int], Any]


def _prepare(model: Model, sampler: str, form: str) -> Array:
    """Import, and build a Stan program, before the timeout starts. Returns the build's time."""
    warnings.simplefilter("ignore")  # the table says what went wrong
    logging.disable(logging.WARNING)
    _arviz.container({})  # imports ArviZ
    if sampler.startswith(("pymc", _OWN)):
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


def _sample(
    model: Model, sampler: OwnSampler, form: str, options: dict[str, Any]
) -> tuple[Array, dict]:
    """As `_fit`, for the user's own sampler."""
    began, target = clock(), Target(model, form)
    target.logp_and_grad(np.zeros(target.dim))  # Numba compiles at the first call
    built, shape = clock(), (options["chains"], options["draws"], target.dim)
    z = np.asarray(sampler(target, shape[1], shape[0], options["seed"]), dtype=float)
    costs = Run({}, {}, built - began, clock() - built).costs
    if z.shape != shape:
        raise ValueError(f"it returned shape {z.shape}, not (chains, draws, dim) = {shape}")
    mixing = _arviz.mixing([z], 0)
    return z, costs | mixing._asdict() | {"divergences": None, "warnings": mixing.complaints()}


@dataclass
class _Trial:
    model: Model
    options: dict[str, Any]
    timeout: float
    own: dict[str, OwnSampler]
    pool: Pool = field(default_factory=Pool)
    judges: dict[bool, Judge] = field(default_factory=dict)  # by whether the form is plain
    targets: dict[str, Target] = field(default_factory=dict)

    def _score(self, sampler: str, form: str, draws: Any) -> Score:
        if sampler in self.own:
            if form not in self.targets:
                self.targets[form] = Target(self.model, form)
            return self.targets[form].score(draws)
        return self.judges[form == "plain"].score(_arviz.container(draws))

    def __call__(self, sampler: str, form: str, repeat: int = 0) -> dict[str, Any]:
        if (form == "plain") not in self.judges and sampler not in self.own:
            self.judges[form == "plain"] = Judge(self.model, self.options["method"], form)
        options, row = self.options.copy(), dict[str, Any]()
        if repeat:
            options["seed"] = int(runner.generator(options["seed"], repeat).integers(2**31))
        work, named = (_sample, self.own[sampler]) if sampler in self.own else (_fit, sampler)
        try:
            built = self.pool.call(_prepare, self.model, sampler, form)
            draws, found = self.pool.call(
                work, self.model, named, form, options, timeout=self.timeout
            )
            # An approximation's draws are independent, so their mixing would only flatter it.
            chained = sampler in self.own or sampler.partition(":")[2] not in ("", *APPROXIMATIONS)
            row = {name: found.get(name) for name in TIMES + (MIXING if chained else ())}
            row["compile_seconds"] += built[0]
            row["compile_cpu_seconds"] += built[1]
            score = self._score(sampler, form, draws)
        except InterruptedError:
            raise
        except TimeoutError as error:
            return {"verdict": "timed out", "note": str(error)}
        except Exception as error:
            return row | {"verdict": "failed", "note": runner.cause(error)}
        verdict = score.verdict if score.verdict in ("passed", "wrong") else "unmixed"
        row |= {name: getattr(score, name) for name in ERRORS}
        worst = score.table.loc[score.table["z"].abs().idxmax()]
        return row | {
            "verdict": verdict if chained or score.passed else "wrong",
            "worst": f"{worst['statistic']} of {worst['quantity']}",
            "worst_z": abs(worst["z"]),
            "worst_error": worst["error"],
            "reference": score.reference,
            "note": "; ".join(found["warnings"]) if chained else "",
        }


def _samplers(model: Model, given: Any) -> tuple[list[str], dict[str, OwnSampler]]:
    """Each as "engine:algorithm", or as an engine that does not sample; and the user's own."""
    direct = [e for e in TABLE[model.entry].engines if not SAMPLERS[e] and e != "exact"]
    if given is None:
        return [*USUAL, *direct], {}
    known = [f"{engine}:{name}" for engine, names in SAMPLERS.items() for name in names] + direct
    names, own = list[str](), dict[str, OwnSampler]()
    for sampler in runner.listed("samplers", given):
        if callable(sampler):
            name = _OWN + getattr(sampler, "__name__", "sampler")
            names.append(f"{name} {len(own) + 1}" if name in own else name)
            own[names[-1]] = sampler
        else:
            names.append(one_of("sampler", _SHORT.get(sampler, sampler), known))
    return list(dict.fromkeys(names)), own


def compare_samplers(
    model: Model | str,
    samplers: str | OwnSampler | Sequence[str | OwnSampler] | None = None,
    parameterizations: str | Sequence[str] | None = None,
    *,
    method: str = "hb",
    draws: int = 1000,
    chains: int = 4,
    tune: int = 1000,
    target_accept: float | None = None,
    repeats: int = 1,
    seed: int = 0,
    timeout: float = 600,
    path: runner.Path = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> Comparison:
    """Fit a model, or an example by name, with each sampler in each of its parameterisations.

    A sampler is "engine:algorithm", or an approximate engine such as "laplace". The default is NUTS
    three ways; Stan's ADVI, Pathfinder and Laplace; and the model's own approximate engines. Your own
    is a function of (target, draws, chains, seed) that returns points as (chain, draw, dim); see
    `target`. Each is run `repeats` times, with other seeds, which gives standard errors.

    Each row runs on one core, and is stopped after `timeout` seconds. Rows run one at a time unless
    `workers` or `client` is given, so that they do not slow each other. See `coverage_study` for
    those and `path`.
    """
    model = model_of(model)
    fast = [form for form in TABLE[model.entry].forms if form != "plain"]
    forms = fast if parameterizations is None else parameterizations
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
    names, own = _samplers(model, samplers)
    if own and method != "hb":
        raise ValueError('your own sampler gets the whole posterior, so it needs method="hb"')
    trial = _Trial(model, options, positive("timeout", timeout), own)
    settings = options | {
        "title": f"{model.entry}: {model.describe()[0]}",
        "model": journal.Fingerprint(model),
        "samplers": names,
        "parameterizations": forms,
        "timeout": trial.timeout,
        "target_accept": target_accept,
    }
    workers = 1 if workers is None and client is None else workers
    where = runner.Where(path, workers, client, progress)
    wanted = tasks(settings, whole("repeats", repeats, 1, 1000))
    with closing(trial.pool):
        results = runner.run("comparison", settings, trial, wanted, where)
    return summarise(settings, {task: results[task] for task in wanted})
