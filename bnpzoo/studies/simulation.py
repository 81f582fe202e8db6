"""Drawing a truth from a model's own prior, and data from that truth."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._common import Array, Theta
from ..engines.run import require
from ..models.base import Model
from ..models.points import Pooled, RowModel
from ..structures.base import Query, Structure, columns, draw
from ..structures.sequence import Sequence


def _prior_hypers(model: Model, rng: np.random.Generator) -> Theta:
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
        sigma = space._white(theta)
    return f[:size], model.likelihood.draw(mean, sigma, model.extra, rng).astype(float)


def _by_pymc(model: Model, theta: Theta, rng: np.random.Generator) -> tuple[Array, Array]:
    """For any other model, whose program must draw `coef` and then its data."""
    program = model.to_pymc("noncentered", fixed={name: v[0] for name, v in theta.items()})
    wanted = [program["coef"], program.observed_RVs[0]]
    coef, drawn = require("pymc", "pymc").draw(wanted, random_seed=rng, mode="FAST_COMPILE")
    ((_, data),) = model.observed().values()
    data = np.array(data)
    data[np.isfinite(data)] = drawn.ravel()
    return coef, data


def with_data(model: Any, data: Array, theta: Theta, rng: np.random.Generator) -> Model:
    """Other data under the same prior. A new model would move its default priors to suit them."""
    other, name = copy.copy(model), "y" if isinstance(model, RowModel) else "obs"
    for key, value in vars(model).items():
        if isinstance(value, Structure | Pooled):
            del vars(other)[key]
    other._set(**{name: data})
    if getattr(model, "working", None) is not None:  # it only preconditions the samplers
        other._set(working=replace(model, y=data).working)
    structure = other.structure
    structure.hypers = model.structure.hypers
    if isinstance(structure, Sequence) and structure.spare_dof:
        structure.spare_ss = float(theta["sigma"][0] ** 2 * rng.chisquare(structure.spare_dof))
    return other


def from_prior(model: Model, rng: np.random.Generator) -> tuple[Theta, Array, Array]:
    """Hyperparameters; the truth, as f on the grid for rows of data and else as `coef`; data."""
    simulate = _rows if isinstance(model, RowModel) else _by_pymc
    theta = _prior_hypers(model, rng)
    return theta, *(_sequence if isinstance(model.structure, Sequence) else simulate)(
        model, theta, rng
    )
