"""The heat equation: smoother priors are surer, and wrong.

A rod's first temperature (dashed) is recovered from its state at time 0.1, with pointwise 95%
bands. Heat erases detail so fast that 10,000 times the data buys about one more term. So the prior
decides the rest: the rough one admits its ignorance and covers, while the smooth ones' bands
shrink to a line that misses, even where it comes close.
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz


def figure():
    fig, axes = plt.subplots(
        2, 4, figsize=(12, 5.2), layout="constrained", sharex=True, sharey=True
    )
    problem, x = bz.problems.heat, np.linspace(0.002, 0.998, 200)
    truth = problem.truth(x)
    for row, power in zip(axes, (4, 8)):
        for ax, alpha in zip(row, (0.5, 2.0, 5.0, 10.0)):
            prior = bz.priors.Sobolev(alpha, scale=2.0)
            fit = bz.fit(problem.simulate(10.0**power, seed=1, count=100, prior=prior))
            band = bz.credible_band(fit, at=x, kind="pointwise")
            share = np.mean((band.lower <= truth) & (truth <= band.upper))
            band.plot(ax, truth=truth).text(0.05, -3.9, f"holds {share:.0%} of the truth")
            ax.set(
                title=f"n = $10^{power}$, prior smoothness {alpha:g}",
                ylabel="temperature",
                ylim=(-4.5, 5.5),
            )
            ax.label_outer()
            ax.get_legend().remove()
    fig.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize="medium"
    )
    return fig
