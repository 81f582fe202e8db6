"""The examples run, and give what they say."""

import runpy
from pathlib import Path

import numpy as np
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
def test_the_templates_two_programs_agree(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "template")
    run = example("template/run.py")
    data = run["prepare"](*run["simulate"](0, groups=6), K=8, J=2)
    pymc = run["sample_pymc"](
        data, chains=2, cores=1, tune=400, draws=600, progressbar=False, nuts_sampler="pymc"
    )
    stan = run["sample_stan"](data, chains=2, show_progress=False)
    one, other = (bz.credible_band(idata, var_name="f", x=run["GRID"]) for idata in (pymc, stan))
    sd = (one.upper - one.center) / one.multiplier
    assert np.abs((one.center - other.center) / sd).max() < 4 * np.sqrt(2 / 200)  # ESS is above 200
    assert other.contains(run["truth"])
