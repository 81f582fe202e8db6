"""A regression's plain program, assembled from a few lines for each term."""

import numpy as np

from ..base import Draws
from .arrangement import Arrangement
from .parts import Part
from .program import Plain
from .script import Script, total


def _prefixes(parts: list[Part]) -> list[str]:
    """By each one's kind, never its column. A lone term needs none."""
    roles = [part.role for part in parts]
    names = [
        r + (str(roles[: k + 1].count(r)) if roles.count(r) > 1 else "")
        for k, r in enumerate(roles)
    ]
    lone = len({part.term.name for part in parts}) == 1
    return ["" if lone and k == 0 else f"{name}_" for k, name in enumerate(names)]


def _height(own: Arrangement) -> str:
    """An inverse problem has its columns on the grid."""
    return "N" if own.problem.forward is None else "M"


def _basis(
    script: Script, own: Arrangement, part: Part, p: str, hypers: list[str]
) -> tuple[str, str]:
    """Declare Phi. Returns its coefficients' sds, in PyMC and in Stan."""
    scale, each = hypers[-1], ", for each group" if part.term.pooled else ""
    script.size(f"{p}K", f"{p}basis", (f"{part.term.name} {k + 1}" for k in range(len(part.sd))))
    script.given(f"{p}Phi", part.rows, f"matrix[{_height(own)}, {p}K]")
    if part.formula:
        script.equations.append(
            f"{p}coef ~ normal(0, {part.formula[0]}({', '.join(hypers)})){each}"
        )
        return script.call(part.formula, p, f"{p}K", hypers)
    script.given(f"{p}decay", part.sd / own.theta[part.hypers[-1]], f"vector[{p}K]")
    script.equations.append(f"{p}coef ~ normal(0, {scale} {p}decay){each}")
    return f"{scale} * d.{p}decay", f"{scale} * {p}decay"


def _add_part(script: Script, own: Arrangement, part: Part, p: str, hypers: list[str]) -> list[str]:
    """Its prior. Returns its addend at the rows, in PyMC, in Stan and in the equation."""
    sd = _basis(script, own, part, p, hypers)
    if part.mixing is None:
        precision = part.precision if part.formula else own.precision(part.rows)
        script.coefficients(f"{p}coef", sd, precision, {f"{p}K": f"{p}basis"})
    else:
        script.equations[-1] = script.equations[-1].replace("~ normal", f"= {p}mixing normal")
        script.mixed(p, sd, part.precision, part.mixing)
    return [f"d.{p}Phi @ {p}coef", f"{p}Phi * {p}coef", f"{p}Phi {p}coef"]


def _add_groups(
    script: Script, own: Arrangement, part: Part, p: str, hypers: list[str]
) -> list[str]:
    """As `_add_part`, with coefficients for each group."""
    factor, scale, mirror = part.term.factor, hypers[-1], own.mirror(part)
    assert factor
    script.size(f"{p}G", f"{p}group", map(str, factor.levels or ()))
    script.given(f"{p}group", factor.codes + 1, "array[N] int")
    precision, shape = own.group_precision(part, mirror), {f"{p}G": f"{p}group"}
    if len(part.sd) == 1 and (part.rows == 1).all():
        script.equations.append(f"{p}coef ~ normal(0, {scale}), for each group")
        script.reflected(p, (scale, f"rep_vector({scale}, {p}G)"), precision[:, 0], shape, mirror)
        return [f"{p}coef[d.{p}group - 1]", *[f"{p}coef[{p}group]"] * 2]
    pymc, stan = _basis(script, own, part, p, hypers)
    sd = pymc, stan if part.formula else f"({stan})"
    script.reflected(p, sd, precision, shape | {f"{p}K": f"{p}basis"}, mirror)
    return [
        f"(d.{p}Phi * {p}coef[d.{p}group - 1]).sum(axis=1)",
        f"rows_dot_product({p}Phi, {p}coef[{p}group])",
        f"{p}Phi {p}coef[{p}group]",
    ]


def _observe(script: Script, own: Arrangement) -> None:
    likelihood, y = own.problem.likelihood, own.y
    statement, counts = likelihood.statement(own.amounts), likelihood.link != "identity"
    for name, value in ({"y": y.astype(int) if counts else y} | statement.data).items():
        whole = np.asarray(value).dtype.kind == "i"
        script.given(
            name, value, "array[N] int" if whole else "vector[N]" if np.ndim(value) else "real"
        )
    law = f"{statement.law}({statement.arguments.format(i='')})"
    script.equations.insert(0, f"y ~ {law}")
    script.pymc.append(f'pm.{statement.pymc}, observed=d.y, dims="row")')
    script.stan["model"].append(f"y ~ {law};")
    script.observed("y", statement.law, statement.arguments, counts, statement.draw)


