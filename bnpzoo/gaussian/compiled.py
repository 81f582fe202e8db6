"""Numba settings: cached on disk, and with IEEE division so that loops vectorise.

Numba computes `x**-2`, or any negative whole power, by Python's rules, so it raises at x = 0.
In a kernel, write `1 / x**2`.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# The first and last versions tested, as packs.py and programs/compiled_op.py use some of their
# internals. pyproject.toml has the same bounds.
TESTED = {"numba": ((0, 65), (0, 68)), "pytensor": ((2, 38), (3, 4))}
_IMPORT = re.compile(r"^(?:from (\.*)([\w.]*) )?import (\([^)]*\)|.*)", re.MULTILINE)


def check_version(library: Any) -> None:
    name, (first, last) = library.__name__, TESTED[library.__name__]
    if not first <= tuple(map(int, re.findall(r"\d+", library.__version__)[:2])) <= last:
        raise ImportError(
            f"bnpzoo works with {name} {first[0]}.{first[1]} to {last[0]}.{last[1]}, but "
            f"{library.__version__} is installed; upgrade bnpzoo, or run "
            f'pip install "{name}=={last[0]}.{last[1]}.*"'
        )


check_version(numba)
inline = numba.njit(inline="always", error_model="numpy", fastmath={"contract"})


@cache
def _imports(file: Path) -> set[Path]:
    """The files that a module imports from its own package or folder, or from bnpzoo."""
    paths = set()
    for dots, module, names in _IMPORT.findall(file.read_text("utf-8", "replace")):
        for name in re.findall(r"\w[\w.]*", names):
            parts = f"{module}.{name}".strip(".").split(".")
            if parts[0] == "bnpzoo":
                path = Path(__file__).parents[2].joinpath(*parts)
            else:
                path = file.parents[len(dots or ".") - 1].joinpath(*parts)
            paths.add(f"{path}.py")
            if module:  # the name may be no module, but something that one holds
                paths |= {f"{path.parent}.py", f"{path.parent}/__init__.py"}
    return {path for path in map(Path, paths) if path.is_file()}


@cache
def fingerprint(file: str) -> str:
    """A hash of a source file and of all that it imports, directly or not."""
    start = Path(file).absolute()
    files = [start] if start.is_file() else []  # code typed at a prompt has no file
    for each in files:  # the list grows as it is read
        files += sorted(_imports(each).difference(files))
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()[:12]


class _Notice(event.Listener):
    given = False

    def on_start(self, _: Any) -> None:
        if not _Notice.given:
            _Notice.given = True
            print("bnpzoo is compiling its kernels, which it keeps for next time", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def announced() -> Any:
    """A context for work whose first run must compile for many seconds."""
    return event.install_listener("numba:compile", _Notice())


def kernel(function: Callable[..., Any]) -> Any:
    """Numba caches beside the source, or else in the user's cache folder."""
    # It notices a change only in the function's own file, but it files the cache by this name.
    function.__qualname__ += "_" + fingerprint(function.__code__.co_filename)
    options = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # it can write to neither
        return numba.njit(function, **options)
