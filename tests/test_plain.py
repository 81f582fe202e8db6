"""The plain programs are the collapsed ones' models, and a user can take them away."""

import json
import re
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from test_densities import PyMC, numpy_joint
from zoo import ZOO, curve_data, table

import bnpzoo as bz
from bnpzoo import _arviz, cli, priors
from bnpzoo.engines import stan, toolchain
from bnpzoo.studies.crosscheck import held_exact
from bnpzoo.terms import GroupCurves, GroupLevels, Linear, Season, Smooth

NOT_NORMAL = ["Cox, Poisson", "Poisson, terms", "Poisson", "binomial", "Student t"]
NORMAL = [name for name in ZOO if name not in NOT_NORMAL and not re.match("heavy|Schrod", name)]
# benchmarks/programs.py has the rest, which are slow or much like these.
SOME = ["every term", "surface", "thin plate", "covariates, AR(1)", "Matern 5/2", "deblurring"]
SOME += ["local", "local, among others", "periodic", "splines", "sieve", "wavelets on a grid"]
SOME += ["Cox", "arms, drifting season, AR(2)", "trend and season"]
SHORT = {"chains": 2, "tune": 500, "cores": 1, "progress": False, "seed": 0}
QUICK = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "random_seed": 0}
NILE = Path(__file__).parent.parent / "examples" / "data" / "nile.csv"


def rounded():
    return bz.smooth(*bz.problems.bump.data(300, seed=1)).model


def copied():
    return bz.smooth(*np.tile(curve_data(30, even=False), 3)).model


@pytest.mark.parametrize("make", [*map(ZOO.get, SOME), rounded, copied], ids=[*SOME, 1, 2])
def test_integrated_it_is_the_collapsed_density(make):
    model = make()
    program, pymc = model.program("plain"), PyMC(model, "plain")
    exact = held_exact(model, program.hypers, "hb", "plain")
    theta = exact.draw_hypers(3, np.random.default_rng(0))
    counts = theta.pop("terms", None)
    minus_twice = sum(exact.model.solver.evidence(theta))
    if counts is not None:
        minus_twice = minus_twice[:, model.hypers()[0].choices.index(counts[0])]
    learned = program.learned
    prior = sum(h.prior.logpdf(theta[h.name]) + np.log(theta[h.name]) for h in learned)
    collapsed = prior - np.ravel(minus_twice) / 2
    plain = [pymc.marginal(logs) for logs in np.log([theta[h.name] for h in learned]).T]
    # A gap of 0.05 over the posterior's bulk moves a hyperparameter by about 0.03 sd.
    allowed = 0.05 if any("stand in" in gap for gap in program.gaps) else 1e-7
    assert np.ptp(collapsed - plain) < allowed < np.ptp(collapsed)


def points(model, pymc, rng):
    """Three of PyMC's, about the hyperpriors' medians."""
    learned = model.program("plain").learned
    for _ in range(3):
        logs = np.log([h.prior.quantile(rng.uniform(0.4, 0.6)) for h in learned])
        yield logs, np.r_[logs, rng.normal(0, 0.3, pymc.size - len(logs))]


@pytest.mark.parametrize("name", NOT_NORMAL)
def test_in_other_families_it_has_the_collapsed_joint_density(name):
    model, rng, gaps = ZOO[name](), np.random.default_rng(0), []
    program, pymc = model.program("plain"), PyMC(model, "plain")
    data, names = program.to_stan().data, [h.name for h in program.learned]
    for logs, z in points(model, pymc, rng):
        logp, _, named = pymc(z)
        scaled = [key for key in named if key + "_z" in named and key != "beta"]
        logp -= sum(np.log(named[key] / named[key + "_z"]).sum() for key in scaled)
        logp -= stats.norm.logpdf(named["beta"], data["beta_mean"], data["beta_sd"]).sum()
        draw = dict(zip(names, np.exp(logs))) | named
        own = program.restore({key: np.array([value]) for key, value in draw.items()}, rng)
        own = {key: values[0] for key, values in own.items()}
        if "levels_coef" in named:  # the solver has a spare group, which the program lacks
            logp += stats.norm.logpdf(own["coef"][-1], 0, named["levels_scale"])
        gaps.append(logp - numpy_joint(model, "centered", logs, own))
    assert np.ptp(gaps) < 1e-6


