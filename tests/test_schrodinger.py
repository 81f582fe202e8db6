"""The Schrödinger model, against analytic solutions, dense algebra and brute force."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, special, stats

import bnpzoo as bz
from bnpzoo import priors
from bnpzoo.bases.interval_wavelets import wavelet_levels, wavelets
from bnpzoo.engines import stan
from bnpzoo.gaussian.box import condition
from bnpzoo.programs import schrodinger_density as density
from bnpzoo.solvers.schrodinger_grid import Grid
from bnpzoo.studies.schrodinger_reference import reference

Uniform, Gaussian = priors.UniformWavelet, priors.GaussianWavelet
QUIET = {"seed": 1, "cores": 1, "progress": False}


def bump(x):
    x = x.reshape(len(x), -1)
    return 3 + 4 * np.exp(-20 * ((x - 0.35) ** 2).sum(axis=1)) + x[:, -1]


def psi(x):
    return (np.sin(np.pi * x.reshape(len(x), -1)) ** 4).prod(axis=1)


def slanted(x):
    return 1 + x.reshape(len(x), -1)[:, 0]


def problem(n=1e7, shape=63, f=bump, known=True, boundary=1.0, gaps=False, **options):
    sigma = np.sqrt(np.prod(shape) / n)
    obs = bz.Schrodinger.simulate(f, shape, sigma, boundary, seed=0)
    if gaps:
        obs.flat[1::4] = np.nan
    return bz.Schrodinger(obs, sigma if known else None, boundary, **options)


def laplace(model, method="hb"):
    return bz.fit(model, method, "laplace", seed=0)


def gauss(cells, order=5):
    nodes, weights = np.polynomial.legendre.leggauss(order)
    t = (np.arange(cells)[:, None] + (nodes + 1) / 2).ravel() / cells
    return t, np.tile(weights, cells) / 2 / cells


# The solver and the basis


def exact_pair(x):
    """u = exp(q) solves the equation for f = (Laplacian(q) + |grad q|^2) / 2."""
    x = x.reshape(len(x), -1)
    a = np.array([1.0, 0.4])[: x.shape[1]]
    return np.exp((x - 0.3) ** 2 @ a), a.sum() + 2 * (x - 0.3) ** 2 @ a**2


@pytest.mark.parametrize("dims", [1, 2])
def test_the_solver_converges_at_second_order_and_knows_its_error(dims):
    errors = []
    for m in 7, 15, 31:
        grid = Grid(bz.Schrodinger(np.ones((m,) * dims), 1, lambda x: exact_pair(x)[0]).boundary)
        u, f = exact_pair(grid.nodes)
        error = grid.solve(f) - u
        errors.append(np.abs(error).max())
        compiled = density.forward(f, grid.band, grid.source)[0]
        np.testing.assert_allclose(compiled, u + error, 1e-12)
    np.testing.assert_allclose(np.log2(errors[:-1]) - np.log2(errors[1:]), 2, atol=0.05)
    np.testing.assert_allclose(grid.error(f), error, atol=0.05 * errors[-1])


def test_simulated_data_come_from_a_finer_grid():
    exact = np.cosh(10 * (np.arange(1, 16) / 16 - 0.5)) / np.cosh(5)
    coarse, fine = (bz.Schrodinger.simulate(50, 15, 0, refine=r) - exact for r in (1, 4))
    np.testing.assert_allclose(coarse, 16 * fine, 0.05)


@pytest.mark.parametrize(("dims", "levels"), [(1, 6), (2, 3)])
def test_the_wavelets_are_orthonormal(dims, levels):
    t, weights = gauss(2**levels)
    if dims == 2:
        t, weights = np.array(list(product(t, t))), np.outer(weights, weights).ravel()
    basis = wavelets(t, levels)
    np.testing.assert_allclose(basis.T * weights @ basis, np.eye(2 ** (dims * levels)), atol=1e-10)


def test_the_wavelets_are_local_and_do_not_wrap():
    t, weights = gauss(128)
    basis, level = wavelets(t, 7), wavelet_levels(7, 1)
    coef = np.abs(np.exp(3 * t) * weights @ basis)  # a jump at the ends, if they were joined
    largest = [coef[level == k].max() for k in (4, 5, 6)]
    np.testing.assert_allclose(-np.diff(np.log2(largest)), 5.5, atol=0.3)
    leftmost = basis[:, level == 6][:, 0]
    assert np.abs(leftmost[t > 0.5]).max() < 1e-4 * np.abs(leftmost).max()


# The approximations


def test_expectation_propagation_matches_a_truncated_normal():
    sd, center = np.array([1e-4, 0.3, 0.05, 30.0]), np.array([0.2, 0.9, -3.0, 5.0])
    value, mean, cov, *_ = condition(np.diag(sd**-2), np.zeros(4), center, True)
    low, high = (-1 - center) / sd, (1 - center) / sd
    law = stats.truncnorm(low, high, center, sd)
    log_mass = stats.norm.logpdf(law.mean(), center, sd) - law.logpdf(law.mean())
    assert value == pytest.approx(np.sum(log_mass + np.log(sd * np.sqrt(np.pi / 2))), abs=1e-6)
    np.testing.assert_allclose(mean, law.mean(), atol=1e-7)
    np.testing.assert_allclose(np.diag(cov), law.var(), 1e-4)


def brute_force(model, scale):
    """The log evidence, and f(1/2) with its weights, for two coefficients by dense solves."""
    t, weights = gauss(40, 4)
    bounded, m = model.prior.bounded, len(model.obs)
    reach = scale if bounded else min(6 * scale, 2)
    level, slope = np.meshgrid(1.2 + t, reach * (2 * t - 1), indexing="ij")
    f = np.exp(level[..., None] + slope[..., None] * np.sqrt(3) * (1 - 2 * model.points))
    second = (np.eye(m, k=1) + np.eye(m, k=-1) - 2 * np.eye(m)) * (m + 1) ** 2 / 2
    u = np.linalg.solve(second - f[..., None] * np.eye(m), second.sum(axis=1))
    log = -(((model.obs - u) / model.sigma) ** 2).sum(axis=-1) / 2 - m * np.log(model.sigma)
    if bounded:
        log -= np.log(2 * 8 * 2 * scale)
    else:
        log += stats.norm.logpdf(level, 0, 3) + stats.norm.logpdf(slope, 0, scale)
    log += np.log(2 * reach * np.outer(weights, weights))
    return special.logsumexp(log), np.exp(level).ravel(), special.softmax(log).ravel()


def tilted(x):
    return 5 * np.exp(x - 0.5)


@pytest.mark.parametrize("kind", [Uniform, Gaussian])
def test_empirical_bayes_maximises_the_real_marginal_likelihood(kind):
    model = problem(3e4, 7, tilted, prior=kind(alpha=1.0, levels=1))
    best = optimize.minimize_scalar(lambda s: -brute_force(model, s)[0], bounds=(0.05, 2))
    scale = laplace(model, "eb").hyper["scale"]
    assert scale == pytest.approx(best.x, rel=0.03)
    theta = {"alpha": np.ones(1), "scale": np.array([scale]), "sigma": np.array([model.sigma])}
    assert -model.solver.evidence(theta)[0][0] / 2 == pytest.approx(-best.fun, abs=0.05)


@pytest.mark.ecosystem
@pytest.mark.parametrize("kind", [Uniform, Gaussian])
def test_the_quadrature_reference_matches_a_dense_grid(kind):
    model = problem(3e4, 7, tilted, prior=kind(1.0, 0.2, levels=1))
    idata, name, size = reference(laplace(model))
    _, values, weights = brute_force(model, 0.2)
    mean, draws = weights @ values, idata.posterior["f"].values[0, :, 4]
    sd = np.sqrt(weights @ (values - mean) ** 2)
    assert "quadrature" in name and abs(draws.mean() - mean) < 4 * sd / np.sqrt(size)
    assert draws.std() == pytest.approx(sd, rel=4 / np.sqrt(2 * size))


def test_the_linearisation_is_the_conjugate_posterior():
    model = problem(shape=15, boundary=(1, 2), gaps=True, prior=Uniform(1.0, 0.5, levels=3))
    fit, x = bz.fit(model, engine="linearized"), model.points
    green = 2 / 16 * np.minimum.outer(x, x) * (1 - np.maximum.outer(x, x))
    level = np.array([0, 1, 1, 2, 2, 2, 2])
    width = fit.solver.unit * np.r_[3, 0.5 * 2 ** (-1.5 * level) / np.maximum(level, 1) ** 2]
    v, seen = wavelets(x, 3) * width, np.isfinite(model.obs)
    u = -green @ v
    cov = np.linalg.inv(np.eye(8) + u[seen].T @ u[seen] / model.sigma**2)
    z = cov @ u[seen].T @ (model.obs - 1 - x)[seen] / model.sigma**2
    np.testing.assert_allclose(fit.curve(component="u").mean(), 1 + x + u @ z, 1e-8)
    np.testing.assert_allclose(fit.curve(component="u").sd() ** 2, np.diag(u @ cov @ u.T), 1e-5)
    draws = np.random.default_rng(0).multivariate_normal(z, cov, 20_000)
    ratio = draws @ v.T / (1 + x + draws @ u.T)
    assert (np.abs(fit.mean() - ratio.mean(axis=0)) < 4 * fit.sd() / np.sqrt(20_000)).all()
    np.testing.assert_allclose(fit.sd(), ratio.std(axis=0), 4 / np.sqrt(40_000))
    assert "linearisation" in fit.summary() and "exact" not in fit.summary()
    with pytest.raises(ValueError, match="another prior"):
        bz.crosscheck(fit)
    with pytest.raises(ValueError, match="divides by u"):
        bz.fit(problem(1e5, f=200), engine="linearized").mean()


@pytest.mark.parametrize(("size", "shape"), list(product([0.5, 50], [63, (15, 15)])))
def test_defaults_recover_small_and_large_potentials(size, shape):
    def f(x):
        return size * bump(x) / 5

    fit = laplace(problem(1e8, shape, f, known=False))
    assert np.median(np.abs(fit.mean() / f(fit.model.points) - 1)) < 0.1
    assert fit.hyper["sigma"] == pytest.approx(np.sqrt(np.prod(shape) / 1e8), rel=0.3)
    assert "Laplace approximation" in fit.summary() and "exact" not in fit.summary()


def test_the_units_of_u_change_nothing():
    model = problem(known=False, gaps=True)
    one = laplace(model)
    for unit in 1e-8, 1e8:
        other = laplace(bz.Schrodinger(unit * model.obs, boundary=unit))
        np.testing.assert_allclose(other.mean(), one.mean(), 1e-3)
        np.testing.assert_allclose(other.sd(), one.sd(), 1e-2)


def test_levels_follow_the_noise_as_far_as_the_grid_allows():
    assert [problem(n).levels for n in (1e2, 1e6, 1e8, 1e14)] == [3, 4, 5, 5]
    assert problem(1e8, known=False, gaps=True).levels == 5


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"prior": Uniform(1.0, 0.1)}, "presses against"),
        ({"prior": Uniform(mean_width=1.0)}, "raise mean_width"),
        ({"prior": Gaussian(levels=1)}, "residuals are"),
        ({"n": 1e3}, "use a sampler"),
        ({"n": 1e11}, "grid's own error"),
    ],
)
def test_the_summary_says_what_is_amiss(options, note):
    assert note in laplace(problem(**options)).summary()
    assert note not in laplace(problem()).summary()


def test_a_search_that_stops_short_says_so(monkeypatch):
    assert "did not settle" not in laplace(problem(prior=Uniform(0.5, 2.0))).summary()
    monkeypatch.setattr("bnpzoo.solvers.schrodinger.STEPS", 1)
    assert "did not settle" in laplace(problem(prior=Uniform(0.5, 2.0))).summary()


# Sets


@pytest.mark.parametrize("shape", [63, (15, 15)])
def test_the_efficient_sd_is_that_of_least_squares_on_the_nodes(shape):
    model = problem(1e8, shape, boundary=slanted)
    fit, grid = laplace(model, "eb"), model.solver.grid
    f, cell = fit.mean(), (grid.m + 1) ** -grid.dims
    slopes = [(grid.solve(f + h) - grid.solve(f - h)) / 2e-3 for h in 1e-3 * np.eye(len(f))]
    wanted = model.sigma * np.linalg.norm(np.linalg.solve(slopes, cell * psi(grid.nodes)))
    assert bz.functional_interval(fit, psi).efficient_sd == pytest.approx(wanted, rel=1e-4)
    assert bz.functional_interval(fit, slanted).efficient_sd is None
    assert bz.functional_interval(fit, psi, at=model.grid[:40]).efficient_sd is None


@pytest.mark.ecosystem
def test_bands_for_f_stay_positive_and_u_has_its_own_label():
    fit = laplace(problem(1e5), "hb")
    for post in fit, fit.idata:
        band = bz.credible_band(post)
        assert band.lower.min() == 0 and band.mass() == pytest.approx(0.95, abs=0.01)
    u = fit.curve(component="u")
    assert u.plot(deriv=1).get_ylabel() == "derivative of u"
    assert bz.credible_band(u, deriv=1).lower.min() < -1


@pytest.mark.ecosystem
@pytest.mark.parametrize("studentize", [True, False])
def test_a_family_holds_its_level_of_fresh_draws(studentize):
    fit = bz.fit(problem(prior=Uniform(0.5, 2.0)), engine="laplace", draws=2000, seed=0)
    psis = [lambda x, k=k: psi(x) * np.cos(k * np.pi * x) for k in range(5)]
    family, x = bz.functional_set(fit, psis, 0.9, studentize=studentize), fit.model.grid
    draws = fit.idata.posterior["f"].values.reshape(-1, len(x))
    integrals = np.column_stack([np.trapezoid(draws * one(x), x) for one in psis])
    inside = ((integrals >= family.lower) & (integrals <= family.upper)).all(axis=1)
    assert inside.mean() == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 8000 + 0.09 / 20_000))
    assert [family.contains(row) for row in integrals[:50]] == list(inside[:50])
    assert family.contains(lambda t: fit.mean(t)) and not family.contains(lambda t: 2 * bump(t))
    assert bz.functional_set(fit.idata, psis, 0.9).mass() == pytest.approx(0.9, abs=1e-3)
    half = (family.upper - family.center) / (family.sd if studentize else 1)
    np.testing.assert_allclose(half, half[0])
    assert len(family.plot(draws=20, truth=bump).get_legend().get_texts()) == 2


@pytest.mark.ecosystem
@pytest.mark.parametrize(
    ("shape", "engine"), list(product([31, (15, 15)], ["laplace", "linearized"]))
)
def test_views_plots_and_saving(shape, engine, tmp_path):
    model = problem(1e7, shape, boundary=slanted, gaps=True)
    fit = bz.fit(model, "eb", engine, draws=50)
    u, sigma = fit.curve(component="u"), model.sigma
    assert np.nanstd(u.mean() - model.obs.ravel()) == pytest.approx(sigma, rel=0.4)
    edge = model.grid[[0, -1]]
    np.testing.assert_allclose(u.mean(edge), slanted(edge))
    assert bz.credible_ball(fit).contains(fit.mean) and not bz.credible_band(fit).contains(psi)
    assert bz.credible_ball(fit).plot().has_data()
    assert fit.plot().collections and len(u.plot().collections) == 2
    assert fit.idata.posterior["f"].shape == (4, 50, len(model.grid))
    fit.save(tmp_path / "fit.nc")
    loaded, at = bz.load(tmp_path / "fit.nc"), model.points[:5] + 0.01
    assert loaded.summary() == fit.summary()
    np.testing.assert_allclose(loaded.sd(at[2:3]), fit.sd(at)[2], 1e-9)


ONES = np.ones(15)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bz.Schrodinger(np.ones((4, 5))), "shape"),
        (lambda: bz.Schrodinger(np.ones(2)), "from 3"),
        (lambda: bz.Schrodinger(np.ones((500, 500))), "to 127"),
        (lambda: bz.Schrodinger(ONES * np.nan), "every node"),
        (lambda: bz.Schrodinger(ONES * np.inf), "infinite"),
        (lambda: bz.Schrodinger(ONES), "pass sigma"),
        (lambda: laplace(bz.Schrodinger(bz.Schrodinger.simulate(5, 31, 0, refine=1))), "no noise"),
        (lambda: laplace(bz.Schrodinger(problem(1e5, 31).obs, 1e-9)), "check sigma"),
        (lambda: bz.Schrodinger(ONES, -1), "sigma must"),
        (lambda: bz.Schrodinger(ONES, boundary=(1, 0)), "positive"),
        (lambda: bz.Schrodinger(ONES, boundary=(1, 2, 3)), "a pair"),
        (lambda: bz.Schrodinger(5 * ONES, 0.1), "check boundary"),
        (lambda: bz.Schrodinger(ONES, prior=priors.Sobolev()), "UniformWavelet"),
        (lambda: bz.Schrodinger(ONES, 0.1, prior=Uniform(levels=5)), "allow 4"),
        (lambda: bz.fit(problem(), engine="exact"), "nearest"),
        (lambda: laplace(problem()).mean([1.5]), "outside"),
        (lambda: laplace(problem()).mean(deriv=1), "derivatives"),
        (lambda: laplace(problem()).curve(component="v"), "'f', 'u'"),
        (lambda: laplace(problem(shape=(7, 7))).mean([0.1, 0.2, 0.3]), "two columns"),
        (
            lambda: ((fit := laplace(problem())).curve() - fit.curve(component="u")).sd(),
            "subtracted",
        ),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


# The samplers


@pytest.mark.parametrize(("shape", "kind"), list(product([15, (7, 7)], [Uniform, Gaussian])))
def test_the_compiled_density_is_the_model_in_new_variables(shape, kind):
    model = problem(1e5, shape, boundary=slanted, gaps=True, prior=kind(levels=2))
    solver, rng = model.solver, np.random.default_rng(0)
    size, data = solver.size, (*solver.guide(), np.array([kind.bounded], float))

    def call(point):
        return density.log_density(*np.split(point, [size, 2 * size]), *data, *solver.arrays())

    gaps = []
    for _ in range(3):
        log_width = solver.log_width(np, {"alpha": rng.random(), "scale": 0.2 + rng.random()})
        point = np.r_[rng.standard_normal(size), log_width, np.log(model.sigma) + rng.random()]
        value, *slopes, coef = call(point)
        pairs = [(call(point + h), call(point - h)) for h in 1e-5 * np.eye(len(point))]
        numeric, jacobian = (np.array([(a[k] - b[k]) / 2e-5 for a, b in pairs]) for k in (0, -1))
        np.testing.assert_allclose(np.concatenate(slopes), numeric, 1e-5, 1e-6)
        width, u = np.exp(log_width), solver.solutions(coef[None])[0]
        prior = stats.uniform(-width, 2 * width) if kind.bounded else stats.norm(0, width)
        wanted = np.nansum(stats.norm.logpdf(model.obs.ravel(), u, np.exp(point[-1])))
        wanted += prior.logpdf(coef).sum() + np.linalg.slogdet(jacobian[:size])[1]
        gaps.append(value - wanted)
    assert np.ptp(gaps) < 1e-6


@pytest.mark.ecosystem
@pytest.mark.parametrize(
    ("engine", "method", "options", "named"),
    [
        ("stan", "hb", {"prior": Uniform(levels=2), "n": 1e6, "known": False}, "quadrature"),
        ("stan", "eb", {}, "importance-corrected"),
        ("stan", "hb", {"shape": (7, 7), "n": 1e6, "prior": Gaussian()}, "importance-corrected"),
        ("pymc", "hb", {"gaps": True, "boundary": (1, 2)}, "importance-corrected"),
    ],
)
def test_samplers_agree_with_references_that_use_no_chain(engine, method, options, named, tmp_path):
    fit = bz.fit(problem(**options), method, engine, chains=2, tune=500, **QUIET)
    report = bz.crosscheck(fit)
    assert report.passed and named in report.reference, report
    assert not fit.diagnostics["warnings"]
    fit.save(tmp_path / "fit.nc")
    loaded, inside = bz.load(tmp_path / "fit.nc"), fit.model.solver.grid.inside
    np.testing.assert_allclose(
        loaded.mean(), fit.idata.posterior["f"].mean(("chain", "draw"))[inside]
    )
    u = loaded.curve(component="u").mean() - fit.model.obs.ravel()
    assert np.nanstd(u) == pytest.approx(fit.hyper.get("sigma", fit.model.sigma), rel=0.4)


@pytest.mark.ecosystem
def test_the_crosscheck_catches_a_wrong_posterior_and_knows_when_weights_fail():
    fit = bz.fit(problem(), engine="stan", chains=2, tune=500, **QUIET)
    wrong = laplace(bz.Schrodinger(fit.model.obs, 1.3 * fit.model.sigma))
    assert bz.crosscheck(fit, wrong.idata).verdict == "wrong"
    assert reference(laplace(problem(1e4, prior=Gaussian(scale=3.0)))) is None


@pytest.mark.ecosystem
def test_a_sampled_summary_reports_the_bounds():
    fit = bz.fit(problem(prior=Uniform(1.0, 0.2)), engine="stan", chains=1, tune=300, **QUIET)
    assert "presses against" in fit.summary()
    assert np.abs(fit.idata.posterior["coef"][..., 1]).max() <= 0.2


@pytest.mark.ecosystem
@pytest.mark.parametrize("spread", [0.0, 0.8])
def test_stans_iteration_matches_the_direct_solver_for_constant_and_wild_potentials(spread):
    model = problem(1e4, (15, 15), boundary=slanted, prior=Gaussian(0.5, 1.0, levels=2))
    solver, program = model.solver, model.to_stan("noncentered")
    z = np.r_[0.5, spread * np.random.default_rng(0).standard_normal(15)]
    log_width = solver.log_width(np, {"alpha": 0.5, "scale": 1.0})
    data = *solver.guide("noncentered"), np.zeros(1), *solver.arrays()
    _, gradient, *_, coef = density.log_density(z, log_width, np.log([model.sigma]), *data)
    assert np.ptp(solver.basis @ coef) >= 7 * spread
    with stan.compiled(program) as compiled:
        row = compiled.log_prob(
            model.program("noncentered").stan_start({}) | {"z": z}, program.data, sig_figs=17
        ).to_numpy()[0]
    np.testing.assert_allclose(row[1:], gradient, atol=1e-8 * np.abs(gradient).max())
