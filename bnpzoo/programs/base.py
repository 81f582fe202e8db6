"""What a sampler may ask of a model."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._common import Tensor, Theta, resource
from ..hyperpriors import Hyper


class StanProgram(NamedTuple):
    """A Stan program with its includes written in, and its data."""

    code: str
    data: dict[str, Any]


def stan_source(name: str) -> str:
    text = (resource("stan", "stan") / name).read_text(encoding="utf-8")

    def included(match: re.Match[str]) -> str:
        return "".join(match[1] + line for line in stan_source(match[2]).splitlines(keepends=True))

    return re.sub(r"^( *)#include (\S+)\n", included, text, flags=re.MULTILINE)


@dataclass
class Program:
    """A solver's density. `theta` maps each hyperparameter's name to a PyTensor scalar.

    `form` is "marginal", "noncentered", "centered" or "preconditioned".
    """

    solver: Any
    target_accept: ClassVar[float] = 0.9  # the samplers' default
    pymc_mode: ClassVar[str | None] = None  # the PyTensor backend, if not the default

    def pymc(self, theta: Theta, form: str) -> None:
        """Add the prior on the curve, and the likelihood, to the PyMC model in context."""
        raise NotImplementedError

    def pymc_conditional(self, theta: Theta) -> None:
        """Add the variables that the marginal form integrates out, drawn given theta."""
        raise NotImplementedError

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        """The name of the Stan program, and its data apart from the hyperpriors."""
        raise NotImplementedError

    def variables(self, form: str) -> tuple[str, ...]:
        """The names of the samplers' variables that a fit keeps."""
        raise NotImplementedError

    def to_pymc(self, hypers: tuple[Hyper, ...], form: str, curve: bool | None) -> Any:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        continuous = [h for h in hypers if not h.choices]
        with pytensor.config.change_flags(floatX="float64"), pm.Model() as model:
            theta = {
                h.name: h.prior.to_pymc(h.name) if h.free else pt.constant(h.value, dtype="float64")
                for h in continuous
            }
            theta |= {h.name: h for h in hypers if h.choices}
            self.pymc(theta, form)
            if form == "marginal" and (not model.free_RVs if curve is None else curve):
                self.pymc_conditional(theta)
        return model

    def to_stan(self, hypers: tuple[Hyper, ...], form: str) -> StanProgram:
        name, data = self.stan(form)
        continuous = [h for h in hypers if not h.choices]
        data |= {
            "H": len(continuous),
            "family": [h.prior.stan_family if h.free else 0 for h in continuous],
            "args": [(*(h.prior.arguments if h.free else [h.value]), 0.0)[:2] for h in continuous],
            "F": sum(h.free for h in continuous),
            "log_center": [np.log(h.prior.quantile(0.5)) for h in continuous if h.free],
        }
        for terms, log_prob in (h.states() for h in hypers if h.choices):
            data |= {"S": len(terms), "terms": terms, "log_prob_terms": log_prob}
        plain = {key: np.asarray(value).tolist() for key, value in data.items()}
        return StanProgram(stan_source(f"{name}.stan"), plain)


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
