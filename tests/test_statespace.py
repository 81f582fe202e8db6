"""The O(n) smoother against dense algebra and SciPy."""

import subprocess
import sys

import dense
import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline
from zoo import W, X, Y, curve_data

import bnpzoo as bz
from bnpzoo import priors
from bnpzoo.terms.contrast import Query

AT = np.array([3.3, 0.5, X[2], 7.0, 3.3, 2.71, X.min(), 6.0, 1.0])  # unsorted, tied, outside
CASES = [(times, degree) for times in range(3) for degree in range(-1, 4)]


@pytest.mark.parametrize(("times", "degree"), CASES)
def test_posterior_and_likelihood_match_dense_algebra(times, degree):
    kernel, gaps = dense.integrated_bm(times, origin=0.0), []
    for scale, sigma in (0.7, 1.1), (3.0, 0.4):
        prior = priors.IntegratedBM(times, scale)
        model = bz.GPRegression(X, Y, prior, sigma=sigma, weights=W, poly_degree=degree)
        fit = bz.fit(model)
        for deriv in range(times + 1):
            mean, cov, logp = dense.posterior(kernel, scale, sigma**2 / W, degree, X, Y, AT, deriv)
            np.testing.assert_allclose(fit.mean(AT, deriv), mean, 1e-8, 1e-8)
            np.testing.assert_allclose(fit.sd(AT, deriv) ** 2, np.diag(cov), 1e-7)
            laws = model.solver.curve(fit.theta, Query(AT, deriv))
            factor = laws.deviations(np.zeros(laws.noise_size, int), np.eye(laws.noise_size))
            np.testing.assert_allclose(factor.T @ factor, cov, 1e-7, 1e-7)
        gaps.append(logp + np.sum(model.solver.evidence(fit.theta)) / 2)
    assert np.ptp(gaps) < 1e-8


@pytest.mark.parametrize(("times", "degree"), [(0, -1), (1, 1), (2, 2), (1, 0)])
def test_a_latent_draw_is_continued_by_the_prior(times, degree):
    model = bz.GPRegression(X, Y, priors.IntegratedBM(times, 0.7), sigma=1.0, poly_degree=degree)
    solver, kernel = model.solver, dense.integrated_bm(times, origin=0.0)
    x, orders = solver.rows.x, range(times + 1)
    state = np.random.default_rng(0).standard_normal((1, len(x), times + 1))
    known = {"state": state, "beta": np.zeros((1, len(solver.powers)))}
    laws = solver.given(bz.fit(model).theta, known, Query(AT))
    flat = times if degree == times else -1
    mean, cov, _ = dense.condition(
        0.49 * np.block([[kernel(x, x, a, b) for b in orders] for a in orders]),
        np.vstack([dense.polynomial(x, flat, a) for a in orders]),
        (state[0] / np.ptp(x) ** np.arange(times + 1)).T.ravel(),
        0.49 * np.vstack([kernel(x, AT, a, 0) for a in orders]),
        dense.polynomial(AT, flat),
        0.49 * kernel(AT, AT),
    )
    factor = laws.deviations(np.zeros(laws.noise_size, int), np.eye(laws.noise_size))
    np.testing.assert_allclose(laws.mean[0] - solver.offset, mean, 1e-5, 1e-5)
    np.testing.assert_allclose(factor.T @ factor, cov, 1e-5, 1e-7)


@pytest.mark.parametrize("penalty", [1e-6, 1e-3, 1.0])
def test_cubic_fit_is_scipys_smoothing_spline(penalty):
    x, y = curve_data(150)
    fit = bz.fit(bz.GPRegression(x, y, priors.IntegratedBM(scale=0.2 / penalty**0.5), sigma=0.2))
    spline, at = make_smoothing_spline(x, y, lam=penalty), np.linspace(0, 1, 333)
    np.testing.assert_allclose(fit.mean(at), spline(at), rtol=0, atol=1e-8)
    np.testing.assert_allclose(fit.mean(at, 1), spline(at, 1), rtol=0, atol=1e-6)


def test_effective_dof_is_the_trace_of_the_hat_matrix():
    x, _ = curve_data(30)
    hat = [make_smoothing_spline(x, unit, lam=1e-4)(x) for unit in np.eye(30)]
    fit = bz.fit(bz.GPRegression(x, x**2, priors.IntegratedBM(scale=100.0), sigma=1.0))
    assert fit.edf == pytest.approx(np.trace(hat), rel=1e-6)


def test_a_far_cluster_costs_no_accuracy():
    x, y = curve_data(60)
    prior = priors.IntegratedBM(2, scale=300.0)
    alone = bz.fit(bz.GPRegression(x, y, prior, sigma=0.2))
    both = bz.fit(bz.GPRegression(np.r_[x - 1e6, x, x + 1e6], np.r_[y, y, y], prior, sigma=0.2))
    np.testing.assert_allclose(both.mean(x), alone.mean(x), atol=1e-5)
    np.testing.assert_allclose(both.sd(x), alone.sd(x), rtol=1e-5)


def test_a_million_points_fit_in_under_a_gigabyte_without_pymc_or_stan():
    script = """
import re, sys, numpy as np, bnpzoo as bz
rng = np.random.default_rng(0)
x = rng.random(10**6)
band = bz.credible_band(bz.fit(bz.GPRegression(x, np.sin(6 * x) + rng.standard_normal(10**6))))
assert np.abs(band.center - np.sin(6 * band.x)).max() < 0.05
assert not {"pymc", "pytensor", "cmdstanpy"} & set(sys.modules)
peak = re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())  # not the parent's
assert int(peak[1]) < 1e6, peak
"""
    subprocess.run([sys.executable, "-c", script], check=True)
