"""Files as people save them are read right, or refused with the cause."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bnpzoo.data.tables import Table


@pytest.fixture
def text(tmp_path):
    def read(lines, names=("x", "y"), saved_as="utf-8", **options):
        (tmp_path / "in.csv").write_text("\n".join(lines) + "\n", encoding=saved_as)
        return Table.read(tmp_path / "in.csv", list(names), **options)

    return read


@pytest.fixture
def column(text):
    return lambda cells, **options: text(["x|y", *(f"{cell}|1" for cell in cells)], **options)


@pytest.fixture
def book(tmp_path):
    def save(edit=lambda sheet: None):
        workbook = openpyxl.Workbook()
        sheet = workbook.active
        sheet.title = "Data"
        for row in [("x", "y", "arm"), *((k, k + 0.5, "ab"[k // 3]) for k in range(6))]:
            sheet.append(row)
        edit(sheet)
        workbook.save(tmp_path / "in.xlsx")
        return tmp_path / "in.xlsx"

    return save


def noted(notes, n=200):
    """A table whose unused column has these notes, by line."""
    return ["x,note,y", *(f"{k},{notes.get(k + 2, 'ok')},{k / 2}" for k in range(n))]


@pytest.mark.parametrize(
    ("notes", "n"),
    [
        ({42: '"approx'}, 200),
        ({42: '"approx'}, 20_000),  # beyond the csv module's longest cell
        ({42: '"approx'}, 41),  # on the last line
        ({42: '"approx', 90: '"roughly'}, 200),
        ({42: '"approx', 90: '5"'}, 200),  # well-formed, by accident
        ({42: '"', 43: '"'}, 200),  # ditto marks
    ],
)
def test_a_stray_quote_is_named_by_its_line(text, notes, n):
    with pytest.raises(ValueError, match="line 42 has a quote"):
        text(noted(notes, n))


@pytest.mark.parametrize("note", ['5" tall', '"so" it is', '"one,\ntwo, three"', '"a ""b""\n"'])
def test_harmless_quotes_keep_every_row(text, note):
    assert text(noted({42: note, 201: note})).numbers("y").tolist() == [k / 2 for k in range(200)]


def test_a_first_cell_may_have_line_breaks(text):
    assert text(["address,x,y", '"1 High St\nYork",1,2', "Leeds,3,4"]).numbers("y").tolist() == [
        2,
        4,
    ]


def test_skipped_rows_are_named(text):
    table = text(["x,y,note", "1,2,", "", ",,", ",,lost", "x,y,note", "3,4,"])
    assert table.numbers("y").tolist() == [2, 4]
    assert table.notes == [
        "skipped as empty in every column used: row 5",
        "skipped as the header again: row 6",
    ]


MONTHS = pd.date_range("2019-05-01", periods=30, freq="MS")
DAYS = pd.date_range("2023-11-01", periods=90)
SIXTIES = pd.date_range("1960-01-15", "1981-01-14", freq="10D")


@pytest.mark.parametrize(
    ("dates", "form"),
    [
        (SIXTIES, form)
        for form in ("%d/%m/%y", "%m/%d/%y %H:%M", "%y-%m-%d", "%d-%b-%y", "%b %d, %y")
    ]
    + [(MONTHS, form) for form in ("%b %Y", "%b-%y", "%B %Y", "%B %y", "%Y %b", "%m.%Y", "%m/%Y")]
    + [(pd.date_range("1955", "2010", freq="MS"), "%b-%y"), (DAYS, "%Y %b %d")]
    + [(DAYS, "%d/%m/%y"), (DAYS[:20], "%d-%b-%y")],
)
def test_dates_with_one_reading_are_read(column, dates, form):
    table = column(dates.strftime(form))
    assert table.numbers_or_dates("x").tolist() == dates.tolist()
    assert f"{dates[0].date()} to {dates[-1].date()}" in table.notes[0]


@pytest.mark.parametrize(
    ("dates", "form"),
    [(DAYS, form) for form in ("%y-%m-%d", "%Y%m%d", "%y%m%d", "%d%m%Y", "%Y%m%d%H%M")]
    + [(MONTHS, "%Y%m"), (MONTHS, "%Y.%m"), (MONTHS[5:], "%m.%Y")]
    + [(DAYS[:20], "%d/%m/%y"), (MONTHS, "%y-%b-%d"), (MONTHS, "%m.%y"), (MONTHS, "%m/%y")]
    + [(pd.date_range("2001", "2020", freq="YS"), "%b-%y")],
)
def test_dates_with_two_readings_ask(column, dates, form):
    cells = dates.strftime(form)
    with pytest.raises(ValueError, match="in row 2, .* --date-format"):
        column(cells).numbers_or_dates("x")
    assert column(cells, date_format=form).numbers_or_dates("x").tolist() == dates.tolist()


def test_a_century_in_doubt_asks(column):
    dates = pd.date_range("1901", "2000-12", freq="MS")
    with pytest.raises(ValueError, match="--first-year"):
        column(dates.strftime("%b-%y")).numbers_or_dates("x")
    table = column(dates.strftime("%b-%y"), first_year=1901)
    assert table.numbers_or_dates("x").tolist() == dates.tolist()


@pytest.mark.parametrize(
    "values",
    [
        np.arange(1871, 1971),
        np.arange(200_001, 200_101),
        np.arange(100_000, 900_000, 10_000),
        1_700_000_000 + 3600 * np.arange(50),
        (1990 + np.arange(60) / 12).round(2),
        np.linspace(1, 12, 50).round(4),
        np.linspace(1.1, 1.3, 50).round(4),
    ],
)
def test_plain_numbers_stay_numbers(column, values):
    assert column(values).numbers_or_dates("x").tolist() == values.tolist()


def test_a_spreadsheets_day_counts_are_named(text):
    table = text(["Date,y", "45231,1", "45234,2"], ["date", "y"])
    assert table.numbers_or_dates("date").tolist() == [45231, 45234]
    assert "45231 is 2023-11-01" in table.notes[0]


def test_numbers_that_look_like_dates_can_be_declared(column):
    table = column([202001, 202002, 202003], date_format="none")
    assert table.numbers_or_dates("x").tolist() == [202001, 202002, 202003]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for(text, encoding):
    lines = ["x,y", "1,Zürich" if encoding != "utf-16-le" else "1,Bern"]
    with pytest.raises(ValueError, match="--encoding"):
        text(lines, saved_as=encoding)
    assert text(lines, saved_as=encoding, encoding=encoding).labels("y").tolist() == [lines[1][2:]]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(book, state):
    def hide(sheet):
        old = sheet.parent.create_sheet("Old", 0)
        old.append(["x", "y", "z"])
        old.append([1, 99, 0])
        old.sheet_state = state

    path = book(hide)
    table = Table.read(path, ["x", "y"])
    assert table.numbers("y").max() == 5.5 and "sheet 'Data'" in table.notes[0]
    assert Table.read(path, ["x", "y"], sheet="old").numbers("y").tolist() == [99]
    with pytest.raises(ValueError, match="hidden sheet 'Old'.*--sheet"):
        Table.read(path, ["x", "z"])
    with pytest.raises(ValueError, match="no sheet 'New'; it has 'Old', 'Data'"):
        Table.read(path, ["x", "y"], sheet="New")


def test_merged_cells_fill_and_empty_ones_do_not(book):
    def merge(sheet):
        sheet.merge_cells("C2:C4")
        sheet["C7"] = None

    table = Table.read(book(merge), ["x", "arm"])
    assert table.labels("arm").fillna("?").tolist() == [*"aaabb?"]
    assert "merged cells: 2 rows, from row 3" in table.notes[1]


def with_formulas(book, cells, stored=""):
    """Formulas in these cells, and `stored` as the XML of the result of each."""

    def edit(sheet):
        for cell in cells:
            sheet[cell] = "=A2"

    with zipfile.ZipFile(path := book(edit)) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, re.sub("><f>A2</f><v ?(/>|></v>)", stored or r"\g<0>", part))
    return path


@pytest.mark.parametrize(
    ("cells", "stored"),
    [(["B4"], ""), (["B8"], ""), ([f"B{k}" for k in range(2, 8)], "><f>A2</f><v>0</v>")],
)
def test_a_formula_with_no_stored_value_is_named(book, cells, stored):
    path = with_formulas(book, cells, stored)
    with pytest.raises(ValueError, match=f"{cells[0]} of sheet 'Data' is a formula with no stored"):
        Table.read(path, ["x", "y"])
    assert Table.read(path, ["x", "arm"]).numbers("x").tolist() == [*range(6)]


@pytest.mark.parametrize(
    ("kind", "stored", "value"), [("n", "7", 7), ("str", "", np.nan), ("e", "#DIV/0!", np.nan)]
)
def test_a_formula_gives_its_stored_value(book, kind, stored, value):
    path = with_formulas(book, ["B4"], f' t="{kind}"><f>A2</f><v>{stored}</v>')
    table = Table.read(path, ["x", "y"])
    np.testing.assert_equal(table.numbers("y").to_numpy(), [0.5, 1.5, value, 3.5, 4.5, 5.5])
    assert ("errors such as" in table.notes[-1]) == (kind == "e")


def test_labels_that_look_alike_are_merged_and_named(column):
    cells = ["site a", "Site A", "Site A", "Site\u00a0A", "Site A\u200b", "Cafe\u0301", "Café"]
    table = column(cells)
    assert table.labels("x").tolist() == ["Site A"] * 5 + ["Café"] * 2
    assert "'Site A' = 'site a' = 'Site\\xa0A'" in table.notes[0]
    assert set(column(cells, keep_case=True).labels("x")) == {"site a", "Site A", "Café"}


def test_a_label_that_may_mean_missing_is_named(column):
    table = column(["EU", "NA"])
    assert table.labels("x").tolist() == ["EU", "NA"] and "'NA', read as a label" in table.notes[0]


def test_numbers_or_labels(column):
    numbers = column(["1,5", "NA", "\u22122", "3e2"]).numbers_or_labels("x")
    np.testing.assert_equal(numbers.to_numpy(), [1.5, np.nan, -2, 300])
    assert column(["low", "high", "2"]).numbers_or_labels("x").tolist() == ["low", "high", "2"]
    with pytest.raises(ValueError, match="'unknown' in row 4"):
        column([1, 2, "unknown", 4]).numbers_or_labels("x")
