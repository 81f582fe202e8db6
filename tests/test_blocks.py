"""Curves inside a user's own model, against dense algebra."""

import re
import subprocess
from pathlib import Path

import dense
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import optimize, special, stats

import bnpzoo as bz
from bnpzoo import _arviz, blocks, priors
from bnpzoo.engines import stan, toolchain
from bnpzoo.programs.base import StanProgram

pytestmark = pytest.mark.ecosystem
RNG = np.random.default_rng(0)
X = RNG.uniform(3, 7, 30).round(1)  # unsorted, with ties
Z, SD = RNG.normal(size=30), RNG.uniform(0.3, 0.6, 30)
Y = 50 + np.sin(2 * X) + 0.7 * Z + RNG.normal(0, SD)
AT = np.array([7.5, 3.33, X[0], 2.0])
QUICK = {"mode": "FAST_COMPILE"}


def matern(nu, length):
    def kernel(s, t, a=0, b=0):
        r = np.sqrt(2 * nu) * np.abs(s[:, None] - t).clip(1e-12) / length
        return 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)

    return kernel


KERNELS = {  # the prior, its kernel, and its flat polynomial's degree
    "Matern": (priors.Matern(1.5, length=0.9, scale=1.3), matern(1.5, 0.9), 0),
    "spline": (priors.IntegratedBM(scale=1.3), dense.integrated_bm(1, 1.0), 1),
}


def exact(name, beta, sd):
    """The curve's mean and covariance at AT, and the log likelihood."""
    return dense.posterior(KERNELS[name][1], 1.3, sd**2, KERNELS[name][2], X, Y - beta * Z, AT)


def assert_drawn_from(draws, mean, cov):
    white = np.linalg.solve(np.linalg.cholesky(cov), (draws - mean).T)
    assert np.abs(white.mean(axis=1)).max() < 4 / np.sqrt(len(draws))
    assert np.abs(np.cov(white) - np.eye(len(mean))).max() < 4 * np.sqrt(2 / len(draws))


@pytest.mark.parametrize("name", KERNELS)
def test_marginal_has_the_dense_likelihood_gradient_and_curve(name):
    with pm.Model() as model:
        beta, log_sd = pm.Flat("beta"), pm.Flat("log_sd")
        own = {"mean": beta * Z, "prior": KERNELS[name][0], "sigma": pt.exp(log_sd) * SD}
        curve = blocks.marginal("g", X, observed=Y, **own)
    function, gaps = model.compile_fn([model.logp(), model.dlogp()], **QUICK), []

    def reference(point):
        return exact(name, point[0], np.exp(point[1]) * SD)[2]

    for point in RNG.normal(0, 0.5, (3, 2)):
        logp, gradient = function(dict(zip(("beta", "log_sd"), point)))
        gaps.append(logp - reference(point))
        np.testing.assert_allclose(gradient, optimize.approx_fprime(point, reference, 1e-6), 1e-3)
    assert np.ptp(gaps) < 1e-8

    values = {"beta": np.full((2, 1000), 0.4), "log_sd": np.zeros((2, 1000))}
    idata = xr.Dataset({key: (("chain", "draw"), v) for key, v in values.items()})
    drawn = _arviz.groups(curve.draws(idata, AT, seed=0))["posterior"]["g"]
    np.testing.assert_array_equal(drawn["x"], AT)
    assert_drawn_from(drawn.values.reshape(-1, len(AT)), *exact(name, 0.4, SD)[:2])
    with pytest.raises(ValueError, match="lack 'beta'"):
        curve.draws(idata[["log_sd"]])


INCLUDING = """
functions {
  #include functions/marginal.stan
  #include functions/smooth.stan
}
data {
  int N, A, K;
  vector[N] x, y, z;
  vector[A] at;
  vector[K] omega, cell;
  real nu;
}
generated quantities {
  vector[3] Matern, spline;
  for (k in 1:3) {
    Matern[k] = matern_marginal_lpdf(y | 0.2 * k * z, x, 1.5, 0.9, 1.3, 0.3 * k);
    spline[k] = spline_marginal_lpdf(y | 0.2 * k * z, x, 1.3, 0.3 * k);
  }
  vector[A] Matern_curve = matern_curve_rng(at, y, 0.4 * z, x, 1.5, 0.9, 1.3, 0.5);
  vector[A] spline_curve = spline_curve_rng(at, y, 0.4 * z, x, 1.3, 0.5);
  vector[K] sds = matern_sd(omega, cell, nu, 0.9, 1.3);
}
"""


def test_the_stan_includes_give_the_dense_answers():
    assert (blocks.stan_includes() / "functions" / "marginal.stan").is_file()
    basis = blocks.stan_data(X, priors.Matern(), cycles=30)
    data = {"N": len(X), "A": len(AT), "x": X, "y": Y, "z": Z, "at": AT} | basis
    with stan.compiled(StanProgram(INCLUDING, data)) as program:
        run = program.sample(
            data, chains=1, iter_sampling=2000, seed=0, sig_figs=17, show_progress=False
        )
    for name in KERNELS:
        expected = [exact(name, 0.2 * k, 0.3 * k)[2] for k in (1, 2, 3)]
        assert np.ptp(run.stan_variable(name)[0] - expected) < 1e-8
        assert_drawn_from(run.stan_variable(f"{name}_curve"), *exact(name, 0.4, 0.5)[:2])
    root, centre = (
        np.array(basis["Phi"]) @ basis["mixing"] * run.stan_variable("sds")[0],
        np.eye(30) - 1 / 30,
    )
    np.testing.assert_allclose(
        root @ root.T, centre @ matern(1.5, 0.9)(X, X) @ centre * 1.69, atol=0.01
    )


