"""Coverage of `smooth`'s band under correlated noise that it is not told of.

python benchmarks/correlated.py [DATA_SETS [FIRST_SEED [PART_OF_A_CASE'S_NAME]]]
"""

import sys
import time

import numpy as np
from scipy import linalg, signal
from timing import header, row
from tqdm import tqdm

import bnpzoo as bz

GRID = bz.problems.sine.grid


def sine(x):
    return np.sin(2 * np.pi * x)


def arma(rng, n, *ar, ma=0.0):
    """With sd 1."""
    filters = [1, ma], np.r_[1, -np.array(ar)]
    size = np.linalg.norm(signal.lfilter(*filters, np.eye(1, 20_000)[0]))
    return signal.lfilter(*filters, rng.standard_normal(n + 5000))[5000:] / size


def with_white(rng, n, *ar):
    return (arma(rng, n, *ar) + rng.standard_normal(n)) / np.sqrt(2)


def long_memory(rng, n, hurst):
    power = np.abs(np.arange(n) + np.array([[-1], [0], [1]])) ** (2 * hurst)
    return np.linalg.cholesky(linalg.toeplitz([0.5, -1, 0.5] @ power)) @ rng.standard_normal(n)


def even(n, noise, *arguments, truth=sine, **options):
    return lambda rng: (np.linspace(0, 1, n), truth, 0.3 * noise(rng, n, *arguments, **options))


def by_row(n, truth, *ar):
    return lambda rng: (np.sort(rng.random(n)), truth, 0.3 * arma(rng, n, *ar))


def batches(count, each, share, truth=sine):
    def data(rng):
        shared, own = np.repeat(rng.standard_normal(count), each), rng.standard_normal(count * each)
        x = np.repeat(np.linspace(0, 1, count), each)
        return x, truth, 0.3 * (np.sqrt(share) * shared + np.sqrt(1 - share) * own)

    return data


def step(x):
    return np.cos(2 * x) + 2 * (x > 0.43)


WAHBA2, WAHBA3 = bz.problems.wahba2.truth, bz.problems.wahba3.truth
CASES = {
    "AR(1) 0.6, n = 50": even(50, arma, 0.6),
    "AR(1) 0.9, n = 100": even(100, arma, 0.9),
    "AR(1) 0.98, n = 1,000": even(1000, arma, 0.98),
    "AR(2) (0.5, 0.3), n = 500": even(500, arma, 0.5, 0.3),
    "AR(2) (1.2, -0.5), n = 300": even(300, arma, 1.2, -0.5),
    "AR(1) 0.9 plus white, n = 500": even(500, with_white, 0.9),
    "long memory, H = 0.8, n = 500": even(500, long_memory, 0.8),
    "AR(1) 0.8 by row, wahba3, n = 500": by_row(500, WAHBA3, 0.8),
    "20 batches of 10": batches(20, 10, 0.5),
    "12 batches of 25": batches(12, 25, 0.2),
    "AR(1) 0.6, n = 20,000": even(20_000, arma, 0.6),
    "AR(2) (0.5, 0.3), n = 5,000": even(5000, arma, 0.5, 0.3),
    # The rest were not used in tuning.
    "untuned: AR(1) 0.3, n = 150": even(150, arma, 0.3),
    "untuned: AR(1) 0.7, wahba2, n = 250": even(250, arma, 0.7, truth=WAHBA2),
    "untuned: AR(1) -0.5, n = 200": even(200, arma, -0.5),
    "untuned: AR(1) 0.5, a step, n = 400": even(400, arma, 0.5, truth=step),
    "untuned: AR(2) (1.5, -0.7), n = 600": even(600, arma, 1.5, -0.7),
    "untuned: AR(2) (1.4, -0.6) plus white, n = 600": even(600, with_white, 1.4, -0.6),
    "untuned: MA(1) 0.8, n = 300": even(300, arma, ma=0.8),
    "untuned: AR(1) 0.6 by row, n = 120": by_row(120, sine, 0.6),
    "untuned: 40 batches of 4, wahba2": batches(40, 4, 0.3, WAHBA2),
    "untuned: 15 batches of 6": batches(15, 6, 0.4),
    "untuned: AR(1) 0.99, n = 50,000": even(50_000, arma, 0.99),
}


def trial(case, rng):
    x, truth, noise = case(rng)
    began, fit = time.process_time(), bz.smooth(x, truth(x) + noise)
    band, seconds = bz.confidence_band(fit, at=GRID), time.process_time() - began
    covers, says = band.contains(truth(GRID)), "cannot tell" in fit.summary()
    error = np.sqrt(np.mean((band.center - truth(GRID)) ** 2))
    return covers, says, covers or says, np.mean(band.upper - band.lower), error, seconds


if __name__ == "__main__":
    count, first = map(int, (sys.argv[1:3] + ["100", "1000"][len(sys.argv) - 1 :]))
    part = "".join(sys.argv[3:])
    header("Noise", "Covers", "Says it cannot tell", "Either", "Width", "Error", "Seconds")
    for name, case in CASES.items():
        if part in name:
            seeds = tqdm(range(first, first + count), name, leave=False, disable=None)
            row(name, *np.mean([trial(case, np.random.default_rng(k)) for k in seeds], axis=0))
