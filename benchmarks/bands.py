"""Coverage of `confidence_band`, beside mgcv's band on the first of the same data sets.

    python benchmarks/bands.py SUITE [DATA_SETS [OF_THEM_FOR_MGCV]]

SUITE is main, second, derivative, small, noise, seasonal, grouped or lepski. mgcv needs R.
"""

import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, special
from tqdm import tqdm

import bnpzoo as bz
from bnpzoo.problems import SUITE, RegressionProblem

SMOOTH = ("sine", "wahba1", "wahba2", "wahba3")
WALK = np.pi * (np.arange(50) + 0.5)
GRID = bz.problems.sine.grid


def streams(count, *cell):
    key = zlib.crc32(repr(cell).encode())
    return (np.random.default_rng([key, k]) for k in tqdm(range(count), str(cell), leave=False))


def score(lower, upper, center, truth):
    inside = ((lower <= truth) & (truth <= upper)).all(axis=-1)
    return inside, (upper - lower).mean(axis=-1), np.sqrt(((center - truth) ** 2).mean(axis=-1))


def judge(band, truth):
    return score(band.lower, band.upper, band.center, truth)


def mgcv(sets, truth, deriv):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("data.csv", "grid.csv", "out.csv")]
        frames = (pd.DataFrame({"set": k, "x": x, "y": y}) for k, (x, y) in enumerate(sets))
        pd.concat(frames).to_csv(files[0], index=False)
        pd.DataFrame({"x": GRID}).to_csv(files[1], index=False)
        subprocess.run(
            ["Rscript", Path(__file__).with_name("mgcv.R"), *files, str(deriv)], check=True
        )
        mean, half = pd.read_csv(files[2]).to_numpy().T.reshape(2, len(sets), -1)
    return np.mean(score(mean - half, mean + half, mean, truth), axis=1)


def cell(problem, n, count, peers, deriv=0, design="uniform"):
    sets, truth = [], problem.truth(GRID, deriv)
    for rng in streams(count, problem.name, n, deriv):
        x = DESIGNS[design](rng, n)
        sets.append((x, problem.truth(x) + rng.normal(0, problem.sigma, n)))
    own = np.array(
        [
            judge(bz.confidence_band(bz.smooth(*data), at=GRID, deriv=deriv), truth)
            for data in tqdm(sets, leave=False)
        ]
    )
    row = {"truth": problem.name, "n": n} | dict(zip(("cover", "width", "rmse"), own.mean(axis=0)))
    if peers:
        theirs, paired = mgcv(sets[:peers], truth, deriv), own[:peers].mean(axis=0)
        row |= {
            "mgcv_cover": theirs[0],
            "width_ratio": paired[1] / theirs[1],
            "rmse_ratio": paired[2] / theirs[2],
        }
    return row


DESIGNS = {
    "uniform": lambda rng, n: rng.random(n),
    "even": lambda rng, n: np.linspace(0, 1, n),
    "skewed": lambda rng, n: np.r_[0, 1, rng.beta(0.8, 1.6, n - 2)],
    "tied": lambda rng, n: rng.integers(0, 61, n) / 60,
}
# Never used to tune the rule: (truth, n, noise sd, design).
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


