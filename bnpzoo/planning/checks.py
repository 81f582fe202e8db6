"""Data that cannot tell a model's terms from each other, or from the noise."""

from typing import Any

import numpy as np

from .._common import Array, batches
from ..bases.block import polynomial
from ..priors import Adaptive, Local
from ..solvers.design import Design, values_of
from ..solvers.summary import absorb
from ..terms.base import Term
from ..terms.predictor import Predictor
from .problem import Problem

GLANCE = 5000  # rows, which usually settle it
COLLINEAR = 1e-6  # what the columns before it may leave of one, as a share of its length


def enough(count: int, least: int, dropped: int) -> None:
    if count < least:
        after = f" after dropping {dropped} with missing values" if dropped else ""
        raise ValueError(f"too few points: y has {count}{after}, and {least} are needed")


def _pairs(one: Term, other: Term) -> int:
    """How many combinations of their levels the rows have."""
    assert one.factor and other.factor
    return len(np.unique(one.factor.codes * other.levels + other.factor.codes))


def check_columns(problem: Problem) -> None:
    """Refuse constant columns, and groups that have nothing to be pooled with."""
    terms = problem.predictor.terms
    for term in terms:
        constant = [c for c in term.along if c.interval[0] == c.interval[1]]
        if term.reference and (constant or (term.factor and term.levels == 1)):
            raise ValueError(
                f"the covariate {term.name!r} is constant, so it cannot be told from the intercept"
            )
        if constant:
            raise ValueError(f"all {constant[0].name} are equal, so there is no curve to fit")
        if not term.pooled:
            continue
        for flat in (t for t in terms if t.factor and t.flat_size):
            if _pairs(term, flat) == flat.levels:
                raise ValueError(
                    f"pooling needs two groups of {term.name!r} in some level of {flat.factor!r}, "
                    "which otherwise says all that they could; keep just one of them"
                )
        if term.levels == 1:
            raise ValueError(f"pooling needs two groups, and {term.name!r} has one")
        if (
            term.levels == len(problem.y)
            and problem.noise
            and problem.noise.free
            and not term.along
        ):
            raise ValueError(
                f"every row is its own group of {term.name!r}, which cannot be told from the noise"
            )


def _triangle(problem: Problem, design: Design, rows: slice) -> Array:
    """The QR factor of the flat columns, a line along each smooth that has none, and y."""
    where, y, T = problem.predictor.rows, problem.y[rows] - problem.level, np.empty(0)
    at, contrast = where.at[rows], where.contrast or design.whole
    lined = [t for t in design.terms if t.hyper_names and t.along and not t.flat_size]
    lined = [t for t in lined if all(len(c.tally[0]) > 2 for c in t.along)][:1]
    for part in batches(len(y), 8 * design.flat + 8192, "checking"):
        times = (t.time(values_of(t.along, at[part], contrast)) for t in lined)
        lines = [polynomial(t, 1) for t in times]
        X = design.flat_rows(where._replace(at=at[part]))
        T = absorb(T, np.column_stack([X, *lines, y[part]]))
    return np.pad(T, ((0, len(T.T) - len(T)), (0, 0)))


def _collinear(design: Design, T: Array, column: int) -> str:
    """Why a flat column is a combination of those before it."""
    owners = [
        design.terms[k] for k in np.searchsorted(design.flat_edges, range(column + 1), "right") - 1
    ]
    shares = np.abs(np.linalg.solve(T[:column, :column], T[:column, column]))
    used = dict.fromkeys(t for t, share in zip(owners, shares) if share > 1e-6 * shares.max())
    term = owners[-1]
    others = [repr(t.name) for t in used if t is not term and (t.along or t.reference)]
    if others:
        return (
            f"{term.name!r} is collinear with {' and '.join(others)}, so their effects cannot be "
            "told apart; leave one out"
        )
    if not term.along:
        return f"{term.name!r} is collinear with the arms of {design.terms[0].factor!r}"
    if len(term.along) > 1:
        return f"the points {term.along} lie on a line, or are too few for a surface"
    if term.factor:
        arm = (column - design.flat_edges[design.terms.index(term)]) // term.flat_size
        return f"by={(term.factor.levels or ())[arm]!r} has too few distinct x for a curve"
    if term.reference:
        return f"{term.name!r} is constant within the arms of {design.terms[0].factor!r}"
    name, distinct = term.columns[0].name, len(term.columns[0].tally[0])
    return f"{name} has only {distinct} distinct values, and this prior needs {term.flat_size + 1}"


