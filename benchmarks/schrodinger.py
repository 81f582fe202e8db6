"""The Schrödinger model's measured figures: python benchmarks/schrodinger.py STUDY [runs].

Data come from a grid four times finer than the fit's. Times are CPU seconds on one core,
CmdStan's included. schrodinger_pcn.py holds the comparison with preconditioned Crank-Nicolson.
"""

import os
import sys
import warnings

import numpy as np
from scipy import special, stats

import bnpzoo as bz
from bnpzoo import _arviz, priors
from bnpzoo.studies.crosscheck import Reference
from bnpzoo.studies.schrodinger_reference import weighted_points

QUIET = {"cores": 1, "progress": False}


def bump(x):
    if x.ndim == 1:
        return 1 + 1.5 * np.exp(-40 * (x - 0.35) ** 2) + x / 2
    return 1 + 1.5 * np.exp(-20 * ((x - [0.35, 0.6]) ** 2).sum(axis=1)) + x[:, 0] / 2


def wave(x):
    return 1 + np.sin(2 * np.pi * x) / 2


def psi(x):
    return np.sin(np.pi * x) ** 4


def problem(f, size, n, shape=63, seed=0, known=True, **options):
    sigma = np.sqrt(np.prod(shape) / n)
    obs = bz.Schrodinger.simulate(lambda x: size * f(x), shape, sigma, seed=seed)
    return bz.Schrodinger(obs, sigma if known else None, **options)


def cpu():
    return sum(os.times()[:4])


def least_ess(values):
    """Over every series of a (chain, draw, series) array, in the bulk and in the tails."""
    return min(_arviz.ess(values, method).min() for method in ("bulk", "tail"))


def sampled(model, engine, **options):
    """A default fit, and a line of diagnostics over every coefficient and hyperparameter."""
    began = cpu()
    fit = bz.fit(model, engine=engine, **{"seed": 1} | QUIET | options)
    seconds, posterior = cpu() - began, fit.idata.posterior
    values = np.dstack([posterior[name] for name in posterior.data_vars if name != "f"])
    return fit, (
        f"{engine}: {seconds:.0f} s, R-hat {_arviz._apply('rhat', values).max():.4f}, least ESS "
        f"{least_ess(values):.0f}, {fit.diagnostics['divergences']} divergences"
    )


def agreement():
    """PyMC against Stan under default settings, with sigma learned."""
    for shape in 63, (7, 7):
        model = problem(bump, 3, 1e7, shape, known=False)
        print(*model.describe())
        (pymc, one), (stan, other) = sampled(model, "pymc"), sampled(model, "stan")
        report = Reference.from_draws(pymc, stan.idata, "Stan").check(pymc.idata)
        print(one, other, *str(report).split("\n")[:2], sep="\n")


def square():
    """A default fit on 31 x 31 nodes, with sigma learned."""
    model = problem(bump, 3, 1e7, (31, 31), known=False)
    print(*model.describe(), sampled(model, "pymc")[1], sep="\n")


def recovery():
    """Default fits of small and large potentials, and the fast engines' distance from them."""
    for size, n in (0.5, 1e6), (0.5, 1e8), (3, 1e6), (3, 1e8), (50, 1e6), (50, 1e8):
        model = problem(bump, size, n)
        (fit, line), truth = sampled(model, "stan"), size * bump(model.points)
        error, inner = fit.mean() / truth - 1, np.abs(model.points - 0.5) < 0.4
        print(
            f"size {size}, n {n:.0e}: {line}; relative rms error {np.sqrt(np.mean(error**2)):.3f}, "
            f"on [0.1, 0.9] {np.sqrt(np.mean(error[inner] ** 2)):.3f}; band holds the truth: "
            f"{bz.credible_band(fit).contains(lambda x, size=size: size * bump(x))}"
        )
        for engine in "laplace", "linearized":
            began = cpu()
            try:
                fast = bz.fit(problem(bump, size, n), engine=engine)
                gap, ratio = np.abs(fast.mean() - fit.mean()) / fit.sd(), fast.sd() / fit.sd()
            except ValueError as refusal:
                print(f"  {engine}: {refusal}")
                continue
            print(
                f"  {engine}: {cpu() - began:.1f} s, mean within {gap.max():.2f} sd, "
                f"sd ratio {ratio.min():.2f} to {ratio.max():.2f}"
            )


def stability(runs=10):
    """How often default fits diverge, over truths, sizes and noise levels drawn at random."""
    rng = np.random.default_rng(0)
    for method, prior in (
        ("hb", priors.UniformWavelet()),
        ("eb", priors.UniformWavelet()),
        ("hb", priors.GaussianWavelet()),
    ):
        found = []
        for seed in range(runs):
            size, n = 0.5 * 100 ** rng.random(), 10 ** rng.uniform(6, 8)
            model = problem((bump, wave)[seed % 2], size, n, seed=seed, known=False, prior=prior)
            found.append(bz.fit(model, method, "stan", seed=seed, **QUIET).diagnostics)
        print(
            f"{method}, {prior.title}: divergences {[d['divergences'] for d in found]}, "
            f"largest R-hat {max(d['r_hat'] for d in found):.4f}"
        )


