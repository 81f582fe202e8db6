"""bnpzoo beside its peers. Each job takes a seed, and prints its rows."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import optimize
from timing import GRID, Curve, row, timed

import bnpzoo as bz
from bnpzoo import _arviz, priors

CURVES = 5  # behind each row of the closed-form jobs


def report(job, own, peer, note=""):
    row(job, own, peer, f"{peer / own:.1f}", note)


def race(job, seed, make, own, peer):
    """`own` and `peer` map data to seconds and a fitted curve. Reports means over several truths."""
    found = []
    for curve in (Curve(seed, k) for k in range(CURVES)):
        data = make(curve)
        found.append([(seconds, curve.error(f)) for seconds, f in (own(*data), peer(*data))])
    (mine, my_error), (theirs, their_error) = np.mean(found, axis=0)
    report(job, mine, theirs, f"RMSE {my_error:.4f} against {their_error:.4f}")


def mgcv(job, x, y, group=0):
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([x, y, group + 0.0 * x]).tofile(file.name)
        script = Path(__file__).with_suffix(".R")
        printed = subprocess.check_output(["Rscript", script, job, file.name])
    values = np.array(printed.split(), dtype=float)
    return values[0], values[1:]


def smooth(seed):
    own = partial(timed, lambda x, y: bz.confidence_band(bz.smooth(x, y), at=GRID).center)
    for n in 1e3, 1e4, 1e5, 1e6:
        make = partial(Curve.data, n=n)
        race(f"`smooth` and band, n = {n:,.0f}", seed, make, own, partial(mgcv, "smooth"))


def reml(seed):
    # mgcv's full-rank penalty loses accuracy where x nearly coincide, so keep them apart.
    curve = Curve(seed)
    x = (np.arange(120) + curve.rng.uniform(0.2, 0.8, 120)) / 120
    y = curve(x) + curve.rng.normal(0, 0.3, 120)
    own, mean = timed(lambda: bz.fit(bz.GPRegression(x, y), "eb").mean(GRID))
    peer, theirs = mgcv("reml", x, y)
    gap = np.abs(mean - theirs).max()
    report("cubic spline by REML, n = 120", own, peer, f"the fits differ by {gap:.0e}")


def celerite(x, y):
    import celerite2

    order = np.argsort(x)
    x, y = x[order], y[order]

    def process(logs):
        kernel = celerite2.terms.Matern32Term(sigma=np.exp(logs[0]), rho=np.exp(logs[1]))
        noise = np.full(len(x), np.exp(2 * logs[2]))
        return celerite2.GaussianProcess(kernel, x, mean=y.mean(), diag=noise)

    def loss(logs):
        try:
            return -process(logs).log_likelihood(y)
        except celerite2.driver.LinAlgError:  # a line search can step to a singular covariance
            return 100.0 * len(x)

    best = optimize.minimize(loss, np.log([y.std(), 0.25, y.std() / 2]), method="L-BFGS-B")
    return process(best.x).predict(y, GRID)


def matern(seed):
    def own(x, y):
        return bz.fit(bz.GPRegression(x, y, priors.Matern()), "eb").mean(GRID)

    for n in 1e4, 1e5, 1e6:
        runs = partial(timed, own), partial(timed, celerite, repeats=1 if n > 1e5 else 3)
        race(f"Matérn 3/2 by EB, n = {n:,.0f}", seed, partial(Curve.data, n=n), *runs)


def grouped(seed):
    def own(x, y, group):
        fit = bz.smooth(x, y, group=group)
        bz.confidence_band(fit.curve(group=0), at=GRID)
        return bz.confidence_band(fit, at=GRID).center

    make = partial(Curve.grouped, groups=30, each=100)
    race("30 groups of 100, two bands", seed, make, partial(timed, own), partial(mgcv, "bam"))
    data = make(Curve(seed, 0))
    report("the same against `gam`", timed(own, *data)[0], mgcv("gam", *data)[0], "one truth")


def per_thousand(job, names=None, repeats=1):
    """Seconds for each 1,000 effective draws of the worst-mixing quantity, and the posterior."""
    seconds, idata = timed(job, repeats=repeats)
    posterior = _arviz.groups(idata)["posterior"]
    draws = [posterior[name].values for name in names or posterior if name != "tail"]
    return 1000 * seconds / _arviz.mixing(draws, 0).ess_bulk, posterior


def sampled(model, engine, seed, **options):
    def run(**more):
        return bz.fit(
            model, engine=engine, seed=seed, cores=1, progress=False, **options | more
        ).idata

    run(draws=10, tune=10, chains=1)  # fills the compilers' caches
    return per_thousand(run)


def hsgp_sampler(model, form, seed):
    """The same model, as PyMC's docs write it, compiled for nutpie."""
    import nutpie
    import pymc as pm

    x, y = model.x, model.y
    m, c = pm.gp.hsgp_approx.approx_hsgp_hyperparams([0, 1], [0.1, 1.0], "matern32")
    with pm.Model() as program:
        length, scale, sigma = (h.prior.to_pymc(h.name) for h in model.hypers())
        kernel = scale**2 * pm.gp.cov.Matern32(1, length)
        gp = pm.gp.HSGP(m=[m], c=c, cov_func=kernel, parametrization=form)
        level = pm.Normal("level", y.mean(), 10 * y.std())
        pm.Normal("y", level + gp.prior("g", X=x[:, None]), sigma, observed=y)
        pm.Deterministic("f", level + gp.conditional("on_grid", model.grid[:, None]))
    compiled = nutpie.compile_pymc_model(program, var_names=["f", "length", "scale", "sigma"])
    return partial(nutpie.sample, compiled, chains=4, cores=1, seed=seed, progress_bar=False)


