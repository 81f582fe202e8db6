"""Finding or fetching CmdStan, and building Stan programs into a cache."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path, user_data_path

from ..programs.base import with_includes
from .run import require

OLDEST = 2, 37  # that CmdStanPy 2 accepts
SPEC = "cmdstan>={}.{}".format(*OLDEST)
_EXE = ".exe" if sys.platform == "win32" else ""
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


def _home() -> Path:
    return Path(os.path.expanduser("~"), ".cmdstan")


def _chosen() -> Path | None:
    """CMDSTAN, unless it is in ~/.cmdstan: CmdStanPy sets it to what it sees there, even if broken."""
    named = os.environ.get("CMDSTAN")
    return Path(named) if named and Path(named).parent != _home() else None


def _version(cmdstan: Path) -> tuple[int, ...]:
    """From the makefile, or else the folder's name. One that gives none is worth a try."""
    makefile = cmdstan / "makefile"
    text = makefile.read_text(errors="replace") if os.path.isfile(makefile) else ""
    found = re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", text)
    found = found or re.match(r"cmdstan-(\d+)\.(\d+)\.(\d+)", cmdstan.name)
    return tuple(map(int, found.groups())) if found else OLDEST


def _fault(cmdstan: Path) -> str:
    if not os.path.isfile(cmdstan / "makefile"):
        return "has no makefile"
    return "is older than {}.{}".format(*OLDEST) if _version(cmdstan) < OLDEST else ""


def find() -> Toolchain:
    """CMDSTAN, or the newest CmdStan that works in ~/.cmdstan, or the one that `install` fetched."""
    require("cmdstanpy", "stan")
    if chosen := _chosen():
        if fault := _fault(chosen):
            raise FileNotFoundError(
                f"CMDSTAN names no working CmdStan ({chosen} {fault}); mend it, or unset it and "
                "run `bnpzoo install-stan`"
            )
        return Toolchain(chosen)
    passed = ""
    named = [Path(os.environ["CMDSTAN"])] if os.environ.get("CMDSTAN") else []
    for folder in named + sorted(_home().glob("cmdstan-*"), key=_version, reverse=True):
        built = (folder / "bin" / f"stanc{_EXE}").exists()
        if not (fault := _fault(folder) or ("" if built else "is not built")):
            return Toolchain(folder)
        passed = passed or f" ({folder} {fault})"
    if (_own_prefix() / _COMPLETE).exists():
        return Toolchain(_own_prefix() / "bin" / "cmdstan", _own_prefix())
    raise FileNotFoundError(
        f'engine="stan" needs CmdStan{passed}: run `bnpzoo install-stan`, or set CMDSTAN'
    )


def install() -> Toolchain:
    """Fetch CmdStan and a compiler from conda-forge (about 1 GB), unless there is one already."""
    try:
        return find()
    except FileNotFoundError:
        if _chosen():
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


def scratch(*others: Path) -> tempfile.TemporaryDirectory[str]:
    """A temporary folder whose path has no space, nor any mark that make or CmdStan would misread."""
    for parent in Path(tempfile.gettempdir()), Path("/tmp"), *others:
        if re.fullmatch(r"(\w:)?[\w/.~+-]+", parent.absolute().as_posix(), re.ASCII):
            with suppress(OSError):
                return tempfile.TemporaryDirectory(dir=parent.absolute())
    return tempfile.TemporaryDirectory()  # it may yet do: only a comma stops a built program


def build(code: str) -> Path:
    """The executable for a program, built once however many processes ask.

    `#include functions/...` finds the files that come with bnpzoo.
    """
    from filelock import FileLock

    toolchain, code = find(), with_includes(code)
    cache = Path(os.environ.get("BNPZOO_CACHE") or user_cache_path("bnpzoo"))
    tools = hashlib.sha256(toolchain.fingerprint().encode()).hexdigest()[:16]
    program = cache / "stan" / tools / (hashlib.sha256(code.encode()).hexdigest()[:24] + _EXE)
    if program.exists():
        return program
    from cmdstanpy.utils.cmdstan import make_command  # on Windows, it finds RTools

    program.parent.mkdir(parents=True, exist_ok=True)
    # A toolchain's first build also writes inside CmdStan, so it must run alone. The work is done
    # in a temporary folder, because make cannot cope with spaces in the cache's path.
    ready = program.parent / _COMPLETE
    alone = nullcontext() if ready.exists() else FileLock(program.parent / "lock")
    with (
        alone,
        FileLock(program.with_suffix(".lock")),
        scratch(cache, toolchain.cmdstan) as folder,
    ):
        if not program.exists():
            print("Compiling a Stan program; this happens once.", file=sys.stderr)
            target = Path(folder, "program" + _EXE)
            target.with_suffix(".stan").write_text(code, encoding="utf-8")
            make = toolchain.command(make_command(), target.as_posix())
            env = os.environ | {"TMPDIR": folder}  # for the compiler's own files
            done = subprocess.run(
                make, cwd=toolchain.cmdstan, env=env, capture_output=True, text=True
            )
            if done.returncode:
                raise RuntimeError(f"Stan could not build the program:\n{done.stderr[-3000:]}")
            os.replace(shutil.copy2(target, program.with_suffix(".part")), program)
            ready.touch()
    return program
