"""Studies give the same numbers however they are run, stopped and resumed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import bnpzoo as bz
from bnpzoo.studies import journal
from bnpzoo.studies.processes import Pool

STUDY = {"problems": ["sine"], "n": [40], "methods": ["eb"], "replications": 150}


def study(**changes):
    return bz.coverage_study(**STUDY | {"progress": False} | changes)


@pytest.fixture(scope="module")
def alone():
    return study(workers=1)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def saved(path):
    return path.read_bytes().count(b"\n") - 1 if path.exists() else 0


def all_ended(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(ended, processes)), 20)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_study_leaves_no_process_and_resumes_with_nothing_lost(tmp_path, alone, stop):
    path, script = tmp_path / "study.jsonl", tmp_path / "unguarded.py"
    script.write_text(
        "import signal, bnpzoo; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"bnpzoo.coverage_study(**{STUDY}, path={str(path)!r}, workers=2)"
    )
    root = {"PYTHONPATH": str(Path(bz.__file__).parents[1])}
    parent = subprocess.Popen(
        [sys.executable, script], env=os.environ | root, stderr=subprocess.DEVNULL
    )
    wait_for(lambda: saved(path) >= 20)
    workers = psutil.Process(parent.pid).children(recursive=True)
    parent.send_signal(stop)
    parent.wait(30)
    assert len(workers) == 2
    all_ended(workers)
    before = path.read_bytes()
    assert 20 <= bz.load_study(path).replications.item() == saved(path) < 150
    path.write_bytes(before + b'[["sine", 40, "eb", 149], [0.1')  # as if cut off in mid-line
    xr.testing.assert_identical(study(path=path, workers=1), alone)
    assert path.read_bytes().startswith(before) and saved(path) == 150  # none was run twice
    xr.testing.assert_identical(bz.load_study(path), alone)


def test_a_dask_cluster_gives_the_same_numbers_though_a_worker_is_killed(tmp_path, alone):
    from distributed import Client, LocalCluster

    path, killed_at = tmp_path / "study.jsonl", []
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())

        def kill():
            wait_for(lambda: saved(path) >= 20)
            os.kill(victim, signal.SIGKILL)
            killed_at.append(saved(path))

        killer = threading.Thread(target=kill)
        killer.start()
        result = study(path=path, client=client)
        killer.join()
    assert killed_at[0] < 150
    xr.testing.assert_identical(result, alone)


def test_a_cell_does_not_depend_on_what_else_is_in_the_study(alone):
    wider = study(problems=["kink", "sine"], workers=1)
    xr.testing.assert_equal(wider.sel(problem=["sine"]), alone)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"level": 0.9},
        {"n": 41},
        {"replications": 3},
        {"methods": {"eb": {"method": "eb", "sigma": 0.3}}},
    ],
)
def test_other_settings_are_refused_and_the_file_is_kept(tmp_path, change):
    base = {"path": tmp_path / "s", "workers": 1, "replications": 2, "sets": "pointwise_band"}
    study(**base)
    before = base["path"].read_bytes()
    with pytest.raises(ValueError, match="other settings"):
        study(**base | change)
    assert base["path"].read_bytes() == before


def test_a_changed_function_or_design_is_refused(tmp_path):
    def run(blowup=1.0, truth=np.sin):
        sets = {"own": lambda fit: bz.credible_band(fit, kind="pointwise", blowup=blowup)}
        design = {"x": np.arange(20) / 5, "truth": truth, "noise": 0.1, "replications": 3}
        return bz.coverage_study(methods="eb", sets=sets, path=tmp_path / "s", workers=1, **design)

    xr.testing.assert_identical(run(), run())
    for change in {"blowup": 1.1}, {"truth": np.cos}:
        with pytest.raises(ValueError, match="other settings"):
            run(**change)


def test_files_that_cannot_be_resumed_are_left_alone(tmp_path):
    path = tmp_path / "s"
    for text, message in [
        ("x,y\n1,2\n", "not a saved bnpzoo study"),
        (json.dumps({"bnpzoo_study_format": journal.FORMAT + 1}) + "\n", "upgrade"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            study(path=path)
        assert path.read_text() == text
    with (
        journal.opened(tmp_path / "t", "coverage", {}),
        pytest.raises(OSError, match="another process"),
    ):
        study(path=tmp_path / "t")


def test_half_finished_studies_in_format_1_open_and_resume(tmp_path):
    """These files must never be written again: every release has to read them as they are."""
    data = Path(__file__).parent / "data"
    assert bz.load_study(data / "study_coverage_1.jsonl").replications.item() == 3
    assert len(bz.load_study(data / "study_calibration_1.jsonl").ranks) == 3
    verdicts = bz.load_study(data / "study_comparison_1.jsonl").table["verdict"]
    assert verdicts.tolist() == ["passed", "not run"]
    path = shutil.copy(data / "study_coverage_1.jsonl", tmp_path)
    assert study(replications=6, path=path, workers=1).replications.item() == 6


def test_a_pool_survives_errors_crashes_and_timeouts_and_ends_their_children(tmp_path):
    def hang():
        (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "100"]).pid))
        time.sleep(100)

    pool = Pool()
    with pytest.raises(ChildProcessError, match="code 3"):
        pool.call(os._exit, 3)
    with pytest.raises(ZeroDivisionError):
        pool.call(lambda: print("stray output") or 1 / 0)
    with pytest.raises(TimeoutError):
        pool.call(hang, timeout=1)
    pid = int((tmp_path / "pid").read_text())
    all_ended([p for p in psutil.process_iter() if p.pid == pid])
    pool.close()
