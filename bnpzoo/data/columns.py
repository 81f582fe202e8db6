"""Columns of numbers, dates or labels, given as arrays or named in a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .._common import Array, changed, declared
from .axis import Axis
from .inputs import column, frozen, numbers, same_length

Kind = Literal["numbers", "labels", "either"]
NODES = 256  # for means over the rows


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    """`values` are numbers along `axis` or, for labels, positions in `levels`. NaN is missing."""

    name: str
    values: Array
    axis: Axis = Axis()
    dates: Any = None  # as they were given, if `axis` is one of time
    levels: tuple | None = None
    nesting: tuple[str, ...] = ()  # the outer and the inner column, if levels are pairs of labels
    from_table: bool = False  # whether it is known to be a table's column of this name, unchanged

    def __getstate__(self) -> dict[str, Any]:
        return declared(self)

    def __repr__(self) -> str:
        return repr(self.name)

    @property
    def key(self) -> str:
        """Tells a column that is read as labels from the same one read as numbers."""
        return self.name if self.levels is None else f"{self.name}[]"

    @property
    def given(self) -> Any:
        """The numbers, dates or labels themselves."""
        if self.levels is None:
            return self.values if self.dates is None else self.dates
        labels = [level[-1] for level in self.levels] if self.nesting else self.levels
        return np.array(labels, dtype=object)[self.codes]

    @cached_property
    def codes(self) -> Array:
        return self.values.astype(np.intp)

    @cached_property
    def interval(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    @cached_property
    def tally(self) -> tuple[Array, Array]:
        """The distinct values in order, and how many rows have each."""
        ordered = np.sort(self.values)
        new = ordered[1:] != ordered[:-1]
        if new.all():  # np.unique would take twice as long
            return ordered, np.ones(len(ordered), int)
        starts = np.flatnonzero(np.append(True, new))
        return ordered[starts], np.diff(starts, append=len(ordered))

    @cached_property
    def quadrature(self) -> tuple[Array, Array]:
        """Points and weights that give a smooth function's mean over the rows.

        With many distinct values, the points are the centroids of narrow runs of them.
        """
        x, count = self.tally
        if len(x) > 2 * NODES:
            even = np.searchsorted(x, np.linspace(x[0], x[-1], NODES, endpoint=False))
            starts = np.union1d(even, np.arange(NODES) * len(x) // NODES)
            total, count = (np.add.reduceat(v, starts) for v in (count * (x - x[0]), count))
            x = x[0] + total / count
        return x, count / count.sum()

    def kept(self, rows: Array) -> "Column":
        """The rows in a mask, without the levels that they lack."""
        values, levels = frozen(self.values[rows]), self.levels
        if levels is not None:
            used, codes = np.unique(values.astype(np.intp), return_inverse=True)
            values, levels = frozen(codes.astype(float)), tuple(levels[k] for k in used)
        dates = None if self.dates is None else self.axis.kept(self.dates, rows)
        return changed(self, values=values, levels=levels, dates=dates)

    def find(self, label: Any) -> list[int]:
        """The levels with this label. A nested column may have several."""
        inner = self.nesting and not isinstance(label, tuple)
        own = [level[-1] if inner else level for level in self.levels or ()]
        text = _text(label)
        return [k for k, name in enumerate(own) if name == label or _text(name) == text]

    def encode(self, name: str, values: Any) -> Array:
        """Other values of this column, such as points to predict at, in the terms of `values`."""
        if self.levels is None:
            return self.axis.encode(name, values)
        places = {_text(level): k for k, level in enumerate(self.levels)}
        labels = list(values if self.nesting else column(name, values))
        codes = [places.get(_text(label), -1) for label in labels]
        if -1 in codes:
            unseen = _text(labels[codes.index(-1)])
            raise ValueError(f"{self.name} must be one of {_listed(self.levels)}, not {unseen!r}")
        return np.array(codes, float)

    def read(self, table: Any) -> Array:
        """The same, from a table that has this column."""
        if not self.nesting:
            return self.encode(self.name, lookup(table, self.name))
        sides = (column(name, lookup(table, name)) for name in self.nesting)
        return self.encode(self.name, zip(*sides))


def read_columns(columns: tuple[Column, ...], table: Any) -> list[Array]:
    """Some columns' values in another table.

    A Series keeps its name under `np.log`, so a frame's column of that name may be on another scale.
    """
    values = [c.read(table) for c in columns]
    for c in columns:
        if not (c.from_table or c.levels or c.axis.unit or isinstance(table, Mapping)):
            raise ValueError(
                f"{c.name!r} was given as values, which may be a transform of this frame's column. "
                "Fit with data= and the columns' names, or give a dict of values on the fitted scale"
            )
    return values


def _listed(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")


def _text(label: Any) -> str:
    """One spelling for a label: 3 and 3.0 are the same, as are the forms of a date."""
    if isinstance(label, tuple):
        return repr(tuple(map(_text, label)))
    if isinstance(label, np.datetime64 | np.timedelta64):
        import pandas as pd

        label = pd.Series([label])[0]
    whole = isinstance(label, float | np.floating) and label.is_integer()
    return str(int(label) if whole else label).removesuffix(" 00:00:00")


def _plain(label: Any) -> Any:
    return label if isinstance(label, int | float) else str(label)


def _categories(values: Any) -> list | None:
    """The order that a pandas Categorical or a polars Enum gives its labels."""
    kind = getattr(values, "dtype", None)
    ordered = type(kind).__name__ in ("CategoricalDtype", "Enum")
    return list(kind.categories) if ordered and kind is not None else None


def _holds_labels(name: str, values: Any) -> bool:
    array = column(name, values)
    if _categories(values) is not None or array.dtype.kind in "US":
        return True
    return array.dtype.kind == "O" and any(isinstance(item, str) for item in array)


def numeric(name: str, values: Any, argument: str, time_unit: str | None = None) -> Column:
    """`argument` is what errors call the column. `time_unit` matters only if it holds times."""
    axis = Axis.of(values)
    axis = Axis.of(values, time_unit) if axis.unit and time_unit else axis
    t = frozen(axis.encode(argument, values, missing=True))
    return Column(name, t, axis, axis.kept(values, np.arange(len(t))) if axis.unit else None)


def labelled(name: str, values: Any, argument: str) -> Column:
    """Levels come in the order of the column's categories, or else sorted."""
    import pandas as pd

    codes, found = pd.factorize(pd.Series(column(argument, values)))
    labels = list(map(_plain, found.tolist()))
    rank = {_plain(label): k for k, label in enumerate(_categories(values) or ())}
    keys = [(rank.get(label, 0), isinstance(label, str), label) for label in labels]
    order = sorted(range(len(labels)), key=keys.__getitem__)
    places = frozen(np.r_[np.argsort(order), np.nan][codes])
    return Column(name, places, levels=tuple(labels[k] for k in order))


