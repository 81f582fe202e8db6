"""What is done before and after either sampling engine runs."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .. import _arviz
from .._common import Array, Theta
from ..hyperpriors import Hyper, all_hypers
from ..models.base import Model
from ..programs.base import Program
from .exact import Hyperposterior
from .run import APPROXIMATIONS, Request, Settings, available_cores


class Sampled(NamedTuple):
    """`theta` and `variables` have a row for each draw."""

    theta: Theta
    variables: dict[str, Array]
    stats: dict[str, Array]
    hypers: tuple[Hyper, ...]  # with any that the program held
    hyper: dict[str, float]
    diagnostics: dict[str, Any]


def _request(program: Program, settings: Settings, best: dict[str, float]) -> Request:
    own = settings
    return Request(
        form=own.form,
        sampler=str(own.sampler),
        start={h.name: h.start(best[h.name]) for h in program.learned},
        draws=own.draws,
        chains=own.chains,
        tune=own.tune,
        target_accept=own.target_accept or program.target_accept,
        seed=own.seed,
        cores=own.cores or min(own.chains, available_cores()),
        progress=own.progress,
    )


def sample(model: Model, settings: Settings) -> Sampled:
    """A sampler is handed the likelihood's maximiser, to hold or to start from."""
    solver, hypers, method = model.solver, model.hypers(), settings.method
    maximum = Hyperposterior(solver, hypers, "eb" if method == "hb" else method)
    best = {h.name: value for h in hypers if (value := maximum.means().get(h.name)) is not None}
    program = model.program(settings.form, None if method == "hb" else best)
    request = _request(program, settings, best)
    run = import_module(f".{settings.engine}", __package__).sample(program, request)
    rows = {name: values.reshape(-1, *values.shape[2:]) for name, values in run.variables.items()}
    rows = program.restore(rows, np.random.default_rng([settings.seed, 3]))
    theta = all_hypers(program.hypers, rows, request.chains * request.draws)
    mixing = _arviz.mixing(list(run.variables.values()), int(np.sum(run.stats.get("diverging", 0))))
    notes = [] if method == "hb" else maximum.diagnostics()["notes"]
    diagnostics: dict[str, Any] = mixing._asdict() | {
        "route": f"{request.sampler} in {request.form} form" if run.stats else "independent draws",
        "sampler": request.sampler,
        "parameterization": request.form,
        **run.costs,
        "warnings": mixing.complaints(),
        "notes": [*notes, *program.notes, *solver.notes(theta, rows), *mixing.complaints()],
    }
    if name := APPROXIMATIONS.get(request.sampler):
        caution = f"the draws come from {name}, an approximation; crosscheck(fit) tests it"
        diagnostics["route"] = f"{name} in {request.form} form"
        diagnostics["warnings"] += (caution,)
        diagnostics["notes"].append(caution)
    hypers = program.hypers if method == "hb" else hypers
    hyper = {h.name: float(theta[h.name].mean()) for h in hypers if h.free}
    hyper = hyper if method == "hb" else best
    hyper = {name: float(v.mean()) for name, v in solver.derived(theta).items()} | hyper
    return Sampled(theta, rows, run.stats, hypers, hyper, diagnostics)
