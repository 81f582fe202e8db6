"""The filter for sums of Markov terms, against dense algebra and statsmodels."""

import numpy as np
import pytest
from scipy import integrate, linalg, special

import bnpzoo as bz
from bnpzoo import priors
from bnpzoo.gaussian import sums
from bnpzoo.terms import Linear, Season, Smooth
from bnpzoo.terms.contrast import Query

RNG = np.random.default_rng(0)
X = np.r_[0, 10, RNG.uniform(0, 10, 70).round(1)]
Z, ARM, W = RNG.normal(size=len(X)), RNG.integers(2, size=len(X)), RNG.uniform(0.5, 2, len(X))
Y = np.sin(X) + np.cos(2 * np.pi * X / 1.3) + Z / 2 + ARM + RNG.normal(0, 0.3, len(X))
AT = np.array([7.77, -2.0, 0.0, 3.3, 3.3001, 10.0, 25.0])


def kriging(K, F, y, cross, own, flat):
    """The mean and covariance under a flat prior on F's coefficients, and -2 log of the evidence."""
    inverse = np.linalg.inv(K)
    gram = F.T @ inverse @ F
    beta, left = np.linalg.solve(gram, F.T @ inverse @ y), flat - cross @ inverse @ F
    residual = y - F @ beta
    cov = own - cross @ inverse @ cross.T + left @ np.linalg.solve(gram, left.T)
    deviance = np.linalg.slogdet(K)[1] + np.linalg.slogdet(gram)[1] + residual @ inverse @ residual
    return flat @ beta + cross @ inverse @ residual, cov, deviance


def stationary(coefficients, lag):
    """The covariance of L f = white noise, by integrating its spectrum."""

    def spectrum(omega):
        return np.abs(np.polyval(coefficients[::-1], 1j * omega)) ** -2 / np.pi

    lags, back = np.unique(np.abs(lag).round(9), return_inverse=True)
    far = [integrate.quad(spectrum, 0, np.inf, weight="cos", wvar=u)[0] for u in lags[lags > 0]]
    return np.r_[[integrate.quad(spectrum, 0, np.inf)[0]] * int(lags[0] == 0), far][back]


def matern(lag):
    return 1.5**2 * (1 + 3**0.5 * np.abs(lag) / 2) * np.exp(-(3**0.5) * np.abs(lag) / 2)


def season(lag, harmonics):
    k = np.arange(1, harmonics + 1)
    shape = 2 * np.cos(2 * np.pi * lag[..., None] * k / 1.3) @ special.ive(k, 1 / 0.9**2)
    return 0.8**2 * shape * np.exp(-(0.3**2) * np.abs(lag) / 2 / 1.3)


def covariance_of(laws):
    factor = laws.deviations(np.zeros(laws.noise_size, int), np.eye(laws.noise_size))
    return factor.T @ factor


