"""The Stan engine."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..models.base import Model, StanProgram
from . import toolchain
from .run import Request, Run, require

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


def sample(model: Model, request: Request) -> Run:
    began = time.perf_counter()
    program = model.to_stan(request.form, fixed=request.fixed)
    idle = request.form == "marginal" and not request.start  # only generated quantities are left
    options = {
        "iter_warmup": request.tune,
        "adapt_delta": request.target_accept,
        # Hyperparameters alone are few and strongly correlated.
        "metric": "dense_e" if request.form == "marginal" else "diag_e",
        "inits": [{"log_free": np.log(list(start.values()))} for start in request.starts()],
    }
    with compiled(program) as stan, tempfile.TemporaryDirectory() as folder:
        built = time.perf_counter()
        result = stan.sample(
            program.data,
            chains=request.chains,
            parallel_chains=request.cores,
            iter_sampling=request.draws,
            seed=request.seed,
            sig_figs=DIGITS,
            output_dir=folder,
            show_progress=request.progress,
            **(
                {"fixed_param": True, "iter_warmup": 0, "adapt_engaged": False} if idle else options
            ),
        )

        def read(name: str) -> Any:
            values = result.stan_variable(_RENAMED.get(name, name))
            return values.reshape(request.chains, request.draws, *values.shape[1:])

        names, theta = [h.name for h in model.hypers() if not h.choices], read("theta")
        variables = {name: theta[..., names.index(name)] for name in request.start}
        variables |= {name: read(name) for name in model.structure.variables(request.form)}
        method = result.method_variables()
    stats = {} if idle else {own: method[other].T for own, other in _STATS.items()}
    return Run(variables, stats, built - began, time.perf_counter() - built)
