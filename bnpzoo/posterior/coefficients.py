"""A regression's intercept, slopes and contrasts."""

from typing import Any

import numpy as np

from ..data.inputs import check_level
from ..terms.contrast import Contrast, Query
from ..terms.predictor import Predictor
from .base import Posterior


def _queries(predictor: Predictor) -> list[tuple[list[str], Query]]:
    """The intercept has the slopes' columns at 0, factors at their first level, and smooths averaged.

    Arms differ by the means of their curves.
    """
    (names, slopes), somewhere = predictor.slopes(), np.zeros(1)
    arms = list(
        {t.factor.key: t.factor for t in predictor.shaped if t.factor and not t.pooled}.values()
    )
    columns = tuple(predictor.columns[key] for key in (slopes.contrast or predictor.whole).columns)
    found = []
    if predictor.intercept:
        origin = predictor.curve(columns, dict.fromkeys((factor.key for factor in arms), 0))
        # A smooth may lie along a slope's column, and is averaged all the same.
        smooths = {t.name for t in predictor.shaped}
        weights = (
            (p._replace(averaged=True) if p.term in smooths else p, w) for p, w in origin.weights
        )
        origin = Contrast(tuple(weights), origin.columns)
        found += [(["intercept"], predictor.at_columns([somewhere] * max(len(columns), 1), origin))]
    for factor in arms:
        first, *others = (
            predictor.curve((), {factor.key: k}) for k in range(len(factor.levels or ()))
        )
        for label, curve in zip((factor.levels or ())[1:], others):
            found += [([f"{factor.name}[{label}]"], Query(somewhere, 0, curve - first))]
    return [*found, (names, slopes)] if names else found


def coefficient_table(fit: Posterior, level: float) -> Any:
    import pandas as pd

    model: Any = fit.model
    if not hasattr(model, "terms"):
        raise ValueError(f"a {type(model).__name__} is no regression, so it has no such table")
    tails, names, rows = np.array([1 - check_level(level), 1 + level]) / 2, [], []
    for own, query in _queries(model.predictor):
        law = fit.law(query)
        names += own
        rows += list(zip(law.mean, law.sd, *law.quantile(tails)))
    return pd.DataFrame(rows, pd.Index(names, name="name"), ["mean", "sd", "lower", "upper"])
