"""The build cache, against a stand-in CmdStan whose makefile copies the source and keeps a log."""

import shutil
import subprocess
import sys
import tempfile

import cmdstanpy
import pytest
import rattler

from bnpzoo.engines import toolchain
from bnpzoo.programs import base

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
        toolchain.build(base.stan_source("collapsed/sequence_marginal.stan"))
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


@pytest.mark.parametrize("name", ["a b", "it's", "a(1)", "50%", "a:b", "$HOME"])
def test_any_temporary_folder_will_do(name, cmdstan, tmp_path, monkeypatch):
    (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / name))
    assert toolchain.build("model {}").read_text() == "model {}"


def test_make_is_the_one_that_cmdstanpy_picks_on_windows(cmdstan, monkeypatch):
    make = cmdstan / "bin" / "mingw32-make"
    make.write_text('#!/bin/sh\necho RTools > "$1"\n')
    make.chmod(0o755)
    monkeypatch.delenv("MAKE", raising=False)
    monkeypatch.setenv("PATH", str(make.parent))
    monkeypatch.setattr("platform.system", lambda: "Windows")
    assert toolchain.build("model {}").read_text() == "RTools\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("BNPZOO_STAN_HOME", str(tmp_path / "fetched"))
    return tmp_path / ".cmdstan"


def unpack(home, version, files=("makefile", "bin/stanc")):
    folder = home / f"cmdstan-{version}"
    (folder / "bin").mkdir(parents=True)
    for name in files:
        (folder / name).write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


def test_no_cmdstan_names_the_command(home):
    with pytest.raises(FileNotFoundError, match="bnpzoo install-stan"):
        toolchain.find()


@pytest.mark.parametrize("cmdstanpy_looked", [False, True])
@pytest.mark.parametrize(
    ("version", "files", "fault"),
    [
        ("2.39.0", [], "has no makefile"),
        ("2.39.0", ["makefile"], "is not built"),
        ("2.33.1", ["makefile", "bin/stanc"], "is older than 2.37"),
    ],
)
def test_a_useless_cmdstan_at_home_gives_way_to_the_fetched_one(
    version, files, fault, cmdstanpy_looked, home, monkeypatch
):
    async def solve(*_, **__):
        return []

    async def install(_, prefix, **__):
        prefix.mkdir()

    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    unpack(home, version, files)
    if cmdstanpy_looked:
        cmdstanpy.cmdstan_version()  # which sets CMDSTAN
    with pytest.raises(FileNotFoundError, match=f"{fault}.*install-stan"):
        toolchain.find()
    assert toolchain.install().prefix == toolchain.find().prefix == home.parent / "fetched"


def test_the_newest_working_cmdstan_at_home_is_used(home):
    unpack(home, "2.37.0"), unpack(home, "2.101.0", ["makefile"]), unpack(home, "partial", [])
    assert unpack(home, "2.100.0") == toolchain.find().cmdstan


def test_an_old_cmdstan_that_was_asked_for_is_refused(home, tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(unpack(tmp_path, "2.33.1")))
    with pytest.raises(FileNotFoundError, match="CMDSTAN.*older than 2.37"):
        toolchain.install()
