"""`fit`: from a model, a method and an engine to a posterior."""

import numpy as np

from ..data.inputs import check_level, whole
from ..engines.exact import Hyperposterior
from ..engines.run import Settings
from ..models.base import Model
from ..planning.support import JAX, choose, choose_sampler
from .fits import Fit, infer


def fit(
    model: Model,
    method: str = "hb",
    engine: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    *,
    parameterization: str | None = None,
    sampler: str | None = None,
    tune: int = 1000,
    target_accept: float | None = None,
    cores: int | None = None,
    progress: bool = True,
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
    _searched: Hyperposterior | None = None,
) -> Fit:
    """Fit a model.

    `method` "hb" integrates over the free hyperparameters; "eb" plugs in the global maximiser of
    the marginal likelihood. `engine` is "exact" (the default where it exists), "pymc" or "stan".
    `draws` is per chain. `log_likelihood` and `posterior_predictive` call `Fit.extend`. The
    other options after `seed` are for the sampling engines.
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"fit takes a model, such as GPRegression(x, y), not {type(model).__name__}"
        )
    if sampler in JAX and parameterization is None:
        parameterization = "plain"
    engine, form = choose(model.entry, method, engine, parameterization)
    entropy = np.random.SeedSequence(None if seed is None else whole("seed", seed, 0))
    settings = Settings(
        method,
        engine,
        whole("chains", chains, 1),
        whole("draws", draws, 1),
        int(entropy.generate_state(1)[0] >> 2),  # small enough for every sampler
        choose_sampler(engine, sampler, form),
        form,
        whole("tune", tune, 1),
        None if target_accept is None else check_level(target_accept, "target_accept"),
        None if cores is None else whole("cores", cores, 1),
        bool(progress),
    )
    result = infer(model.for_form(form), settings, _searched)
    if log_likelihood or posterior_predictive:
        result.extend(log_likelihood, posterior_predictive)
    return result
