"""Bayes and Lepski: the fewest splines that agree with every larger fit.

With too few splines the simultaneous 95% band is narrow and misses the truth (left). With many it
covers, but is needlessly wide (right). Lepski's rule takes the least number whose fit stays close
to all the larger ones, and so covers at little cost in width (middle). All three use the same
2,000 points. The lower row subtracts the truth, so a band covers if it holds zero throughout.
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz


def truth(x):
    return 2 * x - x**3 + np.exp(-50 * (x - 0.5) ** 2)


def figure():
    fig, axes = plt.subplots(
        2, 3, figsize=(12, 5.2), layout="constrained", sharex=True, sharey="row"
    )
    x = np.linspace(0, 1, 2000)
    y = truth(x) + np.random.default_rng(0).normal(0, 0.1**0.5, len(x))
    for (top, bottom), terms in zip(axes.T, (6, None, 60)):
        model = bz.SeriesRegression(x, y, bz.bases.BSplines(), terms=terms, scale=terms and 10.0)
        fit = bz.fit(model, "eb" if terms else "lepski")
        band = bz.credible_band(fit)
        band.plot(top, truth=truth, data=(x, y)).get_legend().remove()
        count = (
            f"{terms} splines" if terms else f"Lepski's choice: {fit.hyper['terms']:.0f} splines"
        )
        top.set(title=count, xlabel="")
        bottom.fill_between(
            band.x, band.lower - truth(band.x), band.upper - truth(band.x), alpha=0.4, lw=0
        )
        bottom.axhline(0, color="C3", ls="--")
        verdict = "covers" if band.contains(truth) else "misses"
        bottom.set(
            title=f"{verdict}; mean width {np.mean(band.upper - band.lower):.2f}", xlabel="x"
        )
    axes[1, 0].set_ylabel("band less the truth")
    fig.legend(*top.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return fig
