"""Small instances of every zoo entry, and the data that tests share."""

import numpy as np

import bnpzoo as bz
from bnpzoo import hyperpriors, priors


def sequence_data(precision, count=200, seed=0, kappa=1.0):
    i = np.arange(1, count + 1)
    noise = np.random.default_rng(seed).standard_normal(count) / np.sqrt(precision)
    return kappa * i**-1.5 * np.sin(i) + noise


def curve_data(n=100, seed=0, even=True, noise=0.2):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, n) if even else rng.random(n)
    return x, np.sin(2 * np.pi * x) + noise * rng.standard_normal(n)


def few_points(n=9):
    """Unsorted, uneven, with a tie, and in units of their own."""
    rng = np.random.default_rng(1)
    x = rng.permutation(2 + 3 * (np.arange(n) + rng.uniform(-0.3, 0.3, n)) / n)
    x[-1] = x[0]
    return x, 5 + 2 * np.sin(2 * x) + rng.standard_normal(n), rng.uniform(0.5, 2, n)


X, Y, W = few_points()
OBS = sequence_data(100, 8)

ZOO = {
    "white noise": lambda: bz.WhiteNoise(OBS, 100),
    "white noise, own hyperpriors": lambda: bz.WhiteNoise(
        OBS, 100, priors.Sobolev(hyperpriors.InverseGamma(3, 2), hyperpriors.HalfNormal(2))
    ),
    "Brownian": lambda: bz.GPRegression(X, Y, priors.BrownianMotion(), weights=W),
    "pinned Brownian": lambda: bz.GPRegression(X, Y, priors.BrownianMotion(), poly_degree=-1),
    "cubic": lambda: bz.GPRegression(X, Y, priors.IntegratedBM(1)),
    "cubic, known noise, cubic trend": lambda: bz.GPRegression(X, Y, sigma=W, poly_degree=3),
    "quintic": lambda: bz.GPRegression(X, Y, priors.IntegratedBM(2)),
}
