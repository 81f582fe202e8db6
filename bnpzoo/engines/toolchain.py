"""Finding or fetching CmdStan, and building Stan programs into a cache."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path, user_data_path

from .run import require

SPEC = "cmdstan>=2.37"  # the oldest that CmdStanPy 2 accepts
_COMPLETE = ".complete"


class Toolchain(NamedTuple):
    cmdstan: Path
    prefix: Path | None = None  # the conda environment that holds it, if it is ours

    def fingerprint(self) -> str:
        """Changes whenever the same program could build to something else."""
        files = [self.cmdstan / "makefile", self.cmdstan / "make" / "local"]
        texts = [file.read_text(errors="replace") for file in files if file.exists()]
        settings = [os.environ.get(name, "") for name in ("CXX", "CXXFLAGS", "LDFLAGS")]
        return "\n".join([str(self.cmdstan.resolve()), sys.platform, *texts, *settings])

    def command(self, *words: str) -> list[str]:
        if self.prefix is None:
            return list(words)
        from rattler.shell import ActivationVariables, Shell, activate

        variables = ActivationVariables(None, os.environ["PATH"].split(os.pathsep))
        script = activate(self.prefix, variables, Shell.bash).script
        return ["bash", "-c", script + '\nexec "$@"', "bash", *words]


def _own_prefix() -> Path:
    return Path(os.environ.get("BNPZOO_STAN_HOME") or user_data_path("bnpzoo") / "stan")


def find() -> Toolchain:
    """The user's own CmdStan, as CmdStanPy finds it, or else the one that `install` fetched."""
    cmdstanpy = require("cmdstanpy", "stan")
    try:
        return Toolchain(Path(cmdstanpy.cmdstan_path()))
    except ValueError as error:
        if os.environ.get("CMDSTAN"):
            raise FileNotFoundError(
                f"CMDSTAN names no working CmdStan ({error}); mend it, or unset it and run "
                "`bnpzoo install-stan`"
            ) from None
    if (_own_prefix() / _COMPLETE).exists():
        return Toolchain(_own_prefix() / "bin" / "cmdstan", _own_prefix())
    raise FileNotFoundError(
        'engine="stan" needs CmdStan: run `bnpzoo install-stan`, or set CMDSTAN'
    )


def install() -> Toolchain:
    """Fetch CmdStan and a compiler from conda-forge (about 1 GB), unless there is one already."""
    try:
        return find()
    except FileNotFoundError:
        if os.environ.get("CMDSTAN"):
            raise
    import asyncio

    from filelock import FileLock

    rattler, prefix = require("rattler", "stan"), _own_prefix()
    if sys.platform == "win32":
        raise OSError("on Windows, install CmdStan with conda and set CMDSTAN")
    if " " in str(prefix):
        raise OSError(f"CmdStan cannot live in a path with spaces ({prefix}); set BNPZOO_STAN_HOME")

    async def fetch() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [SPEC], virtual_packages=system)
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_name(prefix.name + ".lock")):
        if not (prefix / _COMPLETE).exists():
            print(f"Fetching CmdStan from conda-forge into {prefix}", file=sys.stderr)
            asyncio.run(fetch())
            (prefix / _COMPLETE).touch()
    return find()


def build(code: str) -> Path:
    """The executable for a program, built once however many processes ask."""
    from filelock import FileLock

    toolchain = find()
    cache = Path(os.environ.get("BNPZOO_CACHE") or user_cache_path("bnpzoo"))
    tools = hashlib.sha256(toolchain.fingerprint().encode()).hexdigest()[:16]
    suffix = ".exe" if sys.platform == "win32" else ""
    program = cache / "stan" / tools / (hashlib.sha256(code.encode()).hexdigest()[:24] + suffix)
    if program.exists():
        return program
    program.parent.mkdir(parents=True, exist_ok=True)
    # A toolchain's first build also writes inside CmdStan, so it must run alone. The work is done
    # in a temporary folder, because make cannot cope with spaces in the cache's path.
    ready = program.parent / _COMPLETE
    alone = nullcontext() if ready.exists() else FileLock(program.parent / "lock")
    with alone, FileLock(program.with_suffix(".lock")), tempfile.TemporaryDirectory() as folder:
        if not program.exists():
            print("Compiling a Stan program; this happens once.", file=sys.stderr)
            target = Path(folder, "program" + suffix)
            target.with_suffix(".stan").write_text(code, encoding="utf-8")
            make = toolchain.command(os.environ.get("MAKE", "make"), target.as_posix())
            done = subprocess.run(make, cwd=toolchain.cmdstan, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"Stan could not build the program:\n{done.stderr[-3000:]}")
            os.replace(shutil.copy2(target, program.with_suffix(".part")), program)
            ready.touch()
    return program
