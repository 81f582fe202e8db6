"""The regression priors against scikit-learn, SciPy and dense algebra."""

import dense
import numpy as np
import pytest
from scipy import optimize, stats
from scipy.interpolate import BSpline, RBFInterpolator, make_smoothing_spline
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from zoo import W, X, Y, curve_data

import bnpzoo as bz
from bnpzoo import bases, operators, priors

AT = np.linspace(-0.2, 1.2, 29)


def sklearn_fit(kernel, x, y, **options):
    return GaussianProcessRegressor(kernel, **options).fit(x[:, None], y)


@pytest.mark.parametrize("length", [0.003, 0.08, 0.5, 30.0])
@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
def test_stationary_priors_match_scikit_learn(nu, length):
    if nu == np.inf:
        length = max(length, 0.02)
    x, y = curve_data(80, even=False)
    prior = (
        priors.SquaredExponential(length, 1.3) if nu == np.inf else priors.Matern(nu, length, 1.3)
    )
    fit = bz.fit(bz.GPRegression(x, y, prior, sigma=0.2, poly_degree=-1))
    peer = sklearn_fit(1.3**2 * kernels.Matern(length, nu=nu), x, y, alpha=0.04, optimizer=None)
    mean, sd = peer.predict(AT[:, None], return_std=True)
    tolerance = 1e-5 if nu == np.inf else 1e-8  # a basis stands in for the squared exponential
    np.testing.assert_allclose(fit.mean(AT), mean, atol=tolerance)
    np.testing.assert_allclose(fit.sd(AT), sd, atol=tolerance)


def test_a_sum_and_its_components_match_scikit_learn():
    x, y = curve_data(90, even=False)
    prior = {
        "trend": priors.SquaredExponential(0.4, 1.0),
        "season": priors.Periodic(0.13, 0.7, 0.5),
    }
    fit = bz.fit(bz.GPRegression(x, y, prior, sigma=0.2, poly_degree=-1))
    season = 0.25 * kernels.ExpSineSquared(0.7, 0.13)
    peer = sklearn_fit(kernels.RBF(0.4) + season, x, y, alpha=0.04, optimizer=None)
    mean, sd = peer.predict(AT[:, None], return_std=True)
    np.testing.assert_allclose([fit.mean(AT), fit.sd(AT)], [mean, sd], atol=1e-5)
    own = season(AT[:, None], x[:, None]) @ peer.alpha_
    np.testing.assert_allclose(fit.curve(component="season").mean(AT), own, atol=1e-5)
    rest = fit.curve() - fit.curve(component="season")
    np.testing.assert_allclose(rest.sd(AT), fit.curve(component="trend").sd(AT))
    with pytest.raises(ValueError, match="'trend', 'season'"):
        fit.curve(component="cycle")


@pytest.mark.parametrize("nu", [1.5, np.inf])
def test_empirical_bayes_matches_scikit_learn(nu):
    x, y = curve_data(120, even=False)
    prior = priors.SquaredExponential() if nu == np.inf else priors.Matern(nu)
    hyper = bz.fit(bz.GPRegression(x, y, prior, poly_degree=-1), "eb").hyper
    peer = sklearn_fit(1.0 * kernels.Matern(0.3, nu=nu) + kernels.WhiteKernel(0.1), x, y)
    own = [hyper["scale"] ** 2, hyper["length"], hyper["sigma"] ** 2]
    np.testing.assert_allclose(own, np.exp(peer.kernel_.theta), rtol=2e-3)


@pytest.mark.parametrize(
    "prior", [priors.Matern(2.5, 0.3, 1.0), priors.SquaredExponential(0.3, 1.0)]
)
def test_derivatives_are_those_of_the_mean(prior):
    x, y = curve_data(40, even=False)
    fit, at, h = (
        bz.fit(bz.GPRegression(5 * x, y, prior, sigma=0.2)),
        np.array([0.4, 2.2, 4.1]),
        1e-5,
    )
    for deriv in 1, 2:
        slope = (fit.mean(at + h, deriv - 1) - fit.mean(at - h, deriv - 1)) / (2 * h)
        np.testing.assert_allclose(fit.mean(at, deriv), slope, rtol=1e-5)


def test_the_adaptive_prior_is_its_three_terms():
    x, y = curve_data(25, even=False)
    x = (x - x.min()) / np.ptp(x)
    share = stats.norm(1.2, 0.5).pdf([0.5, 1.5, 2.5])

    def kernel(floor):
        rates = (share / share[floor:].sum() * [1, 1e4, 1e8])[floor:]
        terms = [dense.integrated_bm(k, -0.2) for k in range(floor, 3)]
        return lambda *points: sum(rate * term(*points) for rate, term in zip(rates, terms))

    fit = bz.fit(bz.GPRegression(x, y, priors.Adaptive(1.2, 0.05), sigma=0.2))
    for deriv in range(3):  # a derivative leaves out the terms that lack it
        mean, cov, _ = dense.posterior(kernel(deriv), 0.05, 0.04, 2, x, y, AT, deriv)
        np.testing.assert_allclose(fit.mean(AT, deriv), mean, 1e-6, 1e-6)
        np.testing.assert_allclose(fit.sd(AT, deriv) ** 2, np.diag(cov), 1e-5)


