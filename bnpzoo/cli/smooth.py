"""`bnpzoo smooth`, and `bnpzoo export`."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ..data.axis import TIME_UNITS
from ..data.inputs import check_level
from ..likelihoods import FAMILIES
from ..likelihoods.gaussian import NOISE_MODELS
from ..models.base import Model
from ..posterior.curves import Curve
from ..posterior.fits import Fit
from ..programs.plain.program import Plain
from ..smoothing import first_model, smooth
from .shared import add_table_options, figure, named_model, outputs, read_table

_COLUMNS = ("x", "y", "weights", "exposure", "trials", "group", "by")
_OPTIONS = ("sigma", "period", "noise_model", "family", "time_unit")


def _columns(args: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    """The columns that `smooth` takes, and notes on how they were read."""
    named = {key: name for key in _COLUMNS if (name := getattr(args, key))}
    table = read_table(args, [*named.values(), *args.covariate], keep_case=args.keep_case)
    readers = {"x": table.numbers_or_dates, "group": table.labels, "by": table.labels}
    columns = {key: readers.get(key, table.numbers)(name) for key, name in named.items()}
    columns["covariates"] = [table.numbers_or_labels(name) for name in args.covariate]
    return columns, table.notes


def _views(fit: Fit, args: argparse.Namespace) -> dict[str, Curve]:
    """The curves to report, by name."""
    if args.difference:
        first, second = (fit.curve(by=name, component=args.component) for name in args.difference)
        return {"": first - second}
    model: Any = fit.model
    arms = model.predictor.arms.levels if args.by else ()
    views = {str(arm): fit.curve(by=arm, component=args.component) for arm in arms}
    if not views:
        views = {"population" if args.each_group else "": fit.curve(component=args.component)}
    for level in model.predictor.named["group"].factor.levels if args.each_group else ():
        by, group = level if args.by else (None, level)
        view = fit.curve(group=group, by=by)
        # A group may share its name with an arm.
        views[f"{view.name} " if view.name in views else view.name] = view
    return views


def run(args: argparse.Namespace) -> int:
    import pandas as pd

    from ..data import tables

    check_level(args.level)
    for option, needs in ("difference", "by"), ("each_group", "group"), ("component", "period"):
        if getattr(args, option) and not getattr(args, needs):
            raise ValueError(f"--{option.replace('_', '-')} needs --{needs}")
    with outputs(args.file, out=args.out, plot=args.plot, save=args.save) as files:
        options = {key: getattr(args, key) for key in _OPTIONS}
        columns, notes = _columns(args)
        with redirect_stdout(sys.stderr):  # samplers draw their progress there
            fit = smooth(
                **columns, **options, method=args.method, engine=args.engine, seed=args.seed
            )
            views = _views(fit, args)
            bands = {name: view.band(args.level, deriv=args.deriv) for name, view in views.items()}
        first = next(iter(bands.values()))
        report = f"{fit.summary()}\n  band: {first!r}"
        if args.difference:
            ranges = ", ".join(
                f"{a} to {b}" if fit.model.axis.origin else f"{a:.4g} to {b:.4g}"
                for a, b in first.excludes(0)
            )
            report += f"\n  it excludes zero: {ranges or 'nowhere'}"
        report += "".join(f"\n  file: {note}" for note in notes)
        print(report, file=sys.stdout if args.out else sys.stderr)
        if args.plot:
            canvas, drawn = figure(), {"level": args.level, "deriv": args.deriv}
            if (args.by or args.covariate) and not (args.difference or args.component):
                fit.plot(canvas, **drawn)
            else:
                next(iter(views.values())).plot(canvas.subplots(), **drawn)
            canvas.savefig(files["plot"])
        if args.save:
            fit.save(files["save"])
        frames = [
            band.to_frame().assign(**{"curve": name} if name else {})
            for name, band in bands.items()
        ]
        tables.write(pd.concat(frames), files.get("out", sys.stdout))
    return 0


def export(args: argparse.Namespace) -> int:
    notes: list[str] = []
    if bool(args.folder) == bool(args.out):
        raise ValueError("name one folder to write to")
    if args.x and args.y:
        columns, notes = _columns(args)
        columns |= {key: getattr(args, key) for key in _OPTIONS}
        model: Model = (
            smooth(**columns).model if args.family == "gaussian" else first_model(**columns)
        )
    elif any(getattr(args, key) for key in (*_COLUMNS, "covariate", "sigma", "period")):
        raise ValueError("a table needs both --x and --y; a saved fit takes no such options")
    else:
        model = named_model(str(args.file))
    program = model.program("plain")
    assert isinstance(program, Plain)
    folder = program.write(args.folder or args.out, args.overwrite)
    print(model, *(f"  note: {note}" for note in program.notes), sep="\n")
    print(*(f"  file: {note}\n" for note in notes), sep="", end="")
    print(f"Wrote model.py, model.stan, data.json and coords.json in {folder}")
    return 0


def _add_model_options(parser: argparse.ArgumentParser, required: bool) -> None:
    add = parser.add_argument
    add("--x", required=required, metavar="COL", help="numbers or dates")
    add("--y", required=required, metavar="COL")
    add("--covariate", action="extend", nargs="+", default=[], metavar="COL", help="adjust for it")
    add("--weights", metavar="COL", help="relative precision of each row")
    add("--group", metavar="COL", help="units, such as subjects, whose curves are pooled")
    add("--by", metavar="COL", help="arms, each with its own population curve")
    add("--keep-case", action="store_true", help="labels such as AA and Aa are different")
    add(
        "--period", type=float, action="append", help="add a season of this period; may be repeated"
    )
    add("--noise-model", choices=NOISE_MODELS[1:], help="default: as the data say")
    add("--family", choices=FAMILIES, default="gaussian")
    add("--exposure", metavar="COL", help="for --family poisson")
    add("--trials", metavar="COL", help="for --family binomial")
    add("--sigma", type=float, help="the noise sd, if it is known")
    add("--time-unit", choices=TIME_UNITS, help="of periods and derivatives (default: day)")
    add_table_options(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="a CSV, TSV or xlsx file")
    _add_model_options(parser, required=True)
    add("--each-group", action="store_true", help="also report every group's curve")
    add("--difference", nargs=2, metavar=("A", "B"), help="report arm A less arm B")
    add("--component", help="report only this part: trend, season, or season1 and so on")
    add("--deriv", type=int, default=0, help="report this derivative of the curve")
    add("--level", type=float, default=0.95)
    add("--method", default="hb", help="hb (default), eb, gcv or risk")
    add("--engine", help="exact (default), pymc or stan")
    add("--seed", type=int)
    add("--out", type=Path, help="write x, mean, lower, upper here (default: standard output)")
    add("--plot", type=Path, help="write a picture here")
    add("--save", type=Path, help="write the fit here, for bnpzoo.load")


def add_export_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="a saved fit, an example's name, or with --x and --y a table")
    add("folder", type=Path, nargs="?", help="write the programs here")
    add("--out", type=Path, metavar="FOLDER", help="the same, as an option")
    add("--overwrite", action="store_true", help="replace files that differ")
    _add_model_options(parser, required=False)
