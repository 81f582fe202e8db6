"""Reading named columns from CSV, TSV and xlsx files as people save them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .dates import read_dates
from .files import existing
from .sheets import Row, Sheet, Text, count_rows, refuse, views

HEADER_WITHIN = 50  # rows
MISSING = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "."}
_SPACES = "[\\s'\u2019]"  # also used to group thousands
_NUMBER = f"[-+\u2212]?[.,]?\\d([\\d.,]|{_SPACES})*([eE][-+]?\\d+)?"
_FORMULA = r"(?![-+][\d.]+$)[-+=@]"


def _plain(text: Any) -> str:
    """Text without the differences that cannot be seen."""
    seen = re.sub("[\u00ad\u200b\u200e\u200f\u2060\ufeff]", "", str(text))
    return " ".join(unicodedata.normalize("NFC", seen).split())


def _key(name: Any) -> str:
    return _plain(name).casefold()


def _locate(view: Text | Sheet, names: list[str]) -> tuple[int, Row, list[int]] | None:
    """The first row that holds every name: its number, its cells, and the names' places."""
    for number, row in enumerate(view.top(HEADER_WITHIN)):
        exact = [[k for k, cell in enumerate(row) if cell == name] for name in names]
        loose = [[k for k, cell in enumerate(row) if _key(cell) == _key(name)] for name in names]
        if all(loose):
            for name, places in zip(names, found := [a or b for a, b in zip(exact, loose)]):
                if len(places) > 1:
                    raise ValueError(f"{len(places)} columns are called {name!r}")
            return number, row, [places[0] for places in found]
    return None


def _choose(
    path: Path, every: Sequence[Text | Sheet], names: list[str]
) -> tuple[Text | Sheet, int, Row, list[int]]:
    """The first visible view that has the columns, and its header."""
    for view in sorted(every, key=lambda view: view.hidden):
        if found := _locate(view, names):
            if isinstance(view, Sheet) and view.hidden:
                raise ValueError(
                    f"only the hidden sheet {view.name!r} has these columns; pass --sheet to read it"
                )
            return view, *found
    top = [row for view in every if not view.hidden for row in view.top(5)]
    widest = max(top, key=lambda row: sum(cell != "" for cell in row), default=[])
    if any("\0" in str(cell) for cell in widest):
        raise ValueError(f"{path} holds zero bytes; pass --encoding, such as utf-16-le")
    absent = [name for name in names if _key(name) not in map(_key, widest)]
    has = ", ".join(repr(cell)[:60] for cell in widest[:12]) or "nothing"
    raise ValueError(f"{path} has no column {(absent or names)[0]!r}; it has {has}")


