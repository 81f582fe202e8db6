"""The sampler comparison, the approximations and the targets."""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import special

import bnpzoo as bz
from bnpzoo import cli, priors
from bnpzoo.planning import support
from bnpzoo.studies.examples import MODELS, TARGETS

X = np.linspace(0, 1, 12)
Y = np.sin(6 * X) + np.random.default_rng(0).normal(0, 0.3, 12)
SMALL = bz.problems.standard.simulate(300, 0, 12)
RUN = {"chains": 2, "progress": False}


def test_every_zoo_entry_has_an_example():
    assert {make().entry for make in MODELS.values()} >= set(support.TABLE)
    assert all(form in support.TABLE[MODELS[name]().entry].forms for name, form in TARGETS.values())


@pytest.mark.ecosystem
def test_the_centred_form_fails_where_the_marginal_one_passes():
    result = bz.compare_samplers(
        "white-noise", "stan", ["marginal", "centered"], draws=500, tune=300, **RUN
    )
    marginal, centered = result.table.itertuples()
    assert marginal.verdict == "passed" and centered.verdict in ("unmixed", "wrong")
    assert abs(marginal.ball_mass - 0.95) < 4 * np.sqrt(0.95 * 0.05 / marginal.ess_tail)
    assert marginal.ess_bulk_per_gradient > 30 * centered.ess_bulk_per_gradient
    assert len(result.plot().axes[0].get_yticklabels()) == 2


@pytest.mark.ecosystem
def test_mean_field_sets_hold_the_wrong_mass_where_laplace_is_exact(tmp_path):
    """With its hyperparameters fixed, latent GP regression is a correlated normal law."""
    model = bz.GPRegression(X, Y, priors.SquaredExponential(length=0.2, scale=1.0), sigma=0.1)
    bz.fit(model).save(tmp_path / "fit.nc")
    words = "--samplers stan:advi stan:laplace stan:pathfinder --parameterizations noncentered"
    files = str(tmp_path / "fit.nc"), "--out", str(tmp_path / "o.csv")
    assert cli.main(["compare", *files, *words.split()]) == 0
    advi, laplace, pathfinder = pd.read_csv(tmp_path / "o.csv").itertuples()
    assert laplace.verdict == "passed" and abs(laplace.ball_mass - 0.95) < 0.015
    assert advi.verdict == "wrong" and abs(advi.ball_mass - 0.95) > 0.03
    assert np.isnan(advi.ess_bulk) and np.isfinite(pathfinder.mean_error)


@pytest.mark.ecosystem
def test_pymcs_advi_finds_a_posterior_that_is_mean_field_and_says_it_is_approximate():
    model = bz.problems.standard.simulate(300, 0, 12, priors.Sobolev(1.0, 1.0))
    with pytest.warns(bz.SamplingWarning, match="approximation"):
        fit = bz.fit(
            model, engine="pymc", sampler="advi", parameterization="noncentered", seed=1, **RUN
        )
    exact = bz.fit(model)
    np.testing.assert_allclose((fit.mean() - exact.mean()) / exact.sd(), 0, atol=0.15)
    np.testing.assert_allclose(fit.sd(), exact.sd(), rtol=0.1)
    with pytest.warns(bz.SamplingWarning, match="approximation"):
        bz.credible_ball(fit)


@pytest.mark.ecosystem
def test_a_models_own_approximations_get_one_row_each(monkeypatch):
    monkeypatch.setattr("bnpzoo.studies.compare.USUAL", ())
    obs = bz.Schrodinger.simulate(lambda x: 5 * np.exp(x - 0.5), 7, 0.002, seed=0)
    model = bz.Schrodinger(obs, 0.002, prior=priors.GaussianWavelet(1.0, 0.5, levels=1))
    result = bz.compare_samplers(model, **RUN)
    laplace, linearized = result.table.itertuples()
    assert laplace.verdict == "passed" and abs(laplace.ball_mass - 0.95) < 0.03, result
    assert laplace.sample_cpu_seconds > 0 == laplace.compile_seconds and np.isnan(laplace.ess_bulk)
    assert linearized.verdict == "wrong"  # it is the posterior of another prior
    assert result.plot().axes[0].get_yticklabels()[0].get_text() == "laplace: passed"
    with pytest.raises(ValueError, match="sampler must be one of"):
        bz.compare_samplers(SMALL, "laplace")


def test_a_failure_or_a_timeout_is_a_row(monkeypatch, tmp_path):
    slow = bz.compare_samplers(SMALL, "stan", "centered", timeout=0.05, **RUN)
    assert slow.table["verdict"].item() == "timed out"
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    broken = bz.compare_samplers(SMALL, "stan", "centered", **RUN)
    assert broken.table["verdict"].item() == "failed" and "CMDSTAN" in repr(broken)
    broken.plot().savefig(tmp_path / "empty.png")
    with pytest.raises(ValueError, match="sampler must be one of"):
        bz.compare_samplers(SMALL, "gibbs")


@pytest.mark.ecosystem
def test_stan_is_calibrated_on_counts():
    counts = np.random.default_rng(0).poisson(3, 12)
    prior = priors.SquaredExponential(length=0.4, scale=1.0)
    model = bz.GPRegression(X, counts, prior, family="poisson", poly_degree=-1)
    options = {"replications": 25, "draws": 300, "tune": 150, "workers": 1, "progress": False}
    assert bz.calibration_study(model, "stan", parameterization="noncentered", **options).passed