def gaussian(length):
    return lambda s, t: np.exp(-((s[:, None] - t) ** 2) / 2 / length**2)


def periodic(s, t):
    return np.exp(-2 * np.sin(np.pi * (s[:, None] - t) / 1.7) ** 2 / 0.8**2)


def pinned(value):
    """A hyperparameter that is learned in name only."""
    return bz.hyperpriors.LogNormal(np.log(value), 1e-9)


@pytest.mark.parametrize(
    ("prior", "kernel", "degree"),
    [
        *KERNELS.values(),
        (priors.Matern(2.5, pinned(6.0), 1.3), matern(2.5, 6.0), 0),
        (priors.Matern(1.5, pinned(0.6), 1.3), matern(1.5, 0.6), 0),
        (priors.SquaredExponential(pinned(1.0), 1.3), gaussian(1.0), 0),
        (priors.Periodic(1.7, pinned(0.8), 1.3), periodic, 0),
    ],
)
def test_smooth_draws_from_its_prior_less_the_polynomial(prior, kernel, degree):
    with pm.Model() as model:
        f = blocks.smooth("g", X, prior, cycles=16, grid=X[:3])
    rows, grid = pm.draw([f, model["g_grid"]], 2000, random_seed=0, **QUICK)
    assert np.abs(rows.mean(axis=1)).max() < 1e-9
    np.testing.assert_allclose(grid, rows[:, :3], atol=1e-9)
    powers = dense.polynomial(X, degree)
    rest = np.eye(len(X)) - powers @ np.linalg.pinv(powers)
    variances, axes = np.linalg.eigh(1.69 * rest @ kernel(X, X) @ rest)
    assert_drawn_from(rows @ axes[:, -5:], np.zeros(5), np.diag(variances[-5:]))


def test_smooth_recovers_a_rate_and_a_slope_from_dated_counts():
    rng, days = np.random.default_rng(1), np.arange(200.0)
    z, truth = rng.normal(size=200), np.sin(days / 20) - np.sin(days / 20).mean()
    y, dates = rng.poisson(np.exp(2 + truth + 0.3 * z)), pd.date_range("2020-01-01", periods=200)
    with pm.Model():
        eta = pm.Normal("level", 0, 5) + pm.Normal("slope") * z + blocks.smooth("f", dates)
        pm.Poisson("y", pm.math.exp(eta), observed=y)
        idata = pm.sample(500, tune=500, chains=2, cores=1, random_seed=0, progressbar=False)
    slope, band = idata.posterior["slope"], bz.credible_band(idata, 0.99, var_name="f", x=dates)
    assert abs(slope.mean() - 0.3) < stats.norm.ppf(0.9995) * slope.std() < 0.12
    assert band.contains(truth) and (band.upper - band.lower).mean() < 0.7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: blocks.smooth("f", X, priors.Local()), "cannot be a block"),
        (lambda: blocks.smooth("f", np.r_[X, np.nan]), "x"),
        (lambda: blocks.smooth("f", [1, 2, 1]), "at least 3 distinct"),
        (lambda: blocks.smooth("f", X, size=-1), "size"),
        (lambda: blocks.smooth("f", X, grid=[100.0]), "reaches only"),
        (lambda: blocks.smooth("f", np.c_[X, Z]), "one column"),
        (lambda: blocks.smooth("f", pt.as_tensor(X)), "pass its values"),
        (lambda: blocks.marginal("f", X, observed=Y, mean=Z * np.nan), "mean"),
        (lambda: blocks.marginal("f", X, observed=Y[1:]), "observed"),
        (lambda: blocks.marginal("f", X, observed=Y, mean=Z[1:]), "mean must be one value"),
        (lambda: blocks.marginal("f", X, observed=Y, sigma=0.0), "sigma must be"),
        (lambda: blocks.marginal("f", X, observed=Y, prior=priors.Periodic(1)), "blocks.smooth"),
    ],
)
def test_bad_input_is_named_and_adds_nothing(call, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        call()
    assert not model.named_vars


def test_nested_models_may_give_their_blocks_one_name():
    with pm.Model() as model:
        for name, cycles in ("a", 8), ("b", 12):
            with pm.Model(name):
                blocks.smooth("f", X, cycles=cycles)
    assert np.isfinite(model.compile_logp(**QUICK)(model.initial_point()))


def test_the_manuals_stan_programs_parse(tmp_path):
    page = (Path(__file__).parent.parent / "docs" / "blocks.md").read_text()
    programs = re.findall(r"```stan\n(.*?)```", page, re.DOTALL)
    command = [
        toolchain.find().cmdstan / "bin" / "stanc",
        f"--include-paths={blocks.stan_includes()}",
    ]
    assert len(programs) == 2
    for code in programs:
        (tmp_path / "model.stan").write_text(code)
        subprocess.run([*command, "model.stan"], cwd=tmp_path, check=True)
