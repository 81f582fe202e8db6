"""Wahba's success and Cox's failure.

Wahba's 95% intervals about a cross-validated spline (left) cover about 95% of the design points
on average, though less at the sharp peak (middle). Cox's objection is that an average is no
promise for the truth at hand. Draw truths from the prior itself, here for recovering a derivative:
a 95% ball's coverage averages 95% over them, yet for some it is far lower (right).
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz


def figure():
    fig, (one, along, cox) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    rng, x, truth = np.random.default_rng(0), np.linspace(0, 1, 128), bz.problems.wahba2.truth
    hits = []
    for _ in range(200):
        y = truth(x) + rng.normal(0, 0.33, len(x))
        fit = bz.fit(bz.GPRegression(x, y), "gcv")
        hits.append(np.abs(fit.mean() - truth(x)) <= 1.96 * fit.sd())
    bz.credible_band(fit, kind="pointwise").plot(one, truth=truth, data=(x, y))
    one.set(title="Wahba's intervals for one data set", ylim=(-1, 5.5))
    along.plot(x, np.mean(hits, axis=0))
    along.axhline(0.95, color="grey", ls="--")
    title = f"Their coverage averages {np.mean(hits):.0%} along the curve"
    along.set(title=title, xlabel="x", ylabel="coverage in 200 data sets", ylim=(0.6, 1.01))

    model = bz.problems.derivative.simulate(1e4, prior=bz.priors.Sobolev(alpha=1.0, scale=1.0))
    truths = rng.standard_normal((300, 2000)) * np.arange(1.0, 2001) ** -1.5
    coverage = [bz.theory.exact_coverage(model, f) for f in truths]
    cox.hist(coverage, np.linspace(0, 1, 41), log=True)
    title = f"Cox: mean {np.mean(coverage):.0%}, but as low as {min(coverage):.0%}"
    cox.set(title=title, xlabel="coverage of the 95% ball", ylabel="truths, of 300 from the prior")
    return fig
