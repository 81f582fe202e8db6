"""Drawing a truth from a model's own prior, and data from that truth."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._common import Array, Theta, changed
from ..models.base import Model
from ..models.with_terms import TermModel
from ..solvers.base import nodes_of
from ..solvers.sequence import Sequence
from ..terms.contrast import Query


def _sequence(model: Any, theta: Theta, rng: np.random.Generator) -> tuple[Array, Array]:
    s, sigma = model.solver, theta["sigma"]
    coef = s.prior_variables(theta, rng)["coef"][0]
    return coef, rng.normal(s.kappa * coef, sigma / np.sqrt(s.n))


def _rows(model: Any, theta: Theta, rng: np.random.Generator) -> tuple[Array, Array]:
    solver, size, own = model.solver, len(model.grid), nodes_of(theta, 0)
    where = Query(np.r_[model.grid, model.predictor.rows.at])
    f = solver.prior_curves(theta, where, rng)[0]
    mean, correlation = model.row_means(f[size:]), model.plan.correlation
    if correlation:
        mean = mean + np.interp(model.points, model.problem.pooled.x, correlation.draw(own, rng))
        own = own | {"sigma": correlation.nugget(own)}
    return f[:size], model.row_likelihood.draw(mean, own, rng).astype(float)


def _potential(model: Any, theta: Theta, rng: np.random.Generator) -> tuple[Array, Array]:
    """The Schrödinger model. Nodes that the model's own data miss stay missing."""
    s = model.solver
    coef = s.prior_variables(theta, rng)["coef"][0]
    obs = np.where(s.seen, rng.normal(s.solutions(coef[None])[0], theta["sigma"]), np.nan)
    return coef, obs.reshape(model.obs.shape)


def with_data(model: Any, data: Array, theta: Theta, rng: np.random.Generator) -> Model:
    """Other data under the same prior. A new model would move its default priors to suit them."""
    if not isinstance(model, TermModel):
        other = changed(model, obs=data)
    else:
        other = changed(model, outcome=changed(model.outcome, values=data))
    plan = model.plan
    if getattr(plan, "working", None):  # it only preconditions the samplers
        other.likelihood.check(data)
        plan = replace(plan, working=changed(other).plan.working)
    elif model.entry == "Schrodinger":  # these only start them
        plan = replace(changed(other).plan, hypers=plan.hypers, levels=plan.levels)
    other._set(plan=plan)
    solver = other.solver
    if isinstance(solver, Sequence) and solver.residual_dof:
        solver.residual_ss = float(theta["sigma"][0] ** 2 * rng.chisquare(solver.residual_dof))
    return other


def simulator(model: Model) -> Any:
    """A function from the model, theta and a generator to a truth and data.

    The truth is f on the grid for a model of rows, and otherwise `coef`.
    """
    if model.solver.flat:
        raise ValueError(
            "calibration needs a proper prior, and this one is flat in the curve's level or trend; "
            "use a stationary prior with poly_degree=-1, or a sequence model's own coefficients"
        )
    if isinstance(model.solver, Sequence):
        return _sequence
    if isinstance(model, TermModel) and model.predictor.simple:
        return _rows
    if model.entry == "Schrodinger":
        return _potential
    raise ValueError(f"bnpzoo cannot draw from the prior of a {type(model).__name__}")
