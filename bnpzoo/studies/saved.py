"""Opening a study's file."""

from os import PathLike
from typing import Any

from . import calibration, comparison, coverage_table, journal

_SUMMARIES = {
    "calibration": calibration.summarise,
    "comparison": comparison.summarise,
    "coverage": coverage_table.summarise,
}


def load_study(path: str | PathLike[str]) -> Any:
    """What the study saved at `path` returns, from the work done so far, even as it runs."""
    saved = journal.read(path)
    if saved.study not in _SUMMARIES:
        raise ValueError(
            f"{path} holds a {saved.study!r} study, unknown to this bnpzoo; upgrade it"
        )
    return _SUMMARIES[saved.study](saved.settings, saved.results)
