"""A whole fit as a picture: its arms on one Axes, or a panel for each term."""

from typing import Any

import numpy as np

from ..sets import plots
from ..sets.band import credible_band
from ..terms.base import Term
from .base import Posterior
from .curves import Curve

MOST_LABELS = 30
MOST_GROUPS = 40


def _arms(fit: Posterior, arms: Any, ax: Any, options: dict[str, Any], **choice: Any) -> Any:
    for number, arm in enumerate(arms or [None]):
        view = Curve.chosen(fit, by=arm, **choice)
        ax = view.plot(ax, among=(number, arm) if arms else None, **options)
        ax = ax if not arms else _relabel(ax, view.name)
    return ax


def _relabel(ax: Any, name: str) -> Any:
    ax.set_ylabel(ax.get_ylabel().removesuffix(f": {name}"), parse_math=False)
    return ax


def _levels(fit: Posterior, term: Any, ax: Any, level: float) -> None:
    """An interval for each level of a factor. Groups come in the order of their means."""
    band = credible_band(
        Curve.chosen(fit, component=term.name), level, term.factor.levels, 0, "pointwise"
    )
    order = np.argsort(band.center) if term.pooled else np.arange(term.levels)
    plots.axes(ax, band.field.labels).axhline(0, color=plots.GREY, lw=0.6)
    places, size = np.arange(term.levels), float(np.clip(100 / term.levels, 0.4, 5))
    ax.vlines(
        places,
        band.lower[order],
        band.upper[order],
        plots.BLUE,
        lw=size / 3,
        label=f"{level:.0%} intervals",
    )
    ax.plot(places, band.center[order], "o", color=plots.BLUE, ms=size)
    labels = [str(term.factor.levels[k]) for k in order] if term.levels <= MOST_LABELS else []
    turn = 90 * (sum(map(len, labels)) > 36)
    ax.set_xticks(places[: len(labels)], labels, parse_math=False, rotation=turn)
    ax.set_xlim(-0.5, term.levels - 0.5)
    plots.legend(ax)


def _group_curves(fit: Posterior, term: Any, ax: Any) -> None:
    """Some groups' own deviations, at central values of the hyperparameters."""
    model: Any = fit.model
    picks = np.unique(np.linspace(0, term.levels - 1, MOST_GROUPS).astype(int)).tolist()
    contrasts = [model.predictor.component(term, {term.factor.key: k}) for k in picks]
    axis, (x, y), grid = model.domain(contrasts[0])
    plots.axes(ax, (x, f"{y}: {term.name}"))
    for contrast in contrasts:
        mean = fit.solver.curve(fit.typical, model.query(None, 0, contrast)).mean[0]
        ax.plot(axis.decode(grid), mean, color=plots.BLUE, alpha=0.5, lw=0.8)
    ax.plot([], [], color=plots.BLUE, lw=0.8, label=f"{len(picks)} of {term.levels:,} groups")
    plots.legend(ax)


def _axes(ax: Any, count: int) -> Any:
    if ax is None or hasattr(ax, "add_subplot"):
        across = 2 if count == 4 else min(count, 3)
        figure = plots.figure(ax, (4.6 * across, 3.6 * -(-count // across)))
        return np.array(
            [figure.add_subplot(-(-count // across), across, k + 1) for k in range(count)]
        )
    if np.size(ax) < count:
        raise ValueError(
            f"this fit has {count} panels, so ax must be a Figure, or that many Axes; "
            "fit.curve().plot(ax) draws one curve"
        )
    return np.ravel(ax)


def plot(fit: Posterior, ax: Any, **options: Any) -> Any:
    model: Any = fit.model
    if not getattr(model, "adjusted", False):
        arms = model.predictor.arms if hasattr(model, "predictor") else None
        return _arms(
            fit, arms and arms.levels, ax.subplots() if hasattr(ax, "subplots") else ax, options
        )
    if "at" in options or "truth" in options:
        raise ValueError("at= and truth= are for one curve; use fit.curve(component=...).plot()")
    terms: list[Term] = model.terms
    if options.get("deriv"):
        terms = [t for t in terms if len(t.along) == 1 and not t.pooled]
    panels = _axes(ax, len(terms))
    for term, panel in zip(terms, panels):
        if not term.along:
            _levels(fit, term, panel, options.get("level", 0.95))
        elif term.pooled:
            _group_curves(fit, term, panel)
        else:
            _arms(fit, term.factor and term.factor.levels, panel, options, component=term.name)
        if len(term.along) > 1:
            plots.axes(panel, (term.along[0].name, term.along[1].name))
    return panels
