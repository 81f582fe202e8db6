"""Coverage of `confidence_band`, beside mgcv's band on the first of the same data sets.

    python benchmarks/bands.py SUITE [DATA_SETS [OF_THEM_FOR_MGCV]]

SUITE is main, second, local, unseen, derivative, small, few, stability, noise, seasonal, grouped or
lepski. mgcv needs R.
"""

import itertools
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, special
from tqdm import tqdm
from truths import DESIGNS, LOCAL, SECOND, UNSEEN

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


def mgcv(sets, truth, deriv, basis="cr"):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("data.csv", "grid.csv", "out.csv")]
        frames = (pd.DataFrame({"set": k, "x": x, "y": y}) for k, (x, y) in enumerate(sets))
        pd.concat(frames).to_csv(files[0], index=False)
        pd.DataFrame({"x": GRID}).to_csv(files[1], index=False)
        subprocess.run(
            ["Rscript", Path(__file__).with_name("mgcv.R"), *files, str(deriv), basis], check=True
        )
        mean, half = pd.read_csv(files[2]).to_numpy().T.reshape(2, len(sets), -1)
    return np.mean(score(mean - half, mean + half, mean, truth), axis=1)


def cell(problem, n, count, peers, deriv=0, design="uniform"):
    sets, truth = [], problem.truth(GRID, deriv)
    for rng in streams(count, problem.name, n, deriv):
        x = DESIGNS[design](rng, n)
        sets.append((x, problem.truth(x) + rng.normal(0, problem.sigma, n)))
    own, others = [], []
    for data in tqdm(sets, leave=False):
        fit = bz.smooth(*data)
        low, usual, high = (bz.confidence_band(fit, p, GRID, deriv) for p in (0.8, 0.95, 0.99))
        own.append(judge(usual, truth))
        others.append([low.contains(truth), high.contains(truth)])
    row = {"truth": problem.name, "n": n, "cover": np.mean(own, axis=0)[0]}
    row |= dict(zip(("at_0.8", "at_0.99"), np.mean(others, axis=0)))
    if peers:
        theirs, paired = mgcv(sets[:peers], truth, deriv), np.mean(own[:peers], axis=0)
        plain, adaptive = (mgcv(sets[: peers // 2], truth, deriv, bs) for bs in ("cr", "ad"))
        row |= dict(zip(("width", "error"), paired[1:] / theirs[1:])) | {"mgcv_cover": theirs[0]}
        row |= dict(zip(("ad_cover", "ad_width", "ad_error"), adaptive / [1, *plain[1:]]))
    return row


def few(count):
    """Even x, beside the `Adaptive` prior."""
    for name, n, sd in itertools.product(("sine", "sigmoid", "nearline"), (8, 12), (0.04, 0.33)):
        x, problem, found = np.linspace(0, 1, n), bz.problems.get(name), []
        for rng in streams(count, name, n, sd):
            y = problem.truth(x) + rng.normal(0, sd, n)
            fits = (bz.smooth(x, y, prior=prior) for prior in (None, bz.priors.Adaptive()))
            found.append([judge(bz.confidence_band(f, at=GRID), problem.truth(GRID)) for f in fits])
        own, adaptive = np.mean(found, axis=0)
        row = {"truth": name, "n": n, "sd": sd, "cover": own[0], "adaptive_cover": adaptive[0]}
        yield row | dict(zip(("width", "error"), own[1:] / adaptive[1:]))


def stability(count):
    """How far one more point from the same source moves the mean, in sds, at the worst x."""
    for name, n in itertools.product(SUITE, (200, 1000)):
        moves = []
        for rng in streams(count, name, n, "stability"):
            x, y = bz.problems.get(name).data(n + 1, rng)
            fits = bz.smooth(x[1:], y[1:]), bz.smooth(x, y)
            splines = (bz.fit(bz.GPRegression(x[k:], y[k:]), "eb") for k in (1, 0))
            moves.append(
                [
                    np.abs((b.mean(GRID) - a.mean(GRID)) / a.sd(GRID)).max()
                    for a, b in (fits, splines)
                ]
            )
        own, spline = np.less(moves, 0.5).mean(axis=0)
        yield {
            "truth": name,
            "n": n,
            "under_half": own,
            "spline": spline,
            "median": np.median(moves, 0)[0],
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
                    known = bz.fit(bz.GPRegression(x, y, bz.priors.Local(), **told))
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
    if table := {"second": SECOND, "local": LOCAL, "unseen": UNSEEN}.get(suite):
        return (
            cell(RegressionProblem(name, f, sd), n, count, peers, design=design)
            for name, (f, n, sd, design) in table.items()
        )
    if suite == "derivative":
        return (cell(get(name), n, count, peers, deriv=1) for n in (200, 1000) for name in SMOOTH)
    if suite == "small":
        return (cell(get(name), 30, count, peers) for name in SMOOTH)
    return {job.__name__: job for job in (few, stability, noise, seasonal, grouped, lepski)}[suite](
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
    print(
        pd.DataFrame(done)
        .select_dtypes("float")
        .agg(["min", "median", "mean"])
        .round(3)
        .to_string()
    )
