"""Any linear inverse problem: y ~ N(forward @ f(grid), sigma^2), f ~ polynomial + prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..data.columns import Column, Reader, complete_rows
from ..data.inputs import frozen, numbers, whole
from ..likelihoods import Gaussian
from ..operators import check_forward
from ..planning import checks
from ..planning.problem import Problem
from ..priors import Local
from ..terms.predictor import Predictor
from .shorthand import CUBIC
from .with_terms import TermModel, smooths_of


@dataclass(frozen=True, eq=False, repr=False, init=False)
class LinearInverse(TermModel):
    """Measurements y of `forward @ f(grid)`, where `forward` includes the cells' widths.

    `grid` defaults to even points from 0 to 1. `prior` is as for `GPRegression`.
    """

    forward: Array

    def __init__(
        self,
        y: Any,
        forward: Any,
        grid: Any = None,
        prior: Any = CUBIC,
        *,
        poly_degree: int | None = None,
        sigma: Any = None,
        weights: Any = None,
    ) -> None:
        if getattr(prior, "dims", 1) > 1:
            raise ValueError("LinearInverse is for a curve on the line; use priors.IntegratedBM()")
        if len(shape := np.shape(forward)) != 2:
            raise ValueError(f"forward must be a matrix, but has shape {shape}")
        check_forward(*shape)
        dense = forward.toarray() if hasattr(forward, "toarray") else forward
        forward = numbers("forward", np.ravel(dense)).reshape(shape)
        grid = np.linspace(0, 1, shape[1]) if grid is None else numbers("grid", grid)
        if len(grid) != shape[1] or len(np.unique(grid)) < max(len(grid), 2):
            raise ValueError(
                f"grid must hold {shape[1]} distinct points, one for each column of forward"
            )
        reader = Reader()
        predictor = Predictor.of(term.bind(reader) for term in smooths_of(grid, prior, poly_degree))
        outcome, likelihood = Column("f", numbers("y", y, missing=True)), Gaussian(sigma, weights)
        rows = complete_rows(
            [("y", outcome.values), ("forward", forward[:, 0]), *likelihood.per_row().items()]
        )
        self._set(
            outcome=outcome.kept(rows),
            predictor=predictor,
            likelihood=likelihood.kept(rows),
            dropped=int((~rows).sum()),
            forward=frozen(forward[rows]),
        )
        if any(isinstance(term.prior, Local) for term in self.smooths):
            raise ValueError("priors.Local() needs direct data; use priors.Adaptive()")
        whole("poly_degree", self.poly_degree, checks.least_degree(self.smooths), 5)
        checks.check_indirect(self.declared, self.dropped)
        checks.check_sizes(self.declared)

    @cached_property
    def declared(self) -> Problem:
        return Problem(self.y, self.predictor, self.likelihood, self.forward)

    @cached_property
    def grid(self) -> Array:
        return self.predictor.along[0].values

    def row_means(self, eta: Array) -> Array:
        return eta @ self.forward.T

    def describe(self) -> list[str]:
        first = f"{self._count_line()}, of a curve on {len(self.grid):,} cells"
        return [first, *self._prior_lines(), *self._basis_lines()]
