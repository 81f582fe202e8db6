"""The PyMC engine."""

import inspect
import logging
import time
import warnings
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array, batches
from ..models.base import Model
from .run import Request, Run, require

_STATS = {
    "diverging": "diverging",
    "lp": "logp",
    "energy": "energy",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}  # PyMC's name: nutpie's


def sample(model: Model, request: Request) -> Run:
    require("pymc", "pymc")
    began = time.perf_counter()
    program = model.to_pymc(request.form, fixed=request.fixed, curve=False)
    wanted = [*request.start, *model.structure.variables(request.form)]
    variables: dict[str, Array] = {}
    stats: dict[str, Array] = {}
    seconds, mode = 0.0, model.structure.pymc_mode
    if program.free_RVs:
        names = [name for name in wanted if name in program.named_vars]
        variables, stats, seconds = _SAMPLERS[request.sampler](program, names, request, mode)
    if request.form == "marginal":
        full = model.to_pymc(request.form, fixed=request.fixed, curve=True)
        drawn, extra = _conditional(full, variables, wanted[len(request.start) :], request, mode)
        variables, seconds = variables | drawn, seconds + extra
    return Run(variables, stats, time.perf_counter() - began - seconds, seconds)


def _unpack(idata: Any, names: list[str]) -> tuple[dict[str, Array], dict[str, Array]]:
    groups = _arviz.groups(idata)
    found = groups["sample_stats"]
    stats = {own: found[own if own in found else other].values for own, other in _STATS.items()}
    return {name: groups["posterior"][name].values for name in names}, stats


def _nuts(
    program: Any, names: list[str], request: Request, mode: str | None
) -> tuple[dict, dict, float]:
    import pymc as pm

    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)  # a Fit reports its own diagnostics
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
            warnings.filterwarnings("ignore", ".*is an experimental feature")
            idata = pm.sample(
                request.draws,
                tune=request.tune,
                chains=request.chains,
                cores=request.cores,
                model=program,
                nuts_sampler="pymc",
                # Hyperparameters alone are few and strongly correlated.
                init="adapt_full" if request.form == "marginal" else "adapt_diag",
                initvals=request.starts(),
                target_accept=request.target_accept,
                random_seed=request.seed,
                var_names=names,
                progressbar=request.progress,
                compile_kwargs={"mode": mode} if mode else None,
                compute_convergence_checks=False,
            )
    finally:
        logger.setLevel(level)
    variables, stats = _unpack(idata, names)
    if stats["lp"].shape != (request.chains, request.draws):
        raise KeyboardInterrupt  # PyMC swallows it, and returns what it has
    return variables, stats, _arviz.groups(idata)["posterior"].attrs["sampling_time"]


def _nutpie(
    program: Any, names: list[str], request: Request, mode: str | None
) -> tuple[dict, dict, float]:
    nutpie = require("nutpie", "nutpie")
    compiled = nutpie.compile_pymc_model(program, initial_points=request.start, var_names=names)
    newer = "adaptation" in inspect.signature(nutpie.sample).parameters
    low_rank = {"adaptation": "low_rank"} if newer else {"low_rank_modified_mass_matrix": True}
    began = time.perf_counter()
    idata = nutpie.sample(
        compiled,
        draws=request.draws,
        tune=request.tune,
        chains=request.chains,
        cores=request.cores,
        seed=request.seed,
        target_accept=request.target_accept,
        **(low_rank if request.form == "marginal" else {}),
        save_warmup=False,
        progress_bar=request.progress,
    )
    return *_unpack(idata, names), time.perf_counter() - began


_SAMPLERS = {"nuts": _nuts, "nutpie": _nutpie}


def _conditional(
    program: Any, hypers: dict[str, Array], names: list[str], request: Request, mode: str | None
) -> tuple[dict[str, Array], float]:
    """Draw what the marginal form integrated out, once for each draw of the hyperparameters."""
    import pymc as pm

    inputs, outputs = ([program[name] for name in group] for group in (hypers, names))
    function = pm.compile(
        inputs, outputs, random_seed=request.seed + 1, on_unused_input="ignore", mode=mode
    )
    shape, began = (request.chains, request.draws), time.perf_counter()
    rows = [
        function(*(values.flat[k] for values in hypers.values()))
        for part in batches(request.chains * request.draws, 100, "curves" * request.progress)
        for k in range(part.start, part.stop)
    ]
    drawn = {name: np.array(column) for name, column in zip(names, zip(*rows))}
    shaped = {name: values.reshape(*shape, *values.shape[1:]) for name, values in drawn.items()}
    return shaped, time.perf_counter() - began
