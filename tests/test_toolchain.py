"""The build cache, against a stand-in CmdStan whose makefile copies the source and keeps a log."""

import shutil
import subprocess
import sys

import pytest

from bnpzoo.engines import toolchain
from bnpzoo.models import base

MAKEFILE = "%: %.stan\n\t@! grep broken $< >&2\n\tsleep 0.3; echo built >> log; cp $< $@\n"


@pytest.fixture
def cmdstan(tmp_path, monkeypatch):
    home = tmp_path / "cmdstan"
    (home / "bin").mkdir(parents=True)
    (home / "bin" / "stanc").touch()
    (home / "makefile").write_text(MAKEFILE)
    monkeypatch.setenv("CMDSTAN", str(home))
    monkeypatch.setenv("BNPZOO_CACHE", str(tmp_path / "a cache with spaces"))
    return home


def builds(cmdstan):
    return (cmdstan / "log").read_text().count("built")


def test_four_processes_on_a_cold_cache_build_once(cmdstan):
    script = "from bnpzoo.engines.toolchain import build; print(build('model {}').read_text())"
    jobs = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(4)
    ]
    assert [job.communicate()[0].strip() for job in jobs] == [b"model {}"] * 4
    assert builds(cmdstan) == 1


def test_an_edited_include_or_a_new_cmdstan_rebuilds(cmdstan, tmp_path, monkeypatch):
    sources = shutil.copytree(base.resource("stan", "stan"), tmp_path / "stan")
    monkeypatch.setattr(base, "resource", lambda *_: sources)

    def count():
        toolchain.build(base.stan_source("sequence_marginal.stan"))
        return builds(cmdstan)

    assert [count(), count()] == [1, 1]
    with (sources / "functions" / "series.stan").open("a") as include:
        include.write("// edited\n")
    assert count() == 2
    (cmdstan / "makefile").write_text("CMDSTAN_VERSION := 9\n" + MAKEFILE)
    assert count() == 3


def test_a_failed_build_is_reported_and_not_cached(cmdstan):
    for _ in range(2):
        with pytest.raises(RuntimeError, match="broken"):
            toolchain.build("broken")


def test_no_cmdstan_names_the_command(tmp_path, monkeypatch):
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("BNPZOO_STAN_HOME", str(tmp_path / "none"))
    with pytest.raises(FileNotFoundError, match="bnpzoo install-stan"):
        toolchain.find()
