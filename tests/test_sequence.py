"""Sequence models: operators, grids and priors against independent routes, and what theory predicts."""

import numpy as np
import pytest
import pywt
from scipy import integrate, special, stats
from zoo import curve_data, sequence_data

import bnpzoo as bz
from bnpzoo import _arviz, bases, operators, priors, problems, theory

STANDARD = problems.standard.coefficients(20_000)
GRIDS = {
    "midpoints": (np.arange(64) + 0.5) / 64,
    "both ends": np.linspace(0, 1, 64),
    "right end": np.arange(1, 65) / 64,
    "interior": np.arange(1, 65) / 65,
}


@pytest.mark.parametrize(
    "basis", [bases.Cosine(), bases.Cosine(True), bases.Sine(), bases.Fourier(), bases.Wavelets()]
)
def test_bases_are_orthonormal_and_transforms_invert_them(basis):
    t, coef = (np.arange(1024) + 0.5) / 1024, np.random.default_rng(0).standard_normal(40)
    E = basis.leading(t, 40, 1024, 0)
    np.testing.assert_allclose(E @ E.T / 1024, np.eye(40), atol=1e-9)
    np.testing.assert_allclose(
        basis.analyse(coef @ E, t[0], 1024),
        np.pad(coef, (0, 984))[: len(basis.analyse(t, t[0], 1024))],
        atol=1e-9,
    )
    padded = np.pad(coef, (0, 984))[None]
    np.testing.assert_allclose(
        basis.synthesise(padded**2, t, squared=True)[0], coef**2 @ E**2, atol=1e-9
    )


def test_wavelets_are_pywavelets():
    y = np.random.default_rng(0).standard_normal(64)
    with pytest.warns(UserWarning, match="Level value"):
        peer = np.concatenate(pywt.wavedec(y, "db3", "periodization", level=6)) / 8
    np.testing.assert_allclose(
        bz.WhiteNoise.from_grid(GRIDS["midpoints"], y, basis=bases.Wavelets("db3")).obs[1:],
        peer[1:],
    )


@pytest.mark.parametrize("basis", [bases.Cosine(True), bases.Fourier()])
def test_the_fast_sum_equals_the_plain_one(basis):
    rng = np.random.default_rng(0)
    coef, t = rng.standard_normal((2, 7000)), rng.permutation(np.linspace(0.1, 0.9, 3000))
    np.testing.assert_allclose(
        basis.synthesise(coef, t, 1)[:, :5], coef @ basis.matrix(t[:5], 7000, 1), rtol=1e-6
    )


@pytest.mark.parametrize("grid", GRIDS)
def test_grid_data_are_inverted(grid):
    x, at = np.random.default_rng(0).permutation(GRIDS[grid]), np.linspace(0.05, 0.8, 7)
    heat = np.exp(-0.01 * np.pi**2) * np.sin(np.pi * x) + np.exp(-0.09 * np.pi**2) * np.sin(
        3 * np.pi * x
    )
    fit = bz.fit(bz.InverseProblem.from_grid(x, heat, 1e-7, operator=operators.Heat(0.01)))
    np.testing.assert_allclose(fit.mean(at), np.sin(np.pi * at) + np.sin(3 * np.pi * at), atol=1e-4)
    ramp = 3 * special.erf(4 * x)
    fit = bz.fit(bz.InverseProblem.from_grid(3 * x, ramp, 1e-7, operator=operators.Volterra()))
    np.testing.assert_allclose(
        fit.mean(3 * at), 8 / np.sqrt(np.pi) * np.exp(-16 * at**2), atol=1e-3
    )


def test_a_lopsided_convolution_is_undone():
    x = 2 + 5 * np.arange(128) / 128

    def f(u):
        return 7 + np.exp(np.sin(2 * np.pi * u / 5))

    def kernel(lag):
        return 2 * stats.norm.pdf(lag, 0.4, 0.15)

    y = integrate.quad_vec(lambda lag: kernel(lag) * f(x - lag), -2.5, 2.5)[0]
    fit = bz.fit(
        bz.InverseProblem.from_grid(x, y, 1e-7, operator=operators.PeriodicConvolution(kernel))
    )
    np.testing.assert_allclose(fit.mean(), f(x), atol=1e-4)


