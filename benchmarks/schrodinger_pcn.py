"""NUTS against preconditioned Crank-Nicolson (pCN) on one posterior, in least ESS per CPU second.

pCN gets every favour: it is compiled, shares PyMC's PDE solver, starts from posterior draws, and
is not charged for tuning. NUTS is charged for all of `fit`, warm-up included, but not compiling.
Plain pCN has one step size. The weighted kind has one for each coefficient, from the posterior.
"""

import math
import warnings

import numpy as np
from numba import njit
from schrodinger import QUIET, bump, cpu, least_ess, problem
from scipy import special

import bnpzoo as bz
from bnpzoo import priors
from bnpzoo.programs.schrodinger_density import forward

SECONDS = 10  # for each kind of pCN
KEPT = 2000


@njit
def chain(z, beta, thin, rng, width, sigma, basis, band, source, obs, seen):
    """The prior makes z standard normal, where coef = width erf(z / sqrt 2)."""
    kept, accepted, current = np.empty((KEPT, len(z))), 0, np.inf
    keep, trial, coef, own = np.sqrt(1 - beta**2), z.copy(), z.copy(), z.copy()
    for step in range(KEPT * thin):
        for i in range(len(z)):
            trial[i] = keep[i] * z[i] + beta[i] * rng.standard_normal()
            coef[i] = width[i] * math.erf(trial[i] / math.sqrt(2))
        residual = seen * (obs - forward(np.exp(basis @ coef), band, source)[0]) / sigma
        energy = residual @ residual / 2
        if np.log(rng.random()) < current - energy:
            z[:], own[:], current, accepted = trial, coef, energy, accepted + 1
        if step % thin == 0:
            kept[step // thin] = own
    return kept, accepted / (KEPT * thin)


def pcn(solver, draws, weighted):
    theta = {h.name: h.value for h in solver.hypers}
    width, rng = np.exp(solver.log_width(np, theta)), np.random.default_rng(0)
    z = np.sqrt(2) * special.erfinv(draws / width)
    shape = np.diag(np.linalg.inv(np.cov(z.T))) ** -0.5 if weighted else np.ones(len(width))

    def run(start, step, thin):
        beta = (step * shape).clip(max=1)
        return chain(z[start].copy(), beta, thin, rng, width, theta["sigma"], *solver.arrays())

    low, high = 1e-6, 3.0
    for _ in range(12):  # a quarter accepted is the optimum for a random walk
        step = np.sqrt(low * high)
        low, high = (step, high) if run(0, step, 1)[1] > 0.25 else (low, step)
    began = cpu()
    run(0, step, 5)
    thin, began = max(1, int(SECONDS / 4 * 5 / max(cpu() - began, 0.01))), cpu()
    kept, accepted = zip(*(run(start, step, thin) for start in rng.choice(len(z), 4)))
    seconds = cpu() - began
    return (
        least_ess(np.array(kept)),
        seconds,
        f"{4 * KEPT * thin:,} steps, {np.mean(accepted):.0%} accepted",
    )


def compare(shape, n, engine):
    options = {"shape": shape, "prior": priors.UniformWavelet(1.0, 1.5, levels=3 + (shape == 63))}
    bz.fit(problem(bump, 3, n, **options), "hb", engine, 100, 1, 0, tune=100, **QUIET)  # compile
    model, began = problem(bump, 3, n, **options), cpu()
    coef = bz.fit(model, engine=engine, seed=1, **QUIET).idata.posterior["coef"].values
    seconds, ess = cpu() - began, least_ess(coef)
    print(*model.describe(), f"n {n:.0e}")
    print(
        f"  NUTS in {engine}: least ESS {ess:.0f} in {seconds:.1f} s, {ess / seconds:.3g} a second"
    )
    for weighted in False, True:
        own, taken, detail = pcn(model.solver, coef.reshape(-1, coef.shape[2]), weighted)
        print(
            f"  {'weighted' if weighted else 'plain'} pCN: least ESS {own:.0f} in {taken:.1f} s "
            f"({detail}), {own / taken:.3g} a second; "
            f"NUTS is {ess / seconds * taken / own:.3g} times that"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bz.SamplingWarning)  # from the short runs that only compile
    compare(63, 1e7, "stan")
    compare((31, 31), 1e7, "pymc")
