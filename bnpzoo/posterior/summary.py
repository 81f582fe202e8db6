"""A fit in words."""

from typing import Any

import numpy as np

from .._common import Text
from ..hyperpriors import Hyper
from ..priors import IntegratedBM, ThinPlate
from ..solvers.local import CONFIGURATION
from .base import Posterior
from .coefficients import coefficient_table

METHODS = {
    "hb": "hierarchical Bayes",
    "eb": "empirical Bayes",
    "gcv": "generalised cross-validation",
    "risk": "unbiased risk",
    "lepski": "Lepski's method",
}


def _route(fit: Posterior) -> list[str]:
    found = fit.diagnostics
    line = f"{METHODS[fit.method]} on the {fit.engine} engine, by {found['route']}"
    if getattr(fit.model, "ensemble", None) and CONFIGURATION not in fit.typical:
        line += ", given the most probable warp and patches"
    if "error" in found:
        line += f" ({found['nodes']:,} nodes, error about {found['error']:.1g} sd)"
    if "r_hat" not in found:
        return [line]
    least = min(found["ess_bulk"], found["ess_tail"])
    mixing = (
        f"R-hat {found['r_hat']:.3f}, least ESS {least:.0f}, {found['divergences']} divergences"
    )
    return [line, f"{fit.shape[0]} chains of {fit.shape[1]:,} draws: {mixing}"]


def _hyper(fit: Posterior, h: Hyper) -> str:
    if not h.free:
        return str(h)
    line = f"{h.name} = {fit.hyper[h.name]:.4g}"
    if fit.method != "hb":
        return line
    sd = np.sqrt(fit.nodes.weights.weight @ (fit.nodes.values(h) - fit.hyper[h.name]) ** 2)
    return f"{line} (posterior sd {sd:.2g}; prior {h.prior})"


def _freedom(fit: Posterior) -> list[str]:
    """The effective degrees of freedom, with each term's where there are several."""
    model: Any = fit.model
    lines, line = [], f"effective degrees of freedom: {fit.edf:.1f}"
    if isinstance(getattr(model, "prior", None), IntegratedBM | ThinPlate):
        ratio = fit.typical["sigma"][0] / fit.typical["scale"][0]
        lines.append(f"penalty (sigma / scale)^2: {ratio**2:.3g}")
    if getattr(model, "adjusted", False) and model.predictor.shaped:
        each = (f"{t.name} {fit.term_dof([t]):.1f}" for t in model.terms if t.hyper_names)
        line += f" ({', '.join(each)})"
    return [*lines, line]


def _coefficients(fit: Posterior) -> list[str]:
    model: Any = fit.model
    if not (hasattr(model, "predictor") and any(term.reference for term in model.predictor)):
        return []
    table = coefficient_table(fit, 0.95).rename_axis(None)
    return [
        "coefficients, with 95% intervals:",
        *table.to_string(float_format="{:.4g}".format).splitlines(),
    ]


def summarise(fit: Posterior) -> Text:
    solver, (first, *rest) = fit.solver, fit.model.describe()
    lines = [f"{type(fit.model).__name__}: {first}", *rest, *_route(fit)]
    lines += [_hyper(fit, h) for h in fit.hypers]
    lines += [f"{name} = {fit.hyper[name]:.3g}" for name in solver.derived(fit.typical)]
    lines += _freedom(fit) if solver.normal and not solver.approximation else []
    lines += _coefficients(fit) + [f"note: {note}" for note in fit.diagnostics["notes"]]
    return Text("\n  ".join(lines))
