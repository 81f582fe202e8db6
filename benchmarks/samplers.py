"""The sampler table in docs/samplers.md: every zoo entry through the samplers.

    python benchmarks/samplers.py FOLDER [MODEL ...]

Each model's study is saved in FOLDER, so the run can be stopped and resumed.
"""

import argparse
from pathlib import Path

import pandas as pd

import bnpzoo as bz
from bnpzoo.studies.compare import USUAL
from bnpzoo.studies.examples import MODELS
from bnpzoo.support import TABLE

IN_DEPTH = ("white-noise", "gp")
LEFT_OUT = ("white-noise-fixed", "white-noise-large")  # only targets use them
COLUMNS = [
    "sampler",
    "parameterization",
    "verdict",
    "compile s",
    "sample s",
    "bulk ESS/s",
    "tail ESS/s",
    "bulk/grad",
    "R-hat",
    "div",
    "mean error",
    "sd ratio",
    "ball",
    "band",
]


def plan(name, full):
    """Every sampler in the default form; in the others, unless `full`, only a few."""
    first, *others = TABLE[MODELS[name]().entry].forms
    few = ("stan:nuts", "pymc:nutpie", "stan:advi", "pymc:advi", "stan:pathfinder", "stan:laplace")
    rest = USUAL if full else few if name in IN_DEPTH else ("stan:nuts",)
    return [(USUAL, [first])] + [(rest, others)] * bool(others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "models", nargs="*", default=[name for name in MODELS if name not in LEFT_OUT]
    )
    parser.add_argument("--full", action="store_true", help="every sampler in every form")
    parser.add_argument("--timeout", type=float, default=90)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        parts = [
            bz.compare_samplers(
                name, *rows, chains=2, timeout=args.timeout, path=args.folder / f"{name}-{k}.jsonl"
            )
            for k, rows in enumerate(plan(name, args.full))
        ]
        whole = type(parts[0])(
            pd.concat([p.table for p in parts], ignore_index=True), parts[0].title
        )
        whole.plot().savefig(args.folder / f"{name}.png", dpi=90)
        print(f"### `{name}`\n\n{whole.heading}.\n")
        for row in [COLUMNS, ["---"] * len(COLUMNS), *whole.shown()[COLUMNS].to_numpy()]:
            print("| " + " | ".join(row) + " |")
        print(flush=True)


if __name__ == "__main__":
    main()
