"""A derivative under rescaled rough and smooth priors.

A function (dashed) is recovered from its noisy integral at n = 1,000, in five data sets. Each
prior is rescaled to give its least mean squared error. That makes their means about equally good,
but not their pointwise 95% bands: the rough prior's are wide and hold the truth, and the smooth
prior's are narrow and miss more of it.
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz

PROBLEM = bz.problems.derivative


def model(alpha, scale, seed=0):
    return PROBLEM.simulate(1000, seed, prior=bz.priors.Sobolev(alpha, scale))


def risk(alpha, scale):
    return sum(bz.theory.error_split(model(alpha, scale), PROBLEM.coefficients(2000))[:2])


def figure():
    fig = plt.figure(figsize=(12, 5.4), layout="constrained")
    for row, (name, alpha) in zip(fig.subfigures(2), {"Rough": 0.5, "Smooth": 5.0}.items()):
        scale = min(np.geomspace(0.1, 1e4, 100), key=lambda s: risk(alpha, s))
        error = f"root mean squared error {risk(alpha, scale) ** 0.5:.2f}"
        row.suptitle(f"{name} prior: alpha = {alpha:g}, scale = {scale:.2g}; {error}")
        for seed, ax in enumerate(row.subplots(1, 5, sharey=True)):
            band = bz.credible_band(
                bz.fit(model(alpha, scale, seed)), at=np.linspace(0, 0.995, 200), kind="pointwise"
            )
            truth = PROBLEM.truth(band.x)
            share = np.mean((band.lower <= truth) & (truth <= band.upper))
            band.plot(ax, truth=truth).get_legend().remove()
            ax.set(
                title=f"holds {share:.0%} of the truth", ylim=(-1, 2.8), ylabel="" if seed else "f"
            )
    return fig