@pytest.mark.parametrize("basis", [bases.Cosine(), bases.Fourier(), bases.Wavelets()])
def test_a_grid_fit_learns_the_noise_and_moves_with_the_data(basis):
    x, y = curve_data(256)
    fit = bz.fit(bz.WhiteNoise.from_grid(x, y, basis=basis))
    assert abs(fit.hyper["sigma"] / 0.2 - 1) < 4 / np.sqrt(512)
    moved = bz.fit(bz.WhiteNoise.from_grid(1e6 * x[::-1] + 1.7e9, 1e3 * y[::-1] + 1e9, basis=basis))
    np.testing.assert_allclose((moved.mean()[::-1] - 1e9) / 1e3, fit.mean(), atol=1e-5)
    np.testing.assert_allclose(moved.sd()[::-1] / 1e3, fit.sd(), rtol=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: bz.WhiteNoise.from_grid(x**2, x), "evenly spaced"),
        (lambda x: bz.WhiteNoise.from_grid(x, np.where(x > 0.5, np.nan, x)), "missing"),
        (lambda x: bz.WhiteNoise.from_grid(x, x, basis=bases.Wavelets()), "power of two"),
        (
            lambda x: bz.InverseProblem.from_grid(x + 3, x, operator=operators.Heat(0.1)),
            "interval=",
        ),
        (lambda x: bz.InverseProblem(x, 1, operators.Diagonal([1, 2])), "kappa has 2"),
        (lambda x: bz.WhiteNoise(x, -1), "precision must be"),
        (lambda x: bz.fit(bz.WhiteNoise(x, 1)).mean([1.5]), "outside"),
        (
            lambda x: bz.fit(bz.WhiteNoise(x, 1, priors.Sobolev(0.8))).mean([0.5], 1),
            r"Sobolev\(alpha=1.5\)",
        ),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make(np.linspace(0, 1, 20))


def test_heat_at_time_one_is_finite_and_flat():
    operator = operators.Heat(1.0)
    obs = sequence_data(1e12, 2000, kappa=operator.singular_values(2000))
    fit = bz.fit(bz.InverseProblem(obs, 1e12, operator, priors.Sobolev(scale=1.0)), "eb")
    assert "flat in alpha" in fit.summary()
    assert abs(fit.mean()[0] - np.sin(1)) < 4 * fit.sd()[0] < 0.1
    np.testing.assert_allclose(
        fit.sd()[1:], np.arange(2, 2001) ** (-0.5 - fit.hyper["alpha"]), rtol=1e-9
    )
    assert fit.sd([0, 1]).max() < 1e-6 * fit.sd([0.5])  # the rod's ends are held at zero
    assert np.isfinite(bz.credible_ball(fit).radius) and np.isfinite(bz.weak_set(fit).radius)


def test_the_sieve_sums_over_its_length():
    obs = sequence_data(400, 12)
    fit, on = bz.fit(bz.WhiteNoise(obs, 400, priors.Sieve(scale=0.5))), np.tri(12)
    logp = stats.norm.logpdf(obs, 0, np.sqrt(0.25 * on + 1 / 400)).sum(axis=1)
    weight = special.softmax(logp - np.arange(12) / 20)
    np.testing.assert_allclose(fit.mean(), weight @ on * obs * 100 / 101, atol=1e-8)
    draws = fit.idata.posterior["terms"].values
    assert abs(draws.mean() - weight @ np.arange(1, 13)) < 4 * draws.std() / np.sqrt(draws.size)


def test_the_heavy_tailed_posterior_is_its_integral():
    obs = sequence_data(1e4, 30)
    obs[19] = 0.085  # about as likely signal as noise, so this margin has two modes
    fit = bz.fit(bz.WhiteNoise(obs, 1e4, priors.HeavyTailed()), seed=0)
    for k in 0, 4, 19:
        width = np.exp(-(np.log(k + 1) ** 2))
        f = width * np.sinh(np.linspace(-16, 16, 400_001))
        weight = stats.t(3, 0, width).pdf(f) * stats.norm.pdf(obs[k], f, 0.01) * np.gradient(f)
        weight /= weight.sum()
        assert fit.mean()[k] == pytest.approx(weight @ f, rel=1e-5)
        assert fit.sd()[k] == pytest.approx(np.sqrt(weight @ (f - weight @ f) ** 2), rel=1e-4)
        draws = fit.idata.posterior["coef"].values[..., k].ravel()
        assert (
            stats.kstest(draws, lambda v, f=f, w=weight: np.interp(v, f, w.cumsum())).pvalue > 1e-4
        )


