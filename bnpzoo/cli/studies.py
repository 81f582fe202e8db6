"""`bnpzoo compare` and `bnpzoo coverage`."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from ..engines.run import require
from ..problems import CATALOGUE
from ..studies.compare import USUAL, compare_samplers
from ..studies.coverage import coverage_study
from ..studies.coverage_table import DIMS, plot_coverage
from ..studies.examples import MODELS
from ..studies.replication import CURVE_METHODS, CURVE_SETS, SEQUENCE_SETS
from .shared import add_table_options, figure, named_model, outputs, read_table

_PRINTED = ("coverage", "coverage_lower", "coverage_upper", "size", "error", "error_rate")


@contextmanager
def _options(args: argparse.Namespace, *names: str) -> Iterator[dict[str, Any]]:
    """These options, and those that every study takes, with a client for as long as it runs."""
    options = {name: getattr(args, name) for name in (*names, "seed", "workers")}
    address = args.scheduler
    with require("distributed", "dask").Client(address) if address else nullcontext() as client:
        yield options | {"path": args.resume, "client": client}


def _write(files: dict[str, Path], table: Any, plot: Callable[[Any], Any]) -> None:
    from ..data import tables

    if "out" in files:
        tables.write(table, files["out"])
    if "plot" in files:
        plot(figure()).savefig(files["plot"])


def compare(args: argparse.Namespace) -> int:
    model = named_model(args.model)
    with (
        outputs(Path(args.model), args.resume, out=args.out, plot=args.plot) as files,
        _options(args, "method", "draws", "chains", "tune", "repeats", "timeout") as options,
    ):
        result = compare_samplers(model, args.samplers, args.parameterizations, **options)
        print(result)
        _write(files, result.table, result.plot)
    return 0


def _own_design(args: argparse.Namespace) -> dict[str, Any]:
    named = [args.file, args.x, args.truth, args.noise]
    if not any(named):
        return {"problems": args.problems or "suite", "n": args.n}
    if not all(named) or args.problems or args.n:
        raise ValueError(
            "your own design takes all of --file, --x, --truth and --noise, and no problems or --n"
        )
    try:
        noise, names = float(args.noise), [args.x, args.truth]
    except ValueError:
        noise, names = None, [args.x, args.truth, args.noise]
    table = read_table(args, names)
    design = {
        "x": table.numbers_or_dates(args.x),
        "truth": table.numbers(args.truth),
        "noise": table.numbers(args.noise) if noise is None else noise,
    }
    for note in table.notes:
        print(f"file: {note}", file=sys.stderr)
    return design


def coverage(args: argparse.Namespace) -> int:
    with (
        outputs(args.file, args.resume, out=args.out, plot=args.plot) as files,
        _options(args, "methods", "sets", "replications", "level", "deriv") as options,
    ):
        result = coverage_study(**_own_design(args), **options)
        table = result.to_dataframe(DIMS).reset_index()
        shown = table[[*DIMS, *_PRINTED, "failures"]].dropna(axis=1, how="all")
        print(shown.to_string(index=False, float_format="{:.3g}".format))
        _write(files, table, partial(plot_coverage, result))
    return 0


def _add_study_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--workers", type=int, help="local processes")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--resume", type=Path, metavar="FILE", help="save progress here, and carry on from it")
    add("--out", type=Path, help="write the whole table here")
    add("--plot", type=Path, help="write a picture here")


def add_compare_options(parser: argparse.ArgumentParser) -> None:
    add, models = parser.add_argument, ", ".join(MODELS)
    usual = f"{' '.join(USUAL)}, and the model's own approximate engines"
    add("model", nargs="?", default="white-noise", help=f"a saved fit, or one of {models}")
    add("--samplers", nargs="+", metavar="NAME", help=f"default: {usual}")
    add("--parameterizations", nargs="+", metavar="FORM", help="default: all but plain")
    add("--method", default="hb", help="hb (default) or eb")
    add("--draws", type=int, default=1000, help="for each chain")
    add("--chains", type=int, default=4)
    add("--tune", type=int, default=1000)
    add("--repeats", type=int, default=1, help="runs of each row, for standard errors")
    add("--timeout", type=float, default=600, help="seconds for each row")
    _add_study_options(parser)


def add_coverage_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("problems", nargs="*", help=f"from {', '.join(CATALOGUE)} (default: the ten curves)")
    add("--n", nargs="+", type=float, help="numbers of points, or precisions")
    add("--methods", nargs="+", metavar="NAME", help=", ".join(CURVE_METHODS))
    add("--sets", nargs="+", metavar="NAME", help=", ".join(CURVE_SETS | SEQUENCE_SETS))
    add("--replications", type=int, default=200)
    add("--level", type=float, default=0.95)
    add("--deriv", type=int, default=0)
    add("--file", type=Path, help="a table that holds a design of your own")
    add("--x", metavar="COL")
    add("--truth", metavar="COL", help="the true curve at each x")
    add("--noise", metavar="SD", help="a number, or a column of them")
    add_table_options(parser)
    _add_study_options(parser)
