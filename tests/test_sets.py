"""Balls and bands, from exact fits and from anybody's draws."""

import pickle

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats
from zoo import ZOO, curve_data, sequence_data

import bnpzoo as bz
from bnpzoo import _arviz, priors
from bnpzoo.gaussian.chisquare import ChiSquares, compress
from bnpzoo.gaussian.mixture import Weights
from bnpzoo.gaussian.tail import tail_nodes


def assert_share(inside, level, extra=0.0):
    """Within four binomial standard errors."""
    error = np.sqrt(level * (1 - level) * (1 / np.size(inside) + extra))
    assert abs(np.mean(inside) - level) < 4 * error


def law_of(var, offset):
    return ChiSquares(compress(var[None], offset[None], np.ones(len(var))), *Weights.equal(1))


@pytest.mark.parametrize("dof", [1, 2, 7, 5000])
@pytest.mark.parametrize("shift", [0.0, 3.0, 1e4])
def test_equal_weights_give_the_noncentral_chi_square(dof, shift):
    law = law_of(np.full(dof, 1e-9), np.full(dof, 1e-9 * shift / dof))
    for p in (0.01, 0.5, 0.95, 0.9999):
        assert stats.ncx2.cdf(law.quantile(p) * 1e9, dof, shift) == pytest.approx(p, abs=2e-6)


def test_pooling_small_terms_moves_probabilities_little():
    rng = np.random.default_rng(0)
    var = 1 / (1 + (np.arange(3000) / 200) ** 3)
    offset = 0.3 * var * rng.standard_normal(3000) ** 2
    law = law_of(var, offset)
    x, t = law.quantile(0.9), (np.arange(4000) + 0.5) * 1e-4  # Gil-Pelaez, term by term
    shrink = 1 - 2j * t[:, None] * var
    cf = np.exp((1j * t[:, None] * offset / shrink - np.log(shrink) / 2).sum(axis=1) - 1j * t * x)
    assert 0.5 - (cf.imag / t).sum() * 1e-4 / np.pi == pytest.approx(0.9, abs=1e-4)


@pytest.mark.parametrize("observed", [1, 50, 96, 5000, 10**6])
@pytest.mark.parametrize("power", [1.1, 2.0, 3.0, 6.0])
def test_tail_nodes_sum_power_laws(observed, power):
    index, count = tail_nodes(observed)
    assert count @ index**-power == pytest.approx(special.zeta(power, observed + 1), rel=2e-4)


@pytest.mark.parametrize("method", ["eb", "hb"])
@pytest.mark.parametrize("precision", [1e2, 1e8])
def test_ball_holds_its_level_of_the_posterior_tail_included(method, precision):
    obs, rng, size = sequence_data(precision, 50), np.random.default_rng(0), 8000
    fit = bz.fit(bz.WhiteNoise(obs, precision, priors.Sobolev(scale=1.0)), method)
    ball, alpha = bz.credible_ball(fit), fit.draw_hypers(size, rng)["alpha"][:, None]
    prior = np.arange(1, 1501) ** (-1 - 2 * alpha)
    var = 1 / (1 / prior + precision * (np.arange(1500) < 50))
    f = precision * var * np.pad(obs, (0, 1450)) + np.sqrt(var) * rng.standard_normal(var.shape)
    beyond = special.zeta(1 + 2 * alpha[:, 0], 1501)
    squares = ((f - np.pad(ball.center, (0, 1450))) ** 2).sum(axis=1) + beyond
    assert_share(squares <= ball.radius**2, 0.95)


@pytest.fixture(scope="module")
def fit():
    return bz.fit(bz.GPRegression(*curve_data(60, even=False)), draws=3000, seed=3)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_exact_sets_hold_their_level_of_fresh_draws(fit, level):
    f = fit.idata.posterior["f"]
    draws, x = f.values.reshape(-1, f.shape[-1]), f["x"].values
    ball = bz.credible_ball(fit, level)
    assert_share(np.trapezoid((draws - ball.center) ** 2, x) <= ball.radius**2, level)
    band = bz.credible_band(fit, level)
    assert_share(((band.lower <= draws) & (draws <= band.upper)).all(axis=1), level, 1 / 20_000)
    pointwise = bz.credible_band(fit, level, kind="pointwise")
    for k in (0, 77):
        assert_share(draws[:, k] <= pointwise.upper[k], (1 + level) / 2)