def brute_force(model, scale, points=2**14):
    held = model.solver.with_fixed(model.hypers({"scale": scale}))
    constant = held.size * np.log(2 if model.prior.bounded else np.sqrt(2 * np.pi))
    return special.logsumexp(weighted_points(held, points)[2]) - np.log(points) - constant


def evidence():
    """The approximate log marginal likelihood against brute force, with four coefficients."""
    scales = np.geomspace(0.1, 3, 25)
    for kind in priors.UniformWavelet, priors.GaussianWavelet:
        for n in 1e5, 1e6, 1e8:
            model = problem(wave, 3, n, prior=kind(alpha=1.0, levels=2))
            theta = {"alpha": np.ones(25), "scale": scales, "sigma": np.full(25, model.sigma)}
            fast = -model.solver.evidence(theta)[0] / 2
            best = bz.fit(model, "eb", "laplace").hyper["scale"]
            brute = np.array([brute_force(model, scale) for scale in scales])
            near, at_best = brute > brute.max() - 5, brute_force(model, best)
            print(
                f"{kind.__name__}, n {n:.0e}: largest error {np.abs(fast - brute)[near].max():.3f} "
                f"within 5 of the peak; EB scale {best:.3f} "
                f"loses {max(brute.max() - at_best, 0):.3f}"
            )


def calibration(runs=100):
    """Simulation-based calibration in Stan: ranks of prior draws among 99 posterior draws."""
    rng, sigma, ranks, divergent = np.random.default_rng(0), 0.005, [], 0
    # Narrower than the default, whose draws can hide u altogether; and free of the data.
    hyper = bz.hyperpriors.Gamma(4, 6), bz.hyperpriors.InverseGamma(6, 4)
    noise = bz.hyperpriors.LogNormal(np.log(sigma), 0.3)
    prior = priors.UniformWavelet(*hyper, levels=3, mean_width=2.0)
    blank = problem(bump, 1, 1e6, 31, prior=prior)
    solver, weights = blank.solver, psi(blank.grid)
    laws = dict(zip(("alpha", "scale", "sigma"), (*hyper, noise)))
    for seed in range(runs):
        theta = {name: law.quantile(rng.random()) for name, law in laws.items()}
        coef = np.exp(solver.log_width(np, theta)) * rng.uniform(-1, 1, solver.size)
        obs = solver.solutions(coef[None])[0] + theta["sigma"] * rng.standard_normal(31)
        model = bz.Schrodinger(obs, noise, prior=prior)
        fit = bz.fit(model, "hb", "stan", 990, 1, seed, tune=500, **QUIET)
        divergent += fit.diagnostics["divergences"] > 0
        kept = {name: fit.idata.posterior[name].values[0, ::10] for name in (*theta, "coef")}
        coefs = np.vstack([coef, kept["coef"]])
        table = np.column_stack(
            [
                *(np.r_[value, kept[name]] for name, value in theta.items()),
                coefs,
                np.exp(coefs @ solver.basis.T) @ weights[1:-1],
                model.solver.squares(coefs),
            ]
        )
        ranks.append((table[1:] < table[0]).sum(axis=0))
    names = [*theta, *(f"coef[{k + 1}]" for k in range(solver.size)), "functional", "misfit"]
    p = [stats.chisquare(np.bincount(r // 10, minlength=10)).pvalue for r in np.transpose(ranks)]
    print(", ".join(f"{name} {value:.3f}" for name, value in zip(names, p)))
    verdict = "passed" if min(p) > 0.05 / len(p) else "FAILED"
    print(f"{runs} runs, {divergent} with divergences; least p {min(p):.3f}: {verdict}")


def functional(runs=150):
    """The posterior sd of the integral of sin(pi x)^4 f over the efficient sd, and coverage."""
    x = (np.arange(10_000) + 0.5) / 10_000
    truth = np.mean(psi(x) * 3 * bump(x))
    for n in 1e6, 1e7, 1e8:
        found = []
        for seed in range(runs):
            model = problem(bump, 3, n, seed=seed + int(n))
            fit = bz.fit(model, "hb", "stan", 1000, 1, seed, tune=400, **QUIET)
            interval = bz.functional_interval(fit, psi)
            found.append((interval.sd / interval.efficient_sd, interval.contains(truth)))
        ratio, covered = np.transpose(found)
        print(
            f"n {n:.0e}: sd ratio {ratio.mean():.3f} (sd over runs {ratio.std():.3f}), "
            f"covered {covered.sum():.0f} of {runs}"
        )


def limits():
    """The sd ratio for other truths, where the normal limit may be further off."""
    for f, size in (wave, 0.5), (wave, 3), (np.ones_like, 2), (bump, 10), (bump, 50):
        fits = (bz.fit(problem(f, size, n), "hb", "stan", seed=0, **QUIET) for n in (1e6, 1e8))
        found = (bz.functional_interval(fit, psi) for fit in fits)
        print(size, f.__name__, *(f"{i.sd / i.efficient_sd:.2f}" for i in found))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bz.SamplingWarning)  # each study reports its own diagnostics
    studies = agreement, square, recovery, stability, evidence, calibration, functional, limits
    named = {study.__name__: study for study in studies}
    if len(sys.argv) < 2 or sys.argv[1] not in named:
        sys.exit(f"name a study: {', '.join(named)}")
    named[sys.argv[1]](*map(int, sys.argv[2:]))