@pytest.mark.ecosystem
@pytest.mark.parametrize("engine", ["stan", "pymc"])
def test_ctrl_c_ends_running_and_queued_chains(engine, monkeypatch):
    """PyMC's chains are spawned, as on Windows, which makes starting them slow."""
    context = multiprocessing.get_context
    monkeypatch.setattr(multiprocessing, "get_context", lambda _=None: context("spawn"))
    before, chains = set(psutil.Process().children()), []

    def interrupt():
        mark = "method=sample" if engine == "stan" else "--multiprocessing-fork"
        while len(chains) < 2 and not over.wait(0.1):
            with suppress(psutil.Error):
                new = set(psutil.Process().children()) - before
                chains[:] = [child for child in new if mark in child.cmdline()]
        if not over.wait(0.5):
            os.kill(os.getpid(), signal.SIGINT)

    over, handler = threading.Event(), signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            bz.fit(SMALL, engine=engine, tune=10**6, cores=2, progress=False)
    finally:
        over.set()
        signal.signal(signal.SIGINT, handler)
    # A chain that was cut off in mid-start ends by itself, once it has imported PyMC.
    assert len(chains) == 2 and not psutil.wait_procs(chains, 60)[1]


@pytest.fixture(scope="module")
def ridge():
    return bz.target(SMALL, "noncentered")


def assert_drawn_from_the_density(target, size):
    """Stein's identities: the gradient has mean 0, and its covariance with z is -1."""
    z = target.exact_draws(size, seed=1)
    gradient = np.array([target.logp_and_grad(point)[1] for point in z])
    terms = np.hstack([gradient, gradient * (z - z.mean(axis=0)) + 1])
    errors = terms.mean(axis=0) / terms.std(axis=0) * np.sqrt(size)
    assert np.abs(errors).max() < 0.5 - special.ndtri(1e-3 / len(errors))
    return z


@pytest.mark.ecosystem
def test_exact_draws_follow_the_density_and_pass(ridge):
    assert ridge.names[:2] == ["log_alpha", "z[0]"] and ridge.dim == 13
    z = assert_drawn_from_the_density(ridge, 4000)
    assert ridge.constrain(z[0])["alpha"] == pytest.approx(np.exp(z[0, 0]))
    score = ridge.score(z.reshape(4, 1000, -1))
    assert (
        score.passed and abs(score.ball_mass - 0.95) < 0.015 and abs(score.band_mass - 0.95) < 0.02
    )
    narrow = ridge.score(z.mean(axis=0) + 0.7 * (z - z.mean(axis=0)))
    assert narrow.verdict == "wrong" and narrow.ball_mass < 0.85
    for bad, message in (z.T, "must have shape"), (z * np.nan, "NaN"):
        with pytest.raises(ValueError, match=message):
            ridge.score(bad)


@pytest.mark.ecosystem
def test_a_latent_regression_target_has_exact_draws():
    target = bz.target(bz.GPRegression(X, Y, sigma=0.3), "centered")
    assert target.score(assert_drawn_from_the_density(target, 1500)).passed


@pytest.mark.ecosystem
def test_a_users_own_metropolis_sampler_is_scored():
    target, rng = (
        bz.target(bz.problems.standard.simulate(300, 0, 12, priors.Sieve())),
        np.random.default_rng(0),
    )
    chain = [np.zeros(target.dim)]
    for _ in range(12_000):
        proposal = chain[-1] + 0.8 * rng.standard_normal(target.dim)
        gain = target.logp_and_grad(proposal)[0] - target.logp_and_grad(chain[-1])[0]
        chain.append(proposal if np.log(rng.random()) < gain else chain[-1])
    assert target.score(chain[2000::5]).passed


def test_a_comparison_repeats_the_users_own_samplers_and_names_what_is_off(tmp_path):
    def exact(target, draws, chains, seed):
        return target.exact_draws(chains * draws, seed).reshape(chains, draws, -1)

    def shifted(target, draws, chains, seed):
        z = exact(target, draws, chains, seed)
        return z + z.std(axis=(0, 1)) / 2

    options = {"chains": 2, "draws": 400, "path": tmp_path / "study", "progress": False}
    first = bz.compare_samplers(SMALL, [exact, shifted], "marginal", **options)
    result = bz.compare_samplers(SMALL, [exact, shifted], "marginal", repeats=2, **options)
    right, wrong = result.table.itertuples()
    assert (right.sampler, right.passes, wrong.verdict, wrong.passes) == (
        "own:exact",
        2,
        "wrong",
        0,
    )
    assert wrong.worst == "mean of alpha" and abs(wrong.worst_error - 0.5) < 0.2
    masses = result.runs["ball_mass"][result.runs["sampler"] == "own:exact"]
    assert masses.iloc[0] == first.table["ball_mass"][0] != masses.iloc[1]
    assert right.ball_mass_se == pytest.approx(np.ptp(masses) / 2)
    assert "sd in the mean of alpha" in repr(result) and "±" in repr(result)
    assert bz.load_study(options["path"]).table.equals(result.table)
    assert len(result.plot().axes) == 4
