"""Wahba's success and Cox's failure.

Wahba's 95% intervals about a cross-validated spline (left) cover about 95% of the design points
on average, though less at the sharp peak (middle). Cox's objection is that an average is no
promise for the truth at hand. Draw truths from his prior itself, here a damped oscillator:
a 95% ball's coverage averages 95% over them, yet for some it is far lower (right).
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz

NOISE = 3.0  # three times the sd of a curve


def cox_coverage(rng, truths=300, repeats=400):
    """Of the ball, for each truth. The posterior mean is linear in y, so one matrix gives every fit's."""
    x, prior = np.linspace(0, 1, 40), bz.priors.Differential([150, 8, 1], scale=50.0)

    def model(y):
        return bz.GPRegression(x, y, prior, sigma=NOISE, poly_degree=-1)

    hat = np.array([bz.fit(model(y)).mean() for y in np.eye(len(x))])
    errors = bz.fit(model(x)).idata.posterior["f"].interp(x=x) - bz.fit(model(x)).mean()
    radius = np.quantile(np.linalg.norm(errors, axis=-1), 0.95)
    f = model(x).sample_prior(truths, at=x, seed=0).to_numpy()[:, None]
    fitted = (f + rng.normal(0, NOISE, (truths, repeats, len(x)))) @ hat
    return (np.linalg.norm(fitted - f, axis=-1) <= radius).mean(axis=1)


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

    coverage = cox_coverage(rng)
    cox.hist(coverage, np.linspace(0, 1, 41), log=True)
    title = f"Cox: mean {np.mean(coverage):.0%}, but as low as {min(coverage):.0%}"
    cox.set(title=title, xlabel="coverage of the 95% ball", ylabel="truths, of 300 from the prior")
    return fig
