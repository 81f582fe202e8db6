"""The Schrödinger model's plain program. It solves the equation as a dense system."""

import numpy as np

from ..._common import Array
from ...bases.interval_wavelets import wavelets
from ...hyperpriors import Hyper
from ...solvers.schrodinger import Potential
from .program import Plain, check_size
from .script import Script


def schrodinger(
    solver: Potential, hypers: tuple[Hyper, ...], grid: Array, labels: dict[str, list]
) -> Plain:
    mesh, prior, nodes = solver.grid, solver.prior, len(solver.basis)
    check_size(nodes * (nodes + solver.size))
    script = Script("A potential f, from noisy values of the solution u of a Schrodinger equation.")
    script.equations += [
        "coef ~ uniform(-width, width)" if prior.bounded else "coef ~ normal(0, width)",
        "f    = exp(Phi coef), a wavelet series",
        "Laplacian(u) / 2 = f u, on J interior nodes; `source` holds the boundary values",
        "obs  ~ normal(u[node], sigma)",
    ]
    script.size("N", "row", range(int(solver.seen.sum())))
    script.size("K", "index", range(1, solver.size + 1))
    script.grid(labels)
    script.given("J", nodes, "int<lower=1>")
    for h in hypers:
        script.hyper(h.name, h)
    constants = {"level": solver.level[1:], "dims": mesh.dims, "mean_width": prior.mean_width}
    width = script.call(("wavelet_width", constants), "", "K - 1", ["alpha", "scale"])
    if prior.bounded:
        script.pymc.append('z = pm.Uniform("coef_z", -1, 1, dims="index")')
        script.pymc.append(f'coef = pm.Deterministic("coef", {width[0]} * z, dims="index")')
        script.stan["parameters"].append("vector<lower=-1, upper=1>[K] z;  // uniform")
        script.stan["transformed parameters"].append(f"vector[K] coef = {width[1]} .* z;")
    else:
        tangent, theta = solver.center
        precision = np.diag(tangent.gram) / theta["sigma"] ** 2
        script.coefficients("coef", width, precision, {"K": "index"})
    units = np.eye(mesh.frame.size)[mesh.inside]
    script.given("half_laplacian", np.array([*map(mesh.half_laplacian, units)]), "matrix[J, J]")
    script.given("source", mesh.source, "vector[J]")
    script.given("Phi", solver.basis, "matrix[J, K]")
    script.given("grid_Phi", wavelets(grid, solver.levels), "matrix[M, K]")
    script.given("node", np.flatnonzero(solver.seen) + 1, "array[N] int")
    script.given("obs", solver.obs[solver.seen], "vector[N]")
    script.pymc += [
        "u = pt.linalg.solve(pt.diag(pt.exp(d.Phi @ coef)) - d.half_laplacian, d.source)",
        "mu = u[d.node - 1]",
        'pm.Normal("obs", mu, sigma, observed=d.obs, dims="row")',
    ]
    script.stan["transformed parameters"].append(
        "vector[N] mu = mdivide_left_spd(add_diag(-half_laplacian, exp(Phi * coef)), source)[node];"
    )
    script.stan["model"].append("obs ~ normal(mu, sigma);")
    script.observed("obs", "normal", "mu{i}, sigma")
    script.curve(["pt.exp(d.grid_Phi @ coef)"], ["exp(grid_Phi * coef)"])
    return Plain(hypers, "plain", script, ("coef",), lambda draws, _: {"coef": draws["coef"]})