def noise(count):
    """The default beside the fit that is told the true noise, at n = 500."""
    for name in dict.fromkeys(SMOOTH + SUITE):
        problem, truth = bz.problems.get(name), bz.problems.get(name).truth(GRID)
        for kind in "five-fold", "AR(1), even x", "AR(1), random x":
            found = []
            for rng in streams(count if name in SMOOTH else count // 5, name, kind):
                x = np.linspace(0, 1, 500) if "even" in kind else np.sort(rng.random(500))
                e = rng.standard_normal(500)
                if kind == "five-fold":
                    sd, told = 0.11 + 0.44 * x, {"sigma": 0.11 + 0.44 * x}
                else:
                    sd, told = 0.33, {"sigma": 0.33, "noise_model": "ar1", "rho": 0.6}
                    for i, phi in enumerate(0.6 ** (np.diff(x) / np.median(np.diff(x))), 1):
                        e[i] = phi * e[i - 1] + np.sqrt(1 - phi**2) * e[i]
                y = problem.truth(x) + sd * e
                fit = bz.smooth(x, y)
                own = judge(bz.confidence_band(fit, at=GRID), truth)
                oracle = np.nan
                if len(found) < 8:
                    known = bz.fit(bz.GPRegression(x, y, bz.priors.Adaptive(), **told))
                    oracle = judge(bz.confidence_band(known, at=GRID), truth)[1]
                found.append((own[0], own[1] / oracle, fit.model.noise_model is not None))
            yield {"truth": name, "noise": kind, "sets": len(found)} | dict(
                zip(("cover", "width_ratio", "adopted"), np.nanmean(found, axis=0))
            )


def seasonal(count):
    for name in "sine", "wahba2", "sigmoid":
        problem, found = bz.problems.get(name), []
        for rng in streams(count, name, "season"):
            x = rng.random(300)
            fit = bz.smooth(
                x,
                problem.truth(x) + np.exp(np.sin(16 * np.pi * x)) + rng.normal(0, 0.33, 300),
                period=1 / 8,
            )
            season = np.exp(np.sin(16 * np.pi * GRID)) - special.i0(1)
            trend = problem.truth(GRID) + special.i0(1)
            views = {None: trend + season, "trend": trend, "season": season}
            found.append(
                [
                    bz.confidence_band(fit.curve(component=c), at=GRID).contains(f)
                    for c, f in views.items()
                ]
            )
        yield {"trend": name} | dict(
            zip(("whole", "trend alone", "season alone"), np.mean(found, axis=0))
        )


def grouped(count):
    """Two arms of 30 subjects, each seen at 10 random times."""
    arm, subject = np.repeat([0, 1], 300), np.repeat(np.arange(60), 10)
    shapes = {
        "intercept and slope": lambda x: np.c_[0.5 + 0 * x, 0.6 * (x - 0.5)],
        "six waves": lambda x: (
            0.4 * np.cos(np.pi * np.outer(x, np.arange(6)) + np.arange(6)) / np.arange(1, 7)
        ),
        "fanning out": lambda x: np.c_[0.2 + 0 * x, x],
        "a peak of varying height": lambda x: np.c_[
            0.3 + 0 * x, 0.7 * np.exp(-40 * (x - 0.4) ** 2)
        ],
        "a random walk": lambda x: 0.6 * np.sin(np.outer(x, WALK)) / WALK,
    }
    noises = {
        "even": lambda x, z: 0.3 * z,
        "five-fold": lambda x, z: 0.12 * 5**x * z,
        "AR(1) by visit": lambda x, z: (
            0.24 * signal.lfilter([1], [1, -0.6], z.reshape(60, 10)).ravel()
        ),
    }

    def effect(x):
        return 0.8 * np.exp(-20 * (x - 0.6) ** 2)

    for (kind, shape), name in zip(shapes.items(), ("sine", "wahba1", "sine", "wahba2", "sigmoid")):
        truth = bz.problems.get(name).truth
        for label, noise in noises.items():
            found = []
            for rng in streams(count, kind, label):
                x = np.sort(rng.random((60, 10))).ravel()
                z = rng.standard_normal((60, shape(x).shape[1]))
                own = (shape(x) * z[subject]).sum(axis=1)
                y = truth(x) + arm * effect(x) + own + noise(x, rng.standard_normal(600))
                fit = bz.smooth(x, y, group=subject, by=arm)
                views = {
                    fit.curve(by=0): truth(GRID),
                    fit.curve(by=1) - fit.curve(by=0): effect(GRID),
                    fit.curve(group=0): truth(GRID) + shape(GRID) @ z[0],
                }
                found.append([bz.confidence_band(v, at=GRID).contains(f) for v, f in views.items()])
            covers = zip(("population", "difference", "subject"), np.mean(found, axis=0))
            yield {"deviations": kind, "noise": label} | dict(covers)


def lepski(count):
    """Yoo's band after selection, for the constant in use and its neighbours."""
    from bnpzoo.engines import criteria

    yoo = RegressionProblem("yoo", lambda x: 2 * x - x**3 + np.exp(-50 * (x - 0.5) ** 2), 0.55)
    for problem, n in [
        (yoo, 2000),
        *((bz.problems.get(name), 500) for name in (*SMOOTH, "sigmoid")),
    ]:
        models = [
            bz.SeriesRegression(*problem.data(n, rng))
            for rng in streams(count, problem.name, "lepski")
        ]
        for criteria.LEPSKI in (0.75, 1.0, 1.25, 1.5):
            fits = [bz.fit(model, "lepski") for model in models]
            found = np.mean(
                [judge(bz.credible_band(fit, at=GRID), problem.truth(GRID)) for fit in fits], axis=0
            )
            terms = np.median([fit.hyper["terms"] for fit in fits])
            yield {
                "truth": problem.name,
                "constant": criteria.LEPSKI,
                "terms": terms,
                "cover": found[0],
                "width": found[1],
            }


def rows(suite, count, peers):
    get = bz.problems.get
    if suite == "main":
        return (cell(get(name), n, count, peers) for n in (200, 1000) for name in SUITE)
    if suite == "second":
        return (
            cell(RegressionProblem(name, f, sd), n, count, peers, design=design)
            for name, (f, n, sd, design) in SECOND.items()
        )
    if suite == "derivative":
        return (cell(get(name), n, count, peers, deriv=1) for n in (200, 1000) for name in SMOOTH)
    if suite == "small":
        return (cell(get(name), 30, count, peers) for name in SMOOTH)
    return {"noise": noise, "seasonal": seasonal, "grouped": grouped, "lepski": lepski}[suite](
        count
    )


if __name__ == "__main__":
    suite, count, peers = (
        sys.argv[1],
        *map(int, (sys.argv[2:] + ["500", "50"][len(sys.argv) - 2 :])),
    )
    done = []
    for row in rows(suite, count, peers):
        done.append(row)
        print(
            " | ".join(f"{v:.3f}" if isinstance(v, float) else str(v) for v in row.values()),
            flush=True,
        )
    print(pd.DataFrame(done).select_dtypes("float").agg(["min", "median", "mean"]).round(3))