@dataclass
class Table:
    """The cells of some columns, indexed by their row in the file."""

    cells: dict[str, pd.Series]
    stored: dict[str, pd.Series]  # what a workbook holds as numbers, which need no reading
    separator: str
    notes: list[str]  # all that was chosen, skipped or merged, for the user to see
    decimal: str | None = None
    date_format: str | None = None
    first_year: int | None = None
    keep_case: bool = False

    @classmethod
    def read(
        cls,
        path: Path,
        names: list[str],
        sheet: str | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> "Table":
        every = views(existing(path), sheet, encoding)
        view, header, head, places = _choose(path, every, names)
        notes = [f"read sheet {view.name!r}"] if isinstance(view, Sheet) else []
        if notes and len(every) > 1:
            notes[0] += f", one of {len(every)}; --sheet picks another"
        pick, width, picked, empty = itemgetter(*places), len(head), [], set()
        for number, row in enumerate(view.body(header, places, notes), header + 2):
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    raise ValueError(
                        f"row {number} has {len(row)} cells, but the header has {width}"
                    )
                row += [""] * (width - len(row))
            if row[0] == "" and row.count("") == len(row):
                empty.add(number)
            picked.append(pick(row))
        index = range(header + 2, header + 2 + len(picked))
        grid = np.array(picked, object).reshape(-1, len(places))
        raw = [pd.Series(v, index, object, str(head[p]).strip()) for v, p in zip(grid.T, places)]
        columns = [cells.fillna("").astype(str).str.strip() for cells in raw]
        blank = np.logical_and.reduce([cells == "" for cells in columns])
        again = np.logical_and.reduce([cells == cells.name for cells in columns])
        for rows, why in (blank, "empty in every column used"), (again, "the header again"):
            if skipped := set(raw[0].index[rows]) - empty:
                notes.append(f"skipped as {why}: {count_rows(skipped)}")
        kept = {name: cells[~(blank | again)] for name, cells in zip(names, columns)}
        stored = {
            name: cells.iloc[:0] if view.separator else cells[cells.map(type).eq(float)].dropna()
            for name, cells in zip(names, raw)
        }
        floats = {name: cells.astype(float) for name, cells in stored.items()}
        return cls(kept, floats, view.separator, notes, **options)

    def labels(self, name: str) -> pd.Series:
        """Labels that differ only by spaces or letter case take their commonest spelling."""
        cells = self.cells[name]
        spellings: dict[str, list[str]] = {}
        for label in (
            cells.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
        ):
            spellings.setdefault(_plain(label) if self.keep_case else _key(label), []).append(label)
        spellings.pop("", None)
        if merged := [same for same in spellings.values() if len(same) > 1]:
            shown = "; ".join(" = ".join(map(repr, same)) for same in merged[:5])
            more = f"; and {len(merged) - 5} more" if len(merged) > 5 else ""
            cased = any(len(set(map(_plain, same))) > 1 for same in merged)
            advice = " (--keep-case keeps letter cases apart)" if cased else ""
            self.notes.append(f"column {cells.name!r} has labels merged: {shown}{more}{advice}")
        if doubtful := [
            same[0] for key, same in spellings.items() if key.lower() in MISSING - {"none"}
        ]:
            self.notes.append(
                f"column {cells.name!r} has {doubtful[0]!r}, read as a label; "
                "only an empty label is missing"
            )
        return cells.map({label: _plain(same[0]) for same in spellings.values() for label in same})

    def _present(self, name: str) -> pd.Series:
        cells = self.cells[name]
        return cells[~cells.str.lower().isin(MISSING)]

    def numbers(self, name: str) -> pd.Series:
        cells = self._present(name).drop(self.stored[name].index)
        values = pd.to_numeric(cells, errors="coerce")
        grouped = cells.str.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+|[-+]?\d{1,3}")
        doubtful = self.separator == ";" and grouped.all()  # 1.234 may be a thousand and more
        if values.isna().any() or self.decimal == "," or doubtful:
            text = cells.str.replace("\u2212", "-").str.replace(
                f"(?<=\\d){_SPACES}(?=\\d{{3}})", "", regex=True
            )
            readings = [_as_numbers(text, mark) for mark in self.decimal or ".,"]
            readings.sort(key=lambda reading: reading.isna().sum())
            values = readings[0]
            refuse(cells, values.isna(), "is not a number")
            if readings[-1].notna().all():
                refuse(
                    cells, values != readings[-1], "is ambiguous; pass --decimal . or --decimal ,"
                )
        refuse(cells, np.isinf(values), "is infinite")
        return values.astype(float).reindex(self.cells[name].index).fillna(self.stored[name])

    def numbers_or_dates(self, name: str) -> pd.Series:
        dates = read_dates(self._present(name), self.date_format, self.first_year, self.notes)
        return self.numbers(name) if dates is None else dates.reindex(self.cells[name].index)

    def numbers_or_labels(self, name: str) -> pd.Series:
        """Numbers if most cells are, so that a stray word is refused and makes no label."""
        numeric = self._present(name).str.fullmatch(_NUMBER)
        return self.numbers(name) if 2 * numeric.sum() > len(numeric) else self.labels(name)


def _as_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Read with one decimal mark, the other mark being allowed only between thousands."""
    other = "," if decimal == "." else "."
    pattern = rf"[-+]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{decimal}\d*)?"
    valid = ~text.str.contains(other, regex=False) | text.str.fullmatch(pattern)
    plain = text.str.replace(other, "").str.replace(decimal, ".")
    return pd.to_numeric(plain.where(valid), errors="coerce")


def _write_workbook(frame: pd.DataFrame, target: Path) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    zoned = frame.select_dtypes("datetimetz")  # a workbook has no time zones
    with pd.ExcelWriter(target, engine="openpyxl") as book:
        try:
            frame.assign(**zoned.astype(str)).to_excel(book, index=False)
        except IllegalCharacterError:
            raise ValueError("xlsx cannot hold a label's control characters; write CSV") from None
        for row in book.book.active.iter_rows():
            for cell in row:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type


def write(frame: pd.DataFrame, target: Any) -> None:
    """Write a table as xlsx, TSV or CSV by its suffix. Text is never left to run as a formula."""
    suffix = target.suffix.lower() if isinstance(target, Path) else ""
    if suffix == ".xlsx":
        return _write_workbook(frame, target)
    text = frame.select_dtypes(["object", "string"])
    quoted = text.map(lambda cell: f"'{cell}" if re.match(_FORMULA, str(cell)) else cell)
    frame.assign(**quoted).to_csv(target, sep="\t" if suffix == ".tsv" else ",", index=False)
