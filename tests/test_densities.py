"""Every zoo entry's density is written three times. The three must differ only by constants."""

import numpy as np
import pytensor
import pytest
from scipy import optimize, special, stats
from zoo import ZOO

import bnpzoo as bz
from bnpzoo.engines import stan
from bnpzoo.planning import support

pytestmark = pytest.mark.ecosystem
# The latent forms share one program for each solver, so these entries add nothing to them.
MARGINAL_ONLY = {
    "adaptive, floored",
    "local, among others",
    "deblurring, Matern",
    "squared exponential",
    "trend and season",
    "periodic",
    "heat, exponential",
    "Volterra, analytic",
    "Matern 5/2",
    "quintic",
    "white noise, own hyperpriors",
    "Season",
    "surface",
    "Cox, Poisson",
    "thin plate, covariate",
}
CASES = [
    (name, form)
    for name, make in ZOO.items()
    for form in support.TABLE[make().entry].forms[: 1 if name in MARGINAL_ONLY else None]
    if form != "plain"  # test_plain.py has those
]


def continuous(model):
    return [h for h in model.hypers() if h.free and not h.choices]


def numpy_likelihood(model, logs):
    theta = {h.name: np.array([h.value]) for h in model.hypers() if not h.free and not h.choices}
    theta |= {h.name: np.exp([value]) for h, value in zip(continuous(model), logs)}
    logdet, quad = model.solver.evidence(theta)
    terms = [h.states()[1] for h in model.hypers() if h.choices]
    return special.logsumexp(-(logdet + quad) / 2 + sum(terms))


def log_prior(model, logs):
    return sum(h.prior.logpdf(np.exp(u)) + u for h, u in zip(continuous(model), logs))


class PyMC:
    def __init__(self, model, form):
        self.program = program = model.to_pymc(form)
        self.shapes = [np.shape(value) for value in program.initial_point().values()]
        self.size = sum(int(np.prod(shape)) for shape in self.shapes)
        self.names = [v.name for v in program.free_RVs + program.deterministics]
        named = program.replace_rvs_by_values([program[name] for name in self.names])
        outputs = [program.logp(), program.dlogp(), *named]
        # Uncompiled, for speed; and not rewritten, as Python mode takes sums of at most 32 terms.
        mode = pytensor.compile.get_mode("FAST_COMPILE").excluding("canonicalize", "specialize")
        self.function = pytensor.function(program.value_vars, outputs, mode=mode)

    def __call__(self, z):
        parts = np.split(z, np.cumsum([int(np.prod(shape)) for shape in self.shapes])[:-1])
        logp, gradient, *named = self.function(*map(np.reshape, parts, self.shapes))
        return float(logp), gradient, dict(zip(self.names, named))

    def marginal(self, logs):
        """Given the hyperparameters the density is Gaussian, so this integral is exact."""
        free, size = len(logs), self.size - len(logs)
        if not size:
            return self(logs)[0]
        z = np.zeros(size)
        slope = self(np.r_[logs, z])[1][free:]
        bend = slope - np.array([self(np.r_[logs, step])[1][free:] for step in np.eye(size)])
        return self(np.r_[logs, np.linalg.solve(bend, slope)])[0] - np.linalg.slogdet(bend)[1] / 2


def numpy_joint(model, form, logs, named):
    """Where the curve cannot be integrated out: the joint density, from SciPy's distributions."""
    solver, coef = model.solver, named["coef"]
    theta = {h.name: h.value for h in model.hypers()}
    theta |= {h.name: np.exp(value) for h, value in zip(continuous(model), logs)}
    if solver.approximation:
        sd = np.sqrt(solver.design.variance(np, theta))
        X, Phi = solver.design.rows(model.predictor.rows)
        eta = solver.offset + X @ named["beta"] + Phi @ coef
        logp = stats.norm.logpdf(coef, 0, sd).sum()
        logp += model.likelihood.logpdf(model.y, eta, theta).sum()
        precision = np.diag(sd**-2) + solver.data.R.T @ solver.data.R / theta.get("sigma", 1) ** 2
    else:
        sd = np.sqrt(solver.variance(np, theta, solver.index))
        logp = stats.t.logpdf(coef, model.prior.df, 0, sd).sum()
        logp += stats.norm.logpdf(model.obs, coef, theta["sigma"]).sum()
    jacobian = np.log(sd).sum() * (form == "noncentered")
    if form == "preconditioned":
        jacobian = -np.linalg.slogdet(precision)[1] / 2
    return logp + jacobian + log_prior(model, logs)


