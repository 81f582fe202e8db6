"""Places where a library does not do what its names suggest."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
import tomllib
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import pywt
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits
from zoo import ZOO

import bnpzoo as bz
from bnpzoo import _arviz, bases
from bnpzoo.gaussian import compiled
from bnpzoo.programs import kalman_op
from bnpzoo.programs.schrodinger_op import SchrodingerDensity
from bnpzoo.studies import runner
from bnpzoo.studies.processes import Pool

pytestmark = [pytest.mark.ecosystem, pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")]
QUICK = {"draws": 20, "tune": 30, "chains": 2, "seed": 1, "progress": False}


def sample(**options):
    return bz.fit(ZOO["white noise"](), **{"engine": "pymc"} | QUICK | options)


def run_script(folder, text, **variables):
    (folder / "script.py").write_text(text)
    env = os.environ | {"PYTHONPATH": str(Path(bz.__file__).parents[1])} | variables
    done = subprocess.run([sys.executable, folder / "script.py"], env=env, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    return done.stdout.decode().strip()


def test_pymc_needs_no_main_guard_under_the_start_method_of_python_3_14(tmp_path):
    script = f"""
import multiprocessing, bnpzoo as bz
multiprocessing.set_start_method("forkserver", force=True)
print("started", flush=True)
bz.fit(bz.WhiteNoise([1.0, 0.5, 0.1], 100), engine="pymc", cores=2, **{QUICK})
"""
    assert run_script(tmp_path, script) == "started"


def test_pymc_gives_the_same_draws_in_a_daemon(monkeypatch):
    parallel = sample(cores=2)
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    np.testing.assert_array_equal(
        sample(cores=2).idata.posterior["f"], parallel.idata.posterior["f"]
    )


def test_a_finished_fit_leaves_another_threads_chains_alone(monkeypatch):
    context, original = multiprocessing.get_context("fork"), pm.sample
    chain = context.Process(target=time.sleep, args=(60,), name="worker_chain_0")
    monkeypatch.setattr(pm, "sample", lambda *a, **k: chain.start() or original(*a, **k))
    sample(cores=1)
    alive = chain.is_alive()
    chain.kill()
    assert alive


def test_pymcs_step_size_is_the_one_that_made_the_draws(monkeypatch):
    used, original = [], pm.NUTS._hamiltonian_step
    monkeypatch.setattr(pm.NUTS, "_hamiltonian_step", lambda *a: used.append(a[-1]) or original(*a))
    reported = sample(chains=1).idata.sample_stats["step_size"][0]
    np.testing.assert_allclose(reported, used[QUICK["tune"] :])


def test_compiling_at_the_first_call_is_not_timed_as_sampling(monkeypatch):
    original, delays = pm.compile, [1.0]

    def lazy(*args, **options):
        function = original(*args, **options)
        return lambda *values: time.sleep(delays.pop() if delays else 0) or function(*values)

    monkeypatch.setattr(pm, "compile", lazy)
    assert sample(method="eb").diagnostics["sample_seconds"] < 1 and not delays


@pytest.mark.filterwarnings("error")
def test_one_draw_has_no_diagnostics_and_raises_no_warning():
    assert np.isnan(_arviz.mixing([np.arange(4.0)[:, None]], 0).r_hat)


def test_every_wavelet_that_is_accepted_keeps_the_sum_of_squares():
    y, accepted = np.random.default_rng(0).standard_normal(64), 0
    for name in pywt.wavelist(kind="discrete"):
        try:
            basis = bases.Wavelets(name)
        except ValueError:
            continue
        accepted += 1
        assert (basis.analyse(y, 0, 64) ** 2).sum() == pytest.approx((y**2).mean(), 1e-8), name
    assert accepted > 70


def test_kernels_run_where_numba_can_keep_no_cache(tmp_path):
    script = """
from bnpzoo.gaussian.compiled import kernel
print(kernel(lambda x: 1 / x)(0.0))
"""
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "script.py" / "cache"),
    }
    assert run_script(tmp_path, script, **nowhere) == "inf"


def test_cached_kernels_are_rebuilt_when_a_file_that_they_draw_on_changes(tmp_path):
    sources = {
        "constants": "SLOPE = 2.0",
        "apart": "from bnpzoo.gaussian.compiled import kernel\nzero = kernel(lambda: 0)",
        "helpers": """
from bnpzoo.gaussian.compiled import inline
from .constants import (
    SLOPE,
)
times = inline(lambda x: SLOPE * x)
""",
        "kernels": """
from bnpzoo.gaussian.compiled import kernel
from . import helpers
@kernel
def density(x):
    return helpers.times(x[0]), x
""",
    }
    (tmp_path / "own").mkdir()
    for name, text in sources.items():
        (tmp_path / "own" / f"{name}.py").write_text(text)
    script = """
import numpy as np, pytensor
from bnpzoo.programs.compiled_op import LogDensity
from own.apart import zero
from own.kernels import density
class Density(LogDensity):
    function, gradients = density, 1
