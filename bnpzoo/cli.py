"""The `bnpzoo` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import bnpzoo as bz

from ._common import resource
from .families import FAMILIES
from .files import atomic
from .inputs import TIME_UNITS, check_level
from .studies.commands import add_commands

_NUMBERS = ("weights", "exposure", "trials")
_LABELS = ("group", "by")
_OPTIONS = ("sigma", "period", "noise_model", "family", "time_unit", "method", "engine", "seed")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def _axes() -> Any:
    from matplotlib.figure import Figure  # not pyplot, so no window is ever needed

    return Figure(figsize=(8, 4.5), dpi=150, layout="constrained").subplots()


def _outputs(stack: ExitStack, source: Path | None, **paths: Path | None) -> dict[str, Path]:
    """Scratch files that become the outputs only if the whole command succeeds."""
    named = {name: path for name, path in paths.items() if path}
    taken = [path.resolve() for path in (source, *named.values()) if path]
    if len(set(taken)) < len(taken):
        raise ValueError("the input and each output must be different files")
    if "plot" in named and named["plot"].suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        raise ValueError("--plot must end in .png, .pdf, .svg or .jpg")
    return {name: stack.enter_context(atomic(path)) for name, path in named.items()}


def _views(fit: bz.Fit, args: argparse.Namespace) -> dict[str, Any]:
    """The curves to report, by name."""
    if args.difference:
        first, second = (fit.curve(by=name) for name in args.difference)
        return {"": first - second}
    model: Any = fit.model
    views = {str(name): fit.curve(by=name) for name in model.arm_names} if args.by else {}
    views = views or {"population" * args.each_group: fit.curve(component=args.component)}
    for arm, group in model.units[0] if args.each_group else ():
        by = model.arm_names[arm] if args.by else None
        view = fit.curve(group=model.group_names[group], by=by)
        views[view.name + " " * (view.name in views)] = view
    return views


def _smooth(args: argparse.Namespace) -> int:
    import pandas as pd

    from . import tables

    check_level(args.level)
    for option, needs in ("difference", "by"), ("each_group", "group"), ("component", "period"):
        if getattr(args, option) and not getattr(args, needs):
            raise ValueError(f"--{option.replace('_', '-')} needs --{needs}")
    with ExitStack() as stack:
        files = _outputs(stack, args.file, out=args.out, plot=args.plot, save=args.save)
        named = {
            key: name for key in ("x", "y", *_NUMBERS, *_LABELS) if (name := getattr(args, key))
        }
        table = tables.Table.read(
            args.file, [*named.values()], decimal=args.decimal, date_format=args.date_format
        )
        readers = {"x": table.numbers_or_dates} | dict.fromkeys(_LABELS, table.labels)
        columns = {key: readers.get(key, table.numbers)(name) for key, name in named.items()}
        options = {key: getattr(args, key) for key in _OPTIONS}
        with redirect_stdout(sys.stderr):  # samplers draw their progress there
            fit = bz.smooth(**columns, **options)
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
        print(report, file=sys.stdout if args.out else sys.stderr)
        if args.plot:
            shown = fit if args.by and not args.difference else next(iter(views.values()))
            shown.plot(_axes(), level=args.level, deriv=args.deriv).figure.savefig(files["plot"])
        if args.save:
            fit.save(files["save"])
        frames = [
            band.to_frame().assign(**{"curve": name} if name else {})
            for name, band in bands.items()
        ]
        tables.write(pd.concat(frames), files.get("out", sys.stdout))
    return 0


def _demo(args: argparse.Namespace) -> int:
    import pandas as pd

    nile = pd.read_csv(resource("data", "examples/data") / "nile.csv")
    fit = bz.smooth(nile["year"], nile["volume"])
    print(f"The Nile's yearly flow at Aswan (Cobb, 1978)\n\n{fit.summary()}\n")
    args.out.mkdir(parents=True, exist_ok=True)
    fit.plot(_axes()).figure.savefig(args.out / "nile.png")
    print(
        f"Wrote {args.out / 'nile.png'}. Now the same model by MCMC on {args.engine}.\n", flush=True
    )
    report = bz.crosscheck(bz.fit(fit.model, engine=args.engine, seed=args.seed))
    report.plot(_axes()).figure.savefig(args.out / "crosscheck.png")
    print(f"{report}\n\nWrote {args.out / 'crosscheck.png'}.")
    return 0 if report.passed else 1


def _install_stan(_: argparse.Namespace) -> int:
    from .engines import toolchain

    print(f"CmdStan is at {toolchain.install().cmdstan}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bnpzoo", description=bz.__doc__)
    parser.add_argument("--version", action="version", version=bz.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, summary: str) -> Any:
        own = commands.add_parser(name, help=summary, description=summary)
        own.set_defaults(run=run)
        return own.add_argument

    add = command("smooth", _smooth, "fit a curve, with a band, to two columns of a table")
    add("file", type=Path, help="a CSV, TSV or xlsx file")
    add("--x", required=True, metavar="COL", help="numbers or dates")
    add("--y", required=True, metavar="COL")
    add("--weights", metavar="COL", help="relative precision of each row")
    add("--group", metavar="COL", help="units, such as subjects, whose curves are pooled")
    add("--by", metavar="COL", help="arms, each with its own population curve")
    add("--each-group", action="store_true", help="also report every group's curve")
    add("--difference", nargs=2, metavar=("A", "B"), help="report arm A less arm B")
    add("--period", type=float, help="add a season of this period")
    add("--component", choices=["trend", "season"], help="report only this part")
    add("--noise-model", choices=["iid", "heteroscedastic", "ar1"], help="default: as the data say")
    add("--family", choices=FAMILIES, default="gaussian")
    add("--exposure", metavar="COL", help="for --family poisson")
    add("--trials", metavar="COL", help="for --family binomial")
    add("--sigma", type=float, help="the noise sd, if it is known")
    add("--deriv", type=int, default=0, help="report this derivative of the curve")
    add("--level", type=float, default=0.95)
    add("--method", default="hb", help="hb (default), eb, gcv or risk")
    add("--engine", help="exact (default), pymc or stan")
    add("--seed", type=int)
    add(
        "--time-unit",
        choices=TIME_UNITS,
        help="for periods and derivatives when x holds dates (default: day)",
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help="if the file leaves it in doubt")
    add("--date-format", help="such as %%d/%%m/%%Y, if the file leaves it in doubt")
    add("--out", type=Path, help="write x, mean, lower, upper here (default: standard output)")
    add("--plot", type=Path, help="write a picture here")
    add("--save", type=Path, help="write the fit here, for bnpzoo.load")

    add = command("demo", _demo, "smooth the Nile's flow, and check MCMC against the closed form")
    add("--engine", choices=["pymc", "stan"], default="pymc")
    add("--seed", type=int, default=1)
    add("--out", type=Path, default=Path("demo-output"), help="folder for the pictures")

    add_commands(command, _outputs)
    command("install-stan", _install_stan, "fetch CmdStan from conda-forge, unless there is one")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings(
            action="ignore", category=bz.SamplingWarning
        ):  # in the summary
            return args.run(args)
    except BrokenPipeError:
        return 141
    except (ValueError, OSError, ArithmeticError, ModuleNotFoundError, RuntimeError) as error:
        print("bnpzoo: " + " ".join(str(error).split()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bnpzoo: interrupted", file=sys.stderr)
        return 130