def test_a_derivatives_band_holds_the_slopes_of_fresh_draws():
    fit = bz.fit(bz.GPRegression(*curve_data(60), priors.IntegratedBM(2)), draws=1000, seed=0)
    f = fit.idata.posterior["f"]
    x, slopes = f["x"].values, np.diff(f.values.reshape(-1, f.shape[-1])) * 199
    band = bz.credible_band(fit, 0.8, at=(x[1:] + x[:-1]) / 2, deriv=1)
    assert_share([band.contains(slope) for slope in slopes], 0.8, 1 / 20_000)


def test_blowup_and_membership(fit):
    ball, band = bz.credible_ball(fit), bz.credible_band(fit)
    assert bz.credible_ball(fit, blowup=2).radius == pytest.approx(2 * ball.radius)
    assert bz.credible_band(fit, blowup=2).multiplier == pytest.approx(2 * band.multiplier)
    step = ball.radius / np.sqrt(np.ptp(band.x))
    assert ball.contains(lambda x: fit.mean(x) + 0.99 * step)
    assert not ball.contains(ball.center + 1.01 * step)
    assert band.contains(band.upper) and not band.contains(lambda x: 0)
    assert list(band.to_frame()) == ["x", "mean", "lower", "upper"]
    with pytest.raises(ValueError, match="has 3 values"):
        band.contains([1, 2, 3])


def stranger(values, dim="t", coords=None, diverging=None):
    groups = {"posterior": xr.Dataset({"g": (("chain", "draw", dim), values)}, coords)}
    if diverging is not None:
        groups["sample_stats"] = xr.Dataset({"diverging": (("chain", "draw"), diverging)})
    return _arviz.container(groups)


NORMAL = np.random.default_rng(0).standard_normal((4, 500, 6))


@pytest.mark.ecosystem
class TestDraws:
    def test_the_norm_on_an_uneven_grid_is_an_integral(self):
        x = np.random.default_rng(0).permutation(2 * np.linspace(0, 1, 400) ** 3)
        slope = NORMAL[:, :, :1]
        radius = np.quantile(np.abs(slope - slope.mean()), 0.95) * np.sqrt(8 / 3)
        with_coords = bz.credible_ball(stranger(slope * x, coords={"t": x}))
        assert with_coords.radius == pytest.approx(radius, rel=5e-3)
        assert bz.credible_ball(stranger(slope * x), x=x).radius == with_coords.radius

    def test_the_norm_of_coefficients_is_a_sum(self):
        ball = bz.credible_ball(stranger(NORMAL), x="coefficients")
        assert abs(stats.chi2(6).cdf(ball.radius**2) - 0.95) < 4 * np.sqrt(0.0475 / 2000)
        assert sum(map(ball.contains, NORMAL.reshape(-1, 6))) == 1900

    def test_either_container_and_any_order_of_dimensions(self):
        posterior = _arviz.groups(stranger(NORMAL))["posterior"]
        turned = xr.DataTree.from_dict({"posterior": posterior.transpose("t", "draw", "chain")})
        band = bz.credible_band(stranger(NORMAL))
        np.testing.assert_array_equal(bz.credible_band(turned, var_name="g").upper, band.upper)
        assert sum(map(band.contains, NORMAL.reshape(-1, 6))) == 1900

    def test_draws_and_closed_forms_agree(self, fit):
        assert bz.credible_ball(fit.idata).radius == pytest.approx(
            bz.credible_ball(fit).radius, 0.02
        )
        grid = bz.credible_band(fit).x
        np.testing.assert_allclose(bz.credible_band(fit.idata, at=grid[[9, 3]]).x, grid[[9, 3]])

    @pytest.mark.parametrize(
        ("post", "options", "message"),
        [
            (np.where(NORMAL > 3, np.nan, NORMAL), {}, "NaN"),
            (NORMAL[:1, :40], {}, "too few"),
            (NORMAL, {"level": 0.9999}, "too few"),
            (NORMAL, {"level": 95}, "between 0 and 1"),
            (NORMAL, {"var_name": "h"}, "no vector 'h'"),
            (NORMAL, {"deriv": 1}, "needs a Fit"),
            (NORMAL, {"at": [0.5], "x": range(6)}, "needs a Fit"),
        ],
    )
    @pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")
    def test_refusals(self, post, options, message):
        with pytest.raises(ValueError, match=message):
            bz.credible_band(stranger(post), **options)

    @pytest.mark.parametrize("build", [bz.credible_ball, bz.credible_band])
    def test_every_set_tells_of_bad_chains(self, build):
        apart = stranger(NORMAL + np.arange(4)[:, None, None])
        diverged = stranger(NORMAL, diverging=NORMAL[:, :, 0] > 2.5)
        for idata, word in (apart, "did not mix"), (diverged, "diverged"):
            with pytest.warns(bz.SamplingWarning, match=word):
                assert word in repr(build(idata, x=range(6)))
        assert build(stranger(NORMAL), x=range(6)).warnings == ()


