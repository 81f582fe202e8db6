"""Which column a name means, and which level a label, in fitting and in predicting."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnpzoo as bz
from bnpzoo import _arviz, priors
from bnpzoo.terms import GroupLevels, Linear, Season, Smooth


@pytest.fixture(scope="module")
def frame():
    """12 units, each with one diet and one age, and a covariate z that varies within them."""
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(12), 10)
    frame = pd.DataFrame({"x": rng.random(120), "z": rng.lognormal(size=120), "unit": unit})
    frame["diet"], frame["arm"] = np.array(list("abc"))[unit % 3], np.array(list("uv"))[unit % 2]
    frame["age"] = rng.uniform(20, 60, 12)[unit]
    mean = np.sin(5 * frame["x"]) + frame["z"] + unit % 3 + 0.1 * frame["age"]
    return frame.assign(y=mean + rng.normal(0, 0.3, 12)[unit] + rng.normal(0, 0.2, 120))


def test_arms_cut_from_a_covariate_leave_it_in_the_model(frame):
    high = frame["z"] > 1
    fits = [
        bz.smooth("x", "y", data=frame, by=by, covariates=["z"], noise_model="iid")
        for by in (high, high.rename("high"))
    ]
    assert_allclose(fits[0].coefficients(), fits[1].coefficients())


def test_a_transformed_series_is_not_confused_with_its_column(frame):
    fit = bz.smooth("x", "y", data=frame, covariates=[np.log(frame["z"])])
    with pytest.raises(ValueError, match="'z' was given as values"):
        fit.mean(frame)
    assert_allclose(fit.mean({"x": frame["x"], "z": np.log(frame["z"])}), fit.mean())
    same = bz.smooth(frame["x"], "y", data=frame, covariates=[frame["z"]])
    assert_allclose(same.mean(frame), same.mean())


@pytest.mark.parametrize("term", [Season("year", 1), Smooth("year", priors.SquaredExponential())])
def test_the_intercept_averages_a_smooth_along_a_slopes_column(term):
    year = 2000 + np.arange(120) / 12
    y = 0.1 * year + 3 * np.cos(2 * np.pi * year) + np.random.default_rng(1).normal(0, 0.3, 120)
    fit = bz.fit(bz.Regression("y", [Linear("year"), term], {"year": year, "y": y}))
    intercept, slope = fit.coefficients()["mean"]
    assert intercept + slope * year.mean() == pytest.approx(y.mean(), abs=1e-3)


def test_a_view_takes_a_frames_covariates(frame):
    fit = bz.smooth("x", "y", data=frame, by="arm", covariates=["z", "diet"])
    own = (frame["arm"] == "v").to_numpy()
    view = fit.curve(by="v")
    assert_allclose(view.mean(frame[own].drop(columns="arm")), fit.mean()[own])
    bands = (bz.prediction_band(f, at=frame[own][:5]) for f in (view, fit))
    assert_allclose(*(band.upper for band in bands))


@pytest.mark.parametrize("age", [Linear("age"), Smooth("age")])
def test_a_groups_curve_is_at_its_own_covariates(frame, age):
    fit = bz.fit(bz.Regression("y", [Smooth("x"), age, Linear("diet"), GroupLevels("unit")], frame))
    own = (frame["unit"] == 5).to_numpy()
    view, x = fit.curve(group=5), frame["x"][own]
    assert_allclose([view.mean(x), view.sd(x)], [fit.mean()[own], fit.sd()[own]], rtol=1e-6)


def test_a_label_is_found_in_any_spelling(frame):
    days = pd.Timestamp("2020-03-01") + pd.to_timedelta(frame["unit"], "D")
    dated = frame.assign(unit=days.astype("datetime64[ns]"))
    gaps = frame.assign(unit=frame["unit"].where(frame.index > 0))  # so the ids are floats
    spellings = "2020-03-06", np.datetime64("2020-03-06"), days.iloc[50], days.iloc[50].date()
    for fitted, asked, labels in (dated, dated, spellings), (gaps, frame, (5, "5", 5.0)):
        fit = bz.fit(bz.Regression("y", [Smooth("x"), GroupLevels("unit")], fitted))
        assert_allclose(fit.mean(asked[50:]), fit.mean()[-70:])
        for label in labels:
            assert_allclose(fit.curve(group=label).mean(frame["x"][50:60]), fit.mean()[-70:-60])


def test_columns_may_have_the_names_of_variables(frame):
    data = frame.rename(columns={"z": "scale", "age": "f"})
    fit = bz.fit(bz.Regression("y", list(map(Smooth, ["x", "scale", "f"])), data))
    posterior = _arviz.groups(fit.idata)["posterior"]
    assert posterior["x_scale"].ndim == posterior["f_scale"].ndim == 2
    assert posterior["f_scale_"].ndim == 3