@pytest.mark.parametrize(
    ("alpha", "covers"), [(0.5, (0.99, 1)), (1.2, (0.1, 0.99)), (3.0, (0, 0.01))]
)
def test_simulated_coverage_of_a_fixed_prior_is_the_exact_one(alpha, covers):
    models = [
        problems.standard.simulate(1e4, seed, prior=priors.Sobolev(alpha, 1.0))
        for seed in range(300)
    ]
    exact, ball = theory.exact_coverage(models[0], STANDARD), bz.credible_ball(bz.fit(models[0]))
    errors = np.array(
        [((np.pad(bz.fit(m).mean(), (0, 19_600)) - STANDARD) ** 2).sum() for m in models]
    )
    assert covers[0] <= exact <= covers[1]
    assert stats.binomtest(int((errors <= ball.radius**2).sum()), 300, exact).pvalue > 1e-3
    split = theory.error_split(models[0], STANDARD)
    assert abs(errors.mean() - split.squared_bias - split.variance) < 4 * errors.std() / np.sqrt(
        300
    )


@pytest.mark.parametrize(
    ("problem", "alpha", "method", "slope"),
    [
        ("standard", 0.5, "eb", -1 / 4),
        ("standard", 2.0, "eb", -1 / 5),
        ("standard", None, "eb", -1 / 3),
        ("standard", None, "hb", -1 / 3),
        ("derivative", 0.5, "eb", -1 / 8),
        ("derivative", None, "hb", -1 / 5),
    ],
)
def test_errors_fall_at_the_predicted_rate(problem, alpha, method, slope):
    sizes, errors = 10.0 ** np.arange(5, 11), []
    for n in sizes:
        model = problems.get(problem).simulate(
            n, 0, int(3 * n ** (0.5 if alpha else 0.4)), priors.Sobolev(alpha, 1.0)
        )
        law = bz.fit(model, method).series_law()  # the posterior's own mean squared error
        count = len(model.obs)
        errors.append(
            ((law.mean[:count] - problems.standard.coefficients(count)) ** 2).sum()
            + (law.sd[:count] ** 2).sum()
        )
    # Adaptation may cost a logarithm, which moves the slope by about 1 / (2 log n).
    assert np.polyfit(np.log(sizes), np.log(errors) / 2, 1)[0] == pytest.approx(slope, abs=0.028)


@pytest.mark.parametrize(("n", "low", "high"), [(1e3, 0.95, 1), (1e5, 0, 0.1), (1e6, 0.95, 1)])
def test_the_deceptive_truth_fools_empirical_bayes_at_one_size(n, low, high):
    balls = [
        bz.credible_ball(bz.fit(problems.deceptive.simulate(n, seed), "eb")) for seed in range(100)
    ]
    hits = sum(ball.contains(problems.deceptive.coefficients(5000)) for ball in balls)
    assert np.isfinite([ball.radius for ball in balls]).all()
    assert stats.binom.cdf(hits, 100, low) > 1e-3 and stats.binom.sf(hits - 1, 100, high) > 1e-3


def test_polished_tails_and_self_similarity():
    i = np.arange(1.0, 200_001)
    assert theory.polished_tail(i**-1.5, start=500) == pytest.approx(1 / (1 - 2.0**-2), rel=2e-3)
    assert theory.self_similarity(i**-1.5, 1, start=500) == pytest.approx((1, 3 / 8), rel=2e-3)
    for name in "deceptive", "gapped":
        assert theory.polished_tail(problems.get(name).coefficients(1000)) == np.inf


@pytest.mark.parametrize("options", [{"s": 1.0}, {"delta": 0.6}])
@pytest.mark.parametrize("method", ["eb", "hb"])
def test_the_weak_set_is_centred_on_the_data_and_holds_its_level(options, method):
    fit = bz.fit(problems.standard.simulate(100, 0), method, seed=0)
    weak = bz.weak_set(fit, **options)
    np.testing.assert_array_equal(weak.center, fit.model.obs)
    inside = [weak.contains(f) for f in fit.idata.posterior["coef"].values.reshape(4000, -1)]
    assert stats.binomtest(sum(inside), 4000, 0.95).pvalue > 1e-4


