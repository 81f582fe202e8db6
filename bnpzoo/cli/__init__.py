"""The `bnpzoo` command."""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import bnpzoo as bz

from .._common import resource
from ..data.files import expanded
from ..engines import toolchain
from . import smooth, studies
from .shared import figure


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def _demo(args: argparse.Namespace) -> int:
    import pandas as pd

    nile = pd.read_csv(resource("examples", "examples/data") / "nile.csv")
    fit = bz.smooth(nile["year"], nile["volume"])
    print(f"The Nile's yearly flow at Aswan (Cobb, 1978)\n\n{fit.summary()}\n")
    args.out.mkdir(parents=True, exist_ok=True)
    curve, check = args.out / "nile.png", args.out / "crosscheck.png"
    fit.plot(figure().subplots()).figure.savefig(curve)
    print(f"Wrote {curve}. Now the same model by MCMC on {args.engine}.\n", flush=True)
    report = bz.crosscheck(bz.fit(fit.model, engine=args.engine, seed=args.seed))
    report.plot(figure().subplots()).figure.savefig(check)
    print(f"{report}\n\nWrote {check}.")
    return 0 if report.passed else 1


def _install_stan(_: argparse.Namespace) -> int:
    print(f"CmdStan is at {toolchain.install().cmdstan}")
    return 0


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="bnpzoo", description=bz.__doc__)
    top.add_argument("--version", action="version", version=bz.__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[..., int], summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary)
        own.set_defaults(run=run)
        return own

    smooth.add_options(command("smooth", smooth.run, "fit a curve, with a band, to a table"))
    smooth.add_export_options(command("export", smooth.export, "write PyMC and Stan programs"))
    demo = command("demo", _demo, "smooth the Nile's flow, and check MCMC against the closed form")
    demo.add_argument("--engine", choices=["pymc", "stan"], default="pymc")
    demo.add_argument("--seed", type=int, default=1)
    demo.add_argument("--out", type=expanded, default="demo-output", help="folder for the pictures")
    studies.add_compare_options(
        command("compare", studies.compare, "time samplers, and hold each to the exact posterior")
    )
    studies.add_coverage_options(
        command("coverage", studies.coverage, "measure how often sets hold the truth")
    )
    command("install-stan", _install_stan, "fetch CmdStan from conda-forge, unless there is one")
    return top


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    try:
        # The summary already says what these would.
        with warnings.catch_warnings(action="ignore", category=bz.SamplingWarning):
            return args.run(args)
    except BrokenPipeError:
        return 141
    except (ValueError, OSError, ArithmeticError, ModuleNotFoundError, RuntimeError) as error:
        print("bnpzoo: " + " ".join(str(error).split()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bnpzoo: interrupted", file=sys.stderr)
        return 130