def stan_density(compiled, model, form, logs, named):
    """With its gradient in PyMC's order."""
    own, names = model.program(form), [h.name for h in continuous(model)]
    program = own.to_stan()
    latent = {"z": named.get("later_std"), "beta": [], "first": []} | named
    if "form" in program.data:  # the basis program takes the sampler's own coordinates
        latent = {"z": named.get("z", []), "beta_std": named.get("beta_std", [])}
    if "first_std" in named:
        latent["first"] = named["first_std"] * program.data["unit"]
    point = own.stan_start(dict(zip(names, np.exp(logs)))) | {
        name: value for name, value in latent.items() if value is not None
    }
    row = compiled.log_prob(point, program.data, sig_figs=17).to_numpy()[0]
    declared = [
        name for role in own.roles.values() for name in np.atleast_1d(role) if name in names
    ]
    return row[0], np.r_[[row[1 + declared.index(name)] for name in names], row[1 + len(names) :]]


def random_logs(model, rng):
    return np.log([h.prior.quantile(rng.uniform(0.3, 0.8)) for h in continuous(model)])


def test_every_row_of_the_table_is_here():
    assert {make().entry for make in ZOO.values()} == set(support.TABLE)


@pytest.mark.parametrize(("name", "form"), CASES)
def test_log_densities_differ_by_a_constant(name, form):
    model, rng = ZOO[name]().for_form(form), np.random.default_rng(0)
    pymc, program = PyMC(model, form), model.to_stan(form)
    against_stan, against_numpy = [], []
    with stan.compiled(program) as compiled:
        for _ in range(3):
            logs = random_logs(model, rng)
            z = np.r_[
                logs,
                (1e-4 if form == "centered" else 0.02) * rng.standard_normal(pymc.size - len(logs)),
            ]
            logp, gradient, named = pymc(z)
            stan_logp, stan_gradient = stan_density(compiled, model, form, logs, named)
            against_stan.append((logp, stan_logp))
            np.testing.assert_allclose(gradient, stan_gradient, 1e-7, 1e-8)
            if model.entry == "Schrodinger":  # test_schrodinger.py checks it against NumPy
                continue
            if not model.solver.normal or model.solver.approximation:
                against_numpy.append((logp, numpy_joint(model, form, logs, named)))
            else:
                exact = numpy_likelihood(model, logs) + log_prior(model, logs)
                against_numpy.append((pymc.marginal(logs), exact))
    for pairs in filter(None, (against_stan, against_numpy)):
        one, other = np.transpose(pairs)
        assert np.ptp(one) > 1e-3
        # A centred density can be so large that its own rounding exceeds 1e-8.
        # That of four integrators is so ill-conditioned that its integral loses more.
        least = 1e-5 if (name, form) == ("local", "centered") else 1e-8
        assert np.ptp(one - other) < least + 1e-13 * np.abs(one).max()


@pytest.mark.parametrize("name", ["white noise", "cubic"])
def test_each_engines_marginal_likelihood_peaks_at_the_eb_maximiser(name):
    model = ZOO[name]()
    best = np.log(list(bz.fit(model, "eb").hyper.values()))
    pymc, program = PyMC(model, "marginal"), model.to_stan()
    with stan.compiled(program) as compiled:
        for density in (pymc, lambda logs: stan_density(compiled, model, "marginal", logs, {})):

            def loss(logs, density=density):
                value, gradient, *_ = density(logs)
                prior_slope = optimize.approx_fprime(logs, lambda u: log_prior(model, u))
                return log_prior(model, logs) - value, prior_slope - gradient

            found = optimize.minimize(loss, best + 0.3, jac=True, options={"gtol": 1e-5})
            np.testing.assert_allclose(found.x, best, atol=1e-3)
