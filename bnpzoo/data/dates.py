"""Reading a column of text as dates, and asking where it has more than one reading."""

import re
import warnings
from datetime import date, timedelta

import numpy as np
import pandas as pd

from .sheets import refuse

_ISO = r"\d{4}([-/]\d{1,2}|[-/.]\d{1,2}[-/.]\d{1,2}.*)"
_DAY_MONTH = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}(\D.*)?"
_WORDED = r".*(\d.*[A-Za-z]{3}|[A-Za-z]{3}.*\d|\d[/:MQW]\d).*"
_MONTH_YEAR = {  # pandas guesses none of these; {} is the mark between the two
    r"[A-Za-z]{3}(\W*)\d{4}": "%b{}%Y",
    r"[A-Za-z]{3}(\W*)\d\d": "%b{}%y",
    r"\d{4}(\W*)[A-Za-z]{3}": "%Y{}%b",
    r"\d{1,2}([-/])\d{4}": "%m{}%Y",
    r"0\d(\.)(?:1[7-9]|20)\d\d": "%m{}%Y",  # no number is written with that leading zero
}
_LONG_MONTH = (
    r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|tember|t|ober|ember)?(?![a-z])\.?"
)
_Y, _M, _D = r"(1[7-9]|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_H, _S = r"([01]\d|2[0-4])", r"[0-5]\d"
_AS_NUMBERS = {  # dates that are also numbers, which may have lost a zero at either end
    "%Y%m": _Y + _M,
    "%Y%m%d": _Y + _M + _D,
    "%Y%m%d%H": _Y + _M + _D + _H,
    "%Y%m%d%H%M": _Y + _M + _D + _H + _S,
    "%Y%m%d%H%M%S": _Y + _M + _D + _H + _S + _S,
    "%d%m%Y": f"([1-9]|{_D}){_M}{_Y}",
    "%m%d%Y": f"([1-9]|{_M}){_D}{_Y}",
    "%m%Y": f"([1-9]|{_M})(19|20)\\d\\d",
    "%y%m%d": rf"\d\d{_M}{_D}",
    "%d%m%y": rf"{_D}{_M}\d\d",
    "%m%d%y": rf"{_M}{_D}\d\d",
    "%m.%Y": rf"([1-9]|{_M})\.(19\d\d?|20[0-4]\d?|2)",
    "%Y.%m": rf"{_Y}\.({_M}|1)",
}


