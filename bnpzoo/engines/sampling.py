"""What is done before and after either sampling engine runs."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .. import _arviz
from .._common import Array, Theta
from ..hyperpriors import all_hypers
from ..models.base import Model
from .exact import Hyperposterior
from .run import APPROXIMATIONS, Request, Settings, available_cores


class Sampled(NamedTuple):
    """`theta` and `variables` have a row for each draw."""

    theta: Theta
    variables: dict[str, Array]
    stats: dict[str, Array]
    hyper: dict[str, float]
    diagnostics: dict[str, Any]


def _request(model: Model, settings: Settings, best: dict[str, float]) -> Request:
    """A sampler is handed the likelihood's maximiser, to hold or to start from, and nothing else."""
    integrates, own = settings.method == "hb", settings
    learned = [h for h in model.hypers() if h.free and not h.choices and integrates]
    return Request(
        form=own.form,
        sampler=str(own.sampler),
        fixed={} if integrates else best,
        start={h.name: h.start(best[h.name]) for h in learned},
        draws=own.draws,
        chains=own.chains,
        tune=own.tune,
        target_accept=own.target_accept or model.program.target_accept,
        seed=own.seed,
        cores=own.cores or min(own.chains, available_cores()),
        progress=own.progress,
    )


def sample(model: Model, settings: Settings) -> Sampled:
    solver, hypers, method = model.solver, model.hypers(), settings.method
    maximum = Hyperposterior(solver, hypers, "eb" if method == "hb" else method)
    best = {h.name: value for h in hypers if (value := maximum.means().get(h.name)) is not None}
    request = _request(model, settings, best)
    run = import_module(f".{settings.engine}", __package__).sample(model, request)
    rows = {name: values.reshape(-1, *values.shape[2:]) for name, values in run.variables.items()}
    theta = all_hypers(hypers, rows | request.fixed, request.chains * request.draws)
    mixing = _arviz.mixing(list(run.variables.values()), int(np.sum(run.stats.get("diverging", 0))))
    notes = [] if method == "hb" else maximum.diagnostics()["notes"]
    diagnostics: dict[str, Any] = mixing._asdict() | {
        "route": f"{request.sampler} in {request.form} form" if run.stats else "independent draws",
        "sampler": request.sampler,
        "parameterization": request.form,
        **run.costs,
        "warnings": mixing.complaints(),
        "notes": [*notes, *solver.notes(theta, rows), *mixing.complaints()],
    }
    if name := APPROXIMATIONS.get(request.sampler):
        caution = f"the draws come from {name}, an approximation; crosscheck(fit) tests it"
        diagnostics["route"] = f"{name} in {request.form} form"
        diagnostics["warnings"] += (caution,)
        diagnostics["notes"].append(caution)
    hyper = request.fixed or {h.name: float(theta[h.name].mean()) for h in hypers if h.free}
    hyper = {name: float(v.mean()) for name, v in solver.derived(theta).items()} | hyper
    return Sampled(theta, rows, run.stats, hyper, diagnostics)
