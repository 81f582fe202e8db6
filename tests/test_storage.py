import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from zoo import ZOO, curve_data

import bnpzoo as bz
from bnpzoo import _arviz, storage
from bnpzoo.planning import support

pytestmark = pytest.mark.ecosystem
EXACT = [name for name, make in ZOO.items() if "exact" in support.TABLE[make().entry].engines]


@pytest.mark.parametrize("name", EXACT)
def test_saving_and_the_prediction_grid_change_nothing(name, tmp_path):
    fit = bz.fit(ZOO[name](), draws=20, chains=2)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.summary() == fit.summary()
    at = np.random.default_rng(0).permutation(fit.model.grid)[:7]
    for moment in "mean", "sd":
        among = getattr(fit, moment)(at)
        np.testing.assert_allclose(getattr(loaded, moment)(at), among, 1e-12)
        np.testing.assert_allclose(getattr(fit, moment)(at[3:4]), among[3], 1e-7)
    np.testing.assert_allclose(loaded.idata.posterior["f"], fit.idata.posterior["f"], 1e-10)


@pytest.mark.parametrize("name", ["grouped", "squared exponential"])
def test_a_used_fit_can_go_to_another_process(name):
    fit = bz.fit(ZOO[name](), "eb")
    mean = fit.mean()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).mean(), mean)


def test_dates_labels_dropped_rows_and_draws_survive(tmp_path):
    when = pd.Series(pd.date_range("2020-03-01", periods=100, tz="Europe/Paris"), name="día")
    y = curve_data()[1]
    y[4] = np.nan
    fit = bz.fit(bz.GPRegression(when, y, time_unit="week"), draws=200)
    band = bz.credible_band(fit.idata)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.summary() == fit.summary() and "1 rows dropped" in loaded.summary()
    np.testing.assert_array_equal(loaded.mean(when, 1), fit.mean(when, 1))
    for idata in loaded.idata, _arviz._arviz().from_netcdf(tmp_path / "fit.nc"):
        pd.testing.assert_frame_equal(bz.credible_band(idata).to_frame(), band.to_frame())
    assert band.x[0] == when[0] and loaded.plot().get_xlabel() == "día"


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path, fit = tmp_path / "fit.nc", bz.fit(ZOO["cubic"]())
    fit.save(path)
    before = path.read_bytes()

    def disk_full(self, target, **_):
        target.write_text("half")
        raise OSError("disk full")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", disk_full)
    with pytest.raises(OSError, match="disk full"):
        fit.save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_fit_that_could_never_be_loaded_is_not_saved(tmp_path):
    class Mine(bz.priors.Sobolev):
        pass

    fit = bz.fit(bz.problems.standard.simulate(100, 0, 20, Mine(1.0, 1.0)))
    with pytest.raises(ValueError, match="Mine is not one"):
        fit.save(tmp_path / "fit.nc")


@pytest.mark.parametrize(
    ("attrs", "message"), [({}, "not a saved"), ({"bnpzoo_format": 99}, "upgrade")]
)
def test_other_files_are_refused(tmp_path, attrs, message):
    xr.Dataset(attrs=attrs).to_netcdf(tmp_path / "other.nc", engine=storage._ENGINE)
    with pytest.raises(ValueError, match=message):
        bz.load(tmp_path / "other.nc")
    (tmp_path / "text.nc").write_text("hello")
    with pytest.raises(ValueError, match="damaged"):
        bz.load(tmp_path / "text.nc")


SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.nc")), ids=lambda path: path.stem)
def test_fits_saved_by_earlier_releases_open_whole(path):
    """Never rewrite these files: add new ones, with saved/write.py, when the format changes."""
    fit, then = bz.load(path), json.loads(path.with_suffix(".json").read_text())
    at = fit.model.axis.decode(fit.model.grid[[3, 11]])
    np.testing.assert_allclose([fit.mean(at), fit.sd(at)], then["moments"], rtol=1e-6)
    assert fit.hyper == then["hyper"] and fit.summary() and "f" in fit.idata.posterior