@pytest.mark.parametrize("method", ["eb", "hb"])
def test_weak_adaptive_and_multiscale_sets_cover_at_their_level(method):
    fits = [bz.fit(problems.standard.simulate(1e4, seed), method) for seed in range(120)]
    for build in bz.weak_set, bz.adaptive_set, bz.multiscale_band:
        hits = sum(build(fit).contains(STANDARD) for fit in fits)
        assert stats.binom.cdf(hits, 120, 0.925) > 1e-3


def test_the_adaptive_set_shrinks_at_nearly_the_minimax_rate():
    sizes = 10.0 ** np.arange(4, 11, 2)
    sets = [bz.adaptive_set(bz.fit(problems.standard.simulate(n, 0), "eb")) for n in sizes]
    assert np.polyfit(np.log(sizes), np.log([s.diameter for s in sets]), 1)[0] <= -0.28
    assert 0.9 < sets[0].credibility < 0.957


def test_a_multiscale_set_gives_a_sup_norm_band():
    x, y = curve_data(512)
    multiscale = bz.multiscale_band(
        bz.fit(bz.WhiteNoise.from_grid(x, y, 0.2, basis=bases.Wavelets()))
    )
    assert abs(multiscale.mass() - 0.95) < 4 * np.sqrt(0.0475 / 20_000)
    assert multiscale.band().contains(lambda x: np.sin(2 * np.pi * x))


def test_functionals_in_closed_form():
    fit = bz.fit(bz.WhiteNoise(sequence_data(1e4, 5), 1e4, priors.Sobolev(1.0, 1.0)))

    def psi(x):
        return 2 + np.sqrt(2) * np.cos(2 * np.pi * x) + 3 * np.sqrt(2) * np.cos(9 * np.pi * x)

    interval = bz.functional_interval(fit, psi)
    assert interval.center == pytest.approx(2 * fit.mean()[0] + fit.mean()[2])
    assert interval.sd**2 == pytest.approx(
        4 * fit.sd()[0] ** 2 + fit.sd()[2] ** 2 + 9e-3
    )  # the last is unseen
    assert interval.upper == pytest.approx(interval.center + 1.959964 * interval.sd)
    assert interval.contains(lambda x: fit.mean(x)) and not interval.contains(interval.upper + 1e-9)


def test_a_curves_functional_matches_its_draws():
    fit = bz.fit(bz.GPRegression(*curve_data(40)), seed=0)
    f = fit.idata.posterior["f"]
    values, interval = np.trapezoid(f * f["x"] ** 2, f["x"]), bz.functional_interval(fit, np.square)
    assert (
        stats.binomtest(
            int(((interval.lower < values) & (values < interval.upper)).sum()), 4000, 0.95
        ).pvalue
        > 1e-4
    )
    assert bz.functional_interval(fit.idata, f["x"] ** 2).sd == pytest.approx(values.std(ddof=1))


@pytest.mark.ecosystem
def test_sets_survive_netcdf_and_intersect(tmp_path):
    fit = bz.fit(problems.derivative.simulate(1e5, 0, 50), seed=0)
    fit.idata.to_netcdf(tmp_path / "draws.nc")
    again = _arviz._arviz().from_netcdf(tmp_path / "draws.nc")
    for build in bz.credible_ball, bz.weak_set, bz.adaptive_set, bz.multiscale_band:
        before, after = build(fit.idata), build(again)
        assert after.radius == before.radius == pytest.approx(build(fit).radius, rel=0.06)
        assert after.contains(problems.derivative.truth) == before.contains(STANDARD)
        assert "draws lie in the 95%" in after.plot(draws=20).get_title()
    assert repr(bz.functional_interval(again, np.sin)) == repr(
        bz.functional_interval(fit.idata, np.sin)
    )
    assert 0.9 <= (bz.credible_ball(again) & bz.weak_set(again)).mass() < 0.95
    assert fit.plot_likelihood().get_xlabel() == "alpha"
