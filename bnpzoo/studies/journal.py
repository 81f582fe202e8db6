"""A study's file: a line of JSON for its settings, then one for each finished task.

Lines are only ever appended, so a kill can cost at most a torn last line. docs/studies.md
describes the format.
"""

import json
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from .._common import __version__
from ..data.files import atomic, check_format, existing, expanded, writable
from ..storage import format1
from ..storage.schema import to_tree
from ..storage.tree import digest

FORMAT = 2
Task = tuple[Any, ...]
Results = dict[Task, Any]


class Saved(NamedTuple):
    version: int
    study: str
    settings: dict[str, Any]
    release: str
    results: Results
    length: int  # bytes up to the end of the last whole line


@dataclass
class Fingerprint:
    """A setting that is saved as a short hash: arrays, a model as it was declared, or options."""

    value: Any

    def tolist(self) -> str:
        return digest(to_tree(self.value, strict=False))


def plain(value: Any) -> Any:
    """As it would read back from the file."""
    return json.loads(json.dumps(value, default=lambda item: item.tolist()))


def _agrees(saved: Any, given: Any, version: int) -> bool:
    if version == 1 and isinstance(given, Fingerprint):
        return saved in format1.fingerprints(given.value)
    return bool(saved == plain(given))


def read(path: str | os.PathLike[str]) -> Saved:
    content = existing(path).read_bytes()
    *lines, torn = content.split(b"\n")
    try:
        header = json.loads(lines[0])
        version = int(header["bnpzoo_study_format"])
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{path} is not a saved bnpzoo study") from None
    check_format(path, version, FORMAT)
    results = {}
    for number, line in enumerate(lines[1:], 2):
        try:
            task, result = json.loads(line)
            results[tuple(task)] = result
        except (ValueError, TypeError):
            warnings.warn(f"line {number} of {path} is damaged, and is ignored", stacklevel=2)
    length = len(content) - len(torn)
    return Saved(version, header["study"], header["settings"], header["release"], results, length)


def _check(path: Path, saved: Saved, study: str, settings: dict[str, Any], release: str) -> None:
    old, new = {"study": saved.study} | saved.settings, {"study": study} | settings
    # A setting that a later release added is absent from an older file. The title only shows others.
    changes = [
        f"{key} was {old[key]}, and is now {plain(new.get(key))}"
        for key in old
        if key != "title" and not _agrees(old[key], new.get(key), saved.version)
    ]
    if changes:
        raise ValueError(
            f"{path} holds a study with other settings ({changes[0]}); "
            "restore them, or use another file"
        )
    if saved.release != release:
        warnings.warn(f"{path} was begun by bnpzoo {saved.release}, not {release}", stacklevel=2)


@contextmanager
def opened(
    path: str | os.PathLike[str] | None, study: str, settings: dict[str, Any]
) -> Iterator[tuple[Results, Callable[[Task, Any], None]]]:
    """The results so far, and a function that adds one. With no path, nothing is written."""
    if path is None:
        results: Results = {}
        yield results, results.__setitem__
        return
    path = expanded(path)
    lock = FileLock(writable(path).with_name(f".{path.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise OSError(f"another process is running the study in {path}") from None
    try:
        if not path.is_file() or not path.stat().st_size:
            header = {"bnpzoo_study_format": FORMAT, "release": __version__, "study": study}
            with atomic(path) as scratch:
                scratch.write_bytes(
                    json.dumps(header | {"settings": plain(settings)}).encode() + b"\n"
                )
        saved, synced = read(path), time.monotonic()
        _check(path, saved, study, settings, __version__)
        with path.open("ab") as file:
            file.truncate(saved.length)

            def add(task: Task, result: Any) -> None:
                nonlocal synced
                saved.results[task] = result
                file.write(json.dumps([task, result]).encode() + b"\n")
                file.flush()  # enough to survive a kill; only a power cut needs the slow sync
                if time.monotonic() > synced + 1:
                    os.fsync(file.fileno())
                    synced = time.monotonic()

            yield saved.results, add
            os.fsync(file.fileno())
    finally:
        with suppress(OSError):  # Windows removes it on release
            os.unlink(lock.lock_file)
        lock.release()
