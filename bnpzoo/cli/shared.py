"""What the commands share: reading a table, and writing outputs."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.files import atomic, expanded
from ..models.base import Model
from ..posterior.fits import load
from ..studies.examples import MODELS

if TYPE_CHECKING:
    from ..data.tables import Table


def add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--decimal", choices=[".", ","], metavar="MARK", help="if the file leaves it in doubt")
    add("--date-format", help="such as %%d/%%m/%%Y, if in doubt; none if x is plain numbers")
    add("--first-year", type=int, metavar="YEAR", help="the earliest that a two-digit year can be")
    add("--encoding", help="of a text file, such as cp1252 or utf-16 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="default: the first visible one that has the columns")


def read_table(args: argparse.Namespace, names: list[str], **more: Any) -> "Table":
    from ..data.tables import Table

    options = "sheet", "encoding", "decimal", "date_format", "first_year"
    return Table.read(args.file, names, **{key: getattr(args, key) for key in options}, **more)


def named_model(name: str) -> Model:
    if name not in MODELS and not expanded(name).is_file():
        raise ValueError(f"{name!r} is neither a file nor one of {', '.join(MODELS)}")
    return MODELS[name]() if name in MODELS else load(name).model


def figure() -> Any:
    from matplotlib.figure import Figure  # not pyplot, so no window is ever needed

    return Figure(figsize=(8, 4.5), dpi=150, layout="constrained")


@contextmanager
def outputs(*inputs: Path | None, **paths: Path | None) -> Iterator[dict[str, Path]]:
    """Scratch files that become the outputs only if the whole command succeeds."""
    named = {name: path for name, path in paths.items() if path}
    taken = [expanded(path).resolve() for path in (*inputs, *named.values()) if path]
    if len(set(taken)) < len(taken):
        raise ValueError("the input and each output must be different files")
    if "plot" in named and named["plot"].suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        raise ValueError("--plot must end in .png, .pdf, .svg or .jpg")
    with ExitStack() as stack:
        yield {name: stack.enter_context(atomic(path)) for name, path in named.items()}