def read_dates(
    cells: pd.Series, form: str | None, first_year: int | None, notes: list[str]
) -> pd.Series | None:
    """The dates in `cells`, or None if they are to be read as numbers."""
    if cells.empty or (form or "").lower() == "none":
        return None
    text, forms = (cells, [form]) if form else _formats(cells)
    if not forms:
        _refuse_dates_as_numbers(cells)
        first = cells.iloc[0]
        if "date" in str(cells.name).lower() and re.fullmatch(r"[2-5]\d{4}(\.\d+)?", first):
            day = date(1899, 12, 30) + timedelta(float(first))
            notes.append(
                f"column {cells.name!r} is read as numbers; if they are a spreadsheet's dates "
                f"({first} is {day}), format them as dates there"
            )
        return None
    zoned = bool(re.search(r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$", cells.iloc[0]))
    readings = {f: pd.to_datetime(text, format=f, errors="coerce", utc=zoned) for f in forms}
    best, *others = sorted(_likely(readings), key=lambda f: readings[f].isna().sum())
    dates = readings[best]
    like = f"in the format {form}" if form else "like the others; pass --date-format"
    refuse(cells, dates.isna(), f"is not a date {like}")
    for other in others:
        if readings[other].notna().all():
            problem = f"has two readings; pass --date-format '{best}' or '{other}'"
            refuse(cells, dates != readings[other], problem)
    if not form and re.fullmatch(r"%b\W*%y", best):
        _refuse_days_as_years(cells, dates, best)
    if "%y" in best:
        dates = _with_century(cells, dates, first_year)
    if best != "ISO8601":
        span = f"{dates.min().date()} to {dates.max().date()}"
        advice = "; --first-year sets the century" if "%y" in best and not first_year else ""
        notes.append(f"column {cells.name!r} is read as {best}, {span}{advice}")
    return dates


def _formats(cells: pd.Series) -> tuple[pd.Series, list[str]]:
    """The text to parse, and each format that it may have: none if it looks like numbers."""
    first = cells.iloc[0]
    if re.fullmatch(_ISO, first):
        return cells, ["ISO8601"]
    for pattern, form in _MONTH_YEAR.items():
        if match := re.fullmatch(pattern, re.sub(_LONG_MONTH, r"\1", first)):
            short = {cell: re.sub(_LONG_MONTH, r"\1", cell) for cell in cells.unique()}
            return cells.map(short), [form.format(match[1])]
    if not re.fullmatch(f"{_DAY_MONTH}|{_WORDED}", first):
        return cells, []
    forms = sorted({form for cell in cells.iloc[:40] for form in _guesses(cell)})
    refuse(cells, not forms, "is not a number or a known date; pass --date-format")
    return cells, forms


def _guesses(cell: str) -> list[str]:
    """pandas' guesses at a date's format, which need help with two-digit years."""
    guess = pd.tseries.api.guess_datetime_format
    short = not re.search(r"\d{4}", cell.partition(":")[0])
    full = re.sub(r"^(\w+[-/. ]\w+,?[-/. ])(\d\d)(?!\d)", r"\g<1>20\2", cell) if short else cell
    with warnings.catch_warnings(action="ignore"):
        forms = [guess(full, dayfirst=day_first) for day_first in (False, True)]
        if re.match(
            r"\d\d[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d?(?!\d)", cell
        ):  # the year may come first
            forms.append(guess("20" + cell))
    known = [form for form in forms if form and not re.match(r"%Y.%d", form)]
    return [form.replace("%Y", "%y") if short else form for form in known]


def _likely(readings: dict[str, pd.Series]) -> list[str]:
    """The formats, less a year-first one that the rows' order, or a month's name, tells against."""
    first = next((form for form in readings if form.startswith("%y")), "")
    rest = [form for form in readings if form != first and readings[form].notna().all()]
    if not first or not rest:
        return list(readings)
    for_first, against = _in_order(readings[first]), any(_in_order(readings[f]) for f in rest)
    unlikely = (against or not for_first) if "%b" in first else (against and not for_first)
    return rest if unlikely else list(readings)


def _in_order(dates: pd.Series) -> bool:
    """Whether the dates are sorted, and too many to be so by chance."""
    distinct = dates.drop_duplicates()
    return len(distinct) > 7 and (
        distinct.is_monotonic_increasing or distinct.is_monotonic_decreasing
    )


def _refuse_dates_as_numbers(cells: pd.Series) -> None:
    """Read as numbers, 202012 and 202101 would lie 89 months apart."""
    sample = cells.sample(min(len(cells), 500), random_state=0).drop_duplicates()
    padded = {"%m.%y": rf"{_M}\.\d\d"} if sample.str.match(r"0\d").any() else {}
    for form, pattern in (_AS_NUMBERS | padded).items():
        # A few mistyped dates do not make the rest numbers.
        if len(sample) > 2 and sample.str.fullmatch(rf"({pattern})(\.0)?").mean() > 0.9:
            advice = f"pass --date-format '{form}' or the like, or --date-format none for numbers"
            refuse(cells, True, f"may be a date or a number; {advice}")


def _refuse_days_as_years(cells: pd.Series, dates: pd.Series, form: str) -> None:
    """Jan-20, Feb-20 are months, but Jan-20, Jan-21 may be days."""
    distinct = dates.drop_duplicates().dt
    if (distinct.year % 100).between(1, 31).all() and (distinct.month.diff() == 0).mean() > 0.4:
        advice = f"pass --date-format '{form}' or '{form.replace('%y', '%d')}'"
        refuse(cells, True, f"may end in a year or a day; {advice}")


def _with_century(cells: pd.Series, dates: pd.Series, first_year: int | None) -> pd.Series:
    """Move two-digit years to the hundred from `first_year`: by default, those up to next year."""
    start = first_year or date.today().year - 98
    if not 1000 <= start <= 9900:
        raise ValueError(f"--first-year must have four digits, such as 1950, not {start}")
    years = start + (dates.dt.year - start) % 100
    seen = np.unique(years)
    # Another century is as likely if the widest gap lies among the years, and not around them.
    if not first_year and np.diff(seen).max(initial=0) >= 100 - np.ptp(seen):
        problem = "leaves its century in doubt; pass --first-year, such as 1920"
        refuse(cells, years == seen[-1], problem)
    shifts = dates.groupby(years - dates.dt.year)
    return pd.concat(part + pd.DateOffset(years=shift) for shift, part in shifts).sort_index()
