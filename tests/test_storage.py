import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from saved_cases import STUDIES, answers
from zoo import W2, X2, Y2, ZOO, curve_data

import bnpzoo as bz
from bnpzoo import _arviz, storage
from bnpzoo.data.pooling import Rounding
from bnpzoo.planning import support
from bnpzoo.storage import schema
from bnpzoo.studies import journal

EXACT = [name for name, make in ZOO.items() if "exact" in support.TABLE[make().entry].engines]


@pytest.mark.parametrize("name", EXACT)
def test_saving_and_the_prediction_grid_change_nothing(name, tmp_path):
    fit = bz.fit(ZOO[name](), draws=20, chains=2)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.summary() == fit.summary()
    at = np.random.default_rng(0).choice(fit.model.grid, 7, replace=len(fit.model.grid) < 7)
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


@pytest.mark.ecosystem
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
@pytest.mark.ecosystem
def test_other_files_are_refused(tmp_path, attrs, message):
    xr.Dataset(attrs=attrs).to_netcdf(tmp_path / "other.nc", engine=storage._ENGINE)
    with pytest.raises(ValueError, match=message):
        bz.load(tmp_path / "other.nc")
    (tmp_path / "text.nc").write_text("hello")
    with pytest.raises(ValueError, match="damaged"):
        bz.load(tmp_path / "text.nc")


SAVED = Path(__file__).parent / "saved"
FIXTURES = sorted(SAVED.glob("*.nc"))


@pytest.fixture
def other_constants(monkeypatch):
    """As a later release might have them."""
    for name, value in {
        "bases.spectral.BROWNIAN_REACH": 0.11,
        "bases.spectral.STATIONARY_REACH": 0.3,
        "bases.spectral._frequencies": None,
        "bases.cubic.EVEN_SHARE": 0.2,
        "terms.group_curves.MARGIN": 0.2,
        "terms.series.MAX_CHOSEN": 5,
        "terms.smooth.MAX_KNOTS": 10,
        "likelihoods.variance.COSINES": 3,
        "planning.schrodinger.SMOOTHNESS": 9.0,
        "planning.problem.Problem.correlation": lambda *_: None,
        "bases.base.Orthonormal.resolution": None,
    }.items():
        monkeypatch.setattr(f"bnpzoo.{name}", value)
    monkeypatch.setattr(
        Rounding, "over", lambda interval, count: Rounding(count, sum(interval) / 2, count / 3)
    )


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
@pytest.mark.ecosystem
def test_saved_fits_keep_their_answers(path, other_constants, tmp_path):
    """Never rewrite these files: add new ones, with saved/write.py, when the format changes."""
    fit, then = bz.load(path), json.loads(path.with_suffix(".json").read_text())
    now = answers(fit, path.stem.partition("-")[2])
    pairs = zip(
        [now["moments"], *now["views"]], [then["moments"], *then.get("views", [])], strict=True
    )
    for found, (mean, sd) in pairs:
        assert np.abs(np.array(found) - [mean, sd]).max() <= 1e-6 * min(sd) + 1e-12 * max(
            map(abs, mean)
        )
    assert fit.hyper == then["hyper"] and fit.summary()
    if not path.name.startswith(f"format{storage.FORMAT}"):  # a migrated fit must be whole too
        assert "f" in fit.idata.posterior
        fit.save(tmp_path / "again.nc")
        assert answers(bz.load(tmp_path / "again.nc"), path.stem.partition("-")[2]) == now


def record_of(path):
    with xr.open_datatree(path, engine=storage._ENGINE, decode_times=False) as opened:
        return opened.load()


def test_the_fixtures_hold_every_record_of_the_schema_and_no_class_name():
    trees = [record_of(path) for path in FIXTURES if not path.name.startswith("format1")]
    text = " ".join(str(tree["bnpzoo/record"].item()) for tree in trees)
    assert set(re.findall(r'"record": "(.*?)"', text)) == {*schema.RECORDS, "ar1"}  # format 2's
    text += " ".join(str(tree["posterior"].attrs) for tree in trees if "posterior" in tree)
    assert not [
        name for kind, _ in schema.RECORDS.values() if f'"{(name := kind.__name__)}"' in text
    ]


@pytest.mark.parametrize(
    ("version", "old", "new", "message"),
    [
        (1, '"weights"', '"weight"', "unknown field 'weight'"),
        (1, '"poly_degree": 1, ', "", "lacks the field 'poly_degree'"),
        (1, '"period"', '"cycle"', "lacks the field 'period'"),
        (2, '"reach"', '"margin"', "unknown field 'margin'"),
        (2, '"dropped": 0, ', "", "lacks the field 'dropped'"),
        (2, '"dropped": 0', '"dropped": "0"', "'dropped' of its 'regression/gp' is a str"),
        (2, '"prior/periodic"', '"prior/other"', "unknown record 'prior/other'"),
        (2, '"period": 1.3', '"period": -1.3', "period must be a positive"),
    ],
)
def test_a_record_that_is_not_as_its_format_says_is_refused(version, old, new, message, tmp_path):
    tree = record_of(SAVED / f"format{version}-ar1-features.nc")
    text = str(tree["bnpzoo/record"].item())
    assert old in text
    tree["bnpzoo/record"] = xr.DataArray(text.replace(old, new, 1))
    tree.to_netcdf(tmp_path / "fit.nc", engine=storage._ENGINE)
    with pytest.raises(ValueError, match=message):
        bz.load(tmp_path / "fit.nc")


@pytest.mark.parametrize(("start", "unit"), [("1700", "ns"), ("1200", "s")])
@pytest.mark.ecosystem
def test_centuries_of_dates_survive_with_their_draws(start, unit, tmp_path):
    years = pd.date_range(start, periods=296, freq="YS", unit=unit)
    fit = bz.smooth(years, curve_data(296)[1], draws=50)
    band = bz.credible_band(fit.idata)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bz.credible_band(loaded.idata).to_frame(), band.to_frame())
    np.testing.assert_array_equal(loaded.mean(years), fit.mean())


# A comparison takes ten seconds, so one stands for all of those in today's format.
PART_FINISHED = sorted(
    set(SAVED.glob("*.jsonl")) - set(SAVED.glob(f"format{journal.FORMAT}-comparison-[gi]*"))
)


@pytest.mark.filterwarnings("ignore:.*was begun by bnpzoo")
@pytest.mark.parametrize("path", PART_FINISHED, ids=lambda path: path.stem)
def test_part_finished_studies_resume(path, tmp_path):
    before, copy = journal.read(path).results, Path(shutil.copy(path, tmp_path))
    STUDIES[path.stem.partition("-")[2]](copy)
    after = journal.read(copy).results
    assert len(after) == 2 * len(before) and copy.read_bytes().startswith(path.read_bytes())


def test_an_old_study_still_knows_another_model(tmp_path):
    copy = shutil.copy(SAVED / "format1-calibration.jsonl", tmp_path)
    other = bz.GPRegression(X2, Y2, bz.priors.Matern(length=1.1), weights=W2, poly_degree=-1)
    with pytest.raises(ValueError, match="other settings .model was"):
        bz.calibration_study(other, engine="exact", replications=6, path=copy, workers=1)