@pytest.mark.parametrize("kind", [None, "ar1", "ar2", "ar1_row", "ar2_row", "batch"])
def test_arms_seasons_covariates_and_noise_match_dense_algebra(kind, monkeypatch):
    monkeypatch.setattr(sums, "SEGMENT", 17)
    parts = [
        Smooth("x", priors.Matern(1.5), by="arm", name="trend"),
        Season("x", 1.3, drift=True),
        Linear("z"),
    ]
    table = {"x": X, "y": Y, "z": Z, "arm": ARM}
    model = bz.Regression("y", parts, table, weights=W, noise_model=kind)
    solver, harmonics = model.solver, int(model.plan.blocks["x"].omega.max())
    values = {
        "trend_length": 2,
        "trend_scale": 1.5,
        "x_length": 0.9,
        "x_drift": 0.3,
        "x_scale": 0.8,
    }
    values |= {"sigma": 0.4, "nugget": 0.2, "noise_length": 0.5, "noise_damping": 0.3}
    theta = {h.name: np.array([float(values[h.name])]) for h in solver.hypers}
    distinct = np.unique(X)
    clock = np.median(np.diff(distinct)) * np.searchsorted(distinct, X) if "row" in str(kind) else X
    lag, same = clock - clock[:, None], ARM[:, None] == ARM
    if "ar2" in str(kind):
        shared = stationary([1, 2 * 0.3 * 0.5, 0.5**2], lag)
        shared /= shared[0, 0]
    else:
        shared = lag == 0 if kind == "batch" else np.exp(-np.abs(lag) / 0.5) * bool(kind)
    noise = (0.16 * shared * same + (0.04 if kind else 0.16) * np.eye(len(X))) / np.outer(
        W, W
    ) ** 0.5
    K = matern(X - X[:, None]) * same + season(X - X[:, None], harmonics) + noise
    F = np.column_stack([ARM == 0, ARM == 1, (Z - Z.mean()) / np.ptp(Z)])

    # Points in each arm and at the data's x, and then contrasts of them.
    points, n = np.r_[AT, AT, X], len(AT)
    arm, gaps = np.repeat([0, 1, 1], [n, n, len(X)]), points[:, None] - X
    seasonal, apart = np.repeat([1, 1, 0], [n, n, len(X)]), points[:, None] - points
    cross = matern(gaps) * (arm[:, None] == ARM) + seasonal[:, None] * season(gaps, harmonics)
    own = matern(apart) * (arm[:, None] == arm) + np.outer(seasonal, seasonal) * season(
        apart, harmonics
    )
    mean, cov, deviance = kriging(K, F, Y, cross, own, np.eye(3)[arm])
    assert np.sum(solver.evidence(theta)) - np.log(W).sum() == pytest.approx(deviance, abs=1e-6)
    first, second, whole = np.eye(n, len(points)), np.eye(n, len(points), n), model.select
    for contrast, weights in (whole(by=1), second), (whole(by=1) - whole(by=0), second - first):
        laws = solver.curve(theta, Query(AT, 0, contrast))
        expected = weights @ cov @ weights.T
        np.testing.assert_allclose(laws.mean[0], weights @ mean, atol=1e-6)
        np.testing.assert_allclose(laws.var[0], expected.diagonal(), 1e-6)
        np.testing.assert_allclose(covariance_of(laws), expected, atol=1e-5)
        assert laws.variance_along(AT)[0] == pytest.approx(AT @ expected @ AT, 1e-6)

    points = np.r_[AT, X]  # the second arm's trend, less its mean over the rows
    found = matern(points[:, None] - X) * (ARM == 1), matern(points[:, None] - points)
    mean, cov, _ = kriging(K, F, Y, *found, np.zeros((len(points), 3)))
    weights = np.hstack([np.eye(n), np.full((n, len(X)), -1 / len(X))])
    laws = solver.curve(theta, Query(AT, 0, whole(component="trend", by=1)))
    np.testing.assert_allclose(laws.mean[0], weights @ mean, atol=1e-6)
    np.testing.assert_allclose(laws.var[0], (weights @ cov @ weights.T).diagonal(), 1e-6)
    np.testing.assert_allclose(covariance_of(laws), weights @ cov @ weights.T, atol=1e-5)


@pytest.mark.parametrize("coefficients", [(4, 0.6, 1), (2, -0.0 + 5, 3, 0.5)])
def test_a_stationary_operator_matches_its_spectrum(coefficients):
    fit = bz.fit(bz.GPRegression(X, Y, priors.Differential(coefficients, 2.0), sigma=0.5))
    points = np.r_[AT.round(1), X]
    prior, n = 4 * stationary(coefficients, points - points[:, None]), len(AT)
    K = prior[n:, n:] + 0.25 * np.eye(len(X))
    mean, cov, _ = kriging(
        K, np.ones((len(X), 1)), Y, prior[:n, n:], prior[:n, :n], np.ones((n, 1))
    )
    np.testing.assert_allclose(fit.mean(points[:n]), mean, atol=1e-6)
    np.testing.assert_allclose(fit.sd(points[:n]), cov.diagonal() ** 0.5, 1e-6)


@pytest.mark.parametrize("coefficients", [(0, 0.7, 1), (3, 0, 1), (0, 3, 0, 1), (0, 0, 2, 1)])
def test_the_mean_is_the_spline_that_penalises_the_operator(coefficients):
    """By finite differences. An operator's stable part is penalised at the start, so that is far off."""
    step, order = 0.02, len(coefficients) - 1
    grid = np.arange(-400, 700) * step
    rows = (a * np.diff(np.eye(len(grid)), k, axis=0) / step**k for k, a in enumerate(coefficients))
    L = sum(
        linalg.convolution_matrix(
            special.comb(order - k, np.arange(order - k + 1)), len(own), "valid"
        )
        @ own
        / 2 ** (order - k)
        for k, own in enumerate(rows)
    )
    if coefficients[0]:  # the model has a flat constant too
        L = np.column_stack([L, -L.sum(axis=1)])
    seen = np.eye(len(grid), L.shape[1])[np.rint(X / step).astype(int) + 400]
    table = np.vstack([seen / 0.5, L * step**0.5 / 2])
    if coefficients[-2]:  # the stationary law of the highest derivative but one
        start = np.diff(np.eye(order, len(grid)), order - 1, axis=0) / step ** (order - 1)
        table = np.vstack([table, start * (2 * coefficients[-2]) ** 0.5 / 2])
    spline = linalg.lstsq(
        table, np.r_[Y / 0.5, np.zeros(len(table) - len(Y))], lapack_driver="gelsy"
    )
    fit = bz.fit(bz.GPRegression(X, Y, priors.Differential(coefficients, 2.0), sigma=0.5))
    inner = slice(350, 950, 25)
    np.testing.assert_allclose(fit.mean(grid[inner]), spline[0][: len(grid)][inner], atol=3e-3)