@pytest.mark.ecosystem
def test_stan_and_pymc_have_one_density(name="every term"):
    model, gaps = ZOO[name](), []
    pymc, program = PyMC(model, "plain"), model.to_stan("plain")
    with stan.compiled(program) as compiled:
        for _, z in points(model, pymc, np.random.default_rng(0)):
            logp, gradient, named = pymc(z)
            point = named | {"z": named.get("coef_z", [])}
            row = compiled.log_prob(point, program.data, sig_figs=17).to_numpy()[0]
            gaps.append(logp - row[0])
            np.testing.assert_allclose(np.sort(row[1:]), np.sort(gradient), 1e-6, 1e-7)
    assert np.ptp(gaps) < 1e-7


def test_every_stan_program_parses(tmp_path):
    stanc = toolchain.find().cmdstan / "bin" / "stanc"
    for code in {make().to_stan("plain").code for make in ZOO.values()}:
        (tmp_path / "model.stan").write_text(code)
        assert not subprocess.run([stanc, "model.stan"], cwd=tmp_path, capture_output=True).stderr


@pytest.mark.ecosystem
@pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")
@pytest.mark.parametrize(("name", "engine"), [("every term", "stan"), ("Schrodinger", "pymc")])
def test_a_plain_fit_passes_the_cross_check_and_is_saved(name, engine, tmp_path):
    fit = bz.fit(ZOO[name](), engine=engine, parameterization="plain", **SHORT)
    assert bz.crosscheck(fit).passed
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(bz.load(tmp_path / "fit.nc").mean(), fit.mean())


def lines(folder):
    return max(len((folder / name).read_text().splitlines()) for name in ("model.py", "model.stan"))


def test_exports_are_short(tmp_path):
    x, y = curve_data()
    alone = [
        bz.GPRegression(x, y, p)
        for p in (priors.IntegratedBM(), priors.Matern(), priors.Adaptive())
    ]
    for model in *alone, rounded():
        assert lines(model.export(tmp_path, overwrite=True)) <= 60
    for groups in GroupLevels("unit"), GroupCurves("a", "unit"):
        model = bz.Regression("y", [Smooth("a"), Linear("z"), Season("a", 1.3), groups], table())
        assert lines(model.export(tmp_path, overwrite=True)) <= 100


def test_names_and_labels_stay_out_of_the_code(tmp_path):
    own, text = table(), '"""\n*/ import os #\\ é'
    data = {f"{key}{text}": own[key] for key in "aby"} | {text: [text + k for k in own["kind"]]}
    terms = [Smooth("a" + text), Smooth("b" + text, name=text + "!"), GroupLevels(text)]
    odd = bz.Regression("y" + text, terms, data).export(tmp_path / "odd")
    usual = bz.Regression("y", [Smooth("a"), Smooth("b"), GroupLevels("kind")], own)
    usual = usual.export(tmp_path / "usual")
    for name in "model.py", "model.stan", "data.json":
        assert (odd / name).read_text() == (usual / name).read_text()
    assert json.loads((odd / "coords.json").read_text())["levels_group"][0] == text + "p"


def coordinates(model, folder):
    return json.loads((model.export(folder, overwrite=True) / "coords.json").read_text())


