"""Write the pages that are taken from the source: python docs/build.py"""

import inspect
import re
import textwrap
from pathlib import Path

import numpy as np

import bnpzoo as bz
from bnpzoo import priors, terms
from bnpzoo.planning import support
from bnpzoo.programs import features, grouped, schrodinger, sequence, statespace, sums
from bnpzoo.studies.examples import MODELS

DOCS = Path(__file__).parent
NOTE = "<!-- Written by docs/build.py from the source. -->"
PROGRAMS = {
    "Sequence model": (sequence.SequenceProgram, ["sequence_marginal", "sequence_latent"]),
    "Sieve prior": (sequence.SieveProgram, []),
    "Heavy-tailed prior": (sequence.StudentProgram, []),
    "State-space regression": (
        statespace.StateSpaceProgram,
        ["statespace_marginal", "statespace_latent"],
    ),
    "Sums of Markov terms": (sums.MarkovSumProgram, ["sum_marginal"]),
    "Regression on features": (features.FeatureProgram, ["basis_marginal", "basis_latent"]),
    "Features with one variance": (features.RotatedProgram, ["rotated_marginal"]),
    "Other likelihoods": (features.NonGaussianProgram, []),
    "Grouped curves": (grouped.GroupedProgram, ["grouped_marginal"]),
    "Schrödinger": (schrodinger.SchrodingerProgram, ["schrodinger"]),
}


X, Y = bz.problems.sine.data(40, seed=0)
PLAIN = {  # a file in stan/models: what it is for, and an instance
    "white_noise": ("WhiteNoise", MODELS["white-noise"]),
    "inverse_problem": ("InverseProblem", MODELS["derivative"]),
    "sieve": ("the Sieve prior", MODELS["sieve"]),
    "heavy_tailed": ("the HeavyTailed prior", MODELS["heavy-tailed"]),
    "linear_inverse": ("LinearInverse", MODELS["deblurring"]),
    "spline": ("IntegratedBM, ThinPlate, and SeriesRegression", MODELS["spline"]),
    "local": ("Local, with patches", lambda: bz.smooth(X, Y + 9 * (X > 0.5)).model),
    "adaptive": ("Adaptive", lambda: bz.GPRegression(X, Y, priors.Adaptive())),
    "matern": ("Matern", lambda: bz.GPRegression(X, Y, priors.Matern())),
    "squared_exponential": ("SquaredExponential", MODELS["gp"]),
    "seasonal": ("a trend and a Season", lambda: with_spline(terms.Season(X, 0.3))),
    "differential": (
        "Differential",
        lambda: bz.GPRegression(X, Y, priors.Differential([40, 4, 1])),
    ),
    "surface": ("TensorSpline", lambda: bz.Regression(Y, [terms.Smooth((X, X[::-1] ** 2))])),
    "additive": ("several smooths", MODELS["additive"]),
    "group_levels": ("GroupLevels", lambda: with_spline(terms.GroupLevels(np.arange(40) % 5))),
    "grouped": ("GroupedRegression, or GroupCurves", MODELS["grouped"]),
    "ar1": ("AR(1) noise", MODELS["ar1"]),
    "student_t": ("Student t noise", lambda: bz.GPRegression(X, Y, family="student_t")),
    "poisson": ("Poisson counts", MODELS["poisson"]),
    "binomial": ("binomial counts", lambda: bz.GPRegression(X, 1 * (Y > 0), family="binomial")),
    "schrodinger": ("Schrodinger", MODELS["schrodinger"]),
}


def with_spline(term: terms.Term) -> bz.Regression:
    return bz.Regression(Y, [terms.Smooth(X, priors.IntegratedBM()), term])


def fenced(language: str, code: str) -> str:
    return f"```{language}\n{code.strip()}\n```"


