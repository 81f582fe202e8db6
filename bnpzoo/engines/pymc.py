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
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array, counted
from ..models.base import Model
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


def sample(model: Model, request: Request) -> Run:
    require("pymc", "pymc")
    with double_precision():
        return _sample(model, request)


def _sample(model: Model, request: Request) -> Run:
    began = clock()
    program = model.to_pymc(request.form, fixed=request.fixed, curve=False)
    wanted = [*request.start, *model.program.variables(request.form)]
    variables: dict[str, Array] = {}
    stats: dict[str, Array] = {}
    seconds, mode = np.zeros(2), model.program.pymc_mode
    if program.free_RVs:
        names = [name for name in wanted if name in program.named_vars]
        variables, stats, seconds = _SAMPLERS[request.sampler](program, names, request, mode)
    if request.form == "marginal":
        full = model.to_pymc(request.form, fixed=request.fixed, curve=True)
        drawn, extra = _conditional(full, variables, wanted[len(request.start) :], request, mode)
        variables, seconds = variables | drawn, seconds + extra
    return Run(variables, stats, clock() - began - seconds, seconds)


def _unpack(idata: Any, names: list[str], request: Request) -> tuple[dict, dict]:
    groups = _arviz.groups(idata)
    found = groups.get("sample_stats", {})
    stats = {
        own: found[other if other in found else own].values
        for own, other in _STATS.items()
        if found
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


_SAMPLERS = {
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
