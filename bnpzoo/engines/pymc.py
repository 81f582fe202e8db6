"""The PyMC engine."""

import inspect
import logging
import multiprocessing
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array, counted
from ..programs.base import Program
from . import approximations
from .run import Request, Run, clock, double_precision, require

_STATS = {
    "diverging": "diverging",
    "lp": "logp",
    "energy": "energy",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size_bar",  # PyMC's own step_size is the last one tried in warm-up
    "acceptance_rate": "mean_tree_accept",
}  # ArviZ's name: the one to prefer, where a sampler has it


def sample(program: Program, request: Request) -> Run:
    require("pymc", "pymc")
    with double_precision():
        return _sample(program, request)


def _sample(program: Program, request: Request) -> Run:
    began, model = clock(), program.to_pymc()
    names = {program.alias(name): name for name in request.start}
    request = replace(request, start=dict(zip(names, request.start.values())))
    variables: dict[str, Array] = {}
    stats: dict[str, Array] = {}
    seconds, mode = np.zeros(2), program.pymc_mode
    if model.free_RVs:
        kept = [name for name in (*names, *program.variables) if name in model.named_vars]
        variables, stats, seconds = _SAMPLERS[request.sampler](model, kept, request, mode)
    if request.form == "marginal":
        full = program.to_pymc_conditional()
        drawn, extra = _conditional(full, variables, list(program.variables), request, mode)
        variables, seconds = variables | drawn, seconds + extra
    variables = {names.get(name, name): values for name, values in variables.items()}
    return Run(variables, stats, clock() - began - seconds, seconds)


def _unpack(idata: Any, names: list[str], request: Request) -> tuple[dict, dict]:
    groups = _arviz.groups(idata)
    found = groups.get("sample_stats", {})
    stats = {
        own: found[other if other in found else own].values
        for own, other in _STATS.items()
        if own in found or other in found
    }
    # Both samplers swallow Ctrl-C, and return what they have: fewer draws, or gaps.
    if (
        np.shape(stats.get("lp", ())) != (request.chains, request.draws)
        or np.isnan(stats["lp"]).any()
    ):
        raise KeyboardInterrupt
    return {name: groups["posterior"][name].values for name in names}, stats


@contextmanager
def _interruptible() -> Iterator[None]:
    """PyMC swallows Ctrl-C, and during warm-up then fails for want of draws. Raise it again."""
    handler, interrupts = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # no KeyboardInterrupt can come
        return

    def note(number: int, frame: Any) -> None:
        try:
            handler(number, frame)
        except KeyboardInterrupt:
            interrupts.append(number)
            raise

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupts:
            raise KeyboardInterrupt from None


def _nuts(
    program: Any, names: list[str], request: Request, mode: str | None
) -> tuple[dict, dict, Array]:
    import pymc as pm

    began: list[Array] = []

    def note_first_draw(**_: Any) -> None:  # all that comes before it is compilation
        if not began:
            began.append(clock())

    logger = logging.getLogger("pymc")
    level, others = logger.level, set(multiprocessing.active_children())
    logger.setLevel(logging.ERROR)  # a Fit reports its own diagnostics
    try:
        with _interruptible(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
            warnings.filterwarnings("ignore", ".*is an experimental feature")
            idata = pm.sample(
                request.draws,
                tune=request.tune,
                chains=request.chains,
                # A daemon, such as a Dask worker, may start no processes. The draws are the same.
                cores=1 if multiprocessing.current_process().daemon else request.cores,
                # Python 3.14's default would run a script with no `__main__` guard again.
                mp_ctx="fork" if sys.platform == "linux" else None,
                model=program,
                nuts_sampler="pymc",
                init="adapt_full" if request.dense else "adapt_diag",
                initvals=request.starts(),
                target_accept=request.target_accept,
                random_seed=request.seed,
                var_names=names,
                progressbar=request.progress,
                compile_kwargs={"mode": mode} if mode else None,
                compute_convergence_checks=False,
                callback=note_first_draw,
            )
    except KeyboardInterrupt:
        # PyMC leaves its chains behind if Ctrl-C comes while it is starting them.
        for chain in set(multiprocessing.active_children()) - others:
            if chain.name.startswith("worker_chain"):
                chain.kill()
                chain.join()
        raise
    finally:
        logger.setLevel(level)
    return *_unpack(idata, names, request), clock() - began[0]


def _nutpie(
    program: Any, names: list[str], request: Request, mode: str | None
) -> tuple[dict, dict, Array]:
    nutpie = require("nutpie", "nutpie")
    compiled = nutpie.compile_pymc_model(program, initial_points=request.start, var_names=names)
    newer = "adaptation" in inspect.signature(nutpie.sample).parameters
    low_rank = {"adaptation": "low_rank"} if newer else {"low_rank_modified_mass_matrix": True}
    began = clock()
    idata = nutpie.sample(
        compiled,
        draws=request.draws,
        tune=request.tune,
        chains=request.chains,
        cores=request.cores,
        seed=request.seed,
        target_accept=request.target_accept,
        **(low_rank if request.dense else {}),
        save_warmup=False,
        progress_bar=request.progress,
    )
    return *_unpack(idata, names, request), clock() - began


def _jax_nuts(
    program: Any, names: list[str], request: Request, mode: str | None
) -> tuple[dict, dict, Array]:
    """JAX compiles as it starts to sample, so the time includes that."""
    require(request.sampler, "jax")
    from pymc.sampling.jax import sample_jax_nuts

    began = clock()
    idata = sample_jax_nuts(
        request.draws,
        tune=request.tune,
        chains=request.chains,
        target_accept=request.target_accept,
        random_seed=request.seed,
        initvals=request.starts(),
        model=program,
        var_names=names,
        progressbar=request.progress and request.sampler == "numpyro",
        chain_method="vectorized" if request.sampler == "blackjax" else "sequential",
        compute_convergence_checks=False,
        nuts_sampler=request.sampler,
    )
    return *_unpack(idata, names, request), clock() - began


_SAMPLERS = {
    "numpyro": _jax_nuts,
    "blackjax": _jax_nuts,
    "nuts": _nuts,
    "nutpie": _nutpie,
    "advi": approximations.pymc_advi,
    "fullrank_advi": approximations.pymc_advi,
}


def _conditional(
    program: Any, hypers: dict[str, Array], names: list[str], request: Request, mode: str | None
) -> tuple[dict[str, Array], Array]:
    """Draw what the marginal form integrated out, once for each draw of the hyperparameters."""
    import pymc as pm

    inputs, outputs = ([program[name] for name in group] for group in (hypers, names))
    function = pm.compile(
        inputs, outputs, random_seed=request.seed + 1, on_unused_input="ignore", mode=mode
    )
    function.trust_input = True  # checking the inputs would cost as much as a draw

    def draw(k: int) -> list[Array]:
        return function(*(np.asarray(values.flat[k]) for values in hypers.values()))

    draw(0)  # Numba compiles at the first call
    shape, began = (request.chains, request.draws), clock()
    task = "curves" if request.progress else ""
    rows = [draw(k) for k in counted(shape[0] * shape[1], 100, task)]
    drawn = {name: np.array(column) for name, column in zip(names, zip(*rows))}
    shaped = {name: values.reshape(*shape, *values.shape[1:]) for name, values in drawn.items()}
    return shaped, clock() - began
