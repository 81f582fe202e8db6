"""Every feature at its usual size and at ten times that, each in a process of its own.

A Python job maps a truth and a size to the call that is timed. A command gets a file of that size.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from timing import Curve, row, timed

import bnpzoo as bz
from bnpzoo import operators, priors

SHORT = {"draws": 500, "tune": 500, "chains": 2, "cores": 1, "seed": 1, "progress": False}
LIMIT = 600  # seconds for a row


def banded(make, *data, **options):
    return lambda: make(*data, **options).curve().band()


def regression(c, n, prior, **options):
    x, y = c.data(n)
    return banded(lambda: bz.fit(bz.GPRegression(x, y, prior), **options))


def noisy(c, n, rho, growth):
    from scipy.signal import lfilter

    x = np.linspace(0, 1, n)
    noise = lfilter([0.3 * np.sqrt(1 - rho**2)], [1, -rho], c.rng.standard_normal(n))
    return banded(bz.smooth, x, c(x) + noise * growth**x)


def seasonal(c, n):
    x, y = c.data(n)
    return banded(bz.smooth, x, y + np.exp(np.sin(40 * np.pi * x)), period=0.05)


def groups(c, n, **options):
    x, y, group = c.grouped(n, 50)
    return banded(bz.smooth, x, y, group=group, **options)


def counts(c, n, engine):
    x = c.rng.random(n)
    y = c.rng.poisson(5 * np.exp(c(x)))
    return banded(bz.smooth, x, y, family="poisson", engine=engine, **SHORT)


def plane(c, n):
    x = c.rng.random((n, 2))
    return banded(bz.smooth, x, c(x[:, 0]) * c(x[:, 1]) + c.rng.normal(0, 0.3, n))


def series(c, n):
    x, y = c.data(n)
    return banded(lambda: bz.fit(bz.SeriesRegression(x, y)))


def deblurring(c, n):
    x, grid = c.rng.random(n), np.linspace(0, 1, n)
    forward = operators.blur_matrix(x, grid, lambda lag: 8 * np.exp(-200 * lag**2))
    y = forward @ c(grid) + c.rng.normal(0, 0.05, n)
    return banded(lambda: bz.fit(bz.LinearInverse(y, forward)))


def sequence(c, n, build=bz.credible_ball, prior=None, **options):
    obs = bz.problems.standard.simulate(100.0 * n, c.rng, n).obs
    prior = prior or priors.Sobolev()
    return lambda: build(bz.fit(bz.WhiteNoise(obs, precision=100.0 * n, prior=prior), **options))


def differentiation(c, n):
    x = (np.arange(n) + 0.5) / n
    y = np.cumsum(c(x) * (1 - x)) / n + c.rng.normal(0, 0.01, n)
    return banded(lambda: bz.fit(bz.InverseProblem.from_grid(x, y, operator=operators.Volterra())))


def schrodinger(c, n, **options):
    obs = bz.Schrodinger.simulate(lambda x: 3 + c(x), n, sigma=0.002, seed=1)
    return banded(lambda: bz.fit(bz.Schrodinger(obs), **options))


def after(c, n, action):
    x, y = c.data(n)
    return lambda: action(bz.smooth(x, y))


def save_and_load(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(f"{folder}/fit.nc")
        return bz.load(f"{folder}/fit.nc").mean([0.5])


def study(c, n):
    return partial(bz.coverage_study, "wahba2", n=n, replications=50, workers=1, progress=False)


PYTHON = {
    "`smooth`": (10**6, lambda c, n: banded(bz.smooth, *c.data(n))),
    "`smooth`, varying noise": (1000, partial(noisy, rho=0, growth=5)),
    "`smooth`, AR(1) noise": (1000, partial(noisy, rho=0.7, growth=1)),
    "`smooth`, a season": (1000, seasonal),
    "`smooth`, groups of 50": (100, groups),
    "`smooth`, the plane": (500, plane),
    "derivative band": (1000, partial(after, action=partial(bz.confidence_band, deriv=1))),
    "prediction band": (1000, partial(after, action=bz.prediction_band)),
    "fitted values": (10**4, partial(after, action=lambda fit: (fit.mean(), fit.sd()))),
    "`idata`": (1000, partial(after, action=lambda fit: fit.idata)),
    "save and load": (10**5, partial(after, action=save_and_load)),
    "cubic spline": (10**5, partial(regression, prior=priors.IntegratedBM())),
    "Matérn 3/2": (10**4, partial(regression, prior=priors.Matern())),
    "squared exponential": (10**4, partial(regression, prior=priors.SquaredExponential())),
    "B-splines": (10**4, series),
    "deblurring": (300, deblurring),
    "Volterra, from a grid": (1024, differentiation),
    "white noise, ball": (10**5, sequence),
    "white noise, adaptive set": (1000, partial(sequence, build=bz.adaptive_set)),
    "white noise, multiscale band": (1000, partial(sequence, build=bz.multiscale_band)),
    "sieve prior, ball": (200, partial(sequence, prior=priors.Sieve())),
    "heavy-tailed prior, ball": (200, partial(sequence, prior=priors.HeavyTailed())),
    "Schrödinger, Laplace": (63, partial(schrodinger, engine="laplace")),
    "coverage study, 50 replications": (200, study),
}
for engine in "pymc", "stan":
    on = SHORT | {"engine": engine}
    PYTHON |= {
        f"white noise, cross-check, {engine}": (1000, partial(sequence, build=bz.crosscheck, **on)),
        f"Matérn 3/2, {engine}": (200, partial(regression, prior=priors.Matern(), **on)),
        f"groups of 50, {engine}": (6, partial(groups, **on)),
        f"Poisson counts, {engine}": (200, partial(counts, engine=engine)),
        f"Schrödinger, {engine}": (63, partial(schrodinger, **on)),
    }

SMOOTH = "smooth data.csv --x x --y y --out band.csv"
COMMANDS = {
    "`bnpzoo smooth`": (10**5, SMOOTH),
    "`bnpzoo smooth`, with a plot": (1000, f"{SMOOTH} --plot band.png"),
    "`bnpzoo smooth`, groups of 100": (3000, f"{SMOOTH} --group group"),
    "`bnpzoo coverage`, 50 replications": (
        200,
        "coverage wahba2 --n {n} --replications 50 --workers 1",
    ),
    "`bnpzoo compare`, draws": (
        200,
        "compare --samplers stan --parameterizations marginal --draws {n}",
    ),
}


# A child inherits its parent's peak memory, so a small process stands between.
WATCHER = f"""
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, timeout={LIMIT})
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6)
"""


def run(words, **options):
    """A process's last line of output, its CPU seconds, and its peak memory in GB."""
    done = subprocess.run(
        [sys.executable, "-c", WATCHER, *words], capture_output=True, text=True, **options
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    *_, printed, used = ["", *done.stdout.splitlines()]
    return printed, *map(float, used.split())


def in_python(name, n, seed, **options):
    printed, _, peak = run([__file__, name, str(n), str(seed)], **options)
    return *map(float, printed.split()), peak


def as_command(name, n, seed):
    words = ["-m", "bnpzoo", *COMMANDS[name][1].format(n=n).split()]
    with tempfile.TemporaryDirectory() as folder:
        table = np.transpose(Curve(seed).grouped(n // 100, 100))
        np.savetxt(f"{folder}/data.csv", table, "%.8g", ",", header="x,y,group", comments="")
        (_, first, _), (_, warm, peak) = (run(words, cwd=folder) for _ in range(2))
    return first, warm, peak


def measure(name, seed):
    size, one = (PYTHON | COMMANDS)[name][0], in_python if name in PYTHON else as_command
    try:
        (first, warm, peak), (_, larger, most) = (one(name, n, seed) for n in (size, 10 * size))
        row(name, f"{size:,}", first, warm, f"{peak:.2f}", larger, f"{most:.2f}")
    except RuntimeError as error:
        print(error, file=sys.stderr)
        row(name, f"{size:,}", "failed")


def compiling(seed):
    with tempfile.TemporaryDirectory() as folder:
        first = in_python("`smooth`", 1000, seed, env=os.environ | {"NUMBA_CACHE_DIR": folder})[0]
    print(f"\nWith no compiled kernels on disk, the first `smooth` and band take {first:.1f} s.")


if __name__ == "__main__":
    call = PYTHON[sys.argv[1]][1](Curve(int(sys.argv[3])), int(sys.argv[2]))
    print(*(timed(call, repeats=1)[0] for _ in range(2)))
