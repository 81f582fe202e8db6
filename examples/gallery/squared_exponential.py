"""The squared-exponential prior is overconfident, and can be mended.

Its variances exp(-i / a) / a fall so fast that it leaves no room for detail that the data cannot
yet see. With `a` chosen by empirical Bayes the band is too narrow for a truth of smoothness 1
(left), and the 95% ball covers less and less as n grows (right). Multiplying that `a` by log n
restores the coverage, at the price of a wider set (middle).
"""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz
from bnpzoo.priors import SquaredExponentialType

PROBLEM = bz.problems.standard


def plain(model):
    return bz.fit(replace(model, prior=SquaredExponentialType(scale=1.0)), "eb")


def mended(model):
    a = plain(model).hyper["a"] * np.log(model.precision)
    return bz.fit(replace(model, prior=SquaredExponentialType(a, scale=1.0)))


def figure():
    fig, (*panels, ax) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    methods, n = {"empirical Bayes": plain, "a times log n": mended}, [1e2, 1e3, 1e4, 1e5, 1e6]
    study = bz.coverage_study(PROBLEM, n, methods, replications=50, workers=1).squeeze()
    for panel, (name, method), colour in zip(panels, methods.items(), ("C3", "C0")):
        band = bz.credible_band(
            method(PROBLEM.simulate(1e4, 0)), at=np.linspace(0.15, 0.55, 200), kind="pointwise"
        )
        band.plot(panel, truth=PROBLEM.truth).set(
            title=f"{name}: a detail at n = $10^4$", ylabel="f", ylim=(0, 2)
        )
        panel.legend(loc="lower left")
        own = study.sel(fit_method=name)
        ax.semilogx(n, own.coverage, "o-", color=colour, label=name)
        ax.fill_between(n, own.coverage_lower, own.coverage_upper, color=colour, alpha=0.12, lw=0)
    ax.axhline(0.95, color="grey", ls="--")
    ax.set(title="Coverage in 50 data sets", xlabel="n", ylabel="coverage of the 95% ball")
    ax.legend()
    return fig
