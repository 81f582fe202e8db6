"""Any linear inverse problem: y ~ N(forward @ f(grid), sigma^2), f ~ polynomial + prior.

See solvers/features.py.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..data.inputs import frozen, numbers, whole
from ..operators import check_forward
from ..priors.process import IntegratedBM, Matern, Scales, ThinPlate
from ..solvers.base import Query
from ..solvers.blocks import Representers
from ..solvers.design import Design
from ..solvers.features import Basis
from ..solvers.rotated import Rotated
from . import expansion
from .rows import RowModel


@dataclass(frozen=True, eq=False, repr=False)
class LinearInverse(expansion.Summed, RowModel):
    """Measurements y of `forward @ f(grid)`, where `forward` includes the cells' widths.

    `grid` defaults to even points from 0 to 1. `prior` is as for `GPRegression`.
    """

    y: Any
    forward: Any
    grid: Any = None
    prior: Any = IntegratedBM()
    _: KW_ONLY
    poly_degree: Any = None
    sizes: Any = field(default=None, init=False)
    basis_error: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        terms, shape = expansion.components(self.prior), np.shape(self.forward)
        if isinstance(self.prior, ThinPlate):
            raise ValueError("LinearInverse is for a curve on the line; use priors.IntegratedBM()")
        if len(shape) != 2:
            raise ValueError(f"forward must be a matrix, but has shape {shape}")
        check_forward(*shape)
        dense = self.forward.toarray() if hasattr(self.forward, "toarray") else self.forward
        forward = numbers("forward", np.ravel(dense)).reshape(shape)
        grid = np.linspace(0, 1, shape[1]) if self.grid is None else numbers("grid", self.grid)
        if len(grid) != shape[1] or len(np.unique(grid)) < max(len(grid), 2):
            raise ValueError(
                f"grid must hold {shape[1]} distinct points, one for each column of forward"
            )
        degree, least = expansion.poly_degree(self.prior, self.poly_degree)
        whole("poly_degree", degree, least, 5)
        prior = terms if isinstance(self.prior, Mapping) else self.prior
        self._set(grid=frozen(grid), poly_degree=degree, prior=prior, labels=("x", "f"))
        self._keep({"y": numbers("y", self.y, missing=True), "forward": forward})
        self._enough(degree + 3)
        if not self.forward.any():
            raise ValueError("forward is all zeros")
        if self.noise.free and not self.spread:
            raise ValueError("y is constant, so its noise cannot be learned; give sigma")
        if not self._known_shape:
            start = expansion.first_sizes(self.prior, np.ptp(grid))
            sized = expansion.settle(
                self._on_features, start, grid[:: len(grid) // 200 + 1], expansion.MAX_CYCLES
            )
            self._set(sizes=sized.sizes, basis_error=sized.error, structure=sized.structure)
        self.structure  # noqa: B018 - checks that the data determine the polynomial

    @property
    def _known_shape(self) -> bool:
        """Whether the prior is known up to scale, and the problem small enough to solve as it is."""
        fixed = isinstance(self.prior, Matern) and isinstance(self.prior.length, float)
        small = min(self.forward.shape) <= expansion.MAX_KNOTS
        return small and (fixed or isinstance(self.prior, IntegratedBM))

    @property
    def interval(self) -> tuple[float, float]:
        return float(self.grid.min()), float(self.grid.max())

    def _data(self) -> tuple:
        span, count = np.ptp(self.grid), len(self.y)
        gain = np.sqrt(np.mean(np.abs(self.forward).sum(axis=1) ** 2))  # the size of y when f is 1
        noise = self.noise.typical if self.noise.free else self.noise.value
        noise = noise / np.sqrt(self.extra.mean()) / gain
        scales = Scales(span, span / min(count, 200), count, self.spread / gain or noise, noise)
        hypers = (*expansion.prior_hypers(self.prior, scales), self.noise)
        return self.grid, self.y, self.extra, 0.0, 0, 0.0, hypers, self.forward

    def _on_features(self, sizes: expansion.Sizes) -> Basis:
        return Basis(
            expansion.spectral_design(self.prior, self.poly_degree, self.interval, sizes),
            *self._data(),
        )

    @cached_property
    def structure(self) -> Basis:
        if self.sizes:
            return self._on_features(self.sizes)
        (start, stop), (rows, cells) = self.interval, self.forward.shape
        t = (self.grid - start) / (stop - start)
        seen = self.forward / np.abs(self.forward).max() if rows < cells else None
        design = Design(
            [Representers(self.prior, stop - start, t, seen)], self.poly_degree, start, stop - start
        )
        return Rotated(design, *self._data())

    @property
    def row_query(self) -> Query:
        return Query(self.grid)

    def row_means(self, f: Array) -> Array:
        return f @ self.forward.T

    def describe(self) -> list[str]:
        lines = [f"{super().describe()[0]}, of a curve on {len(self.grid):,} cells"]
        return lines + expansion.describe(self)
