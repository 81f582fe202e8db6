"""Bayes and Lepski: the fewest splines that agree with every larger fit.

With too few splines the simultaneous 95% band is narrow and misses the truth (left). Lepski's rule
adds splines until the fit stays close to all the larger ones, and reports the band there (middle).
Over 16 data sets it never stops where bias rules the error, so its bands cover. The price of that
caution is that it takes more splines than would be best (right).
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz

X, GRID = np.linspace(0, 1, 2000), np.linspace(0.02, 0.98, 100)


def truth(x):
    return 2 * x - x**3 + np.exp(-50 * (x - 0.5) ** 2)


def fitted(y, terms=None):
    model = bz.SeriesRegression(X, y, bz.bases.BSplines(), terms=terms, scale=10.0, sigma=0.1**0.5)
    return bz.fit(model, "eb" if terms else "lepski")


def error(fit):
    return np.abs(fit.mean(GRID) - truth(GRID)).max()


def figure():
    fig, (few, chosen, ax) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    data = truth(X) + np.random.default_rng(0).normal(0, 0.1**0.5, (16, len(X)))
    fits = sorted((fitted(y) for y in data), key=lambda fit: fit.hyper["terms"])
    middle = fits[len(fits) // 2]
    panels = {
        "Too few: 6 splines": fitted(middle.model.y, 6),
        f"Lepski's median choice: {middle.hyper['terms']:.0f} splines": middle,
    }
    for panel, (title, fit) in zip((few, chosen), panels.items()):
        bz.credible_band(fit).plot(panel, truth=truth).set(title=title, ylim=(-0.3, 2.2))
        panel.legend(loc="lower right")
    sizes = [5, 6, 7, 8, 9, 11, 13, 16, 22, 32, 48, 76]
    ax.loglog(
        sizes,
        [np.mean([error(fitted(y, J)) for y in data]) for J in sizes],
        label="a fixed number, on average",
    )
    ax.loglog(
        [fit.hyper["terms"] for fit in fits], [*map(error, fits)], "C3o", label="Lepski's choices"
    )
    covered = sum(bz.credible_band(fit, at=GRID).contains(truth) for fit in fits)
    ax.set(
        title=f"Lepski's band covers in {covered} of {len(fits)}",
        xlabel="splines",
        ylabel="largest error of the mean",
    )
    ax.set_xticks([5, 10, 20, 40, 80], [5, 10, 20, 40, 80])
    ax.set_yticks([0.05, 0.1, 0.2, 0.4], [0.05, 0.1, 0.2, 0.4])
    ax.minorticks_off()
    ax.legend(loc="upper right")
    return fig