def hsgp(seed):
    model = bz.GPRegression(*Curve(seed).data(1000), priors.Matern())
    exact, names = bz.fit(model), ["f", "length", "scale", "sigma"]

    def miss(posterior):
        mean = posterior["f"].mean(["chain", "draw"]).values
        return np.abs((mean - exact.mean(model.grid)) / exact.sd(model.grid)).max()

    forms = {
        f: per_thousand(hsgp_sampler(model, f, seed), names) for f in ("noncentered", "centered")
    }
    form, (peer, theirs) = min(forms.items(), key=lambda item: item[1][0])
    for engine in "pymc", "stan":
        own, mine = sampled(model, engine, seed)
        note = f"{form} HSGP; the mean is off by {miss(mine):.2f} sd against {miss(theirs):.2f}"
        report(f"hierarchical Matérn on {engine}, per 1,000 ESS", own, peer, note)


def white_noise(seed):
    model = bz.problems.standard.simulate(1e5, seed, 1000)
    for engine in "pymc", "stan":
        own, peer = (
            sampled(model, engine, seed, parameterization=form)[0]
            for form in ("marginal", "noncentered")
        )
        report(f"white noise on {engine}, per 1,000 ESS", own, peer, "non-centred")
    exact = per_thousand(lambda: bz.fit(model).idata, repeats=3)[0]
    report("white noise, exact, per 1,000 ESS", exact, own, "marginal Stan")


def start(seed):
    def command(*words):
        run = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
        return timed(run, repeats=5)[0]

    peer = command("-c", "import numpy, scipy.linalg, pandas, numba")
    report("`import bnpzoo`", command("-c", "import bnpzoo"), peer, "importing its dependencies")
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table = np.transpose(Curve(seed).data(1000))
        np.savetxt(file.name, table, delimiter=",", header="x,y", comments="")
        own = command("-m", "bnpzoo", "smooth", file.name, "--x", "x", "--y", "y")
    report("`bnpzoo smooth`, 1,000 rows", own, peer, "the same")


JOBS = {job.__name__: job for job in (smooth, reml, matern, grouped, start, white_noise, hsgp)}
