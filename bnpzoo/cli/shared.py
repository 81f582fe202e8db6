"""What the commands share: reading a table, and writing outputs."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.files import atomic

if TYPE_CHECKING:
    from ..data.tables import Table


def add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--decimal", choices=[".", ","], metavar="MARK", help="if the file leaves it in doubt")
    add("--date-format", help="such as %%d/%%m/%%Y, if the file leaves it in doubt")


def read_table(args: argparse.Namespace, names: list[str]) -> "Table":
    from ..data.tables import Table

    return Table.read(args.file, names, decimal=args.decimal, date_format=args.date_format)


def figure() -> Any:
    from matplotlib.figure import Figure  # not pyplot, so no window is ever needed

    return Figure(figsize=(8, 4.5), dpi=150, layout="constrained")


@contextmanager
def outputs(*inputs: Path | None, **paths: Path | None) -> Iterator[dict[str, Path]]:
    """Scratch files that become the outputs only if the whole command succeeds."""
    named = {name: path for name, path in paths.items() if path}
    taken = [path.resolve() for path in (*inputs, *named.values()) if path]
    if len(set(taken)) < len(taken):
        raise ValueError("the input and each output must be different files")
    if "plot" in named and named["plot"].suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        raise ValueError("--plot must end in .png, .pdf, .svg or .jpg")
    with ExitStack() as stack:
        yield {name: stack.enter_context(atomic(path)) for name, path in named.items()}