x = pytensor.tensor.dvector()
print(density(np.ones(1))[0], zero() + len(zero.stats.cache_hits))
print(pytensor.function([x], Density()(x)[0], mode="NUMBA")([1.0]))
"""
    assert run_script(tmp_path, script).split() == ["2.0", "0", "2.0"]
    (tmp_path / "own" / "constants.py").write_text("SLOPE = 30.0")
    assert run_script(tmp_path, script).split() == ["30.0", "1", "30.0"]  # `zero` is kept


@pytest.mark.parametrize("name", compiled.TESTED)
def test_an_untested_version_is_refused_as_pip_would_refuse_it(name):
    (a, b), (c, d) = compiled.TESTED[name]
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    needs = project["dependencies"] + project["optional-dependencies"]["pymc"]
    assert f"{name}>={a}.{b},<{c}.{d + 1}" in needs
    compiled.check_version(SimpleNamespace(__name__=name, __version__=f"{c}.{d}.9+local"))
    for version in f"{a}.{b - 1}.9", f"{c}.{d + 1}.0rc1":
        with pytest.raises(ImportError, match=f"{name} {a}.{b} to {c}.{d}, but {version} is"):
            compiled.check_version(SimpleNamespace(__name__=name, __version__=version))


def schrodinger_density(name, v):
    solver = ZOO[name]().solver
    z, log_width = (v[k] * np.ones(solver.size) for k in range(2))
    data = *solver.guide(), np.array([solver.prior.bounded], float), *solver.arrays()
    return SchrodingerDensity()(z, log_width, v[2:], *data)[0]


def kalman_density(v):
    T, Q = (v[k] * np.tile(np.eye(2), (4, 1, 1)) for k in range(2))
    data = np.arange(4.0), np.ones(4), np.ones((4, 1)), np.zeros((4, 2))
    return kalman_op.smooth(T, Q, v[2] * np.ones(4), *data).logp


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])  # the C backend's route, and nutpie's
def test_compiled_densities_reject_extreme_inputs_and_never_raise(mode):
    v = pt.dvector()
    logps = [schrodinger_density(name, v) for name in ZOO if name.startswith("Schrodinger")]
    function = pytensor.function([v], [*logps, kalman_density(v)], mode=mode)
    values = [-np.inf, -1e300, -800, -400, 0, 1e-320, 1, 400, 800, 1e300, np.inf, np.nan]
    with np.errstate(all="ignore"):
        found = np.array([function([a, b, c]) for a in values for b in values for c in values])
    assert (found < np.inf).all() and np.isfinite(function([1, 1, 1])).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_target_is_minus_infinity_where_it_overflows():
    target = bz.target(ZOO["white noise"]())
    assert {target.logp_and_grad(np.full(target.dim, z))[0] for z in (800, 1e300)} == {-np.inf}


def test_ctrl_c_in_warm_up_is_raised_whatever_pymc_makes_of_it(monkeypatch):
    def fail(*_, **__):
        raise ValueError("in other words")

    monkeypatch.setattr(pm.sampling.mcmc, "_choose_chains", fail)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(ValueError, match="in other words"):
            sample(cores=1)
        monkeypatch.setattr(pm.NUTS, "astep", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            sample(cores=1)
    finally:
        assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler


def test_pytensors_single_precision_is_overruled_and_left_as_it_was():
    def density():
        target = bz.target(ZOO["white noise"]())
        return np.r_[target.logp_and_grad(np.full(target.dim, 0.1))]

    wanted = density()
    with pytensor.config.change_flags(floatX="float32"):
        np.testing.assert_allclose(density(), wanted, rtol=1e-12)
        alpha = sample(cores=1).idata.posterior["alpha"].values
        assert (alpha != alpha.astype("float32")).all()
        for name in "Brownian", "Schrodinger":
            program = ZOO[name]().to_pymc()
            assert {v.dtype for v in program.value_vars + program.potentials} == {"float64"}
        assert pytensor.config.floatX == "float32"


@pytest.mark.parametrize("sampler", ["nuts", "pathfinder"])
def test_stan_runs_with_any_temporary_folder(sampler, tmp_path, monkeypatch):
    wanted, folder = sample(engine="stan", sampler=sampler).mean(), tmp_path / "a b,c"
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setattr("cmdstanpy.utils.filesystem._TMPDIR", str(folder))
    np.testing.assert_array_equal(sample(engine="stan", sampler=sampler).mean(), wanted)


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def on_dask(client, work, count):
    tasks = [(k,) for k in range(count)]
    return set(runner.run("", {}, work, tasks, runner.Where(None, None, client, False)).values())


def test_dask_threads_keep_one_blas_thread_and_then_restore_the_settings(client):
    def blas(k):
        time.sleep(0.1 * (1 + k))  # so that the tasks overlap, and end in the order they began
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    with threadpool_limits(2):
        filters = list(warnings.filters)
        assert on_dask(client, blas, 3) == {1}
        assert blas(-1) == 2 and warnings.filters == filters


def test_a_dask_study_is_sent_once_and_leaves_no_process_on_the_workers(client, monkeypatch):
    pool, sent, submit = Pool(), [], client.submit
    monkeypatch.setattr(client, "submit", lambda *a, **k: sent.extend(a) or submit(*a, **k))
    pids = on_dask(client, lambda _: pool.call(os.getpid), 3)
    assert sum(isinstance(item, bytes) for item in sent) == 1
    deadline = time.monotonic() + 10
    while any(map(psutil.pid_exists, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("engine", ["pymc", "stan"])
def test_the_centred_sequence_form_does_not_depend_on_units(engine):
    obs = 1e-8 * bz.problems.standard.simulate(1e3, 0, 10).obs
    model = bz.WhiteNoise(obs, precision=1e19, prior=bz.priors.Sobolev(0.5, 1e-8))
    options = {"parameterization": "centered", "chains": 2, "tune": 200, "progress": False}
    assert bz.crosscheck(bz.fit(model, engine=engine, seed=1, **options)).passed
