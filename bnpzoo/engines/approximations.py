"""ADVI, Pathfinder and Laplace's method, as Stan and PyMC give them. None of them is exact."""

import json
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array
from .run import Request, clock

STEPS_PER_TUNE = 20  # ADVI's steps for each step of warm-up that NUTS would take
RATES = 0.05, 5e-4  # Adam's first and last; a constant rate either crawls or never settles


def in_stan(
    stan: Any, request: Request, common: dict[str, Any], inits: dict[str, Any]
) -> Callable[[str], Array]:
    """Run an approximation. Returns a function from a variable's name to its draws."""
    common = common | {"draws": request.chains * request.draws}
    try:
        if request.sampler == "pathfinder":
            each = max(1000, common["draws"])  # it resamples from its four paths' draws
            file = Path(common["output_dir"], "inits.json")  # it would split a path at a comma
            file.write_text(json.dumps(inits))
            return stan.pathfinder(inits=str(file), num_single_draws=each, **common).stan_variable
        if request.sampler == "laplace":
            folder = Path(common["output_dir"], "mode")  # else the two runs' file names can clash
            search = {"inits": inits, "seed": request.seed, "output_dir": folder}
            mode = stan.optimize(common["data"], jacobian=True, iter=20_000, sig_figs=17, **search)
            return stan.laplace_sample(mode=mode, **common).stan_variable
        result = stan.variational(
            algorithm="meanfield" if request.sampler == "advi" else "fullrank",
            inits=inits,
            iter=STEPS_PER_TUNE * request.tune,
            tol_rel_obj=1e-4,  # the default, 0.01, stops long before the optimum
            require_converged=False,
            **common,
        )
        return partial(result.stan_variable, mean=False)
    except RuntimeError as error:
        said = re.findall(r"(?:Exception: |Line search |Error |None of )[^(\n]*", str(error))
        cause = said[-1].replace("Exception: ", "") if said else str(error)[-300:]
        raise RuntimeError(f"Stan's {request.sampler} failed: {cause.strip()}") from None


def pymc_advi(
    program: Any, names: list[str], request: Request, mode: str | None
) -> tuple[dict, dict, Array]:
    import pymc as pm
    import pytensor

    steps, rate = STEPS_PER_TUNE * request.tune, pytensor.shared(RATES[0])
    began: list[Array] = []

    def slow_down(_: Any, __: Any, step: int) -> None:
        if not began:  # all that comes before the first step is compilation
            began.append(clock())
        if step % 100 == 0:
            rate.set_value(RATES[0] * (RATES[1] / RATES[0]) ** (step / steps))

    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        found = pm.fit(
            steps,
            request.sampler,
            model=program,
            random_seed=request.seed,
            start=request.start,
            obj_optimizer=pm.adam(learning_rate=rate),
            total_grad_norm_constraint=1e3,  # Adam is slow to forget one huge early gradient
            callbacks=[slow_down],
            progressbar=request.progress,
            compile_kwargs={"mode": mode} if mode else None,
        )
    finally:
        logger.setLevel(level)
    if len(found.hist) < steps:
        raise KeyboardInterrupt  # PyMC swallows it
    seconds = clock() - began[0]
    with program:
        idata = found.sample(request.chains * request.draws, random_seed=request.seed)
    posterior, shape = _arviz.groups(idata)["posterior"], (request.chains, request.draws)
    draws = {name: np.asarray(posterior[name])[0] for name in names}
    return {name: v.reshape(*shape, *v.shape[1:]) for name, v in draws.items()}, {}, seconds