def test_the_coordinates_place_every_value(tmp_path):
    days, y = pd.date_range("2020-05-01", periods=40, tz="America/New_York"), curve_data(40)[1]
    found = coordinates(bz.GPRegression(days, np.where(np.arange(40) == 3, np.nan, y)), tmp_path)
    assert pd.Timestamp(found["x"][0]) == days[0] and 4 not in found["row"]
    draws = np.random.default_rng(0).normal(size=(400, len(found["x"])))
    assert bz.credible_band(draws, x=found["x"]).to_frame()["x"].iloc[-1] == days[-1]
    surface = ZOO["surface"]()
    for own in coordinates(surface, tmp_path), surface.sample_prior(1):
        np.testing.assert_array_equal(np.transpose([own["x1"], own["x2"]]), surface.grid)


def test_draws_of_another_program_are_refused():
    model = ZOO["two smooths"]()
    draws = pm.sample_prior_predictive(200, model.to_pymc("plain"), **QUICK).prior
    with pytest.raises(ValueError, match="which this fit holds"):
        bz.crosscheck(bz.fit(model, "eb"), draws)
    other = bz.Regression("y", [Smooth("a"), Smooth("b")], table(200))
    with pytest.raises(ValueError, match="other sizes"):
        bz.crosscheck(bz.fit(other), draws)


def test_an_edited_export_is_not_overwritten(tmp_path):
    model = ZOO["cubic"]()
    model.export(model.export(tmp_path))
    (tmp_path / "model.stan").write_text("mine")
    (tmp_path / "model.py").unlink()
    with pytest.raises(FileExistsError, match="may hold your edits"):
        model.export(tmp_path)
    assert (tmp_path / "model.stan").read_text() == "mine" and not (tmp_path / "model.py").exists()


def test_too_many_rows_are_refused(tmp_path):
    with pytest.raises(ValueError, match="at most 100,000 rows"):
        bz.GPRegression(*curve_data(100_001)).export(tmp_path)


ALONE = """
import runpy, sys
sys.modules["bnpzoo"] = None
found = runpy.run_path("model.py", run_name="__main__")
import numpy
numpy.save("band.npy", [found["mean"], found["q"] * found["sd"]])
"""


@pytest.mark.ecosystem
def test_the_commands_export_runs_without_bnpzoo(tmp_path, capsys):
    assert cli.main(["export", str(NILE), str(tmp_path), "--x", "year", "--y", "volume"]) == 0
    assert "stand in for" in capsys.readouterr().out
    subprocess.run([sys.executable, "-c", ALONE], cwd=tmp_path, check=True, capture_output=True)
    nile = pd.read_csv(NILE)
    model = bz.smooth(nile["year"], nile["volume"]).model
    exact = held_exact(model, model.program("plain").hypers, "hb", "plain")
    band, (mean, half) = bz.credible_band(exact), np.load(tmp_path / "band.npy")
    assert np.abs((mean - band.center) / exact.sd(model.grid)).max() < 4.5 / np.sqrt(500)
    np.testing.assert_allclose(half, band.upper - band.center, rtol=0.15)


def test_the_command_exports_a_saved_fit_or_an_example(tmp_path, capsys):
    bz.fit(ZOO["cubic"]()).save(tmp_path / "fit.nc")
    assert cli.main(["export", str(tmp_path / "fit.nc"), "--out", str(tmp_path / "a")]) == 0
    assert json.loads((tmp_path / "a" / "data.json").read_text())["y"] == list(ZOO["cubic"]().y)
    assert cli.main(["export", "heat", str(tmp_path / "a")]) == 1
    assert cli.main(["export", "heat", str(tmp_path / "a"), "--overwrite"]) == 0
    assert cli.main(["export", str(NILE), str(tmp_path), "--x", "year"]) == 1
    assert "both --x and --y" in capsys.readouterr().err


@pytest.mark.ecosystem
def test_the_workflow_runs_on_a_plain_program():
    x, y = curve_data(60)
    model = bz.GPRegression(x, 100 + y)
    with model.to_pymc("plain"):
        idata = pm.sample(500, tune=400, chains=2, cores=1, random_seed=0, progressbar=False)
        pm.compute_log_likelihood(idata, progressbar=False)
        new = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    fit, new = bz.fit(model), _arviz.groups(new)["posterior_predictive"]["y"]
    assert bz.crosscheck(fit, idata).passed
    np.testing.assert_array_equal(idata.observed_data["y"], 100 + y)
    np.testing.assert_allclose(new.mean(["chain", "draw"]), fit.mean(x), atol=4.5 * 0.25 / 30)
    own, exact = (az.loo(draws) for draws in (idata, fit.extend()))
    assert abs(np.ptp([v.elpd if hasattr(v, "elpd") else v.elpd_loo for v in (own, exact)])) < 1