def test_a_plotted_truth_is_a_function_or_a_value_for_each_point(fit):
    assert not fit.plot(truth=lambda x: 0).lines[-1].get_ydata().any()
    with pytest.raises(ValueError, match="truth has 5000 values"):
        fit.plot(truth=np.zeros(5000))


def test_a_truth_given_by_its_coefficients_is_drawn_as_a_curve():
    problem = bz.problems.standard
    ball = bz.credible_ball(bz.fit(problem.simulate(1e3, 0), "eb"))
    x, drawn = ball.plot(truth=problem.coefficients(2000)).lines[-1].get_data()
    np.testing.assert_allclose(drawn, problem.truth(x), atol=1e-9)


def test_a_surface_shows_its_error_against_a_truth():
    rng = np.random.default_rng(0)
    ball = bz.credible_ball(bz.smooth(rng.random((30, 2)), rng.normal(size=30), method="eb"))
    panels = {ax.get_title(): ax for ax in ball.plot(truth=ball.center - 3).figure.axes}
    assert panels["posterior mean less the truth"].collections[0].zmax == pytest.approx(3)
    with pytest.raises(ValueError, match="three Axes"):
        ball.plot(panels["posterior mean"], truth=ball.center)


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("name", ["adaptive", "own features", "grouped", "thin plate"])
def test_sets_of_curves_still_answer_after_pickling(name):
    fit = bz.fit(ZOO[name](), "eb")
    sets = [bz.credible_band(fit), bz.credible_ball(fit)]
    sets += [bz.prediction_band(fit)] if name != "grouped" else []
    sets += [sets[0] & sets[1], bz.functional_set(fit, [lambda x: 1])]
    sets += [bz.confidence_band(fit)] if name == "adaptive" else []
    for before, after in zip(sets, pickled(pickled(sets))):
        assert after.mass(500) == before.mass(500) and repr(after) == repr(before)
        assert after.contains(fit.mean) and not after.contains(lambda x: 1e3)
        assert after.plot() is not None


def test_sets_of_coefficients_and_intervals_still_answer_after_pickling():
    fit = bz.fit(ZOO["wavelets on a grid"](), "eb")
    for build in bz.credible_ball, bz.weak_set, bz.adaptive_set, bz.multiscale_band:
        before, after = build(fit), pickled(build(fit))
        assert after.mass(500) == before.mass(500) and not after.contains(lambda x: 1e3)
    np.testing.assert_array_equal(pickled(after.band()).upper, before.band().upper)
    interval = pickled(bz.functional_interval(fit, np.sin))
    assert interval.value(lambda x: 1) == pytest.approx(np.cos(-1 / 18) - np.cos(15 / 18), rel=5e-3)
    assert interval.plot().patches