@pytest.mark.parametrize(
    "prior",
    [priors.IntegratedBM(k, 5.0 * 8**k) for k in (1, 2)]
    + [priors.Adaptive(2.0, 0.03), priors.Matern(1.5, 0.3, 1.0)],
)
def test_a_basis_stands_in_for_a_markov_prior_within_its_stated_error(prior):
    x, y = curve_data(150, even=False)
    exact, summed = (bz.fit(bz.GPRegression(x, y, p, sigma=0.2)) for p in (prior, {"only": prior}))
    grid = exact.model.grid
    moved = np.hypot(
        summed.mean(grid) - exact.mean(grid), summed.sd(grid) - exact.sd(grid)
    ) / exact.sd(grid)
    assert np.sqrt(np.mean(moved**2)) < 2 * summed.model.plan.basis_error + 1e-6 < 0.1


def test_a_basis_grows_to_fit_fast_wiggles():
    x = np.linspace(0, 1, 400)
    f = np.sin(36 * np.pi * x)
    y = f + 0.2 * np.random.default_rng(0).standard_normal(400)
    fit = bz.fit(bz.GPRegression(x, y, priors.SquaredExponential()), "eb")
    assert np.std(fit.mean() - f) < 0.15
    assert bz.credible_band(fit, at=np.linspace(0, 1, 2000)).multiplier > 3


