"""A plan, and the solver that it makes of a problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._common import Array, Theta, changed
from ..data.pooling import Pooled, Rounding
from ..hyperpriors import Hyper
from ..likelihoods.correlation import Correlation
from ..likelihoods.variance import VarianceFunction
from ..solvers.base import Solver
from ..solvers.design import Design
from ..solvers.features import FeatureSpace
from ..solvers.grouped import Grouped
from ..solvers.local import LocalStateSpace
from ..solvers.nongaussian import NonGaussian
from ..solvers.rotated import Rotated
from ..solvers.statespace import StateSpace
from ..solvers.sums import MarkovSum
from . import support
from .problem import Problem


@dataclass(frozen=True, eq=False)
class Plan:
    """Every choice that a regression's answers depend on, beyond what was declared."""

    solver: str  # "state-space", "sum", "features", "rotated" or "grouped"
    hypers: tuple[Hyper, ...] = ()
    blocks: Mapping[str, Any] = field(default_factory=dict)  # each term's basis, by its name
    basis_error: float = 0.0  # what doubling them would change, in posterior sds
    rounding: Rounding | None = None
    variance: VarianceFunction | None = None
    correlation: Correlation | None = None
    working: tuple[Array, Array] | None = None  # Gaussian stand-ins for other data, with weights
    start: Theta | None = None  # the hyperparameters' posterior modes, if planning found them


class Planned(NamedTuple):
    problem: Problem
    plan: Plan
    solver: Solver


def planned_terms(problem: Problem, plan: Plan) -> list[Any]:
    blocks = plan.blocks
    return [
        changed(t, block=blocks[str(t.name)]) if t.name in blocks else t for t in problem.predictor
    ]


def hypers_of(problem: Problem, plan: Plan) -> tuple[Hyper, ...]:
    terms = {t.name: t for t in planned_terms(problem, plan)}
    own = [
        h if h.choices else replace(h, name=term.prefix + h.name)
        for term in (terms[t.name] for t in problem.predictor.shaped)
        for h in term.hypers(problem.scales(term))
    ]
    if (noise := plan.correlation) and plan.solver != "features":
        assert problem.noise
        alone = plan.solver == "state-space"
        gaps = noise.lag if alone else np.diff(problem.predictor.along[0].tally[0])
        close = problem.pooled.residual_dof if alone else problem.replicated
        white = bool(close or gaps.min() < noise.spacing / 2 or not (alone or noise.rho))
        own += noise.hypers(problem.noise, nugget=white, slow=not alone)
    if len({h.name for h in own}) < len(own):
        raise ValueError(
            "a term's name makes one hyperparameter's the same as another's; rename it"
        )
    return (*own, problem.noise) if problem.noise else tuple(own)


def build(problem: Problem, plan: Plan) -> Solver:
    """`problem` must have the plan's rounding and variance function."""
    solver = _build(problem, plan)
    solver.additive, solver.start = solver.additive or problem.predictor.additive, plan.start
    return solver


def _build(problem: Problem, plan: Plan) -> Solver:
    predictor, common = problem.predictor, (problem.offset, plan.hypers)
    if plan.solver == "state-space":
        term: Any = predictor.shaped[0]
        grid = predictor.grid(predictor.along)
        if (own := plan.blocks.get(term.name)) is None:
            return StateSpace(
                term, problem.covariates, problem.pooled, *common, grid, plan.correlation
            )
        rows = Pooled(own.x, own.y, own.weight, own.Z, float(own.residual_ss[0]), own.residual_dof)
        data = problem.covariates, rows, *common, own.grid(len(grid)), plan.correlation
        return LocalStateSpace(term, *data, ensemble=own)
    terms, whole = planned_terms(problem, plan), predictor.whole
    if plan.solver == "sum":
        return MarkovSum(terms, whole, problem.rows, *common, plan.correlation)
    if plan.solver == "grouped":
        inner = {t.name for t in support.integrated_groups(predictor)}
        shared = Design([t for t in terms if t.name not in inner], whole, support.split(predictor))
        deviations = Design([t for t in terms if t.name in inner], whole, split=True)
        return Grouped(shared, deviations, problem.rows, *common)
    design = Design(terms, whole)
    if plan.solver == "rotated":
        counts = plan.hypers[0].choices[:-1]
        smaller = [Design([t.truncated(k) if t.size else t for t in terms], whole) for k in counts]
        return Rotated(design, problem.rows, *common, smaller=smaller)
    if plan.working is None:
        return FeatureSpace(design, problem.rows, *common, plan.correlation)
    stand_in = problem.rows._replace(y=plan.working[0], weight=plan.working[1], memo=None)
    real: dict[str, Any] = {"likelihood": problem.likelihood, "outcome": problem.rows.y}
    return NonGaussian(design, stand_in, *common, **real)
