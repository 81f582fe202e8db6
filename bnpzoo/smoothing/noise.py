"""The noise that `smooth` chooses, where the prior does not learn it."""

import numpy as np

from ..engines.exact import Hyperposterior, hyperposterior
from ..models.regression import Regression
from ..planning import checks, noise, support
from ..planning.findings import UNSURE
from ..planning.sums import is_slow, with_likeliest_noise
from ..posterior.fits import Fit
from ..posterior.fitting import fit

VARIES = 0.995  # the probability above which varying noise is adopted


def fit_with_noise(model: Regression, jitter: bool, latent: bool, options: dict) -> Fit:
    """`priors.Local` learns the noise itself. For other priors it is chosen first."""
    told = vars(model.likelihood)["noise_model"]
    model, notes = _with_jitter(model) if jitter else (model, [])
    decide = told is None and model.declared.noise is not None and model.declared.noise.free
    bayes = options.get("method", "hb") in support.BAYES and not latent
    if support.samples(model.predictor, model.likelihood) or not decide:
        result = fit(model, **options)
    elif bayes and _may_correlate(model):
        result = _with_likeliest_noise(model, options)
    else:
        result = _with_variance(model, options)
    result.diagnostics["notes"] += notes
    return result


def _may_correlate(model: Regression) -> bool:
    """Whether correlated noise is worth trying. Where another solver is quicker, it must show a sign."""
    problem, arms = model.declared, model.predictor.arms
    if not support.summable(model.predictor):
        return False
    each = 4 + 24 * sum(term.periodic for term in model.smooths)  # numbers of the filter's state
    few = not arms or each * len(arms.levels or ()) <= support.MAX_STATE
    return problem.route == "sum" or (few and noise.suspect(problem))


def _with_likeliest_noise(model: Regression, options: dict) -> Fit:
    planned = with_likeliest_noise(model.declared)
    own = vars(planned.problem.likelihood)
    model = model.changed(noise_model=own["noise_model"], variance=own["variance"])
    if planned.plan.correlation or model.declared.route == "sum":
        model._set(_planned=planned, plan=planned.plan)
    result = fit(model, **options)
    if is_slow(planned):
        result.diagnostics["slow_noise"] = True
        result.diagnostics["notes"].append(f"{UNSURE}; the confidence band allows for both")
    return result


def _with_variance(model: Regression, options: dict) -> Fit:
    """Fit, and then test the residuals for noise that varies."""
    posterior = Hyperposterior(model.solver, model.hypers(), "hb")
    variance, chance = noise.noise_trend(model.problem, model.solver, posterior.mode)
    if chance > VARIES:
        model = model.changed(noise_model="heteroscedastic", variance=variance)
    return fit(model, _searched=posterior, **options)


def _with_jitter(model: Regression) -> tuple[Regression, list[str]]:
    """If rows scatter well beyond a given sigma, add the excess to every row's variance."""
    given = model.declared.noise
    if given is None or not isinstance(given.value, float):
        return model, []
    amounts = model.declared.amounts
    free = model.changed(sigma=None, weights=amounts, noise_model=model.noise_model or "iid")
    try:
        checks.check_flat(free.declared, 0)
        posterior = hyperposterior(free.solver, "hb")
        sigma = posterior.draw(400, np.random.default_rng(0))["sigma"]
    except ValueError:  # there are too few rows to learn the noise from, or they have none
        return model, []
    if np.quantile(sigma, 0.01) < given.value:
        return model, []
    rows = noise.sample_rows(len(model.y))
    mean, var = noise.fitted(free.problem, free.solver, posterior.mode, rows)
    squares, known = (model.y[rows] - mean) ** 2 + var, given.value**2 / amounts
    # The maximiser of the likelihood, were the curve known to that accuracy.
    added = squares.mean() * np.geomspace(1e-6, 1, 120)[:, None]
    total = known[rows] + added
    jitter = float(added[(np.log(total) + squares / total).sum(axis=1).argmin(), 0])
    # Its size is still learned, as is that of the whole noise.
    weights = 1 / (known + jitter)
    wider = free if np.ptp(amounts) == 0 else free.changed(weights=weights / weights.mean())
    note = f"y scatters beyond the given sigma, so jitter of sd {jitter**0.5:.2g} is added to it"
    return wider, [note]
