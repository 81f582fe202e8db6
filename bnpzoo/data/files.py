"""Checks on paths and formats, and writing that leaves nothing half-written."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """A user's path, with a leading ~ read as a shell reads it."""
    return Path(os.path.expanduser(path))  # Path.expanduser raises on a name like ~draft.csv


def existing(path: str | os.PathLike[str]) -> Path:
    if not expanded(path).is_file():
        raise FileNotFoundError(f"there is no file {path}")
    return expanded(path)


def writable(path: str | os.PathLike[str]) -> Path:
    """The resolved path, if an ordinary file can go there."""
    target = expanded(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not an ordinary file")
    return target


def check_format(path: str | os.PathLike[str], version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(
            f"{path} has format {version}, and this bnpzoo reads up to {newest}; upgrade it"
        )


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path with the same suffix, which replaces `path` only if the block succeeds."""
    target = writable(path)
    scratch = target.with_name(f".{target.stem}-{secrets.token_hex(4)}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)