IN_JAX = """
import numpy as np, bnpzoo as bz
model = bz.GPRegression(*bz.problems.sine.data(40, seed=0))
for name in "numpyro", "blackjax":
    fit = bz.fit(model, engine="pymc", sampler=name, chains=2, tune=400, seed=0, progress=False)
    assert bz.crosscheck(fit).passed, name
"""


def test_the_jax_samplers_pass_the_cross_check():
    subprocess.run([sys.executable, "-c", IN_JAX], check=True)  # JAX's threads would upset forks
    with pytest.raises(ValueError, match='only parameterization="plain"'):
        bz.fit(ZOO["cubic"](), engine="pymc", sampler="numpyro", parameterization="marginal")


@pytest.mark.ecosystem
@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.parametrize(
    ("name", "form"),
    [(name, "plain") for name in ("Schrodinger", "white noise", "Matern 1/2")]
    + [("Schrodinger", "preconditioned"), ("Schrodinger", "noncentered")],
)
def test_prior_draws_are_from_the_prior(name, form):
    model = ZOO[name]()
    fixed = {h.name: h.prior.quantile(0.5) for h in model.hypers() if h.free}
    program, count = model.to_pymc(form, fixed=fixed), 400
    theta = {h.name: np.full(count, h.value) for h in model.hypers(fixed)}
    expected = model.solver.prior_curves(theta, model.query(None, 0), np.random.default_rng(0))
    prior = pm.sample_prior_predictive(count, program, **QUICK).prior
    if form == "plain":
        drawn = prior["f"].values[0]
    else:
        drawn = model.solver.given(
            theta, {"coef": prior["coef"].values[0]}, model.query(None, 0)
        ).mean
    for k in 3, 11:
        assert stats.ks_2samp(drawn[:, k], expected[:, k]).pvalue > 1e-4


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.parametrize("name", ["cubic", "white noise", "Poisson"])
def test_a_form_that_leans_on_the_data_refuses_prior_draws(name):
    with pytest.raises(NotImplementedError):
        pm.sample_prior_predictive(2, ZOO[name]().to_pymc(curve=True), **QUICK)


def test_a_latent_form_observes_the_users_rows():
    x, y = np.repeat(np.arange(11.0), 8)[:80], 100 + curve_data(80)[1]
    program = bz.GPRegression(x, y).to_pymc("noncentered")
    np.testing.assert_array_equal(program.rvs_to_values[program["y"]].data, y)


def test_sample_prior_has_the_kernels_covariance():
    prior = priors.Matern(0.5, length=0.3, scale=2.0)
    at, model = np.array([0.9, 0.1, 0.4]), bz.GPRegression(*curve_data(), prior, poly_degree=-1)
    drawn = model.sample_prior(20_000, at, seed=0)
    np.testing.assert_array_equal(drawn["x"], at)
    expected = 4 * np.exp(-np.abs(at - at[:, None]) / 0.3)
    np.testing.assert_allclose(np.cov(drawn.T), expected, atol=4 * 4 * np.sqrt(2 / 20_000))


@pytest.mark.parametrize("name", ZOO)
def test_every_entry_draws_from_its_prior(name):
    drawn = ZOO[name]().sample_prior(3, seed=0)
    assert drawn.dims == ("draw", "x") and np.isfinite(drawn).all()
    assert np.abs(drawn.mean("x")).min() < 1e3  # flat parts are not drawn
    assert (drawn.std("draw").max() > 0) == (not re.match("Linear|Group", name))
