"""Planning a regression: its hyperpriors, its bases, and the shape of its noise."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from .._common import changed
from ..bases.eigenfunctions import Eigenfunctions
from ..bases.representers import Representers
from ..priors import IntegratedBM, Local, Matern
from ..solvers.design import values_of
from ..solvers.nongaussian import check_latent
from ..terms.contrast import Query
from ..terms.predictor import Predictor
from . import sizing, support
from .local import most_probable, plan_local
from .noise import noise_trend
from .plan import Plan, Planned, build, hypers_of, planned_terms
from .problem import Problem
from .pruning import by_pruning
from .sums import plan_sum

MAX_EXACT = 2000  # rows or cells of an inverse problem that needs no basis
MOST_CYCLES = {"grouped": 96, "sampled": 48}


def follow(problem: Problem, plan: Plan) -> Planned:
    """Take up a plan that was made before."""
    problem = changed(problem, rounding=plan.rounding, variance=plan.variance, solver=plan.solver)
    return Planned(problem, plan, build(problem, plan))


def make_plan(problem: Problem) -> Planned:
    if problem.forward is None and support.samples(problem.predictor, problem.likelihood):
        return follow(problem, plan_local(problem))
    planned = _plan(problem)
    varying = vars(problem.likelihood).get("noise_model") == "heteroscedastic"
    if varying and problem.variance is None:
        theta = sizing.best_theta(planned.solver)[0]
        planned = _plan(changed(problem, variance=noise_trend(problem, planned.solver, theta)[0]))
    return planned


def _check_pooled(problem: Problem) -> None:
    """Rounding, or repeats of whole rows, can leave too little."""
    rows, flat = problem.pooled, sum(t.flat_size for t in problem.predictor if not t.reference)
    if (distinct := 1 + np.count_nonzero(np.diff(rows.x, axis=0))) < max(flat, 2):
        raise ValueError(f"x has only {distinct} distinct values, and this prior needs {flat}")
    learned = problem.noise and problem.noise.free
    if learned and len(rows.x) + rows.residual_dof <= flat + rows.Z.shape[1]:
        raise ValueError(f"too few points: there are only {len(rows.x)} distinct rows")


def _exact_block(problem: Problem) -> Representers | None:
    """For an inverse problem that is small, and whose prior is known up to scale."""
    term: Any = problem.predictor.shaped[0]
    if problem.forward is None or term.prefix or min(problem.forward.shape) > MAX_EXACT:
        return None
    prior, (rows, cells) = term.prior, problem.forward.shape
    if isinstance(prior, IntegratedBM) or (
        isinstance(prior, Matern) and isinstance(prior.length, float)
    ):
        seen = problem.forward if rows < cells else None
        return Representers(prior, term.span, term.time(term.x_values), seen)
    return None


def _local_bases(problem: Problem) -> dict[str, Eigenfunctions]:
    """For each `Local` prior that no filter can run: a basis, from its partial residuals in a pilot
    fit that has cubic splines in their place.
    """
    predictor = problem.predictor
    local: list[Any] = [t for t in predictor if isinstance(t.markov, Local)]
    if not local:
        return {}
    cubic = (changed(t, prior=IntegratedBM()) if t in local else t for t in predictor)
    pilot = _plan(
        changed(problem, predictor=Predictor(tuple(cubic)), solver=problem.route), pilot=True
    )
    theta, rows = sizing.best_theta(pilot.solver)[0], pilot.problem.rows
    y, weight = pilot.plan.working or (rows.y + problem.offset, rows.weight)
    residual, found = y - pilot.solver.mean_at(theta, rows.where), {}
    for term in local:
        x = values_of(term.along, rows.where.at, rows.where.contrast or predictor.whole)
        own = pilot.solver.mean_at(theta, Query(x, 0, predictor.component(term, {})))
        found[term.name] = most_probable(x, own + residual, weight, term.prior)
    return found


def _plan(problem: Problem, pilot: bool = False) -> Planned:
    route, context = problem.route, problem.context
    if problem.pools:
        _check_pooled(problem)
    if route == "sum":
        return plan_sum(problem) or _plan(changed(problem, solver="features"))
    plan = Plan(route, rounding=problem.rounding, variance=problem.variance)
    plan = replace(plan, correlation=problem.correlation(route))
    if problem.forward is not None and (block := _exact_block(problem)):
        plan = replace(
            plan, solver="rotated", blocks={str(problem.predictor.shaped[0].name): block}
        )
    if plan.blocks or route == "state-space":
        plan = replace(plan, hypers=hypers_of(problem, plan))
        return Planned(problem, plan, build(problem, plan))

    gaussian, named = problem.likelihood.family == "gaussian", problem.predictor.named
    limits = {str(t.name): t.sizes(context) for t in problem.predictor.shaped}
    for name, own in limits.items():
        if len(named[name].along) == 1:
            most = MOST_CYCLES.get(route if gaussian else "sampled", own.most)
            limits[name] = own._replace(most=min(own.most, most * (1 + context.additive)))
    held = _local_bases(problem)

    @cache
    def block_of(name: str, size: int) -> Any:
        return held[name].leading(2 * size) if name in held else named[name].plan(size, context)

    def at(blocks: sizing.Blocks, **changes: Any) -> Plan:
        return replace(plan, blocks={k: v for k, v in blocks.items() if v}, **changes)

    def choose(build_on: sizing.Build) -> sizing.Sized:
        method = by_pruning if context.additive else sizing.by_doubling
        return method(build_on, limits, problem.predictor, block_of)

    first = {name: block_of(name, own.first) for name, own in limits.items()}
    plan = replace(plan, hypers=hypers_of(problem, at(first)))
    if not gaussian:
        return _with_working_data(problem, at, choose, first)
    sized = choose(lambda blocks: build(problem, at(blocks)))
    tolerant = pilot or route == "grouped" or problem.forward is not None or context.additive
    if sized.error > 1 and not tolerant:
        raise ValueError(
            "these data need a finer basis than this prior's limit allows; "
            "priors.Adaptive(), IntegratedBM() and Matern() have no limit"
        )
    sized.solver.start = sized.mode
    return Planned(
        problem, at(sized.blocks, basis_error=sized.error, start=sized.mode), sized.solver
    )


def _with_working_data(problem: Problem, at: Any, choose: Any, blocks: sizing.Blocks) -> Planned:
    """Alternate between sizing the bases, maximising, and Newton steps on eta."""
    family, y = problem.likelihood, problem.rows.y
    eta, theta, error = family.start(y), None, 0.0
    working = family.working(y, eta, {})

    def solver_on(blocks: sizing.Blocks, working: Any) -> Any:
        plan = at(blocks, working=working)
        check_latent(len(y), sum(t.size * t.levels for t in planned_terms(problem, plan)))
        return build(problem, plan)

    for stage in range(4):
        if stage == 2:
            blocks, error, *_ = choose(partial(solver_on, working=working))
        solver = solver_on(blocks, working)
        theta = sizing.best_theta(solver, theta)[0]
        for newton in range(5):
            solver = solver_on(blocks, working) if newton else solver
            step = working[0] - solver.residuals(theta, slice(None)) - eta
            eta = eta + (step if family.link == "identity" else step.clip(-2, 2))
            working = family.working(y, eta, {name: v[0] for name, v in theta.items()})
    family.check_fit(y, eta)
    plan = at(blocks, working=working, basis_error=error)
    return Planned(problem, plan, build(problem, plan))
