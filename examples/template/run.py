"""Sample the template on either engine, and turn the draws into a band: run.py [pymc|stan]."""

import sys
from pathlib import Path

import numpy as np

import bnpzoo as bz

GRID = np.linspace(0, 1, 100)


def simulate(seed, groups=12, points=8):
    rng = np.random.default_rng(seed)
    t, group = rng.random(groups * points), np.repeat(np.arange(groups), points)
    own = rng.normal(0, 0.3, groups)[group] + rng.normal(0, 0.1, groups)[group] * np.cos(np.pi * t)
    return t, group, truth(t) + own + rng.normal(0, 0.3, len(t))


def truth(t):
    return 2 + np.exp(-20 * (t - 0.4) ** 2)


def prepare(t, group, y, K=12, J=4):
    """The data that both programs take. t lies in [0, 1], and groups count from 0."""
    basis, grid_basis = (np.cos(np.pi * np.outer(u, np.arange(K))) for u in (t, GRID))
    sizes = {"N": len(y), "G": group.max() + 1, "K": K, "J": J, "M": len(GRID)}
    rows = {"basis": basis, "grid_basis": grid_basis, "group": group + 1, "y": y}
    return sizes | rows | {"level": y.mean(), "spread": y.std()}


def sample_pymc(data, **options):
    import pymc as pm
    from grouped_pymc import build

    return pm.sample(model=build(**data), target_accept=0.95, random_seed=1, **options)


def sample_stan(data, **options):
    import arviz as az
    from cmdstanpy import CmdStanModel

    # With a CmdStan of your own, CmdStanModel(stan_file="grouped.stan") does the same.
    program = CmdStanModel(
        exe_file=bz.build_stan((Path(__file__).parent / "grouped.stan").read_text())
    )
    return az.from_cmdstanpy(program.sample(data, adapt_delta=0.95, seed=1, **options))


if __name__ == "__main__":
    t, group, y = simulate(seed=0)
    sample = {"pymc": sample_pymc, "stan": sample_stan}[sys.argv[1] if sys.argv[1:] else "pymc"]
    idata = sample(prepare(t, group, y))
    band = bz.credible_band(idata, var_name="f", x=GRID)
    print(band, "holds the truth:", band.contains(truth))
    band.plot(truth=truth, data=(t, y)).figure.savefig("template.png")
