"""Real sampler runs, each checked against the exact posterior."""

import cmdstanpy
import numpy as np
import pymc as pm
import pytest
from zoo import ZOO, curve_data, sequence_data

import bnpzoo as bz
from bnpzoo import _arviz, priors
from bnpzoo.engines import stan

pytestmark = pytest.mark.ecosystem
ENGINES = ["pymc", "stan"]


def sample(model, engine, **options):
    return bz.fit(model, engine=engine, **{"seed": 1, "progress": False, "cores": 1} | options)


def assert_agrees(fit):
    report = bz.crosscheck(fit)
    assert report.passed, report


def white_noise(precision=1e4, count=100, **prior):
    return bz.WhiteNoise(sequence_data(precision, count), precision, priors.Sobolev(**prior))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "make", [white_noise, lambda: bz.GPRegression(*curve_data(30, even=False))]
)
def test_default_sampling_is_clean_and_right(make, engine):
    model = make()
    fit, exact = sample(model, engine), bz.fit(model, draws=5)
    assert fit.diagnostics["r_hat"] < 1.01 and fit.diagnostics["divergences"] == 0
    assert_agrees(fit)
    own, other = (_arviz.groups(f.idata)["posterior"] for f in (fit, exact))
    assert {k: v.dims for k, v in own.items()} == {k: v.dims for k, v in other.items()}
    at = np.array([0.777, 0.123])
    assert np.abs((fit.mean(at) - exact.mean(at)) / exact.sd(at)).max() < 4 / np.sqrt(1000)
    off_grid, reference = (bz.credible_band(f, at=at) for f in (fit, exact))
    assert off_grid.multiplier == pytest.approx(reference.multiplier, rel=0.08)


@pytest.mark.parametrize("engine", ENGINES)
def test_units_do_not_matter_to_a_sampler(engine):
    x, y = curve_data(30)
    model = bz.GPRegression(1e6 * x + 1.7e9, 1e9 + y)
    assert_agrees(sample(model, engine, method="eb", chains=2))
    assert_agrees(sample(bz.GPRegression(1e-6 * x, 1e-8 * y), engine, chains=2, tune=400))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("make", "method", "form"),
    [
        (lambda: white_noise(100, 20, scale=1.0), "hb", "noncentered"),
        (
            lambda: bz.GPRegression(*curve_data(12), priors.BrownianMotion(), sigma=0.3),
            "eb",
            "centered",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")
def test_latent_forms_sample_the_right_posterior(make, method, form, engine):
    assert_agrees(sample(make(), engine, method=method, parameterization=form, chains=2, tune=500))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "name", ["sieve", "AR(1), tied", "pinned Brownian", "Cox", "thin plate", "grouped"]
)
def test_each_program_draws_the_right_curves_given_its_hyperparameters(name, engine):
    assert_agrees(sample(ZOO[name](), engine, method="eb", chains=2))


def test_stan_draws_the_right_curves_for_a_sum_of_terms():
    assert_agrees(sample(ZOO["arms, drifting season, AR(2)"](), "stan", method="eb", chains=2))


@pytest.mark.parametrize(
    ("name", "engine"),
    [("splines", "pymc"), ("splines", "stan"), ("adaptive", "stan"), ("sieve", "stan")],
)
@pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")
def test_hierarchical_runs_of_the_other_programs(name, engine):
    # The zoo's sieve learns sigma from ten points, which gives modes that NUTS rarely crosses.
    sieve = bz.problems.standard.simulate(1e3, 0, 40, prior=bz.priors.Sieve())
    assert_agrees(sample(sieve if name == "sieve" else ZOO[name](), engine, chains=2, tune=400))


def test_nutpie():
    assert_agrees(sample(bz.GPRegression(*curve_data(30)), "pymc", sampler="nutpie", chains=2))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")
def test_a_seed_repeats_a_run_and_a_saved_run_reloads(engine, tmp_path):
    model, quick = white_noise(count=10), {"draws": 60, "tune": 60, "chains": 2}
    one, same, other = (sample(model, engine, seed=seed, **quick) for seed in (1, 1, 2))
    np.testing.assert_array_equal(one.idata.posterior["f"], same.idata.posterior["f"])
    assert not np.allclose(one.mean(), other.mean())
    one.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.summary() == one.summary()
    np.testing.assert_array_equal(loaded.sd([0.3]), one.sd([0.3]))
    assert bz.credible_ball(loaded).radius == bz.credible_ball(one).radius


def test_exported_programs_run_by_themselves():
    model = white_noise(count=10, alpha=1.0, scale=1.0)
    exact, program = bz.credible_ball(bz.fit(model)), model.to_stan("noncentered")
    assert "#include" not in program.code
    with stan.compiled(program) as compiled:
        assert isinstance(compiled, cmdstanpy.CmdStanModel)
        from_stan = compiled.sample(program.data, chains=2, seed=1, show_progress=False).draws_xr()
    options = {"chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
    from_pymc = pm.sample(model=model.to_pymc(), nuts_sampler="pymc", tune=300, **options)
    for draws in from_stan, from_pymc:
        center = bz.credible_ball(draws, var_name="coef").center
        np.testing.assert_allclose(center, exact.center, atol=4 * 0.01 / np.sqrt(1000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "jags"}, "engine must be one of"),
        ({"method": "ml"}, "method must be one of"),
        ({"parameterization": "centered"}, "nearest is engine='pymc'"),
        ({"engine": "stan", "sampler": "nutpie"}, "nearest is engine='pymc'"),
        ({"draws": 0}, "draws must be an integer"),
    ],
)
def test_unsupported_combinations_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bz.fit(white_noise(), **options)
