"""The `bnpzoo compare` and `bnpzoo coverage` commands."""

import argparse
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..problems import CATALOGUE
from ..storage import load
from .compare import USUAL, compare_samplers
from .coverage import DIMS, coverage_study, plot_coverage
from .examples import MODELS
from .replication import CURVE_METHODS, CURVE_SETS, SEQUENCE_SETS

_PRINTED = (
    "coverage",
    "coverage_lower",
    "coverage_upper",
    "size",
    "error",
    "error_rate",
    "failures",
)


def _compare(args: argparse.Namespace, common: dict[str, Any]) -> tuple[str, Any, Any]:
    if args.model not in MODELS and not Path(args.model).is_file():
        raise ValueError(f"{args.model!r} is neither a saved fit nor one of {', '.join(MODELS)}")
    model = args.model if args.model in MODELS else load(args.model).model
    options = {
        name: getattr(args, name) for name in ("method", "draws", "chains", "tune", "timeout")
    }
    result = compare_samplers(model, args.samplers, args.parameterizations, **options, **common)
    return repr(result), result.table, result.plot


def _own_design(args: argparse.Namespace) -> dict[str, Any]:
    from .. import tables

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
    table = tables.Table.read(args.file, names, decimal=args.decimal, date_format=args.date_format)
    return {
        "x": table.numbers_or_dates(args.x),
        "truth": table.numbers(args.truth),
        "noise": table.numbers(args.noise) if noise is None else noise,
    }


def _coverage(args: argparse.Namespace, common: dict[str, Any]) -> tuple[str, Any, Any]:
    options = {
        name: getattr(args, name) for name in ("methods", "sets", "replications", "level", "deriv")
    }
    result = coverage_study(**_own_design(args), **options, **common)
    table = result.to_dataframe(DIMS).reset_index()
    shown = table[[*DIMS, *_PRINTED]].dropna(axis=1, how="all")
    return (
        shown.to_string(index=False, float_format="{:.3g}".format),
        table,
        lambda figure: plot_coverage(result, figure),
    )


def _runner(study: Callable[..., tuple[str, Any, Any]], outputs: Callable[..., Any]) -> Any:
    def run(args: argparse.Namespace) -> int:
        from matplotlib.figure import Figure

        from .. import tables

        source = Path(args.model) if study is _compare else args.file
        if args.resume and args.resume.resolve() in [
            p.resolve() for p in (args.out, args.plot) if p
        ]:
            raise ValueError("the input and each output must be different files")
        with ExitStack() as stack:
            files, client = outputs(stack, source, out=args.out, plot=args.plot), None
            if args.scheduler:
                from ..engines.run import require

                client = stack.enter_context(require("distributed", "dask").Client(args.scheduler))
            where = {"path": args.resume, "workers": args.workers, "client": client}
            text, table, plot = study(args, where | {"seed": args.seed})
            print(text, file=sys.stdout)
            if args.out:
                tables.write(table, files["out"])
            if args.plot:
                plot(Figure(dpi=150, layout="constrained")).savefig(files["plot"])
        return 0

    return run


def add_commands(command: Callable[..., Any], outputs: Callable[..., Any]) -> None:
    """`command` adds a subcommand, and `outputs` checks and stages the files that one writes."""
    add = compare = command(
        "compare", _runner(_compare, outputs), "time samplers, and hold each to the exact posterior"
    )
    add(
        "model",
        nargs="?",
        default="white-noise",
        help=f"a saved fit, or one of {', '.join(MODELS)}",
    )
    add(
        "--samplers",
        nargs="+",
        default=USUAL,
        metavar="ENGINE:NAME",
        help=f"default: {' '.join(USUAL)}",
    )
    add("--parameterizations", nargs="+", metavar="FORM", help="default: all that the model has")
    add("--method", default="hb", help="hb (default) or eb")
    add("--draws", type=int, default=1000, help="for each chain")
    add("--chains", type=int, default=4)
    add("--tune", type=int, default=1000)
    add("--timeout", type=float, default=600, help="seconds for each row")

    add = coverage = command(
        "coverage", _runner(_coverage, outputs), "measure how often sets hold the truth"
    )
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
    add("--decimal", choices=[".", ","], metavar="MARK", help="if the file leaves it in doubt")
    add("--date-format", help="such as %%d/%%m/%%Y, if the file leaves it in doubt")

    for add in compare, coverage:
        add("--seed", type=int, default=0)
        add("--workers", type=int, help="local processes")
        add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
        add("--resume", type=Path, metavar="FILE", help="save progress here, and carry on from it")
        add("--out", type=Path, help="write the whole table here")
        add("--plot", type=Path, help="write a picture here")
