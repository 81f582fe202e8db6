"""Reading named columns from CSV, TSV and xlsx files as people save them."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .files import existing

HEADER_WITHIN = 50  # rows
MISSING = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "."}
_SPACES = "[\\s'\u2019]"  # also used to group thousands
_FORMULA = r"(?![-+][\d.]+$)[-+=@]"
_ISO = r"\d{4}[-/.]\d{1,2}([-/.]\d{1,2}.*)?"
_DAY_MONTH = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}(\D.*)?"


def _key(name: Any) -> str:
    return " ".join(str(name).split()).casefold()


def _locate(rows: Iterable[list[Any]], names: list[str]) -> tuple[int, list[int]] | None:
    """The first row that holds every name, and where."""
    for number, row in enumerate(islice(rows, HEADER_WITHIN)):
        exact = [[k for k, cell in enumerate(row) if cell == name] for name in names]
        loose = [[k for k, cell in enumerate(row) if _key(cell) == _key(name)] for name in names]
        if all(loose):
            for name, places in zip(names, found := [a or b for a, b in zip(exact, loose)]):
                if len(places) > 1:
                    raise ValueError(f"{len(places)} columns are called {name!r}")
            return number, [places[0] for places in found]
    return None


def _sheets(path: Path) -> list[tuple[str, Iterable[list[Any]]]]:
    """Each way to see the file as rows of cells: one for each sheet, or for each separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        try:
            book = pd.read_excel(
                path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
        except Exception as error:  # zip, XML and openpyxl errors share no base class
            raise ValueError(f"{path} cannot be read as a workbook: {error}") from None
        return [("", sheet.to_numpy().tolist()) for sheet in book.values()]
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8 or as xlsx") from None
    return [(mark, _Rows(text, mark)) for mark in ",;\t|"]


@dataclass
class _Rows:
    text: str
    separator: str

    def __iter__(self) -> Any:
        try:
            yield from csv.reader(
                io.StringIO(self.text), delimiter=self.separator, skipinitialspace=True
            )
        except csv.Error as error:
            raise ValueError(f"the file is not a well-formed table: {error}") from None


@dataclass
class Table:
    """The cells of some columns, indexed by their row in the file."""

    cells: dict[str, pd.Series]
    stored: dict[str, pd.Series]  # what a workbook holds as numbers, which need no reading
    separator: str
    decimal: str | None = None
    date_format: str | None = None

    @classmethod
    def read(cls, path: Path, names: list[str], **options: Any) -> "Table":
        sheets = _sheets(existing(path))
        located = ((mark, rows, _locate(rows, names)) for mark, rows in sheets)
        separator, rows, found = next((item for item in located if item[2]), ("", [], None))
        if found is None:
            top = [row for _, rows in sheets for row in islice(rows, 5)]
            widest = max(top, key=lambda row: sum(cell != "" for cell in row), default=[])
            absent = [name for name in names if _key(name) not in map(_key, widest)]
            has = ", ".join(repr(cell) for cell in widest[:12]) or "nothing"
            raise ValueError(f"{path} has no column {(absent or names)[0]!r}; it has {has}")
        header, places = found
        head, *body = islice(rows, header, None)
        for number, row in enumerate(body, header + 2):
            if len(row) > len(head) and any(str(cell).strip() for cell in row[len(head) :]):
                raise ValueError(
                    f"row {number} has {len(row)} cells, but the header has {len(head)}"
                )
        index = range(header + 2, header + 2 + len(body))
        picked = [[row[p] if p < len(row) else "" for row in body] for p in places]
        raw = [pd.Series(v, index, object, str(head[p]).strip()) for v, p in zip(picked, places)]
        columns = [cells.fillna("").astype(str).str.strip() for cells in raw]
        blank = np.logical_and.reduce([cells == "" for cells in columns])
        again = np.logical_and.reduce([cells == cells.name for cells in columns])
        kept = {name: cells[~(blank | again)] for name, cells in zip(names, columns)}
        stored = {
            name: (cells.iloc[:0] if separator else cells[cells.map(type).eq(float)]).astype(float)
            for name, cells in zip(names, raw)
        }
        return cls(kept, stored, separator, **options)

    def labels(self, name: str) -> pd.Series:
        return self.cells[name].where(self.cells[name] != "")

    def _present(self, name: str) -> pd.Series:
        cells = self.cells[name]
        return cells[~cells.str.lower().isin(MISSING)]

    def _refuse(self, cells: pd.Series, bad: Any, problem: str) -> None:
        if bad.any():
            row = cells.index[np.argmax(bad)]
            raise ValueError(
                f"column {cells.name!r} has {cells[row]!r} in row {row}, which {problem}"
            )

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
            self._refuse(cells, values.isna(), "is not a number")
            if readings[-1].notna().all():
                self._refuse(
                    cells, values != readings[-1], "is ambiguous; pass --decimal . or --decimal ,"
                )
        self._refuse(cells, np.isinf(values), "is infinite")
        return values.astype(float).reindex(self.cells[name].index).fillna(self.stored[name])

    def numbers_or_dates(self, name: str) -> pd.Series:
        cells = self._present(name)
        first = cells.iloc[0] if len(cells) else ""
        if self.date_format:
            options: list[dict[str, Any]] = [{"format": self.date_format}]
        elif re.fullmatch(_ISO, first) and not re.fullmatch(r"\d+\.\d+", first):
            options = [{"format": "ISO8601"}]
        elif re.fullmatch(_DAY_MONTH, first) or re.search(
            r"\d.*[A-Za-z]{3}|[A-Za-z]{3}.*\d", first
        ):
            formats = {
                _guess(cell, day_first) for cell in cells.iloc[:40] for day_first in (False, True)
            }
            options = [{"format": form} for form in sorted(filter(None, formats))]
            problem = "is not a number or a known date; pass --date-format"
            self._refuse(cells, np.array([not options]), problem)
        else:
            return self.numbers(name)
        zoned = bool(re.search(r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$", first))
        readings = [
            pd.to_datetime(cells, errors="coerce", utc=zoned, **option) for option in options
        ]
        readings.sort(key=lambda reading: reading.isna().sum())
        self._refuse(cells, readings[0].isna(), "is not a date like the others; pass --date-format")
        for other in readings[1:]:
            if other.notna().all():
                problem = "may be day or month first; pass --date-format, such as %d/%m/%Y"
                self._refuse(cells, readings[0] != other, problem)
        return readings[0].reindex(self.cells[name].index)


def _guess(cell: str, day_first: bool) -> str | None:
    """pandas' guess at a date's format, which needs help with two-digit years."""
    full = re.sub(r"^(\d{1,2}[-/. ]\w+[-/. ])(\d\d)(?!\d)", r"\g<1>20\2", cell)
    with warnings.catch_warnings(action="ignore"):
        form = pd.tseries.api.guess_datetime_format(full, dayfirst=day_first)
    return form.replace("%Y", "%y") if form and full != cell else form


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
