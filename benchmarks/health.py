"""Do the samplers mix under default settings? python benchmarks/health.py [ENGINE] [PART OF A NAME]"""

import sys

import bnpzoo as bz
from bnpzoo import operators, priors, problems

heat = operators.Heat(1.0)
MODELS = {
    **{
        f"white noise, precision {n:.0e}": problems.standard.simulate(n, 0, 1000, priors.Sobolev())
        for n in (1e2, 1e5, 1e8)
    },
    "heat at time 1": problems.SequenceProblem("heat", problems.heat.formula, heat).simulate(
        1e12, 0, 2000
    ),
    **{f"cubic spline, {n} points": problems.wahba2.simulate(n, 0) for n in (30, 300, 2000)},
    **{
        f"default smoother, {n} points": bz.smooth(*problems.wahba2.data(n, 0)).model
        for n in (30, 2000)
    },
}

if __name__ == "__main__":
    engines = [word for word in sys.argv[1:] if word in ("pymc", "stan")] or ["pymc", "stan"]
    wanted = [word for word in sys.argv[1:] if word not in engines] or [""]
    print("model | engine | R-hat | divergences | least ESS | cross-check")
    for name, model in MODELS.items():
        for engine in engines * any(word in name for word in wanted):
            fit = bz.fit(model, engine=engine, seed=1, progress=False, cores=1)
            found, verdict = fit.diagnostics, bz.crosscheck(fit).verdict
            least = min(found["ess_bulk"], found["ess_tail"])
            print(
                f"{name} | {engine} | {found['r_hat']:.4f} | {found['divergences']} | {least:.0f} | {verdict}",
                flush=True,
            )
