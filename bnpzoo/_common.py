"""Type aliases and helpers that every layer uses."""

import sys
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

__version__ = "0.5.0"

Array = np.ndarray[Any, Any]
Theta = dict[str, Any]  # hyperparameter name -> a vector of values, or a PyTensor scalar
Tensor = Any  # a NumPy array or a PyTensor variable

Formula = tuple[str, dict[str, Any]]  # a function of plain programs, and its constant arguments

Record = TypeVar("Record")

PATIENCE = 2.0  # seconds of work before a progress bar appears


def batches(total: int, size: float, task: str = "") -> Iterator[slice]:
    """Slices that cover range(total), with a progress bar if a named task runs long."""
    step = max(1, int(size))
    starts: Any = range(0, total, step)
    if task and total > step:
        from tqdm import tqdm

        starts = tqdm(
            starts, desc=task, delay=PATIENCE, leave=False, mininterval=0.5, file=sys.stderr
        )
    for start in starts:
        yield slice(start, min(start + step, total))


def counted(total: int, size: float, task: str) -> Iterator[int]:
    """range(total), with a progress bar that moves `size` at a time."""
    for part in batches(total, size, task):
        yield from range(part.start, part.stop)


def resource(packaged: str, in_checkout: str) -> Path:
    """A folder that the wheel carries inside the package, and a checkout beside it."""
    package = Path(__file__).parent
    return package / packaged if (package / packaged).is_dir() else package.parent / in_checkout


class Text(str):
    """A report that reads the same whether it is printed or echoed at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def declared(record: Any, *extra: str) -> dict[str, Any]:
    """A dataclass's state without its caches, which hold closures that cannot be pickled."""
    names = {field.name for field in fields(record)} | set(extra)
    return {name: value for name, value in vars(record).items() if name in names}


def changed(record: Record, **values: Any) -> Record:
    """A copy of a frozen dataclass with other values. It has no caches, and is not checked again."""
    copy = object.__new__(type(record))
    vars(copy).update(declared(record) | values)
    return copy


def absent(term: Tensor) -> bool:
    """A plain 0.0 marks a term that a model lacks, so that no work is spent on it."""
    return isinstance(term, float) and term == 0