@pytest.mark.parametrize("rho", [1e-12, 0.3, 0.95])
def test_ar1_noise_matches_dense_algebra(rho):
    x, y = curve_data(30)
    x = x + 0.005 * np.sin(40 * x)
    lag = np.abs(x[:, None] - x) / np.median(np.diff(x))
    fit = bz.fit(
        bz.GPRegression(x, y, priors.IntegratedBM(scale=9.0), sigma=0.3, noise_model="ar1", rho=rho)
    )
    kernel = dense.integrated_bm(1, -0.3)
    cov = 81 * kernel(x, x) + 0.09 * rho**lag
    mean, cov, _ = dense.condition(
        cov,
        dense.polynomial(x, 1),
        y,
        81 * kernel(x, AT),
        dense.polynomial(AT, 1),
        81 * kernel(AT, AT),
    )
    np.testing.assert_allclose([fit.mean(AT), fit.sd(AT) ** 2], [mean, np.diag(cov)], atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nu", [1.5, 2.5])
def test_gaps_that_both_the_curve_and_the_noise_forget(nu, seed):
    rng = np.random.default_rng(seed)
    x, unit = np.cumsum(10 ** rng.uniform(-3, 0, 30)), 10.0 ** rng.uniform(-30, 30)
    y = unit * rng.standard_normal(30)
    solver = bz.GPRegression(x, y, priors.Matern(nu), noise_model="ar1").solver
    length, memory = 10 ** rng.uniform(-4, -1, (2, 200))
    sds = dict(zip(("scale", "nugget", "sigma"), unit * 10 ** rng.uniform(-1, 1, (3, 200))))
    found = -np.sum(solver.evidence(sds | {"length": length, "noise_length": memory}), 0) / 2
    wanted = []
    for own, fade, scale, nugget, sigma in zip(length, memory, *sds.values()):
        cov = scale**2 * kernels.Matern(own, nu=nu)(x[:, None]) + nugget**2 * np.eye(30)
        cov = (cov + sigma**2 * np.exp(-np.abs(x[:, None] - x) / fade)) / unit**2
        nowhere = np.empty((30, 0)), np.empty((0, 1)), np.empty((0, 0))
        wanted.append(dense.condition(cov, np.ones((30, 1)), y / unit, *nowhere)[2])
    assert np.ptp(found - wanted) < 1e-7


def test_ar1_noise_on_features_matches_the_filter():
    (x, y), prior = curve_data(60), priors.Matern(2.5, 0.3, 1.0)
    noise = {"sigma": 0.3, "noise_model": "ar1", "rho": 0.6, "weights": 1 + x}
    filtered, summed = (bz.fit(bz.GPRegression(x, y, p, **noise)) for p in (prior, {"only": prior}))
    np.testing.assert_allclose(
        [summed.mean(x), summed.sd(x)], [filtered.mean(x), filtered.sd(x)], atol=2e-3
    )


@pytest.mark.parametrize("count", [60, 1100])
def test_thin_plate_is_scipys(count):
    rng = np.random.default_rng(0)
    x, at = rng.random((count, 2)) * [3, 1] + 10, rng.random((9, 2)) * [3, 1] + 10
    y = np.sin(2 * x[:, 0]) * x[:, 1] / 10 + 0.3 * rng.standard_normal(count)
    fit = bz.fit(bz.GPRegression(x, y, priors.ThinPlate(scale=1.0), sigma=0.3))
    peer = RBFInterpolator(x, y, smoothing=8 * np.pi * 0.09)
    np.testing.assert_allclose(
        fit.mean(at), peer(at), atol=1e-8 if count < 1000 else 0.2 * fit.sd(at).min()
    )
    if count < 1000:

        def kernel(a, b):
            r = np.linalg.norm(a[:, None] - b, axis=-1)
            return r**2 * np.log(r + (r == 0)) / (8 * np.pi)

        flat, new = np.c_[np.ones(count), x], np.c_[np.ones(9), at]
        cov = dense.condition(
            kernel(x, x) + 0.09 * np.eye(count), flat, y, kernel(x, at), new, kernel(at, at)
        )[1]
        np.testing.assert_allclose(fit.sd(at) ** 2, np.diag(cov), rtol=1e-6)
        assert len(fit.plot().figure.axes) == 4


def hat_matrix(x, penalty):
    return make_smoothing_spline(x, np.eye(len(x)), lam=penalty)(x)


@pytest.mark.parametrize("method", ["gcv", "risk"])
def test_gcv_and_risk_minimise_their_criteria(method):
    x, y = curve_data(50)
    fit = bz.fit(bz.GPRegression(x, y, sigma=0.2 if method == "risk" else None), method)

    def terms(log_penalty):
        A = hat_matrix(x, np.exp(log_penalty))
        return ((y - A @ y) ** 2).sum(), np.trace(A)

    def loss(u):
        rss, trace = terms(u)
        return rss / (50 - trace) ** 2 if method == "gcv" else rss + 2 * 0.04 * trace

    best = optimize.minimize_scalar(loss, bounds=(-12, -4), options={"xatol": 1e-5}).x
    sigma, (rss, trace) = fit.hyper.get("sigma", 0.2), terms(best)
    assert 2 * np.log(sigma / fit.hyper["scale"]) == pytest.approx(best, abs=2e-3)
    assert fit.edf == pytest.approx(trace, rel=1e-3)
    if method == "gcv":
        half = 1.959964 * np.sqrt(rss / (50 - trace) * np.diag(hat_matrix(x, np.exp(best))))
        band = bz.credible_band(fit, at=x, kind="pointwise")
        np.testing.assert_allclose(band.upper - band.center, half, rtol=1e-3)
        wide = bz.credible_band(fit, at=x, kind="sqrt_log_n")
        np.testing.assert_allclose(wide.upper - wide.center, half * np.sqrt(np.log(50)), rtol=1e-3)
        assert "penalty" in fit.summary() and "degrees of freedom" in fit.summary()


def test_wahbas_intervals_cover_most_design_points():
    x, shares = np.linspace(0, 1, 128), []
    for seed in range(90):
        f = bz.problems.get(f"wahba{seed % 3 + 1}").truth(x)
        fit = bz.fit(bz.GPRegression(x, f + np.random.default_rng(seed).normal(0, 0.1, 128)), "gcv")
        shares.append(np.mean(np.abs(fit.mean() - f) <= 1.96 * fit.sd()))
    error = 3 * np.std(shares) / np.sqrt(90)
    assert 0.94 - error < np.mean(shares) < 0.96 + error


def test_series_regression_averages_over_the_number_of_terms():
    x, y = curve_data(40, even=False)
    model = bz.SeriesRegression(x, y, sigma=0.2, scale=2.0)
    at, found = np.array([0.3, 0.71]), []
    for count in model.series.choices:
        knots = np.r_[[x.min()] * 3, np.linspace(x.min(), x.max(), count - 2), [x.max()] * 3]
        B, new = (BSpline.design_matrix(u, knots, 3).toarray() * 2 for u in (x, at))
        found.append(
            dense.condition(
                B @ B.T + 0.04 * np.eye(40),
                np.ones((40, 1)),
                y,
                B @ new.T,
                np.ones((2, 1)),
                new @ new.T,
            )
        )
    means, covs, logp = map(np.array, zip(*found))
    weight = np.exp(logp - logp.max() - np.array(model.series.choices) / 20)
    weight /= weight.sum()
    fit = bz.fit(model)
    np.testing.assert_allclose(fit.mean(at), weight @ means, rtol=1e-6)
    second = weight @ (np.diagonal(covs, axis1=1, axis2=2) + means**2)
    np.testing.assert_allclose(fit.sd(at) ** 2, second - (weight @ means) ** 2, rtol=1e-4)
    assert bz.fit(model, "eb").hyper["terms"] == model.series.choices[logp.argmax()]


@pytest.mark.parametrize("basis", [bases.BSplines(), bases.Wavelets(), bases.Fourier()])
def test_lepskis_band_covers(basis):
    covered = []
    for seed in range(25):
        x, y = curve_data(400, seed)
        band = bz.credible_band(bz.fit(bz.SeriesRegression(x, y, basis), "lepski"), 0.9)
        covered.append(band.contains(lambda x: np.sin(2 * np.pi * x)))
    assert stats.binom.cdf(sum(covered), 25, 0.9) > 1e-3


def test_own_features_are_saved_as_values(tmp_path):
    model = bz.SeriesRegression(X, Y, bases.Features(lambda x: np.c_[np.sin(2 * x), x]), weights=W)
    fit = bz.fit(model)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(loaded.mean(), fit.mean())
    assert np.isfinite(fit.mean([3.14159]))
    with pytest.raises(ValueError, match="only at the data and on the grid"):
        loaded.mean([3.14159])


def blurred(cells, prior):
    x, fine = np.linspace(0.05, 0.95, 50), np.linspace(0, 1, 3000)

    def kernel(lag):
        return stats.norm.pdf(lag, 0, 0.05)

    y = operators.blur_matrix(x, fine, kernel) @ np.sin(6 * fine) + np.random.default_rng(0).normal(
        0, 0.02, 50
    )
    grid = np.linspace(0, 1, cells)
    return bz.LinearInverse(y, operators.blur_matrix(x, grid, kernel), grid=grid, prior=prior)


@pytest.mark.parametrize("prior", [priors.IntegratedBM(), priors.Matern(1.5)])
def test_an_inverse_problem_settles_as_its_grid_is_refined(prior):
    at = np.linspace(0, 1, 41)
    coarse, middle, fine = (bz.fit(blurred(cells, prior)) for cells in (64, 256, 1024))
    gaps = [np.abs((fit.mean(at) - fine.mean(at)) / fine.sd(at)).max() for fit in (coarse, middle)]
    assert gaps[1] < gaps[0] / 8 < 0.02
    assert bz.credible_band(fine, 0.99).contains(lambda x: np.sin(6 * x))


@pytest.mark.parametrize("rows", [6, 30])
@pytest.mark.parametrize("times", [0, 1, 2])
def test_linear_inverse_matches_dense_algebra(rows, times):
    rng = np.random.default_rng(0)
    grid, A, y, sigma = (
        np.sort(2 + rng.random(15)),
        rng.random((rows, 15)),
        rng.random(rows),
        1 + rng.random(rows),
    )
    fit = bz.fit(bz.LinearInverse(y, A, grid, priors.IntegratedBM(times, 3.0), sigma=sigma))
    kernel, at = dense.integrated_bm(times, 0.0), 2 + AT
    for deriv in range(times + 1):
        mean, cov, _ = dense.condition(
            9 * A @ kernel(grid, grid) @ A.T + np.diag(sigma**2),
            A @ dense.polynomial(grid, times),
            y,
            9 * A @ kernel(grid, at, 0, deriv),
            dense.polynomial(at, times, deriv),
            9 * kernel(at, at, deriv, deriv),
        )
        np.testing.assert_allclose(
            [fit.mean(at, deriv), fit.sd(at, deriv) ** 2], [mean, np.diag(cov)], 1e-5, 1e-7
        )
    draws = fit.field(at, times).law.draws(20_000, rng)
    np.testing.assert_allclose(
        np.corrcoef(draws.T)[3], cov[3] / np.sqrt(cov[3, 3] * np.diag(cov)), atol=4 / 20_000**0.5
    )


def test_a_matern_of_known_length_needs_no_basis_in_an_inverse_problem():
    x, y = curve_data(30, even=False)
    prior = priors.Matern(2.5, 0.2, 1.0)
    direct, inverse = (
        bz.fit(bz.GPRegression(x, y, prior)),
        bz.fit(bz.LinearInverse(y, np.eye(30), x, prior)),
    )
    for deriv in range(3):
        np.testing.assert_allclose(inverse.sd(AT, deriv), direct.sd(AT, deriv), rtol=1e-5)


def test_a_surface_is_drawn_against_its_truth():
    x = np.random.default_rng(0).random((40, 2))
    fit = bz.smooth(x, np.sin(3 * x).sum(axis=1), sigma=0.1)
    figure = fit.plot(truth=lambda x: np.sin(3 * x).sum(axis=1)).figure
    assert "posterior mean less the truth" in [ax.get_title() for ax in figure.axes]
    with pytest.raises(ValueError, match="cannot show draws"):
        fit.plot(draws=5)