def nested(outer: Column, inner: Column) -> Column:
    """One level for each pair of labels that some row has."""
    assert outer.levels is not None and inner.levels is not None
    width = len(inner.levels)
    pairs, codes = np.unique(outer.codes * width + inner.codes, return_inverse=True)
    levels = tuple((outer.levels[k // width], inner.levels[k % width]) for k in pairs)
    name, values = f"{outer.name}:{inner.name}", frozen(codes.astype(float))
    return Column(name, values, levels=levels, nesting=(outer.name, inner.name))


def names_in(table: Any) -> list | None:
    """The columns of a pandas or polars frame, or of a dict. None for anything else."""
    if isinstance(table, Mapping):
        return list(table)
    return list(table.columns) if hasattr(table, "columns") else None


def lookup(table: Any, name: str) -> Any:
    names = names_in(table) or []
    matches = [own for own in names if str(own) == name]
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are called {name!r}")
    if not matches:
        raise ValueError(f"the data have no column {name!r}; they have {_listed(names)}")
    return table[matches[0]]


def label(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


@dataclass
class Reader:
    """Turns a model's arguments into columns. What is given twice becomes one column."""

    data: Any = None
    time_unit: str | None = None
    columns: dict[str, Column] = field(default_factory=dict)  # by key
    _read: list[tuple[Any, Kind, Column]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.data is not None and names_in(self.data) is None:
            kind = type(self.data).__name__
            raise TypeError(f"data must be a pandas or polars frame, or a dict, not {kind}")

    def values(self, given: Any) -> Any:
        """The table's column if `given` names one, and else `given` itself."""
        if isinstance(given, str) and self.data is None:
            raise ValueError(f"{given!r} is a column's name, which needs data=")
        return lookup(self.data, given) if isinstance(given, str) else given

    def _holds(self, name: str, values: Any) -> bool:
        listed = [str(own) for own in names_in(self.data) or ()].count(name) == 1
        return listed and hasattr(values, "equals") and values.equals(lookup(self.data, name))

    def outcome(self, given: Any) -> Column:
        name = given if isinstance(given, str) else label(given, "y")
        return Column(name, frozen(numbers("y", self.values(given), missing=True)))

    def read(self, argument: str, given: Any, kind: Kind) -> Column:
        if again := [c for own, how, c in self._read if own is given and how == kind]:
            return again[0]
        values = self.values(given)
        name = given if isinstance(given, str) else label(given, argument)
        argument = f"column {name!r}" if isinstance(given, str) else argument
        if kind == "labels" or (kind == "either" and _holds_labels(argument, values)):
            found = labelled(name, values, argument)
        else:
            found = numeric(name, values, argument, self.time_unit)
        found = changed(found, from_table=isinstance(given, str) or self._holds(name, values))
        for count in range(2, len(self.columns) + 3):
            known = self.columns.setdefault(found.key, found)
            same = known is found or np.array_equal(known.values, found.values, equal_nan=True)
            if same and known.levels == found.levels:
                break
            found = changed(found, name=f"{name}{count}", from_table=False)
        self._read.append((given, kind, known))
        return known

    def points(self, argument: str, given: Any) -> tuple[Column, ...]:
        """One column of numbers or dates; or two, from a pair of columns or a table of two."""
        sides = sides_of(given)
        if len(sides) == 1:
            return (self.read(argument, given, "numbers"),)
        return tuple(self.read(f"{argument}{k}", s, "numbers") for k, s in enumerate(sides, 1))


def sides_of(given: Any) -> list[Any]:
    """The two columns of points in the plane, or else `given` alone."""
    if isinstance(given, tuple | list) and len(given) == 2:
        if all(isinstance(side, str) or np.ndim(side) == 1 for side in given):
            return list(given)
    elif not isinstance(given, str) and np.shape(given)[1:] == (2,):
        names = names_in(given)
        return [given[name] for name in names] if names else list(np.asanyarray(given).T)
    return [given]


def complete_rows(columns: list[tuple[str, Array]]) -> Array:
    """A mask of the rows in which none of some named columns is missing."""
    same_length(**dict(columns))
    return ~np.logical_or.reduce([np.isnan(values) for _, values in columns])
