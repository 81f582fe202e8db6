"""Sniekers' bands, under three ways to choose the scale.

The prior is scaled Brownian motion, with 500 points in unit noise. Likelihood, estimated risk and
a hyperprior choose much the same scale. Under each, the pointwise 95% intervals (dark) seldom hold
the whole curve, and the same intervals widened by sqrt(log n) (light) nearly always do. The titles
count 40 data sets.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz

METHODS = {"eb": "Likelihood", "risk": "Risk", "hb": "Hierarchical Bayes"}
X = np.arange(1, 501) / 500.5
AT = X[4::5]


def truth(x):
    """Zero at the origin, as the prior is, and self-similar, about as rough as Brownian motion."""
    frequencies = 2.0 ** np.arange(9)
    return np.sin(np.pi * np.outer(x, frequencies)) @ (1.5 / np.sqrt(frequencies))


def figure():
    fig, axes = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained", sharey=True)
    options = {"prior": bz.priors.BrownianMotion(), "sigma": 1.0, "poly_degree": -1}
    sets = {
        "narrow": "pointwise_band",
        "wide": {"set": "pointwise_band", "blowup": np.log(500) ** 0.5},
    }
    methods = {name: {"method": name} | options for name in METHODS}
    study = bz.coverage_study(
        None, None, methods, sets, x=X, truth=truth, noise=1.0, at=AT, replications=40, workers=1
    )
    model = bz.GPRegression(X, truth(X) + np.random.default_rng(0).normal(size=500), **options)
    for ax, (method, name) in zip(axes, METHODS.items()):
        fit = bz.fit(model, method)
        band = partial(bz.credible_band, fit, at=X)
        band(kind="sqrt_log_n").plot(ax, truth=truth).get_legend().remove()
        narrow = band(kind="pointwise")
        ax.fill_between(
            X, narrow.lower, narrow.upper, color="C0", alpha=0.4, lw=0, label=repr(narrow)
        )
        dark, light = study.coverage.sel(fit_method=method).squeeze().values
        held = f"whole curve held: dark {dark:.0%}, light {light:.0%}"
        ax.set_title(f"{name}: scale {fit.hyper['scale']:.1f}\n{held}")
        ax.label_outer()
    fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return fig
