"""The table and the plot of a comparison of samplers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..sets import plots
from . import journal
from .crosscheck import LEVEL

MIXING = ("ess_bulk", "ess_tail", "r_hat", "divergences", "gradients")
TIMES = ("compile_seconds", "sample_seconds", "compile_cpu_seconds", "sample_cpu_seconds")
ERRORS = ("mean_error", "sd_ratio", "ball_mass", "band_mass")
_KEYS = ["sampler", "parameterization"]
_VERDICTS = (
    "failed",
    "timed out",
    "wrong",
    "unmixed",
    "passed",
    "not run",
)  # a tie takes the first
_LARGEST = ("compile_seconds", "compile_cpu_seconds", "r_hat")  # later runs find the build cached
_SHOWN = {  # column: its heading and format in the printed table
    "compile_cpu_seconds": ("compile s", ".1f"),
    "sample_cpu_seconds": ("sample s", ".1f"),
    "ess_bulk_per_second": ("bulk ESS/s", ""),
    "ess_tail_per_second": ("tail ESS/s", ""),
    "ess_bulk_per_gradient": ("bulk/grad", ".2g"),
    "ess_tail_per_gradient": ("tail/grad", ".2g"),
    "r_hat": ("R-hat", ".2f"),
    "divergences": ("div", ".3g"),
    "mean_error": ("mean error", ".2f"),
    "sd_ratio": ("sd ratio", ".2f"),
    "ball_mass": ("ball", ".3f"),
    "band_mass": ("band", ".3f"),
}
_MASSES = 0.01, 0.1, 0.5, 0.9, 0.99, 0.999  # ticks


def _pooled(runs: Any) -> dict[str, Any]:
    """One sampler's row. Its words are those of the middle run that has the commonest verdict."""
    verdict = max(_VERDICTS, key=list(runs["verdict"]).count)
    alike = runs[runs["verdict"] == verdict].sort_values("worst_z")
    row, numbers = alike.iloc[len(alike) // 2].drop("repeat").to_dict(), runs.select_dtypes("float")
    averaged = numbers.drop(columns=[*_LARGEST, "worst_z", "worst_error"])
    row |= averaged.mean().to_dict() | numbers[list(_LARGEST)].max().to_dict()
    row["note"] = "; ".join(dict.fromkeys(filter(None, runs["note"])))
    row |= {"repeats": len(runs), "passes": int((runs["verdict"] == "passed").sum())}
    return row | averaged.sem().add_suffix("_se").to_dict()


def _cell(value: float, error: float, style: str) -> str:
    """With no style, a value has three digits and its error two."""
    if not np.isfinite(value):
        return ""
    if not style:
        value, error, style = float(f"{value:.3g}"), float(f"{error:.2g}"), "g"
    return format(value, style) + (f" ± {error:{style}}" if np.isfinite(error) else "")


def _verdict(row: Any) -> str:
    return row.verdict + (f" ({row.passes}/{row.repeats} pass)" if row.repeats > 1 else "")


def _label(row: Any) -> str:
    return f"{row.sampler}, {row.parameterization}".removesuffix(", ")


@dataclass(repr=False)
class Comparison:
    """`runs` is a pandas DataFrame with a row for each run, and `table` one for each sampler and
    parameterisation: means over its repeats, with standard errors in the columns that end in _se.
    """

    runs: Any
    title: str

    @cached_property
    def table(self) -> Any:
        import pandas as pd

        return pd.DataFrame([_pooled(runs) for _, runs in self.runs.groupby(_KEYS, sort=False)])

    @property
    def heading(self) -> str:
        references = self.table["reference"].dropna()
        return self.title + (f", against {references.iloc[0]}" if len(references) else "")

    def shown(self) -> Any:
        """The main columns as text, for `to_markdown`, `to_latex` and the like."""
        table, rows = self.table, list(self.table.itertuples())
        text = {"verdict": list(map(_verdict, rows))}
        for name, (heading, style) in _SHOWN.items():
            barred = not style or name in ("sample_cpu_seconds", "ball_mass", "band_mass")
            errors = table[f"{name}_se"] if barred else np.full(len(table), np.nan)
            text[heading] = [_cell(*pair, style) for pair in zip(table[name], errors)]
        text["off by"] = [
            f"{row.worst_error:+.2f} sd in the {row.worst}"
            if row.verdict != "passed" and np.isfinite(row.worst_error)
            else ""
            for row in rows
        ]
        return table[_KEYS].assign(**text)

    def __repr__(self) -> str:
        stopped = self.runs[self.runs["verdict"].isin(["failed", "timed out"])]
        errors = " ± is a standard error." if self.table["repeats"].max() > 1 else ""
        return "\n".join(
            [
                self.heading,
                self.shown().to_string(index=False),
                f'Times are CPU seconds. "ball" and "band" are true masses of {LEVEL:.0%} sets.{errors}',
                *dict.fromkeys(f"{_label(row)}: {row.note}" for row in stopped.itertuples()),
            ]
        )

    def plot(self, figure: Any = None) -> Any:
        """For each row: its time, its speed, its worst error and its sets' true masses.

        Bars reach one standard error each way.
        """
        table, rows = self.table, np.arange(len(self.table))
        figure = plots.figure(figure, (13, 1.9 + 0.32 * len(rows)))
        figure.suptitle(self.heading, parse_math=False, fontsize="medium")
        colours = np.where(table["verdict"] == "passed", plots.BLUE, plots.RED)
        masses = table[["ball_mass", "band_mass"]].clip(_MASSES[0], _MASSES[-1])
        table = table.assign(**masses, size=table["worst_error"].abs())
        panels = {
            "CPU seconds": {"sample": "sample_cpu_seconds", "compile": "compile_cpu_seconds"},
            "least ESS per second": {"bulk": "ess_bulk_per_second", "tail": "ess_tail_per_second"},
            "error, in posterior sds": {"worst": "size", "curve's mean": "mean_error"},
            f'true mass of the "{LEVEL:.0%}" set': {"band": "band_mass", "ball": "ball_mass"},
        }
        axes = figure.subplots(1, len(panels), sharey=True)
        for ax, (label, columns) in zip(axes, panels.items()):
            plots.axes(ax, (label, "")).grid(axis="y", color="0.92")
            ax.set_axisbelow(True)
            for marker, shift, (name, column) in zip("ox", (-0.15, 0.15), columns.items()):
                value, error = table[column], table.get(f"{column}_se", np.nan)
                ax.hlines(rows + shift, value - error, value + error, colours)
                ax.scatter(value, rows + shift, s=20, c=colours, marker=marker)
                ax.scatter([], [], color=plots.GREY, marker=marker, label=name)
            ax.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
            values = table[list(columns.values())].to_numpy()
            if ax is not axes[-1] and (values := values[values > 0]).size:
                ax.set(xscale="log", xlim=(values.min() / 3.2, values.max() * 3.2))  # so, a tick
                ax.xaxis.set_minor_formatter("")
        for k, row in enumerate(table.itertuples()):
            if row.verdict != "passed" and row.size > 0:
                style = {"textcoords": "offset points", "fontsize": "x-small", "parse_math": False}
                axes[2].annotate(row.worst, (row.size, k - 0.15), (5, 0), va="center", **style)
        axes[-1].set(xscale="logit", xlim=(0.006, 0.9994))
        axes[-1].set_xticks(_MASSES, [f"{mass:g}".lstrip("0") for mass in _MASSES])
        axes[-1].minorticks_off()
        axes[-1].axvline(LEVEL, color=plots.GREY, ls="--", lw=1)
        labels = [f"{_label(row)}: {_verdict(row)}" for row in table.itertuples()]
        axes[0].set_yticks(rows, labels, parse_math=False)
        axes[0].set_ylim(len(rows) - 0.5, -0.5)
        for label, colour in zip(axes[0].get_yticklabels(), colours):
            label.set_color(colour)
        return figure


def tasks(settings: dict[str, Any], repeats: int) -> list[journal.Task]:
    """An engine that does not sample has no parameterisation. A first run has no number."""
    names, forms = settings["samplers"], settings["parameterizations"]
    rows = [(name, form) for form in forms for name in names if ":" in name]
    rows += [(name, "") for name in names if ":" not in name]
    return [*rows, *((*row, k) for k in range(1, repeats) for row in rows)]


def summarise(settings: dict[str, Any], results: journal.Results) -> Comparison:
    import pandas as pd

    done = dict.fromkeys(tasks(settings, 1), {"verdict": "not run"}) | results
    rows = [dict(zip([*_KEYS, "repeat"], (*task, 0)), note="") | row for task, row in done.items()]
    numeric = [*TIMES, *MIXING, *ERRORS, "worst_z", "worst_error"]
    runs = pd.DataFrame(rows).reindex(columns=[*_KEYS, "repeat", "verdict", *numeric])
    runs = runs.astype(dict.fromkeys(numeric, float))
    for unit, cost in ("second", "sample_cpu_seconds"), ("gradient", "gradients"):
        for size in "ess_bulk", "ess_tail":
            runs[f"{size}_per_{unit}"] = runs[size] / runs[cost]
    for name in "worst", "reference", "note":
        runs[name] = pd.Series([row.get(name, np.nan) for row in rows], dtype=object)
    return Comparison(runs, settings["title"])
