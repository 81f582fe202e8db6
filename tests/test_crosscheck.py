"""The cross-check's false alarms and power, on exact draws made to look like a Markov chain."""

import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats
from zoo import sequence_data

import bnpzoo as bz
from bnpzoo import hyperpriors, priors
from bnpzoo.studies.crosscheck import Reference

SHAPE = (4, 1000)


class Chains:
    """Sets of 4,000 draws from a pool of exact ones, each a Metropolis-like walk that often stays."""

    def __init__(self, alpha_prior=None, pool=60_000):
        prior = priors.Sobolev(alpha_prior, scale=1.0)
        self.fit = bz.fit(
            bz.WhiteNoise(sequence_data(100, 30), 100, prior), "hb", draws=pool, chains=1, seed=5
        )
        self.pool = self.fit.idata.posterior
        self.pool = (
            getattr(self.pool, "dataset", self.pool).isel(chain=0).drop_vars(["chain", "draw"])
        )

    def draw(self, rng, stay=0.5):
        fresh = rng.integers(self.pool.sizes["draw"], size=SHAPE)
        last_move = np.maximum.accumulate(np.arange(SHAPE[1]) * (rng.random(SHAPE) > stay), axis=1)
        picks = np.take_along_axis(fresh, last_move, axis=1)
        return self.pool.isel(draw=xr.DataArray(picks, dims=("chain", "draw")))


def widened(draws, factor):
    mean = draws.mean(("chain", "draw"))
    return draws.assign(
        {name: mean[name] + factor * (draws[name] - mean[name]) for name in ("coef", "f")}
    )


def rates(sets):
    """The share of `sets` flagged, for right draws and for each planted fault."""
    right, rng = Chains(), np.random.default_rng(0)
    no_jacobian = Chains(hyperpriors.Gamma(1, 1))  # dropping it divides the Gamma(2, 1) by alpha
    reference = Reference.exact(right.fit)
    makers = {
        "right": lambda: right.draw(rng),
        "sd +10%": lambda: widened(right.draw(rng), 1.1),
        "sd -10%": lambda: widened(right.draw(rng), 0.9),
        "alpha +0.25": lambda: right.draw(rng).pipe(lambda d: d.assign(alpha=d["alpha"] + 0.25)),
        "no Jacobian": lambda: no_jacobian.draw(rng),
    }
    return {
        name: np.mean(
            [reference.check(make()).verdict == "wrong" for _ in range(sets[name != "right"])]
        )
        for name, make in makers.items()
    }


def test_false_alarms_are_rare_and_planted_faults_are_found():
    found = rates((200, 25))
    assert found.pop("right") <= 0.02
    assert min(found.values()) >= 0.95, found


@pytest.mark.ecosystem
def test_a_slow_chain_is_not_called_wrong():
    chains, rng = Chains(pool=4000), np.random.default_rng(0)
    walk = signal.lfilter([1], [1, -0.995], rng.standard_normal(SHAPE))
    picks = np.argsort(chains.pool["alpha"].values)[stats.rankdata(walk).astype(int) - 1]
    slow = chains.pool.isel(draw=xr.DataArray(picks.reshape(SHAPE), dims=("chain", "draw")))
    report = bz.crosscheck(chains.fit, slow.assign(alpha=slow["alpha"] + 0.25))
    assert report.verdict == "too few effective draws to say" and not report.passed
    assert "TOO FEW" in str(report) and "alpha" in str(report)
    assert len(report.plot().collections) == 4
