"""`fit`: from a model, a method and an engine to a posterior."""

import os
import sys
import warnings
from importlib import import_module
from typing import Any

import numpy as np

from .. import _arviz
from ..data.inputs import check_level, whole
from ..engines.exact import Hyperposterior
from ..engines.run import APPROXIMATIONS, Request
from ..models.base import Model
from ..planning.support import choose, choose_sampler
from ..sets.field import SamplingWarning
from .draws import all_hypers, assemble
from .fits import Fit, MixtureFit, SampledFit


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def fit(
    model: Model,
    method: str = "hb",
    engine: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    *,
    parameterization: str | None = None,
    sampler: str | None = None,
    tune: int = 1000,
    target_accept: float | None = None,
    cores: int | None = None,
    progress: bool = True,
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
    _searched: Hyperposterior | None = None,
) -> Fit:
    """Fit a model.

    `method` "hb" integrates over the free hyperparameters; "eb" plugs in the global maximiser of
    the marginal likelihood. `engine` is "exact" (the default where it exists), "pymc" or "stan".
    `draws` is per chain. `log_likelihood` and `posterior_predictive` call `Fit.extend`. The
    other options after `seed` are for the sampling engines.
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"fit takes a model, such as GPRegression(x, y), not {type(model).__name__}"
        )
    engine, form = choose(model.entry, method, engine, parameterization)
    algorithm = choose_sampler(engine, sampler)
    shape = whole("chains", chains, 1), whole("draws", draws, 1)
    entropy = np.random.SeedSequence(None if seed is None else whole("seed", seed, 0))
    seed = int(entropy.generate_state(1)[0] >> 2)  # small enough for every sampler
    structure = model.structure_for(engine)
    hypers = structure.hypers
    if algorithm is None:
        reuse = _searched and _searched.structure is structure and _searched.method == method
        posterior = _searched if _searched and reuse else Hyperposterior(structure, hypers, method)
        found = posterior.means(), posterior.diagnostics()
        result = MixtureFit(model, method, engine, hypers, *found, seed, shape, *posterior.nodes)
        result.hyperposterior = posterior
        if structure.approximation:
            result.diagnostics["notes"] += structure.notes(result.typical, {})
        return _extended(result, log_likelihood, posterior_predictive)

    target_accept = structure.target_accept if target_accept is None else target_accept
    target_accept = check_level(target_accept, "target_accept")
    # A sampler is handed the likelihood's maximiser, to hold or to start from, and nothing else.
    maximum = Hyperposterior(structure, hypers, "eb" if method == "hb" else method)
    best = {
        name: value for name, value in maximum.means().items() if name in {h.name for h in hypers}
    }
    learned = [h for h in hypers if h.free and not h.choices and method == "hb"]
    request = Request(
        form=form,
        sampler=algorithm,
        fixed={} if method == "hb" else best,
        start={h.name: h.start(best[h.name]) for h in learned},
        draws=draws,
        chains=chains,
        tune=whole("tune", tune, 1),
        target_accept=target_accept,
        seed=seed,
        cores=min(chains, available_cores()) if cores is None else whole("cores", cores, 1),
        progress=progress,
    )
    notes = [] if method == "hb" else maximum.diagnostics()["notes"]
    return _extended(
        _sample(model, method, engine, request, notes), log_likelihood, posterior_predictive
    )


def _extended(result: Fit, log_likelihood: bool, posterior_predictive: bool) -> Fit:
    if log_likelihood or posterior_predictive:
        result.extend(log_likelihood, posterior_predictive)
    return result


def _sample(model: Model, method: str, engine: str, request: Request, notes: list[str]) -> Fit:
    run = import_module(f"..engines.{engine}", __package__).sample(model, request)
    hypers, shape = model.hypers(), (request.chains, request.draws)
    rows = {name: values.reshape(-1, *values.shape[2:]) for name, values in run.variables.items()}
    theta = all_hypers(hypers, rows | request.fixed, shape[0] * shape[1])
    mixing = _arviz.mixing(list(run.variables.values()), int(np.sum(run.stats.get("diverging", 0))))
    diagnostics: dict[str, Any] = mixing._asdict() | {
        "route": f"{request.sampler} in {request.form} form" if run.stats else "independent draws",
        "sampler": request.sampler,
        "parameterization": request.form,
        **run.costs,
        "warnings": mixing.complaints(),
        "notes": [*notes, *model.structure.notes(theta, rows), *mixing.complaints()],
    }
    if name := APPROXIMATIONS.get(request.sampler):
        caution = f"the draws come from {name}, an approximation; crosscheck(fit) tests it"
        diagnostics["route"] = f"{name} in {request.form} form"
        diagnostics["warnings"] += (caution,)
        diagnostics["notes"].append(caution)
    for complaint in diagnostics["warnings"]:
        warnings.warn(complaint, SamplingWarning, stacklevel=3)
    hyper = request.fixed or {h.name: float(theta[h.name].mean()) for h in hypers if h.free}
    hyper = {name: float(v.mean()) for name, v in model.structure.derived(theta).items()} | hyper
    result = SampledFit(model, method, engine, hypers, hyper, diagnostics, request.seed, shape)
    rng = np.random.default_rng([request.seed, 1])
    result.idata = assemble(result, theta, rows, run.stats, rng)
    return result
