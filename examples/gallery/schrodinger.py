"""Bernstein-von Mises for the Schrödinger equation.

Left: the potential f in u''/2 = f u, from noisy values of u at 63 nodes. Right: the posterior of
the integral of sin(pi x)^4 f, in units of the efficient standard deviation, meets its normal limit
as the precision n grows. The posteriors here are Laplace approximations.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import bnpzoo as bz


def truth(x):
    return 3 + 4.5 * np.exp(-40 * (x - 0.35) ** 2) + 1.5 * x


def psi(x):
    return np.sin(np.pi * x) ** 4


def figure():
    fig, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    t = np.linspace(-4, 4, 200)
    for power, colour in (4, "#a9c4e4"), (5, "#5f93cc"), (8, "#0b2e59"):
        sigma = np.sqrt(63 / 10**power)
        model = bz.Schrodinger(bz.Schrodinger.simulate(truth, 63, sigma, seed=1), sigma)
        fit = bz.fit(model, engine="laplace", draws=5000, seed=1)
        interval = bz.functional_interval(fit, psi)
        integrals = np.trapezoid(fit.idata.posterior["f"].values * psi(model.grid), model.grid)
        scores = (integrals.ravel() - interval.center) / interval.efficient_sd
        label = f"n = 1e{power}: sd {interval.sd / interval.efficient_sd:.2f}"
        right.plot(t, stats.gaussian_kde(scores)(t), color=colour, label=label)
    right.plot(t, stats.norm.pdf(t), "--", color="#c0392b", label="normal limit")
    right.set(xlabel="integral less its posterior mean, in efficient sds", ylabel="density")
    right.legend()
    fit.plot(left, truth=truth).set_title(f"n = 1e{power}")
    return fig
