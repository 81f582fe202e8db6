"""Global search and quadrature against brute force."""

import dense
import numpy as np
import pytest
from scipy import optimize, special, stats
from zoo import curve_data, sequence_data

import bnpzoo as bz
from bnpzoo import hyperpriors, priors
from bnpzoo.gaussian.marginal import MarginalLikelihood


def sobolev_likelihood(obs, precision, alpha, scale):
    i = np.arange(1, len(obs) + 1)
    prior_sd = np.multiply.outer(scale, 1)[..., None] * i ** (-0.5 - np.asarray(alpha)[..., None])
    return stats.norm.logpdf(obs, 0, np.hypot(prior_sd, precision**-0.5)).sum(axis=-1), prior_sd


@pytest.mark.parametrize("precision", [1e1, 1e4, 1e8, 1e14])
def test_hierarchical_posterior_matches_a_fine_grid(precision):
    obs = sequence_data(precision, 300)
    fit = bz.fit(bz.WhiteNoise(obs, precision, priors.Sobolev(scale=1.0)), seed=1)
    alpha = np.linspace(1e-4, 25, 25_001)
    logp, prior_sd = sobolev_likelihood(obs, precision, alpha, 1.0)
    weight = special.softmax(logp + stats.gamma(2).logpdf(alpha))
    shrink = prior_sd**2 / (prior_sd**2 + 1 / precision)
    mean = weight @ (shrink * obs)
    sd = np.sqrt(weight @ (shrink / precision + (shrink * obs - mean) ** 2))
    spread = np.sqrt(weight @ (alpha - weight @ alpha) ** 2)
    assert abs(fit.hyper["alpha"] - weight @ alpha) < 1e-3 * spread
    assert np.abs((fit.mean() - mean) / sd).max() < 1e-3
    np.testing.assert_allclose(fit.sd()[:20], sd[:20], rtol=2e-3)
    draws = fit.draw_hypers(20_000, np.random.default_rng(0))["alpha"]
    assert (
        stats.kstest(draws, lambda a: np.interp(a, alpha, weight.cumsum() - weight / 2)).pvalue
        > 1e-4
    )


@pytest.mark.parametrize("sigma_prior", [hyperpriors.HalfNormal(1), hyperpriors.Gamma(400, 500)])
def test_two_dimensional_quadrature_matches_dense_algebra(sigma_prior):
    x, y = curve_data(15)
    prior = priors.BrownianMotion(hyperpriors.LogNormal(0, 1))
    fit = bz.fit(bz.GPRegression(x, y, prior, sigma=sigma_prior))
    tight = isinstance(sigma_prior, hyperpriors.Gamma)  # far from what the data say
    law = stats.gamma(400, scale=1 / 500) if tight else stats.halfnorm()
    sigmas = np.geomspace(0.55, 1.1, 30) if tight else np.geomspace(1e-6, 3, 90)
    grid = np.array([(s, t) for s in np.geomspace(5e-3, 30, 60) for t in sigmas])
    kernel, at = dense.integrated_bm(0, 0.0), np.array([0.3])
    means, _, logp = zip(*(dense.posterior(kernel, s, t**2, 0, x, y, at) for s, t in grid))
    log_prior = stats.norm.logpdf(np.log(grid[:, 0])) + law.logpdf(grid[:, 1]) + np.log(grid[:, 1])
    weight = special.softmax(np.array(logp) + log_prior)
    np.testing.assert_allclose(list(fit.hyper.values()), weight @ grid, rtol=5e-4)
    np.testing.assert_allclose(fit.mean(at), weight @ np.array(means), rtol=5e-4)


@pytest.mark.parametrize("seed", range(6))
def test_eb_is_the_global_maximiser(seed):
    precision = 10.0 ** (2 + seed)
    obs = sequence_data(precision, 120, seed)
    obs[40 + seed] += 12 * precision**-0.5  # a late spike adds a second mode
    fit = bz.fit(bz.WhiteNoise(obs, precision, priors.Sobolev(scale=1.0)), "eb")
    grid = np.linspace(0.05, np.log(precision), 20_000)
    best = sobolev_likelihood(obs, precision, grid, 1.0)[0].max()
    assert sobolev_likelihood(obs, precision, fit.hyper["alpha"], 1.0)[0] >= best - 1e-7


def two_modes(height):
    x, y = curve_data()
    y = y + height * np.sin(24 * np.pi * x)
    kernel, scales = dense.integrated_bm(1, 0.0), np.geomspace(1, 1e5, 120)

    def profile(ratio):
        def loss(u):
            return -dense.posterior(kernel, ratio * np.exp(u), np.exp(2 * u), 1, x, y, x[:1])[2]

        return -optimize.minimize_scalar(loss, bounds=(-4, 1), options={"xatol": 1e-3}).fun

    return bz.GPRegression(x, y), scales, np.array([profile(ratio) for ratio in scales[::3]])


@pytest.mark.parametrize("height", [0.5, 0.6])
def test_two_likelihood_modes(height):
    model, ratios, profile = two_modes(height)
    peaks = np.flatnonzero((np.diff(profile)[:-1] > 0) & (np.diff(profile)[1:] < 0)) + 1
    assert len(peaks) == 2
    eb = bz.fit(model, "eb").hyper
    assert abs(np.log(eb["scale"] / eb["sigma"] / ratios[::3][profile.argmax()])) < 0.3
    theta = bz.fit(model).theta
    between = np.sqrt(ratios[::3][peaks].prod())
    ratio = theta["scale"] / theta["sigma"]
    assert (ratio < between).any() and (ratio > between).any()


@pytest.mark.parametrize(("cycles", "height"), [(12, 0.3), (150, 0.4), (900, 0.8), (900, 0.1)])
def test_a_search_on_sketches_finds_the_mode_that_a_full_one_does(cycles, height):
    x, y = curve_data(6000, even=False)
    solver = bz.GPRegression(x, y + height * np.sin(2 * np.pi * cycles * x), priors.Matern()).solver
    full = MarginalLikelihood(solver.evidence, solver.hypers, solver.dof)
    assert solver.marginal(solver.hypers).best()[1] > full.best()[1] - 1e-6


def test_a_maximiser_at_its_bound_is_reported():
    fit = bz.fit(bz.WhiteNoise(np.r_[1.0, np.zeros(50)], 1e3, priors.Sobolev(scale=1.0)), "eb")
    assert fit.hyper["alpha"] == pytest.approx(np.log(1e3))
    assert "alpha is at the upper bound" in fit.summary()


@pytest.mark.parametrize(
    ("own", "law"),
    [
        (hyperpriors.Gamma(3, 2), stats.gamma(3, scale=0.5)),
        (hyperpriors.InverseGamma(3, 2), stats.invgamma(3, scale=2)),
        (hyperpriors.LogNormal(-1, 2), stats.lognorm(2, scale=np.exp(-1))),
        (hyperpriors.HalfNormal(3), stats.halfnorm(scale=3)),
    ],
)
def test_hyperpriors_match_scipy(own, law):
    p = np.array([0.01, 0.4, 0.9])
    np.testing.assert_allclose(own.quantile(p), law.ppf(p))
    assert np.ptp(own.logpdf(law.ppf(p)) - law.logpdf(law.ppf(p))) < 1e-12


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf, "1", True])
def test_a_bad_hyperparameter_is_named(bad):
    with pytest.raises(ValueError, match="alpha must be a positive"):
        priors.Sobolev(alpha=bad)
