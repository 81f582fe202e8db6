"""The examples run, and give what they say."""

import runpy
from pathlib import Path

import pytest

import bnpzoo as bz

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def test_co2_grows_faster_than_it_did():
    growth = bz.confidence_band(
        example("co2.py")["trend"], at=["1963-01-01", "1998-01-01"], deriv=1
    )
    assert 0.3 < growth.center[0] < 1 and 1.5 < growth.center[1] < 3  # ppm a year


def test_the_sea_has_warmed():
    assert example("grouped.py")["warming"].center.min() > 0


def test_deconvolution_beats_the_averages():
    found = example("deconvolution.py")
    error, blurred = (
        found["band"].center - found["monthly"],
        found["averages"] - found["monthly"][2:-2],
    )
    assert error.std() < blurred.std()


@pytest.mark.ecosystem
@pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")
@pytest.mark.parametrize("engine", ["pymc", "stan"])
def test_an_export_with_a_new_covariate_and_likelihood_recovers_the_truth(engine, tmp_path):
    run = example("template/run.py")
    data = run["simulate"](0, groups=8)
    model = run["grouped"](data)
    folder = model.export(tmp_path / "edited")
    for name, changes in run["EDITS"].items():
        assert all((folder / name).read_text().count(old) == 1 for old in changes)
    run["edit"](folder, data["dose"])
    idata = run[f"sample_{engine}"](folder, chains=2, draws=300)
    effect, sigma = idata.posterior["effect"], idata.posterior["sigma"]
    assert abs(effect.mean() - run["EFFECT"]) < 3 * effect.std() < 0.2
    assert abs(sigma.mean() - 0.2) < 3 * sigma.std() < 0.2  # as normal noise it would be 0.57
    assert bz.credible_band(idata, 0.99, var_name="f", x=model.grid).contains(run["truth"])
