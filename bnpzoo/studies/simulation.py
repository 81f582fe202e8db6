"""Drawing a truth from a model's own prior, and data from that truth."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._common import Array, Theta
from ..models.base import Model
from ..models.rows import RowModel
from ..solvers.base import Query, columns, draw
from ..solvers.sequence import Sequence


def prior_hypers(model: Model, rng: np.random.Generator) -> Theta:
    def one(h: Any) -> Any:
        if h.choices:
            return rng.choice(h.states()[0], p=np.exp(h.states()[1]))
        return h.prior.quantile(rng.random()) if h.free else h.value

    return {h.name: np.array([one(h)]) for h in model.hypers()}


def _sequence(model: Any, theta: Theta, rng: np.random.Generator) -> tuple[Array, Array]:
    s, sigma = model.structure, theta["sigma"]
    unit = rng.standard_normal(len(s.obs)) if s.normal else rng.standard_t(s.df, len(s.obs))
    coef = np.sqrt(s.variance(np, columns(theta), s.index))[0] * unit
    return coef, rng.normal(s.kappa * coef, sigma / np.sqrt(s.n))


def _rows(model: Any, theta: Theta, rng: np.random.Generator) -> tuple[Array, Array]:
    # With noise this large the data say nothing, so the posterior is the prior.
    deaf = theta | {n: 1e20 * theta["sigma"] for n in ("sigma", "nugget") if n in theta}
    size, sigma = len(model.grid), theta["sigma"]
    f = draw(model.structure.curve(deaf, Query(np.r_[model.grid, model.row_query.at])), rng)[0]
    mean = model.row_means(f[size:])
    if "noise_length" in theta:
        space, steps = model.structure, rng.standard_normal(len(model.structure.x))
        for k, kept in enumerate(np.exp(-np.diff(space.x) / theta["noise_length"]), 1):
            steps[k] = kept * steps[k - 1] + np.sqrt(1 - kept**2) * steps[k]
        mean = mean + np.interp(model.points, space.x, sigma * space.load * steps)
        sigma = space.white_sd(theta)
    return f[:size], model.likelihood.draw(mean, sigma, model.extra, rng).astype(float)


def _potential(model: Any, theta: Theta, rng: np.random.Generator) -> tuple[Array, Array]:
    """The Schrödinger model. Nodes that the model's own data miss stay missing."""
    s = model.structure
    unit = rng.uniform(-1, 1, s.size) if s.prior.bounded else rng.standard_normal(s.size)
    coef = np.exp(s.log_width(np, theta)) * unit
    obs = np.where(s.seen, rng.normal(s.solutions(coef[None])[0], theta["sigma"]), np.nan)
    return coef, obs.reshape(model.obs.shape)


def with_data(model: Any, data: Array, theta: Theta, rng: np.random.Generator) -> Model:
    """Other data under the same prior. A new model would move its default priors to suit them."""
    other, name = copy.copy(model), "y" if isinstance(model, RowModel) else "obs"
    other._set(**{name: data})  # a copy keeps nothing that was worked out from the old data
    if hasattr(model, "levels"):  # they follow the noise by default, but are part of the prior
        other._set(levels=model.levels)
    if getattr(model, "working", None) is not None:  # it only preconditions the samplers
        other._set(working=replace(model, y=data).working)
    structure = other.structure
    pairs = zip(structure.hypers, model.hypers())
    structure.hypers = tuple(replace(new, value=old.value) for new, old in pairs)
    if isinstance(structure, Sequence) and structure.spare_dof:
        structure.spare_ss = float(theta["sigma"][0] ** 2 * rng.chisquare(structure.spare_dof))
    return other


def simulator(model: Model) -> Any:
    """A function from the model, theta and a generator to a truth and data.

    The truth is f on the grid for a model of rows, and otherwise `coef`.
    """
    if model.structure.flat:
        raise ValueError(
            "calibration needs a proper prior, and this one is flat in the curve's level or trend; "
            "use a stationary prior with poly_degree=-1, or a sequence model's own coefficients"
        )
    if isinstance(model.structure, Sequence):
        return _sequence
    if isinstance(model, RowModel):
        return _rows
    if model.entry == "Schrodinger":
        return _potential
    raise ValueError(f"bnpzoo cannot draw from the prior of a {type(model).__name__}")
