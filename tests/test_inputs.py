"""The awkward inputs that users bring, for every model that they apply to."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from zoo import curve_data

import bnpzoo as bz
from bnpzoo import priors
from bnpzoo.studies import journal

x, y = curve_data()
GROUP = np.arange(100) % 5
AT = np.array([0.1, 0.5, 0.77])
MODELS = {
    "smooth": lambda x, y, rows=slice(None), **o: bz.smooth(x, y, **o),
    "cubic": lambda x, y, rows=slice(None), **o: bz.fit(bz.GPRegression(x, y, **o)),
    "Matern": lambda x, y, rows=slice(None), **o: bz.fit(
        bz.GPRegression(x, y, priors.Matern(), **o)
    ),
    "squared exponential": lambda x, y, rows=slice(None), **o: bz.fit(
        bz.GPRegression(x, y, priors.SquaredExponential(), **o)
    ),
    "series": lambda x, y, rows=slice(None), **o: bz.fit(bz.SeriesRegression(x, y, **o)),
    "grouped": lambda x, y, rows=slice(None), **o: bz.fit(
        bz.GroupedRegression(x, y, GROUP[rows], **o)
    ),
}
each_model = pytest.mark.parametrize("name", MODELS)


def assert_same(fit, other, at=AT, scale=1.0, shift=0.0, within=2e-3):
    """By default to the accuracy of the quadrature, in posterior sds."""
    sd = fit.sd(AT)
    assert np.abs((other.mean(at) - shift) / scale - fit.mean(AT)).max() < within * sd.min()
    np.testing.assert_allclose(other.sd(at) / abs(scale), sd, rtol=within)


@each_model
def test_order_and_units_change_nothing(name):
    make, rng = MODELS[name], np.random.default_rng(0)
    fit, order = make(x, y), rng.permutation(100)
    shuffled = make(x[order], y[order], order)
    np.testing.assert_allclose(shuffled.mean(), fit.mean()[order], atol=1e-5)
    for a, b, c, d in (1e-6, 0, 1e8, 0), (1e6, 1.7e9, 1e-8, 0), (1, 1.7e9, 1, 1e9), (-3, 0, -2, 1):
        # Reversing x, or losing seven of its digits, sends the default prior's chains another way.
        resampled = name == "smooth" and (a < 0 or b > 1e6 * a)
        assert_same(fit, make(a * x + b, c * y + d), a * AT + b, c, d, 0.25 if resampled else 2e-3)
    assert_same(fit, make(x, -y), AT, -1.0)


@pytest.mark.parametrize("seed", range(3))
def test_the_other_models_are_invariant_too(seed):
    rng = np.random.default_rng(seed)
    (a, c), (b, d), order = 10 ** rng.uniform(-6, 6, 2), rng.normal(0, 1e3, 2), rng.permutation(100)
    u, v, at = a * (x[order] + b), c * (y[order] + d), a * (AT + b)
    assert_same(
        bz.smooth(x, y, period=0.3, method="eb"),
        bz.smooth(u, v, period=0.3 * a, method="eb"),
        at,
        c,
        c * d,
    )

    blur = bz.operators.blur_matrix(x, x, lambda lag: np.exp(-900 * lag**2))
    moved = bz.LinearInverse(
        c * (y + d * blur.sum(axis=1))[order], blur[order], a * (x + b), sigma=0.2 * c
    )
    assert_same(
        bz.fit(bz.LinearInverse(y, blur, x, sigma=0.2), "eb"), bz.fit(moved, "eb"), at, c, c * d
    )

    plane = np.c_[x, rng.random(100)]
    turned = bz.smooth(a * (plane[order, ::-1] + b), v, method="eb")
    wanted = bz.smooth(plane, y, method="eb").mean()[order]
    np.testing.assert_allclose(turned.mean() / c - d, wanted, atol=1e-4)


def test_the_confidence_band_moves_with_the_data():
    band = bz.confidence_band(bz.smooth(x, y), at=AT)
    moved = bz.confidence_band(bz.smooth(1e6 * x + 1.7e9, 1e-8 * y), at=1e6 * AT + 1.7e9)
    np.testing.assert_allclose(1e8 * moved.upper, band.upper, atol=1e-3)
    np.testing.assert_allclose(bz.confidence_band(bz.smooth(x, y), at=[0.5]).lower, band.lower[1])


@each_model
def test_ties_and_near_ties(name):
    make = MODELS[name]
    for crowded in np.where(np.arange(100) % 5, 0.5, x), np.r_[x[:-1], x[-2] + 1e-12]:
        fit = make(crowded, np.sin(2 * np.pi * crowded) + y - np.sin(2 * np.pi * x))
        assert abs(fit.hyper["sigma"] - 0.2) < 0.05 and np.isfinite(fit.sd(AT)).all()


def test_ties_are_weighted_means():
    prior = priors.IntegratedBM(scale=20.0)
    tied = bz.fit(bz.GPRegression(np.repeat(x[::2], 2), y, prior, sigma=0.2))
    near = bz.fit(
        bz.GPRegression(np.repeat(x[::2], 2) + np.tile([0, 1e-12], 50), y, prior, sigma=0.2)
    )
    means = bz.fit(
        bz.GPRegression(
            x[::2], y.reshape(50, 2).mean(axis=1), prior, sigma=0.2, weights=np.full(50, 2)
        )
    )
    for other in near, means:
        np.testing.assert_allclose(
            [other.mean(AT), other.sd(AT)], [tied.mean(AT), tied.sd(AT)], atol=1e-9
        )


def test_repeated_rows_do_not_drive_the_noise_to_zero():
    assert_same(bz.smooth(x, y), bz.smooth(np.tile(x, 2), np.tile(y, 2)))
    assert bz.smooth(np.r_[x, x[::7]], np.r_[y, y[::7]]).hyper["sigma"] > 0.15


DAYS = pd.date_range("2021-03-01", periods=100)
DATES = {
    "days": DAYS.to_numpy("M8[D]"),
    "nanoseconds": DAYS.as_unit("ns"),
    "zoned": pd.Series(DAYS.tz_localize("UTC").tz_convert("America/New_York")),
    "objects": [day.date() for day in DAYS],
    "periods": DAYS.to_period("D"),
    "polars": pl.Series(DAYS.to_numpy("M8[us]")).dt.replace_time_zone("UTC"),
    "durations": DAYS - DAYS[0],
}


@pytest.mark.parametrize("kind", DATES)
def test_dates_in_any_form(kind):
    fit, plain = bz.smooth(DATES[kind], y, time_unit="week"), bz.smooth(np.arange(100) / 7, y)
    np.testing.assert_allclose(fit.mean(DATES[kind][:3], 1), plain.mean(deriv=1)[:3], atol=1e-4)
    assert "time unit: week" in fit.summary() and "per week" in fit.plot(deriv=1).get_ylabel()
    assert (
        kind == "durations" or pd.Timestamp(bz.confidence_band(fit).x[-1]).value == DAYS[-1].value
    )


HOURS = pd.date_range("2021-03-01", periods=100, freq="h", tz="Asia/Tokyo")
ZONED = {
    "polars": lambda t: pl.Series(t.to_numpy("M8[us]")).dt.convert_time_zone("Asia/Tokyo"),
    "polars frame": lambda t: ZONED["polars"](t).to_frame("t"),
    "xarray": lambda t: xr.Dataset(coords={"t": t})["t"],
    "pandas frame": pd.DataFrame,
}


@pytest.mark.parametrize("kind", ZONED)
def test_a_zone_is_kept_whatever_holds_the_column(kind):
    column = ZONED[kind]
    fit = bz.fit(bz.GPRegression(column(HOURS), y), "eb")
    plain = bz.fit(bz.GPRegression(np.arange(100) / 24, y), "eb").mean()
    assert fit.mean("2021-03-02 12:00") == pytest.approx(plain[36], abs=1e-5)
    np.testing.assert_allclose(fit.mean(column(HOURS[[36, 70]])), plain[[36, 70]], atol=1e-5)
    assert str(bz.credible_band(fit).x[0]) == "2021-03-01 00:00:00+09:00"


def test_paths_may_start_at_the_home_folder(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    fit = bz.fit(bz.GPRegression(x, y), "eb")
    for path in "~/fit.nc", "~draft.nc":
        fit.save(path)
        np.testing.assert_allclose(bz.load(path).mean(), fit.mean())
    for _ in "begun", "resumed":
        with journal.opened("~/study.jsonl", "mine", {}) as (results, add):
            add((len(results),), "done")
    assert list(journal.read("~/study.jsonl").results) == [(0,), (1,)]
    assert {"fit.nc", "~draft.nc", "study.jsonl"} <= {path.name for path in tmp_path.iterdir()}


def test_dates_and_numbers_do_not_mix():
    fit = bz.smooth(DAYS, y)
    assert fit.mean(["2021-03-05"]) == pytest.approx(fit.mean([datetime.date(2021, 3, 5)]))
    for text in np.array(["2021-03-05"]), pd.Series(["2021-03-05"]):
        assert fit.mean(text) == fit.mean("2021-03-05")
    for at in [4.0], DAYS - DAYS[0]:
        with pytest.raises(ValueError, match="must hold dates"):
            fit.mean(at)
    with pytest.raises(ValueError, match="time_unit applies only"):
        bz.smooth(x, y, time_unit="day")


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Series,
        pl.Series,
        xr.DataArray,
        np.float32,
        np.int64,
        lambda v: v[:, None],
        pd.DataFrame,
        lambda v: pd.Series(v, dtype="Int64"),
    ],
)
def test_any_kind_of_column(convert):
    u, v = np.arange(100.0), np.round(100 * y)
    np.testing.assert_array_equal(bz.smooth(convert(u), convert(v)).mean(), bz.smooth(u, v).mean())


@each_model
def test_missing_rows_are_dropped_and_counted(name):
    kept = np.arange(100) % 10 > 1
    holed = MODELS[name](
        np.ma.masked_where(np.arange(100) % 10 == 0, x),
        [None if k % 10 == 1 else v for k, v in enumerate(y)],
    )
    assert "20 rows dropped" in holed.summary()
    np.testing.assert_array_equal(holed.mean(), MODELS[name](x[kept], y[kept], kept).mean())


@each_model
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((x, np.r_[np.inf, y[1:]]), {}, "y is infinite at position 0"),
        ((np.r_[x[:-1], -np.inf], y), {}, "x is infinite"),
        ((x, y), {"weights": y}, "weights must not be negative"),
        ((x, y), {"sigma": 0}, "sigma must be a positive"),
        ((x, y[1:]), {}, "x has 100, y has 99"),
        ((x[:2], y[:2], slice(2)), {}, "too few points"),
        ((x, np.nan * y), {}, "too few points"),
        ((0 * x, y), {}, "all x are equal"),
        ((x, 0 * y + 0.1), {}, "y is constant"),
        ((x, y.astype(str)), {}, "y must hold real numbers"),
        ((x, np.c_[y, y]), {}, "y must be one column"),
    ],
)
def test_bad_input_names_its_cause(name, data, options, message):
    with pytest.raises(ValueError, match=message):
        MODELS[name](*data, **options)


@each_model
@pytest.mark.parametrize(
    "values",
    [
        2 * x + 1,
        np.sin(2 * np.pi * x) + 1e-8 * y[::-1] ** 3,
        x + 1e-8 * np.random.default_rng(0).standard_normal(100),
    ],
)
def test_all_but_noiseless_data_give_a_finite_fit_or_a_clear_refusal(name, values):
    try:
        fit = MODELS[name](x, values)
    except ValueError as error:
        assert "give sigma" in str(error)
        fit = MODELS[name](x, values, sigma=1e-3)
    assert np.abs(fit.mean() - values).max() < 1e-3 and (fit.sd() >= 0).all()


@pytest.mark.parametrize("method", ["eb", "hb"])
def test_pure_noise_keeps_a_band_and_notes_the_bound(method):
    noise = np.random.default_rng(2).standard_normal(100)
    fit = bz.smooth(x, noise, method=method)
    band = bz.confidence_band(fit)
    assert ("bound" in fit.summary() or method == "hb") and band.contains(0 * band.center)
    assert (band.upper - band.lower).min() > 2 * 1.96 / 10


@each_model
def test_outside_the_data_the_band_widens_or_is_refused(name):
    fit = MODELS[name](x, y)
    try:
        assert (np.diff(fit.sd([1.0, 1.1, 1.5])) > 0).all()
    except ValueError as error:
        assert "beyond its ends" in str(error)


def test_a_missing_derivative_names_a_prior_that_has_it():
    with pytest.raises(ValueError, match=r"IntegratedBM\(times=1\)"):
        bz.credible_band(bz.fit(bz.GPRegression(x, y, priors.BrownianMotion())), deriv=1)


def test_models_too_large_are_refused_at_once():
    with pytest.raises(ValueError, match="InverseProblem.from_grid scales"):
        bz.LinearInverse(y, np.broadcast_to(1.0, (100, 10**7)))
    with pytest.raises(ValueError, match="Matern"):
        bz.GPRegression(x, y, priors.SquaredExponential(1e-5))
    with pytest.raises(ValueError, match="GPRegression has no limit"):
        bz.SeriesRegression(x, y, terms=10**6)


def test_models_are_immutable_and_own_their_data():
    values = y.copy()
    model = bz.GPRegression(x, values)
    values[:] = 0
    assert model.y.any() and "sigma ~ HalfNormal" in repr(model)
    with pytest.raises(ValueError, match="read-only"):
        model.y[0] = 1
    with pytest.raises(AttributeError):
        model.prior = None


def test_own_features_take_no_number_of_terms():
    features = bz.bases.Features(lambda x: np.c_[x, x**2])
    assert bz.fit(bz.SeriesRegression(x, y, features, terms=2), "eb").edf < 3
    with pytest.raises(ValueError, match="all of its columns"):
        bz.fit(bz.SeriesRegression(x, y, features, terms=1))


def test_users_text_stays_text_in_plots():
    fit = bz.smooth(
        pd.Series(x, name=r"$\bad_$"),
        pd.Series(y, name="$a_b$"),
        group=np.where(GROUP, "$^$", "=1+1"),
    )
    ax = fit.curve(group="$^$").plot()
    ax.figure.canvas.draw()  # as mathematics, these would not parse
    assert ax.get_ylabel() == "$a_b$: $^$"


def test_a_constant_kernel_integrates_the_curve_for_every_x():
    forward = bz.operators.blur_matrix(AT, [0, 0.5, 1], lambda lag: 2)
    np.testing.assert_array_equal(forward, [[0.5, 1, 0.5]] * 3)
