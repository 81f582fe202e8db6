"""What the fast programs share. Each is one solver's density, in a form that samples well."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._common import Array, Tensor, Theta
from ..hyperpriors import Hyper
from .base import Program, StanProgram, as_lists, stan_source

Normal = Callable[..., Tensor]  # makes a standard normal variable, from a name and a shape
Roles = dict[
    str, str | list[str]
]  # a Stan variable -> the hyperparameter, or hyperparameters, in it


class Observed(NamedTuple):
    """The user's rows, each with the number of the pooled row that it went into."""

    y: Array
    weight: Array
    pooled: Array


@dataclass
class FastProgram(Program):
    """`theta` maps each hyperparameter's name to a PyTensor scalar.

    `form` is "marginal", "noncentered", "centered" or "preconditioned".
    """

    solver: Any
    observed: Observed | None = None

    def pymc(self, theta: Theta) -> None:
        """Add the prior on the curve, and the likelihood, to the PyMC model in context."""
        raise NotImplementedError

    def pymc_conditional(self, theta: Theta, normal: Normal) -> None:
        """Add the variables that the marginal form integrates out, from theta and `normal` noise."""
        raise NotImplementedError

    def stan(self) -> tuple[str, dict[str, Any]]:
        """The name of the Stan program, and its data apart from the hyperpriors."""
        raise NotImplementedError

    @property
    def roles(self) -> Roles:
        """A name that the model lacks stands for the constant 1."""
        raise NotImplementedError

    def observe(self, mean: Tensor, sigma: Tensor) -> None:
        """Observe the user's y in normal noise, given the mean of each of the solver's rows."""
        import pymc as pm

        rows, offset = self.solver.rows, self.solver.offset
        if own := self.observed:
            pm.Normal("y", offset + mean[own.pooled], sigma / np.sqrt(own.weight), observed=own.y)
        else:
            pm.Normal("y", offset + mean, sigma / np.sqrt(rows.weight), observed=offset + rows.y)
            pymc_residual(sigma, rows.residual_ss, rows.residual_dof)

    def _build(self, hyper: Callable[[Hyper], Tensor], normal: Normal | None) -> Any:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        with pytensor.config.change_flags(floatX="float64"), pm.Model() as model:
            theta = {
                h.name: hyper(h) if h.free else pt.constant(h.value, dtype="float64")
                for h in self.hypers
                if not h.choices
            }
            theta |= {h.name: h for h in self.hypers if h.choices}
            self.pymc(theta)
            if normal:
                self.pymc_conditional(theta, normal)
        return model

    def to_pymc_conditional(self) -> Any:
        import pymc as pm

        return self._build(lambda h: h.prior.to_pymc(h.name), pm.Normal)

    def to_pymc(self, curve: bool | None = False) -> Any:
        import pymc as pm

        if self.form != "marginal" or not (not self.learned if curve is None else curve):
            return self._build(lambda h: h.prior.to_pymc(h.name), None)

        # This curve depends on the data, so what the sampler moves must refuse to give prior draws.
        def hyper(h: Hyper) -> Tensor:
            law, median = h.prior.to_pymc(None), h.prior.quantile(0.5)
            return _never_drawn(h.name, law, median, transform=pm.distributions.transforms.log)

        def normal(name: str, shape: Any) -> Tensor:
            return _never_drawn(name, pm.Normal.dist(), 0.0, shape=shape)

        return self._build(hyper, pm.Normal if self.learned else normal)

    def to_stan(self) -> StanProgram:
        (name, data), named = self.stan(), {h.name: h for h in self.hypers}

        def prior(name: str) -> tuple[float, ...]:
            if (h := named.get(name)) is None or isinstance(h.value, float):
                return 0, 0, 0, float(getattr(h, "value", 1))
            return h.prior.stan_family, *(*h.prior.arguments, 0)[:2], h.prior.quantile(0.5)

        for role, own in self.roles.items():
            data[f"{role}_prior"] = prior(own) if isinstance(own, str) else list(map(prior, own))
        for terms, log_prob in (h.states() for h in self.hypers if h.choices):
            data |= {"S": len(terms), "terms": terms, "log_prob_terms": log_prob}
        return StanProgram(stan_source(f"collapsed/{name}.stan"), as_lists(data))

    def stan_place(self, name: str) -> tuple[str, Any]:
        for role, own in self.roles.items():
            if name in np.atleast_1d(own):
                return role, ... if isinstance(own, str) else (..., own.index(name))
        raise KeyError(name)

    def stan_start(self, start: dict[str, float]) -> dict[str, Any]:
        raw = {h.name: float(np.log(start[h.name] / h.prior.quantile(0.5))) for h in self.learned}
        return {
            f"{role}_raw": [raw[name] for name in np.atleast_1d(own) if name in raw]
            for role, own in self.roles.items()
        }


def _refuse(rng: Any = None, size: Any = None) -> None:
    raise NotImplementedError(
        'with its curve, the marginal form has no prior draws; use parameterization="plain"'
    )


def _never_drawn(name: str, law: Tensor, start: float, **options: Any) -> Tensor:
    """A PyMC variable with this law's density."""
    import pymc as pm

    def support_point(*_: Any) -> Tensor:
        return pm.math.constant(np.full(options.get("shape", ()), start))

    def logp(value: Tensor) -> Tensor:
        return pm.logp(law, value)

    return pm.CustomDist(name, logp=logp, random=_refuse, support_point=support_point, **options)


def pymc_residual(sigma: Tensor, squares: Tensor, dof: int) -> None:
    """The likelihood of `dof` values of pure noise with a given sum of squares."""
    import pymc as pm

    if dof:
        pm.Potential("residual", -dof * pm.math.log(sigma) - squares / sigma**2 / 2)


def pymc_state(terms: Hyper, log_prob: Tensor) -> tuple[Tensor, Tensor]:
    """Draw a number of terms that was summed out: its position among the choices, and itself."""
    import pymc as pm
    import pytensor.tensor as pt

    # Inverting a uniform draw keeps the model continuous, so that NUTS can still sample it.
    state = (pt.special.softmax(log_prob, axis=0).cumsum()[:-1] < pm.Uniform("u")).sum()
    return state, pm.Deterministic("terms", pt.as_tensor(terms.states()[0])[state])
