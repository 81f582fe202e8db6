"""A fit in words."""

from typing import TYPE_CHECKING

import numpy as np

from .._common import Text
from ..hyperpriors import Hyper
from ..priors import IntegratedBM, ThinPlate

if TYPE_CHECKING:
    from .fits import Fit

METHODS = {
    "hb": "hierarchical Bayes",
    "eb": "empirical Bayes",
    "gcv": "generalised cross-validation",
    "risk": "unbiased risk",
    "lepski": "Lepski's method",
}


def _route(fit: "Fit") -> list[str]:
    found = fit.diagnostics
    line = f"{METHODS[fit.method]} on the {fit.engine} engine, by {found['route']}"
    if "error" in found:
        line += f" ({found['nodes']:,} nodes, error about {found['error']:.1g} sd)"
    if "r_hat" not in found:
        return [line]
    least = min(found["ess_bulk"], found["ess_tail"])
    mixing = (
        f"R-hat {found['r_hat']:.3f}, least ESS {least:.0f}, {found['divergences']} divergences"
    )
    return [line, f"{fit.shape[0]} chains of {fit.shape[1]:,} draws: {mixing}"]


def _hyper(fit: "Fit", h: Hyper) -> str:
    if not h.free:
        return str(h)
    line = f"{h.name} = {fit.hyper[h.name]:.4g}"
    if fit.method != "hb":
        return line
    sd = np.sqrt(fit.nodes.weights.weight @ (fit.nodes.values(h) - fit.hyper[h.name]) ** 2)
    return f"{line} (posterior sd {sd:.2g}; prior {h.prior})"


def summarise(fit: "Fit") -> Text:
    structure, (first, *rest) = fit.structure, fit.model.describe()
    lines = [f"{type(fit.model).__name__}: {first}", *rest, *_route(fit)]
    lines += [_hyper(fit, h) for h in fit.hypers if not h.hidden]
    lines += [f"{name} = {fit.hyper[name]:.3g}" for name in structure.derived(fit.typical)]
    if structure.normal and not structure.approximation:
        if isinstance(getattr(fit.model, "prior", None), IntegratedBM | ThinPlate):
            ratio = fit.typical["sigma"][0] / fit.typical["scale"][0]
            lines.append(f"penalty (sigma / scale)^2: {ratio**2:.3g}")
        lines.append(f"effective degrees of freedom: {fit.edf:.1f}")
    return Text("\n  ".join(lines + [f"note: {note}" for note in fit.diagnostics["notes"]]))
