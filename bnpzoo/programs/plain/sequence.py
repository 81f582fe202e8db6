"""The sequence model's plain program."""

import numpy as np

from ..._common import Array
from ...hyperpriors import Hyper
from ...solvers.sequence import Sequence
from .program import Plain, check_size, hold, mode
from .script import Script

UNSEEN = 256  # coefficients beyond the observed ones, which widen the band


def sequence(
    solver: Sequence, hypers: tuple[Hyper, ...], grid: Array, labels: dict[str, list]
) -> Plain:
    seen, level = len(solver.obs), solver.flat
    count = min(solver.resolution, seen + UNSEEN)
    check_size(count * len(grid))
    theta = mode(solver, hypers)
    hypers, gaps = hold(hypers, theta, set())
    start, stop = solver.interval
    Phi = solver.basis.leading((grid - start) / (stop - start), count, solver.resolution, 0).T
    precision = np.pad(solver.n * (solver.kappa / theta["sigma"]) ** 2, (0, count - seen))

    script = Script("The first N coefficients of a curve, each scaled by kappa and seen in noise.")
    script.size("N", "row", range(1, seen + 1))
    script.size("K", "index", range(1 + level, count + 1))
    script.grid(labels)
    for h in hypers:
        script.hyper(h.name, h)
    index = {"index": np.arange(1.0 + level, count + 1)}
    sd = script.call((solver.prior.formula, index), "", "K", [h.name for h in hypers[:-1]])
    law = f"normal(0, {sd[1]})" if solver.normal else f"student_t(df, 0, {sd[1]})"
    script.equations += [f"coef ~ {law}", "obs  ~ normal(kappa coef, sigma / sqrt(n))"]
    script.equations += ["f    = y_offset + Phi coef, on a grid of x"]
    if solver.normal:
        script.coefficients("coef", sd, precision[level:], {"K": "index"})
    else:
        script.given("df", vars(solver)["df"])
        script.given("precision", precision[level:], "vector[K]")
        script.functions["unit"] = None
        script.pymc += [
            f"sd = {sd[0]}",
            "spread = pm.math.sqrt(1 + d.precision * sd**2)  # units that sample well",
            'z = pm.StudentT("coef_z", nu=d.df, sigma=spread, dims="index")',
            'coef = pm.Deterministic("coef", sd * z / spread, dims="index")',
        ]
        script.stan["parameters"].append(f"vector<multiplier=unit({sd[1]}, precision)>[K] coef;")
        script.stan["model"].append(f"coef ~ {law};")
    pymc = stan = "coef"
    if level:
        script.equations.append("beta, the curve's level, comes before coef, and has a wide prior")
        script.size("P", "covariate", ["level"])
        script.given("beta_sd", [solver.level_variance**0.5], "vector[P]")
        script.coefficients("beta", ("d.beta_sd", "beta_sd"), precision[:1], {"P": "covariate"})
        pymc, stan = "pm.math.concatenate([beta, coef])", "append_row(beta, coef)"
    script.given("n", float(solver.n))
    script.given("y_offset", solver.offset)
    script.given("kappa", solver.kappa, "vector[N]")
    script.given("obs", solver.obs, "vector[N]")
    script.given("Phi", Phi, "matrix[M, P + K]" if level else "matrix[M, K]")
    script.pymc.append(f"mu = d.kappa * {pymc}[: d.N]")
    script.pymc.append('pm.Normal("obs", mu, sigma / np.sqrt(d.n), observed=d.obs, dims="row")')
    script.stan["transformed parameters"].append(f"vector[N] mu = kappa .* {stan}[:N];")
    script.stan["model"].append("obs ~ normal(mu, sigma / sqrt(n));")
    script.observed("obs", "normal", "mu{i}, sigma / sqrt(n)")
    if solver.residual_dof and hypers[-1].free:
        script.equations.append(
            "residual_ss is sigma^2 times a chi-square: the noise that is left over"
        )
        script.given("residual_ss", solver.residual_ss)
        script.given("dof", float(solver.residual_dof))
        script.pymc.append(
            'pm.Gamma("residual_ss", d.dof / 2, 0.5 / sigma**2, observed=d.residual_ss)'
        )
        script.stan["model"].append("residual_ss ~ gamma(dof / 2, 0.5 / square(sigma));")
    script.curve(["d.y_offset", f"d.Phi @ {pymc}"], ["y_offset", f"Phi * {stan}"])
    kept = ("beta", "coef") if level else ("coef",)
    return Plain(
        hypers,
        "plain",
        script,
        kept,
        lambda draws, _: {"coef": np.hstack([draws[name] for name in kept])[:, :seen]},
        gaps=gaps,
    )
