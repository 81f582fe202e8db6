"""A text file or a workbook as rows of cells, with what would lose rows mended or refused."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Row = list[Any]
_DIGITS = re.compile(r"(\W*\d[\d\WeET]*)?|NA|-")  # a number, a date or a missing one


@dataclass
class Text:
    """A text file, split at one separator."""

    lines: list[str]
    separator: str
    hidden = False

    def _split(self, lines: list[str], **options: Any) -> Any:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, **options)

    def top(self, count: int) -> list[Row]:
        """The first rows, unchecked, as the separator may be the wrong one."""
        rows: list[Row] = []
        with suppress(csv.Error):
            rows.extend(islice(self._split(self.lines), count))
        return rows

    def body(self, header: int, places: list[int], notes: list[str]) -> Iterator[Row]:
        """The rows below the header."""
        reader, start = self._split(self.lines), 0
        try:
            for number, row in enumerate(reader):
                end = reader.line_num
                if end > start + 1 or (row and row[-1].endswith("\n")):
                    self._check_quotes(self.lines[start:end], row, places)
                if number > header:
                    yield row
                start = end
        except csv.Error:
            raise ValueError(
                f'line {start + 1} has a quote (") that is not closed in its cell; remove it'
            ) from None

    def _check_quotes(self, lines: list[str], row: Row, places: list[int]) -> None:
        """A quoted cell may hold line breaks, but not the rows between two stray quotes."""
        list(self._split([line.rstrip(" \n") + "\n" for line in lines], strict=True))
        numeric = [p for p in places if p < len(row) and _DIGITS.fullmatch(row[p])]
        like_rows = [
            line
            for line in self._split(lines, quoting=csv.QUOTE_NONE)
            if len(line) >= len(row) and all(_DIGITS.fullmatch(line[p]) for p in numeric)
        ]
        if len(like_rows) > 1:
            raise csv.Error


@dataclass
class Sheet:
    """One sheet of a workbook."""

    path: Path
    name: str
    hidden: bool
    rows: list[Row]
    height: int | None  # exceeds len(rows) if the last rows hold no values
    separator = ""

    def top(self, count: int) -> list[Row]:
        return self.rows[:count]

    def body(self, header: int, places: list[int], notes: list[str]) -> Iterator[Row]:
        """The rows below the header, with merged cells filled in the columns at `places`."""
        body = self.rows[header + 1 :]
        columns = [[row[p] for row in body] for p in places]
        # The second load is slow, and only empty cells need it, or the 0 that stands for no value.
        if self.height != len(self.rows) or any("" in c or not any(c) for c in columns):
            sheet = self._load()[self.name]
            self._check_formulas(sheet, header, places)
            self._fill_merged(sheet, header, places, notes)
        for place, cells in zip(places, columns):
            if errors := [number for number, cell in enumerate(cells, header + 2) if cell != cell]:
                notes.append(
                    f"column {self.rows[header][place]!r} has errors such as #DIV/0!, read as "
                    f"missing: {count_rows(errors)}"
                )
        return iter(self.rows[header + 1 :])

    def _load(self, **options: Any) -> Any:
        import openpyxl

        return openpyxl.load_workbook(io.BytesIO(self.path.read_bytes()), **options)

    def _check_formulas(self, sheet: Any, header: int, places: list[int]) -> None:
        stored = None
        for place in places:
            (cells,) = sheet.iter_cols(
                place + 1, place + 1, header + 2, max(sheet.max_row, header + 2)
            )
            zeros = not any(row[place] for row in self.rows[header + 1 :])
            for cell in (cell for cell in cells if cell.data_type == "f"):
                stored = stored or self._load(data_only=True)[self.name]
                result = stored[cell.coordinate]  # of type "str" if the formula gave ""
                if zeros or (result.value is None and result.data_type != "str"):
                    raise ValueError(
                        f"cell {cell.coordinate} of sheet {self.name!r} is a formula with no stored "
                        "value; open the workbook in a spreadsheet, recalculate it and save it"
                    )

    def _fill_merged(self, sheet: Any, header: int, places: list[int], notes: list[str]) -> None:
        for place in dict.fromkeys(places):
            filled = []
            for span in sheet.merged_cells.ranges:
                if span.min_col == place + 1 and span.min_row > header + 1:
                    for below in range(span.min_row, min(span.max_row, len(self.rows))):
                        self.rows[below][place] = self.rows[span.min_row - 1][place]
                        filled.append(below + 1)
            if filled:
                notes.append(
                    f"column {self.rows[header][place]!r} is filled from merged cells: "
                    + count_rows(filled)
                )


def refuse(cells: pd.Series, bad: Any, problem: str) -> None:
    """Name the first bad cell, if there is one."""
    if np.any(bad):
        row = cells.index[np.argmax(bad)]
        raise ValueError(f"column {cells.name!r} has {cells[row]!r} in row {row}, which {problem}")


def count_rows(numbers: Any) -> str:
    first = f"row {min(numbers)}"
    return first if len(numbers) == 1 else f"{len(numbers)} rows, from {first}"


def _sheets(path: Path, wanted: str | None) -> list[Sheet]:
    try:
        with pd.ExcelFile(path, engine="openpyxl") as book:
            sheets = []
            for sheet in book.book.worksheets:
                hidden, height = sheet.sheet_state != "visible", sheet.max_row
                cells = pd.read_excel(book, sheet.title, header=None, dtype=object, na_filter=False)
                sheets.append(Sheet(path, sheet.title, hidden, cells.to_numpy().tolist(), height))
    except Exception as error:  # zip, XML and openpyxl errors share no base class
        raise ValueError(f"{path} cannot be read as a workbook: {error}") from None
    if wanted is None:
        return sheets
    for sheet in sheets:
        if sheet.name.casefold() == wanted.casefold():  # as in a spreadsheet
            return [replace(sheet, hidden=False)]
    has = ", ".join(repr(sheet.name) for sheet in sheets)
    raise ValueError(f"{path} has no sheet {wanted!r}; it has {has}")


def views(path: Path, sheet: str | None, encoding: str | None) -> list[Text] | list[Sheet]:
    """Each way to see the file as rows of cells: one for each sheet, or for each separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _sheets(path, sheet)
    if sheet is not None:
        raise ValueError(f"--sheet is for xlsx files, and {path} is read as text")
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            lines = [file.readline().removeprefix("\ufeff"), *file]
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown; try cp1252 or utf-16") from None
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text; pass --encoding, such as cp1252 or utf-16, "
            "or save it as xlsx"
        ) from None
    return [Text(lines, mark) for mark in ",;\t|"]
