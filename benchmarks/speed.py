"""bnpzoo beside its peers, in one run: python benchmarks/speed.py [JOB ...]

Times are CPU seconds on one thread, the best of three where a run is short. It needs R with mgcv,
and celerite2.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import optimize

import bnpzoo as bz
from bnpzoo import _arviz, priors

GRID = np.linspace(0.02, 0.98, 200)


def truth(x):
    return np.sin(11 * x) * np.exp(-x) + 1 / (1 + 150 * (x - 0.7) ** 2)


def data(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(int(n))
    return x, truth(x) + rng.normal(0, 0.3, int(n))


def timed(job, repeats=3):
    """CPU seconds, child processes included, and the result."""
    import resource
    import time

    def clock():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    best = np.inf
    for _ in range(repeats):
        began, result = clock(), job()
        best = min(best, clock() - began)
    return best, result


def mgcv(job, x, y, group=0):
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([x, y, group + 0.0 * x]).tofile(file.name)
        script = Path(__file__).with_suffix(".R")
        values = np.array(
            subprocess.check_output(["Rscript", script, job, file.name]).split(), dtype=float
        )
    return values[0], values[1:]


def report(job, own, peer, note=""):
    print(f"| {job} | {own:.3g} | {peer:.3g} | {peer / own:.1f} | {note} |", flush=True)


def errors(own, peer):
    return "RMSE {:.4f} against {:.4f}".format(
        *(np.sqrt(np.mean((f - truth(GRID)) ** 2)) for f in (own, peer))
    )


def smooth():
    for n in 1e3, 1e4, 1e5, 1e6:
        x, y = data(n)
        own, band = timed(lambda x=x, y=y: bz.confidence_band(bz.smooth(x, y), at=GRID))
        peer, mean = mgcv("smooth", x, y)
        report(f"smooth and band, n = {n:.0e}", own, peer, errors(band.center, mean))


def reml():
    # mgcv's full-rank penalty loses accuracy where x nearly coincide, so keep them apart.
    rng = np.random.default_rng(0)
    x = (np.arange(120) + rng.uniform(0.2, 0.8, 120)) / 120
    y = truth(x) + rng.normal(0, 0.3, 120)
    own, mean = timed(lambda: bz.fit(bz.GPRegression(x, y), "eb").mean(GRID))
    peer, theirs = mgcv("reml", x, y)
    report(
        "cubic spline by REML, n = 120",
        own,
        peer,
        f"the fits differ by {np.abs(mean - theirs).max():.0e}",
    )


def matern():
    import celerite2

    def peer_fit(x, y):
        order = np.argsort(x)
        x, y = x[order], y[order]

        def process(logs):
            kernel = celerite2.terms.Matern32Term(sigma=np.exp(logs[0]), rho=np.exp(logs[1]))
            return celerite2.GaussianProcess(
                kernel, x, mean=y.mean(), diag=np.full(len(x), np.exp(2 * logs[2])), quiet=True
            )

        best = optimize.minimize(
            lambda logs: -process(logs).log_likelihood(y),
            np.log([y.std(), 0.25, y.std() / 2]),
            method="L-BFGS-B",
        )
        return process(best.x).predict(y, GRID)

    for n in 1e4, 1e5, 1e6:
        x, y = data(n)
        own, mean = timed(
            lambda x=x, y=y: bz.fit(bz.GPRegression(x, y, priors.Matern()), "eb").mean(GRID), 2
        )
        peer, theirs = timed(lambda x=x, y=y: peer_fit(x, y), 1 + (n < 1e6))
        report(f"Matern 3/2 by EB, n = {n:.0e}", own, peer, errors(mean, theirs))


def per_thousand(job, names=None, repeats=1):
    """Seconds for each 1,000 effective draws of the worst-mixing quantity."""
    seconds, idata = timed(job, repeats)
    posterior = _arviz.groups(idata)["posterior"]
    return (
        1000
        * seconds
        / _arviz.mixing(
            [posterior[name].values for name in names or posterior if name != "tail"], 0
        ).ess_bulk
    )


def sampled(model, engine, **options):
    def run(**more):
        return bz.fit(model, engine=engine, seed=1, cores=1, progress=False, **options | more).idata

    run(draws=10, tune=10, chains=1)  # fills the compilers' caches
    return per_thousand(run)


def hsgp():
    import pymc as pm

    x, y = data(1000)
    with pm.Model():
        kernel = pm.LogNormal("scale", np.log(y.std()), 1.5) ** 2 * pm.gp.cov.Matern32(
            1, pm.LogNormal("length", np.log(0.25), 1.2)
        )
        m, c = pm.gp.hsgp_approx.approx_hsgp_hyperparams([0, 1], [0.1, 1.0], "matern32")
        f = pm.gp.HSGP(m=[m], c=c, cov_func=kernel).prior("f", X=x[:, None])
        pm.Normal(
            "y",
            f + pm.Normal("level", y.mean(), y.std()),
            pm.HalfNormal("sigma", 2 * y.std()),
            observed=y,
        )
        options = {
            "nuts_sampler": "nutpie",
            "random_seed": 1,
            "progressbar": False,
            "chains": 4,
            "cores": 1,
        }
        peer = per_thousand(lambda: pm.sample(**options), ["f", "scale", "length", "sigma"])
    for engine in "pymc", "stan":
        own = sampled(bz.GPRegression(x, y, priors.Matern()), engine)
        report(
            f"hierarchical Matern on {engine}, per 1,000 ESS",
            own,
            peer,
            f"HSGP with {m} terms, on nutpie",
        )


def white_noise():
    model = bz.problems.standard.simulate(1e5, 0, 1000)
    for engine in "pymc", "stan":
        marginal = sampled(model, engine)
        report(
            f"white noise on {engine}, per 1,000 ESS",
            marginal,
            sampled(model, engine, parameterization="noncentered"),
            "non-centred",
        )
    report(
        "white noise, exact, per 1,000 ESS",
        per_thousand(lambda: bz.fit(model).idata, repeats=3),
        marginal,
        "marginal Stan",
    )


def grouped():
    x, y = data(3000)
    group, rng = np.arange(3000) % 30, np.random.default_rng(1)
    y += (rng.normal(0, 0.3, (30, 3))[group] * np.cos(np.outer(x, [0, 3, 7]))).sum(axis=1)

    def job():
        fit = bz.smooth(x, y, group=group)
        return [bz.confidence_band(view, at=GRID) for view in (fit, fit.curve(group=0))]

    report("30 groups of 100, two bands", timed(job)[0], mgcv("bam", x, y, group)[0], "bam")


def start():
    def command(*words):
        return timed(
            lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True), 5
        )[0]

    peer = command("-c", "import numpy, scipy.linalg, pandas, numba")
    report("import bnpzoo", command("-c", "import bnpzoo"), peer, "importing its dependencies")
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, np.transpose(data(1000)), delimiter=",", header="x,y", comments="")
        report(
            "bnpzoo smooth, 1,000 rows",
            command("-m", "bnpzoo", "smooth", file.name, "--x", "x", "--y", "y"),
            peer,
            "the same",
        )


LARGE = {
    "smooth and band, 1e7 points": "bz.confidence_band(bz.smooth(*data(1e7)))",
    "cubic spline and band, 1e6 points, unrounded": "bz.credible_band(bz.fit(bz.GPRegression(*data(1e6))))",
    "white noise and ball, 1e6 coefficients": "bz.credible_ball(bz.fit(bz.problems.standard.simulate(1e10, 0, 10**6)))",
    "squared exponential, 1e5 points": "bz.fit(bz.GPRegression(*data(1e5), priors.SquaredExponential()))",
    "B-splines, 1e5 points": "bz.fit(bz.SeriesRegression(*data(1e5)))",
    "1,000 groups of 50, and a band": "x, y = data(5e4); g = np.arange(50000) % 1000; "
    "bz.confidence_band(bz.smooth(x, y + np.sin(g) * x + np.cos(g * g), group=g))",
}


def large():
    for name, code in LARGE.items():
        script = (
            f"import sys, time; sys.path.insert(0, {str(Path(__file__).parent)!r}); from speed import *\n"
            f"began = time.process_time(); {code}\n"
            "peak = open('/proc/self/status').read().split('VmHWM:')[1].split()[0]\n"
            "print(f'{time.process_time() - began:.1f} s | {int(peak) / 1e6:.2f} GB')"
        )
        print(
            f"| {name} | {subprocess.check_output([sys.executable, '-c', script], text=True).strip()} |",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Job | bnpzoo, s | Peer, s | Ratio | |\n|---|---|---|---|---|")
    jobs = {
        job.__name__: job
        for job in (smooth, reml, matern, grouped, start, white_noise, hsgp, large)
    }
    for name in sys.argv[1:] or jobs:
        jobs[name]()
