"""Fit a grouped model, export it, check the export, and edit it: run.py [pymc|stan] [FOLDER]."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np

import bnpzoo as bz

EFFECT = 0.5  # of the dose

# Add a slope for the dose, and make the noise Student's t. By hand, these are the lines to change.
EDITS = {
    "model.py": {
        'pm.Normal("y", mu, sigma,': 'effect = pm.Normal("effect", 0, 2)\n'
        '    pm.StudentT("y", nu=4, mu=mu + effect * d.dose, sigma=sigma,',
    },
    "model.stan": {
        "vector[N] y;": "vector[N] y, dose;",
        "\nparameters {": "\nparameters {\n  real effect;",
        "vector[N] mu = ": "vector[N] mu = effect * dose + ",
        "  y ~ normal(mu, sigma);": "  effect ~ normal(0, 2);\n  y ~ student_t(4, mu, sigma);",
        "normal_rng(": "student_t_rng(4, ",
        "normal_lpdf(y[i] | ": "student_t_lpdf(y[i] | 4, ",
    },
}


def truth(t):
    return 2 + np.exp(-20 * (t - 0.4) ** 2)


def simulate(seed, groups=12, points=8):
    rng = np.random.default_rng(seed)
    t, group = rng.random(groups * points), np.repeat(np.arange(groups), points)
    own = rng.normal(0, 0.3, groups)[group] + rng.normal(0, 0.1, groups)[group] * np.cos(np.pi * t)
    dose = rng.normal(size=len(t))
    y = truth(t) + own + EFFECT * dose + 0.2 * rng.standard_t(4, len(t))
    return {"t": t, "group": group, "dose": dose, "y": y}


def edit(folder, dose):
    for name, changes in EDITS.items():
        text = (folder / name).read_text()
        for old, new in changes.items():
            text = text.replace(old, new)
        (folder / name).write_text(text)
    data = json.loads((folder / "data.json").read_text())
    (folder / "data.json").write_text(json.dumps(data | {"dose": dose.tolist()}))


def sample_pymc(folder, chains=4, draws=1000):
    import pymc as pm

    model = runpy.run_path(str(folder / "model.py"))["model"]
    options = {"tune": draws, "chains": chains, "target_accept": 0.95, "random_seed": 1}
    return pm.sample(draws, model=model, **options)


def sample_stan(folder, chains=4, draws=1000):
    import arviz as az
    from cmdstanpy import CmdStanModel

    # With a CmdStan of your own, CmdStanModel(stan_file=folder / "model.stan") does the same.
    program = CmdStanModel(exe_file=bz.build_stan((folder / "model.stan").read_text()))
    options = {"iter_warmup": draws, "iter_sampling": draws, "adapt_delta": 0.95, "seed": 1}
    return az.from_cmdstanpy(program.sample(str(folder / "data.json"), chains=chains, **options))


def grouped(data):
    terms = [bz.terms.Smooth("t", bz.priors.IntegratedBM()), bz.terms.GroupCurves("t", "group")]
    return bz.Regression("y", terms, data)


if __name__ == "__main__":
    engine, folder = [*sys.argv[1:], *["pymc", "template-output"][len(sys.argv) - 1 :]]
    sample, data = {"pymc": sample_pymc, "stan": sample_stan}[engine], simulate(seed=0)

    fit = bz.fit(grouped(data))
    exported = fit.model.export(Path(folder, "exported"))
    print(bz.crosscheck(fit, sample(exported)))

    edited = fit.model.export(Path(folder, "edited"), overwrite=True)
    edit(edited, data["dose"])
    idata = sample(edited)

    effect, band = (
        idata.posterior["effect"],
        bz.credible_band(idata, var_name="f", x=fit.model.grid),
    )
    print(f"The dose's effect is {effect.mean():.2f} +- {effect.std():.2f}; truly {EFFECT}.")
    print(band, "holds the truth:", band.contains(truth))
    band.plot(truth=truth, data=(data["t"], data["y"])).figure.savefig("template.png")