def check_flat(problem: Problem, dropped: int) -> None:
    """Refuse flat columns that are collinear, or that leave no noise to learn from."""
    predictor, count = problem.predictor, len(problem.y)
    terms = [t for t in predictor if not t.pooled]
    design, learned = Design(terms, predictor.whole), bool(problem.noise and problem.noise.free)
    flat = design.flat
    enough(count, max(flat + 1, 2) + learned, dropped)
    for step in dict.fromkeys([count // GLANCE + 1, 1]):
        T = _triangle(problem, design, slice(None, None, step))
        weak = np.abs(np.diag(T))[:flat] <= _least_pivots(design, T)
        rest = T[:, -1] - T[:, :-1] @ np.linalg.lstsq(T[:, :-1], T[:, -1])[0]
        exact = learned and rest @ rest <= count / step * problem.resolution**2
        if not (weak.any() or exact):
            return
    if weak.any():
        raise ValueError(_collinear(design, T, int(weak.argmax())))
    shape = "exactly a polynomial in x" if predictor.simple else "exactly linear in its columns"
    shape = "constant" if np.ptp(problem.y) == 0 else shape
    raise ValueError(f"y is {shape}, so its noise cannot be learned; give sigma")


def _least_pivots(design: Design, T: Array) -> Array:
    """A lone smooth's own powers need only be distinct: a far point leaves them next to collinear."""
    alone = sum(bool(t.flat_size and (t.along or t.reference)) for t in design.terms) == 1
    return (1e-13 if alone else COLLINEAR) * np.linalg.norm(T[:, : design.flat], axis=0)


def least_degree(smooths: list[Any]) -> int:
    """Of a flat polynomial that leaves the origin of these smooths' priors immaterial."""
    drifting = any(not term.prior.stationary for term in smooths)
    return max(term.prior.poly_degree for term in smooths) if drifting else -1


def check_origin(predictor: Predictor, solver: str) -> None:
    """With a lesser polynomial than its own, a prior starts at x = 0. Only the filter does that."""
    smooths: list[Any] = [term for term in predictor if hasattr(term, "poly_degree")]
    for term in (t for t in smooths if t.poly_degree is not None):
        least = least_degree([t for t in smooths if t.columns == term.columns])
        if isinstance(term.prior, Local) and solver == "state-space" and term.poly_degree != 1:
            raise ValueError("priors.Local() has a line of its own, and takes no poly_degree")
        if term.poly_degree >= least:
            continue
        if solver != "state-space" or isinstance(term.prior, Adaptive):
            raise ValueError(f"this prior needs poly_degree of at least {least}")
        if term.origin < 0:
            raise ValueError(
                f"with poly_degree={term.poly_degree} the prior starts at x = 0, "
                f"but x goes down to {term.origin:g}"
            )


def check_sizes(problem: Problem) -> None:
    """Refuse a prior whose fixed length needs too large a basis."""
    for term in problem.predictor.shaped:
        if not (term.markov or term.rotates):
            term.sizes(problem.context)


def check_indirect(problem: Problem, dropped: int) -> None:
    """The same checks for data that are seen through a matrix."""
    assert problem.forward is not None and problem.noise
    predictor = problem.predictor
    X = Design(list(predictor), predictor.whole).flat_rows(predictor.rows)
    enough(len(problem.y), X.shape[1] + 2, dropped)
    if not problem.forward.any():
        raise ValueError("forward is all zeros")
    if problem.noise.free and not problem.spread:
        raise ValueError("y is constant, so its noise cannot be learned; give sigma")
    if X.size and np.linalg.matrix_rank(problem.forward @ X, rtol=1e-10) < X.shape[1]:
        raise ValueError(f"the data cannot determine a flat polynomial of degree {X.shape[1] - 1}")