def programs() -> str:
    parts = [
        "# The collapsed programs",
        NOTE,
        "These are fast, and the default; the [plain programs](plain.md) are easier to read. Here are\n"
        "each solver's equations, its PyMC code, and its Stan programs' parameters and model.",
    ]
    for title, (kind, names) in PROGRAMS.items():
        methods = [
            f
            for name, f in vars(kind).items()
            if ("pymc" in name or name == "smoothed") and "conditional" not in name and callable(f)
        ]
        code = "\n".join(textwrap.dedent(inspect.getsource(f)) for f in methods)
        parts += [
            f"## {title}",
            fenced("text", inspect.getmodule(kind.__annotations__["solver"]).__doc__),
            *[fenced("py", code)] * bool(code),
        ]
        for name in names:
            source = (DOCS.parent / "stan" / "collapsed" / f"{name}.stan").read_text()
            blocks = re.search(
                r"^parameters \{.*?^model \{.*?^\}", source, re.DOTALL | re.MULTILINE
            )
            parts += [f"[{name}.stan](../stan/collapsed/{name}.stan)", fenced("stan", blocks[0])]
    return "\n\n".join(parts) + "\n"


def plain() -> dict[str, str]:
    """The files in stan/models, and a page with their PyMC twins."""
    files, parts = {}, ["# The plain programs", NOTE]
    parts += [
        "What [`export`](export.md) writes for each entry of the zoo. `d` holds the data, and\n"
        "[functions.py](../bnpzoo/programs/plain/functions.py) has the functions that these call."
    ]
    for name, (title, make) in PLAIN.items():
        script, path = make().program("plain").script, f"../stan/models/{name}.stan"
        files[path] = f"// For {title}. `model.export(folder)` writes it with its data.\n"
        files[path] += script.stan_code
        parts += [f"## {title[0].upper()}{title[1:]}", fenced("text", "\n".join(script.equations))]
        parts += [fenced("py", script.pymc_model.split("\n\n\n")[-1]), f"[{name}.stan]({path})"]
    return files | {"plain.md": "\n\n".join(parts) + "\n"}


def entry(name: str, thing: object) -> str:
    shown = []
    for p in inspect.signature(thing).parameters.values():
        if p.name != "self" and not p.name.startswith("_") and p.name not in ("gridded",):
            default = getattr(p.default, "title", None) if hasattr(p.default, "hypers") else None
            stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
            shown.append(
                stars + p.name + ("" if p.default is p.empty else f"={default or repr(p.default)}")
            )
    return f"**`{name}({', '.join(shown)})`**\n\n" + inspect.cleandoc(thing.__doc__ or "")


def api() -> str:
    parts = ["# API", NOTE, "## bnpzoo"]
    things = {name: getattr(bz, name) for name in sorted(bz.__all__)}
    parts += [
        entry(name, t)
        for name, t in things.items()
        if callable(t) and t not in (bz.Fit, bz.SamplingWarning)
    ]
    parts += ["## Fit", inspect.cleandoc(bz.Fit.__doc__)]
    methods = (
        "mean",
        "sd",
        "curve",
        "coefficients",
        "plot",
        "plot_likelihood",
        "summary",
        "extend",
        "save",
    )
    parts += [entry(f"Fit.{name}", getattr(bz.Fit, name)) for name in methods]
    parts += [
        entry(f"Model.{name}", getattr(bz.WhiteNoise, name))
        for name in ("to_pymc", "to_stan", "export", "sample_prior")
    ]
    parts += [entry("WhiteNoise.from_grid", bz.WhiteNoise.from_grid)]
    for module in bz.blocks, bz.terms, bz.priors, bz.hyperpriors, bz.bases, bz.operators, bz.theory:
        parts += [f"## {module.__name__}", inspect.cleandoc(module.__doc__)]
        parts += [entry(name, getattr(module, name)) for name in module.__all__ if name != "Term"]
    return "\n\n".join(parts) + "\n"


def pages() -> dict[str, str]:
    engines = re.sub(
        r"\| Model \| Methods .*?\n\n",
        support.markdown() + "\n\n",
        (DOCS / "engines.md").read_text(),
        count=1,
        flags=re.DOTALL,
    )
    regression = re.sub(
        r"(?<=are refused, by name:\n\n).*?\n\n",
        lambda _: support.refusals() + "\n\n",
        (DOCS / "regression.md").read_text(),
        count=1,
        flags=re.DOTALL,
    )
    return plain() | {
        "regression.md": regression,
        "programs.md": programs(),
        "api.md": api(),
        "engines.md": engines,
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text)
