"""The Stan engine."""

import logging
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ..programs.base import Program, StanProgram
from . import approximations, toolchain
from .run import Request, Run, clock, require

_STATS = {
    "diverging": "divergent__",
    "lp": "lp__",
    "energy": "energy__",
    "tree_depth": "treedepth__",
    "n_steps": "n_leapfrog__",
    "step_size": "stepsize__",
    "acceptance_rate": "accept_stat__",
}
_RENAMED = {"terms": "n_terms"}
DIGITS = 17  # CmdStan's default of 8 would blur a curve that sits at a large level


@contextmanager
def compiled(program: StanProgram) -> Iterator[Any]:
    """A `cmdstanpy.CmdStanModel`, kept quiet because a Fit reports its own diagnostics."""
    cmdstanpy = require("cmdstanpy", "stan")
    executable = toolchain.build(program.code)
    logger: logging.Logger = cmdstanpy.utils.get_logger()
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield cmdstanpy.CmdStanModel(exe_file=executable)
    finally:
        logger.setLevel(level)


def _interruptible(call: Callable[[], Any], folder: str) -> Any:
    """After Ctrl-C, CmdStanPy waits for its chains, and even starts those that were queued."""
    import psutil

    with futures.ThreadPoolExecutor(1) as thread:
        future = thread.submit(call)
        try:
            while not futures.wait([future], 0.5).done:  # on Windows, only a timed wait wakes
                pass
        finally:
            while not future.done():
                for child in psutil.Process().children():
                    with suppress(psutil.Error):
                        if any(folder in word for word in child.cmdline()):
                            child.kill()
                futures.wait([future], 0.05)
    return future.result()


def _nuts(stan: Any, request: Request, common: dict[str, Any], inits: list, idle: bool) -> Any:
    options = {
        "iter_warmup": request.tune,
        "adapt_delta": request.target_accept,
        "metric": "dense_e" if request.dense else "diag_e",
        "inits": inits,
    }
    return stan.sample(
        chains=request.chains,
        parallel_chains=request.cores,
        iter_sampling=request.draws,
        show_progress=request.progress,
        **common,
        **({"fixed_param": True, "iter_warmup": 0, "adapt_engaged": False} if idle else options),
    )


def sample(program: Program, request: Request) -> Run:
    began, stats, text = clock(), {}, program.to_stan()
    idle = request.form == "marginal" and not request.start  # only generated quantities are left
    with compiled(text) as stan, toolchain.scratch() as folder:
        built = clock()
        common = dict(data=text.data, seed=request.seed, sig_figs=DIGITS, output_dir=folder)
        if idle or request.sampler == "nuts":
            inits = list(map(program.stan_start, request.starts()))
            result = _interruptible(partial(_nuts, stan, request, common, inits, idle), folder)
            variable, method = result.stan_variable, result.method_variables()
            stats = {own: method[other].T for own, other in _STATS.items() if not idle}
        else:
            run = partial(
                approximations.in_stan, stan, request, common, program.stan_start(request.start)
            )
            variable = _interruptible(run, folder)

        def read(name: str) -> Any:
            values = variable(_RENAMED.get(name, name))
            return values.reshape(request.chains, request.draws, *values.shape[1:])

        places = {name: program.stan_place(name) for name in request.start}
        variables = {name: read(own)[index] for name, (own, index) in places.items()}
        variables |= {name: read(name) for name in program.variables}
    return Run(variables, stats, built - began, clock() - built)