def _observe_correlated(script: Script, own: Arrangement) -> None:
    correlation, names = own.plan.correlation, [h.name for h in own.hypers]
    assert correlation
    data, nugget = own.correlated, "nugget" if "nugget" in names else "(1e-4 * sigma)"
    for name, value in {"y": own.y, "weight": own.amounts, "load": data["load"]}.items():
        script.given(name, value, "vector[N]")
    if correlation.order == 2:
        lag = data["position"] - data["position"][:, None]
        script.given("correlation", correlation.at(own.theta, lag), "matrix[N, N]")
        shown, pymc, stan = "correlation_ij", "d.correlation", "square(sigma) * correlation"
    else:
        if "noise_length" not in names:
            script.given("noise_length", correlation.length({}))
            script.pymc.append("noise_length = d.noise_length")
        script.given("position", data["position"], "vector[N]")
        script.pymc.append("lag = np.abs(d.position - d.position[:, None])")
        shown, pymc = (
            "exp(-|position_i - position_j| / noise_length)",
            "pt.exp(-lag / noise_length)",
        )
        stan = "gp_exponential_cov(to_array_1d(position), sigma, noise_length)"
    script.equations[:0] = [
        f"y ~ multi_normal(mu, Sigma): AR({correlation.order}) noise, plus an independent part",
        f"Sigma_ij = sigma^2 load_i load_j {shown}",
    ]
    script.pymc += [
        f"Sigma = sigma**2 * np.outer(d.load, d.load) * {pymc}",
        f'pm.MvNormal("y", mu, Sigma + {nugget} ** 2 * np.diag(1 / d.weight), observed=d.y, dims="row")',
    ]
    cov = (
        f"matrix[N, N] Sigma = {stan};\n"
        f"Sigma = add_diag(quad_form_diag(Sigma, load), {nugget} ^ 2 ./ weight);"
    )
    script.stan["model"] += [cov, "y ~ multi_normal(mu, Sigma);"]
    drawn = cov.replace("\n", "\n  ")
    script.stan["generated quantities"].append(
        f"vector[N] y_rep;\n{{\n  {drawn}\n  y_rep = multi_normal_rng(mu, Sigma);\n}}"
    )


def regression(own: Arrangement, labels: dict[str, list], dropped: int) -> Plain:
    forward, flat, prefixes = own.problem.forward, own.flat, _prefixes(own.parts)
    kind = "regression" if forward is None else "linear inverse problem"
    script = Script(f"A {kind}. f is its own curve, on a grid of x.")
    numbers = np.arange(len(own.problem.y))[own.kept].tolist()
    # Bare numbers would pass for those of the user's table.
    script.size("N", "row", [f"complete row {k}" for k in numbers] if dropped else numbers)
    gaps = own.gaps + ([f"{dropped:,} rows with a missing value are left out"] if dropped else [])
    script.grid(labels)
    aliases: dict[str, str] = {}
    for part, prefix in zip(own.parts, prefixes):
        names = (name for name in part.hypers if name != "sigma")
        aliases |= {name: prefix + name.removeprefix(part.term.prefix) for name in names}
    for h in own.hypers:
        if h.name in aliases or h.name in {"noise_length", "nugget", "sigma"} - own.held_noise:
            script.hyper(aliases.get(h.name, h.name), h)

    rows, grid = [], []  # addends
    if flat.owners:
        script.size("P", "covariate", flat.labels)
        for name, values in zip(("beta_mean", "beta_sd"), own.beta_prior):
            script.given(name, values, "vector[P]")
        script.given("X", flat.rows, f"matrix[{_height(own)}, P]")
        script.given("grid_X", flat.grid, "matrix[M, P]")
        sd, precision = ("d.beta_sd", "beta_sd"), own.precision(flat.rows)
        script.coefficients("beta", sd, precision, {"P": "covariate"}, "beta_mean")
        script.equations.append("beta ~ normal(beta_mean, beta_sd), which is wide")
        rows.append(["d.X @ beta", "X * beta", "X beta"])
        grid.append(["d.grid_X @ beta", "grid_X * beta"])
    for part, p in zip(own.parts, prefixes):
        add = _add_groups if part.term.pooled else _add_part
        rows.append(add(script, own, part, p, [aliases.get(n, n) for n in part.hypers]))
        if np.abs(part.grid).max() > 1e-9 * np.abs(part.rows).max():
            script.given(f"{p}grid", part.grid, f"matrix[M, {p}K]")
            grid.append([f"d.{p}grid @ {p}coef", f"{p}grid * {p}coef"])

    pymc, stan, shown = map(list, zip(*rows))
    if forward is not None:
        script.given("forward", forward, "matrix[N, M]")
        pymc, stan = [f"d.forward @ ({' + '.join(pymc)})"], [f"forward * ({' + '.join(stan)})"]
        shown = [f"forward ({' + '.join(shown)})"]
    script.equations.insert(0, total("mu = ", shown))
    script.pymc.append(total("mu = ", pymc))
    script.stan["transformed parameters"].append(total("vector[N] mu = ", stan, ";"))
    (_observe_correlated if own.plan.correlation else _observe)(script, own)
    script.curve(*map(list, zip(*grid)))

    coefs = [f"{prefix}coef" for prefix in prefixes]

    def restored(draws: Draws, rng: np.random.Generator) -> Draws:
        return own.restore(draws, [draws[name] for name in coefs], rng)

    kept = ("f", *coefs, "beta") if flat.owners else ("f", *coefs)
    return Plain(own.hypers, "plain", script, kept, restored, aliases, gaps)