@pytest.mark.parametrize("method", ["hb", "eb"])
def test_the_second_derivative_gives_the_cubic_spline(method):
    cox, cubic = (
        bz.fit(bz.GPRegression(X, Y, prior), method)
        for prior in (priors.Differential([0, 0, 1]), priors.IntegratedBM())
    )
    assert cox.hyper == pytest.approx(cubic.hyper, 1e-3)
    for deriv in 0, 1:
        np.testing.assert_allclose(cox.mean(AT, deriv), cubic.mean(AT, deriv), 2e-3, 2e-3)
        np.testing.assert_allclose(cox.sd(AT, deriv), cubic.sd(AT, deriv), 2e-3)


def test_level_cycle_and_ar1_noise_match_statsmodels():
    from statsmodels.tsa.api import UnobservedComponents

    t, rng = np.arange(120.0), np.random.default_rng(1)
    y = np.cos(2 * np.pi * t / 2.9) + rng.normal(0, 0.2, 120).cumsum() + rng.normal(0, 0.4, 120)
    parts = {
        "level": priors.BrownianMotion(scale=0.2),
        "cycle": priors.Seasonal(2.9, 1.0, 2.0, 0.4),
    }
    model = bz.GPRegression(t, y, parts, sigma=0.5, noise_model="ar1", rho=0.6)
    damping, variance = np.exp(-(0.4**2) / 2 / 2.9), 2 * 4 * special.ive(1, 1)
    peer = UnobservedComponents(
        y, "rwalk", cycle=True, stochastic_cycle=True, damped_cycle=True, autoregressive=1
    )
    peer.initialize_known(np.zeros(4), np.diag([1e7, variance, variance, 0.25]))
    found = peer.smooth(
        [0.04, variance * (1 - damping**2), 0.25 * 0.64, 2 * np.pi / 2.9, damping, 0.6]
    )
    fit, ahead = bz.fit(model), np.arange(120.0, 132)
    for name, theirs in ("level", found.level), ("cycle", found.cycle):
        np.testing.assert_allclose(fit.curve(component=name).mean(), theirs.smoothed, atol=1e-5)
        np.testing.assert_allclose(fit.curve(component=name).sd() ** 2, theirs.smoothed_cov, 2e-3)
    band = bz.prediction_band(fit, at=ahead)
    np.testing.assert_allclose(
        np.c_[band.lower, band.upper], found.get_forecast(12).conf_int(), atol=1e-5
    )


def test_a_strong_season_in_faint_noise_keeps_its_accuracy():
    """Time runs the same either way, but the filter starts from a vague state at one end."""
    t = np.arange(600.0)
    y = np.cos(2 * np.pi * t / 12) + 1e-5 * np.random.default_rng(2).normal(size=600)
    parts = {"trend": priors.IntegratedBM(scale=1e-12), "season": priors.Periodic(12, 3.0, 5.0)}
    fit = bz.fit(bz.GPRegression(t, y, parts, sigma=1e-5))
    np.testing.assert_allclose(fit.sd(t[:30]), fit.sd(t[::-1][:30]), 1e-3)
    laws = fit.solver.curve(fit.typical, Query(t[:30]))
    np.testing.assert_allclose(covariance_of(laws).diagonal(), laws.var[0], 1e-3)


@pytest.mark.parametrize(
    ("coefficients", "message"),
    [
        ([1], "from 2 to"),
        ([1, 0], "last is not 0"),
        ([-1, 1], "grow"),
        ([1, 0, 2, 0, 1], "repeated"),
    ],
)
def test_operators_that_make_no_prior_are_refused(coefficients, message):
    with pytest.raises(ValueError, match=message):
        priors.Differential(coefficients)
