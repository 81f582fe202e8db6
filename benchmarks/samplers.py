"""The sampler tables in docs/samplers.md: every zoo entry through the samplers.

    python benchmarks/samplers.py FOLDER [MODEL ...]

Each model's study is saved in FOLDER, so the run can be stopped and resumed. It leaves there
samplers.csv, with every column of every row, and a plot for each model.
"""

import argparse
from pathlib import Path

import pandas as pd

import bnpzoo as bz
from bnpzoo.planning.support import TABLE
from bnpzoo.studies.compare import USUAL
from bnpzoo.studies.comparison import Comparison
from bnpzoo.studies.examples import MODELS

LEFT_OUT = ("white-noise-fixed", "white-noise-large", "fixed-series")  # variants of other models
_MOST = ("stan:nuts", "pymc:nutpie", "stan:advi", "pymc:advi", "stan:pathfinder", "stan:laplace")
OTHER_FORMS = {"white-noise": _MOST, "gp": _MOST} | dict.fromkeys(
    ("derivative", "heat"), ["stan:nuts"]
)


def compare(name, folder, full):
    """The usual samplers in the default form, and some or all of them in the other forms."""
    first, *others, _ = TABLE[MODELS[name]().entry].forms
    rest = USUAL if full else OTHER_FORMS.get(name)
    plan = [(None, first)] + [(rest, others)] * bool(rest and others)
    parts = [
        bz.compare_samplers(name, *rows, chains=2, path=folder / f"{name}-{k}.jsonl")
        for k, rows in enumerate(plan)
    ]
    return Comparison(pd.concat([p.runs for p in parts], ignore_index=True), parts[0].title)


def cell(row):
    if row.verdict in ("failed", "timed out"):
        return row.verdict
    speed = float(f"{min(row.ess_bulk_per_second, row.ess_tail_per_second):.2g}")
    text = f"{row.ball_mass:.2f} / {row.band_mass:.2f}" if pd.isna(speed) else f"{speed:,g}"
    return text if row.verdict == "passed" else f"{text} **{row.verdict}**"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=[n for n in MODELS if n not in LEFT_OUT])
    parser.add_argument("--full", action="store_true", help="every usual sampler in every form")
    args, tables = parser.parse_args(), {}
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        result = compare(name, args.folder, args.full)
        result.plot().savefig(args.folder / f"{name}.png", dpi=90)
        tables[name] = result.table
    table = pd.concat(tables, names=["model", "row"]).reset_index("model")
    table.drop(columns="note").to_csv(
        args.folder / "samplers.csv", index=False, float_format="%.4g"
    )
    print("| " + " | ".join(["Model", "Form", *USUAL]) + " |\n" + "|---" * (2 + len(USUAL)) + "|")
    for names, rows in table[table.sampler.isin(USUAL)].groupby(
        ["model", "parameterization"], sort=False
    ):
        cells = {row.sampler: cell(row) for row in rows.itertuples()}
        print("| " + " | ".join([*names, *(cells.get(sampler, "") for sampler in USUAL)]) + " |")


if __name__ == "__main__":
    main()
