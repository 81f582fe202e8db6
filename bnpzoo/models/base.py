"""What every model shares."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._common import Array, declared, resource
from ..data.axis import Axis
from ..data.inputs import one_of, plane_points, positive, whole
from ..hyperpriors import Hyper, fix
from ..planning.support import choose
from ..solvers.base import Query, Structure

GRID_POINTS = 200


class StanProgram(NamedTuple):
    """A Stan program with its includes written in, and its data."""

    code: str
    data: dict[str, Any]


def stan_source(name: str) -> str:
    text = (resource("stan", "stan") / name).read_text(encoding="utf-8")

    def included(match: re.Match[str]) -> str:
        return "".join(match[1] + line for line in stan_source(match[2]).splitlines(keepends=True))

    return re.sub(r"^( *)#include (\S+)\n", included, text, flags=re.MULTILINE)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    axis: Axis = field(default=Axis(), init=False)
    labels: tuple[str, str] = field(default=("x", "y"), init=False)

    def __getstate__(self) -> dict[str, Any]:
        return declared(self)

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @property
    def entry(self) -> str:
        """This model's row in the table of supported combinations."""
        return type(self).__name__

    @cached_property
    def structure(self) -> Structure:
        raise NotImplementedError

    def structure_for(self, engine: str) -> Structure:
        """An engine that solves a stand-in for the model gets the stand-in's structure."""
        return self.structure

    @property
    def interval(self) -> tuple[float, float]:
        """Where the data inform the curve."""
        raise NotImplementedError

    @cached_property
    def grid(self) -> Array:
        """The points at which `idata` holds f, as numbers."""
        return np.linspace(*self.interval, GRID_POINTS)

    @property
    def points(self) -> Array | None:
        """Where a fit answers when not told where, as numbers. None means on its coefficients."""
        return self.grid

    @property
    def scatter(self) -> tuple[Array, Array] | None:
        """Noisy values of the curve itself, if the model has any."""
        return None

    def scatter_of(self, part: Any) -> tuple[Array, Array] | None:
        return self.scatter if part is None else None

    @property
    def whole(self) -> tuple:
        """The whole curve as weights on the model's own curves."""
        prior = getattr(self, "prior", None)
        return tuple((name, 1.0) for name in (prior if isinstance(prior, Mapping) else [""]))

    def labels_of(self, part: Any) -> tuple[str, str]:
        return self.labels

    def curve_name(self, part: Any) -> str:
        return ""

    def observable(self, part: Any) -> Any:
        """The curve about which a new observation of `part` scatters."""
        if part is not None:
            raise ValueError("only the whole curve is observed")

    def for_derivative(self, deriv: int, part: Any) -> "Model":
        """The model to refit for a derivative that this one's prior leaves open."""
        return self

    @property
    def count(self) -> int:
        """The number of observations."""
        return sum(np.size(values) for _, values in self.observed().values())

    @property
    def seasons(self) -> float:
        """How often the curve repeats over its interval, which its degrees of freedom do not show."""
        return 0.0

    @property
    def link(self) -> str:
        return "identity"

    @property
    def roughness(self) -> str | None:
        """The scale that `confidence_band` raises, where that band's coverage has been measured."""
        return None

    def rougher(self, part: Any) -> tuple[str, ...]:
        """The scales that it raises for one of the model's curves."""
        return (str(self.roughness),)

    def widening(self, fit: Any, query: Query, sd: Array) -> Array:
        """Its factor on the posterior `sd`, for ways in which real data depart from the model."""
        return np.ones(len(sd))

    def curve_dof(self, fit: Any) -> float:
        """The effective degrees of freedom in one curve."""
        return fit.edf

    def observed(self) -> dict[str, Any]:
        """`idata`'s observed data, as name -> (dims, values)."""
        raise NotImplementedError

    def efficient_sd(self, fit: Any, psi: Any) -> float | None:
        """The least sd that theory allows for the integral of psi * f, where it is known."""
        return None

    def select(self, **choice: Any) -> Any:
        """The structure's name for one of the model's curves."""
        if choice:
            raise ValueError(
                f"this {type(self).__name__} has one curve, so no {next(iter(choice))}="
            )

    def query(self, at: Any, deriv: int, part: Any = None) -> Query:
        """A checked request for the curve at the user's points; by default, on the grid."""
        points = (
            self.grid
            if at is None
            else (self.axis.encode if self.grid.ndim == 1 else plane_points)("at", at)
        )
        if not len(points):
            raise ValueError("at is empty")
        if whole("deriv", deriv, 0) and points.ndim > 1:
            raise ValueError("a surface has no deriv=")
        return Query(points, deriv, part)

    def hypers(self, fixed: Mapping[str, float] | None = None) -> tuple[Hyper, ...]:
        """The hyperparameters, with those named in `fixed` held at its values."""
        names = [h.name for h in self.structure.hypers]
        values = {
            one_of("a fixed name", name, names): positive(name, v)
            for name, v in (fixed or {}).items()
        }
        return fix(self.structure.hypers, **values)

    def to_pymc(
        self,
        parameterization: str | None = None,
        *,
        fixed: Mapping[str, float] | None = None,
        curve: bool | None = None,
    ) -> Any:
        """The model as a plain `pymc.Model`.

        The marginal form integrates the curve out. With `curve`, it is added back, given the
        hyperparameters, for `pymc.sample_posterior_predictive`; that is the default only when
        there would be nothing else to sample.
        """
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        form, hypers = choose(self.entry, "hb", "pymc", parameterization)[1], self.hypers(fixed)
        continuous = [h for h in hypers if not h.choices]
        with pytensor.config.change_flags(floatX="float64"), pm.Model() as model:
            theta = {
                h.name: h.prior.to_pymc(h.name) if h.free else pt.constant(h.value, dtype="float64")
                for h in continuous
            }
            theta |= {h.name: h for h in hypers if h.choices}
            self.structure.holding(hypers).pymc(theta, form)
            if form == "marginal" and (not model.free_RVs if curve is None else curve):
                self.structure.pymc_conditional(theta)
        return model

    def to_stan(
        self, parameterization: str | None = None, *, fixed: Mapping[str, float] | None = None
    ) -> StanProgram:
        """The model as a Stan program and its data. Its `theta` lists the hyperparameters in order."""
        form, hypers = choose(self.entry, "hb", "stan", parameterization)[1], self.hypers(fixed)
        name, data = self.structure.holding(hypers).stan(form)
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

    def describe(self) -> list[str]:
        """Lines that say what the data and the prior are."""
        raise NotImplementedError

    def __repr__(self) -> str:
        first, *rest = self.describe()
        lines = [
            f"{type(self).__name__}: {first}",
            *rest,
            *(str(h) for h in self.structure.hypers if not h.hidden),
        ]
        return "\n  ".join(lines)
