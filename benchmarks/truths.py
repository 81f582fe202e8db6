"""The truths and designs of the coverage suites, beyond those in `bnpzoo.problems`."""

import numpy as np
from scipy import special

DESIGNS = {
    "uniform": lambda rng, n: rng.random(n),
    "even": lambda rng, n: np.linspace(0, 1, n),
    "skewed": lambda rng, n: np.r_[0, 1, rng.beta(0.8, 1.6, n - 2)],
    "tied": lambda rng, n: rng.integers(0, 61, n) / 60,
}
# Each is (truth, n, noise sd, design).
SECOND = {
    "logistic growth": (lambda x: special.expit(12 * (x - 0.35)), 80, 0.2, "even"),
    "drug level": (lambda x: np.exp(-3 * x) - np.exp(-25 * x), 300, 0.25, "skewed"),
    "damped wave": (lambda x: np.exp(-3 * x) * np.cos(22 * x), 500, 0.5, "uniform"),
    "Runge": (lambda x: 1 / (1 + 100 * (x - 0.45) ** 2), 150, 0.15, "uniform"),
    "square root": (lambda x: np.sqrt(np.abs(x)), 400, 0.1, "skewed"),
    "hinge": (lambda x: np.maximum(x - 0.65, 0), 2500, 0.5, "uniform"),
    "two peaks": (
        lambda x: np.exp(-np.abs(x - 0.3) * 15) + np.exp(-200 * (x - 0.7) ** 2),
        600,
        0.3,
        "even",
    ),
    "Bessel": (lambda x: special.j0(30 * x), 5000, 1.0, "uniform"),
    "cubic": (lambda x: (x - 0.2) * (x - 0.6) * (x - 0.9), 50, 0.4, "uniform"),
    "Weierstrass": (
        lambda x: sum(0.4**k * np.cos(5 * 2**k * x + k) for k in range(12)),
        800,
        0.2,
        "uniform",
    ),
    "triangle wave": (lambda x: np.abs((2.5 * x) % 1 - 0.5), 350, 0.4, "tied"),
    "log": (lambda x: np.log(x + 0.03), 120, 0.05, "even"),
}


def peak(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2) / 2)


LOCAL = {
    "step": (lambda x: 0.3 * np.cos(2 * x) + 2 * (x > 0.43), 250, 0.3, "uniform"),
    "three steps": (lambda x: 1.0 * (x > 0.2) - 1.6 * (x > 0.55) + (x > 0.8), 2000, 0.3, "uniform"),
    "broken sine": (lambda x: np.sin(4 * np.pi * x) - 0.7 * (x > 0.3), 800, 0.15, "even"),
    "sawtooth": (lambda x: (2.3 * x) % 1, 500, 0.2, "uniform"),
    "plateau": (lambda x: np.minimum(x, 0.35), 300, 0.15, "uniform"),
    "trapezoid": (lambda x: np.interp(x, [0.2, 0.3, 0.6, 0.85], [0, 1, 1, 0]), 1000, 0.2, "even"),
    "cusp": (lambda x: np.sqrt(np.abs(x - 0.6)), 600, 0.2, "uniform"),
    "spike": (lambda x: x + 2 * peak(x, 0.37, 0.008), 1000, 0.4, "uniform"),
    "spectrum": (
        lambda x: np.exp(-x) + peak(x, 0.25, 0.01) + 0.6 * peak(x, 0.7, 0.025),
        400,
        0.25,
        "even",
    ),
    "Doppler": (lambda x: np.sqrt(x * (1 - x)) * np.sin(6.9 / (x + 0.1)), 1500, 0.3, "uniform"),
    "fast decay": (lambda x: np.exp(-25 * x), 300, 0.2, "skewed"),
    "late burst": (lambda x: np.sin(60 * x) * peak(x, 0.85, 0.06), 700, 0.3, "uniform"),
}
# Written after the priors and the band were tuned. Only the stairs led to a change, in the search.
UNSEEN = {
    "drop in a trend": (lambda x: 2 * x - 0.9 * (x > 0.67), 400, 0.25, "uniform"),
    "pulse": (lambda x: np.cos(3 * x) + 1.2 * (np.abs(x - 0.31) < 0.06), 900, 0.3, "even"),
    "stairs": (lambda x: np.floor(5.3 * x), 1500, 0.15, "skewed"),
    "onset and decay": (lambda x: (x > 0.27) * np.exp(-7 * (x - 0.27)), 600, 0.25, "uniform"),
    "broken stick": (lambda x: np.minimum(3 * x, 1.5 - 0.7 * x), 250, 0.2, "uniform"),
    "rectified wave": (lambda x: np.abs(np.sin(7.3 * x)), 1200, 0.25, "uniform"),
    "ramp": (lambda x: np.clip(14 * (x - 0.52), 0, 1), 500, 0.2, "even"),
    "absorption line": (lambda x: x**2 - 0.8 / (1 + ((x - 0.58) / 0.012) ** 2), 800, 0.25, "even"),
    "heartbeat": (
        lambda x: peak(x, 0.4, 0.012) - 0.4 * peak(x, 0.44, 0.012) + 0.3 * peak(x, 0.7, 0.05),
        1000,
        0.35,
        "uniform",
    ),
    "ringing": (lambda x: np.exp(-9 * x) * np.cos(55 * x), 700, 0.3, "uniform"),
    "speeding up": (lambda x: np.sin(26 * x**3), 600, 0.3, "uniform"),
    "pole": (lambda x: 1 / (1.06 - x), 200, 0.15, "even"),
}
