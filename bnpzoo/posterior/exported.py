"""Draws that a user made from a model's plain program, as a fit of that model."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _arviz
from ..hyperpriors import all_hypers
from .draws import assemble
from .fits import Fit, SampledFit


def is_plain(draws: Any) -> bool:
    """By the variables that only such a program has, in Stan and in PyMC."""
    names = set(map(str, _arviz.groups(draws).get("posterior", ())))
    return "f" in names and any(
        name == "mu" or name.endswith(("coef_z", "beta_z")) for name in names
    )


def adopt(fit: Fit, draws: Any) -> Fit:
    """`fit` says which model it is, and whether its hyperparameters were fixed."""
    model, posterior = fit.model, _arviz.groups(draws)["posterior"]
    fixed = {h.name: fit.hyper[h.name] for h in fit.hypers if h.free and fit.method != "hb"}
    program = model.program("plain", fixed)
    if learned := [name for name in fixed if program.alias(name) in posterior]:
        raise ValueError(
            f"these draws learn {learned[0]!r}, which this fit holds; "
            'check them against a fit with method="hb", or export with fixed='
        )
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    names = {program.alias(h.name): h.name for h in program.learned}
    names |= {name: name for name in (*program.variables, "f")}
    if missing := [name for name in names if name not in posterior]:
        raise ValueError(f"these draws lack {missing[0]!r}, so are not from this model's export")
    rows = {
        own: posterior[name].transpose("chain", "draw", ...).values for name, own in names.items()
    }
    rows = {name: values.reshape(-1, *values.shape[2:]) for name, values in rows.items()}
    rng = np.random.default_rng(0)
    try:
        variables = program.restore(rows, rng) | {"f": rows["f"]}
    except ValueError as error:
        raise ValueError("these draws have other sizes than this model's export") from error
    sampler = {"engine": "pymc", "sampler": "nuts", "form": "plain"}
    settings = replace(fit.settings, chains=shape[0], draws=shape[1], **sampler)  # type: ignore[arg-type]
    adopted = SampledFit(model, settings, program.hypers, fit.hyper, {"warnings": ()})
    theta = all_hypers(program.hypers, variables, len(rows["f"]))
    adopted.idata = assemble(adopted, theta, variables, {}, rng)
    return adopted
