"""The Schrödinger model: Laplacian(u) / 2 = f u, with u observed. See solvers/schrodinger.py."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..data.axis import Axis
from ..data.inputs import frozen, numbers, one_of, positive, whole
from ..hyperpriors import Hyper, Spec, check_spec
from ..planning.schrodinger import MAX_COEFFICIENTS, SchrodingerPlan, make_plan, rough_noise
from ..priors.wavelet import UniformWavelet, WaveletPrior
from ..programs.plain.program import Plain
from ..programs.plain.schrodinger import schrodinger
from ..solvers.base import Solver
from ..solvers.schrodinger import Potential
from ..solvers.schrodinger_grid import Grid, even_points
from ..solvers.schrodinger_linear import Linearized
from ..solvers.schrodinger_series import U
from ..terms.contrast import Contrast, Query
from .base import Domain, Model

MAX_SIDE = {1: 4095, 2: 127}


def _observations(obs: Any) -> Array:
    shape = np.shape(obs)
    shape = shape[:1] if shape[1:] == (1,) else shape
    if len(shape) not in MAX_SIDE or len(set(shape)) > 1:
        raise ValueError(f"obs must have shape (m,) or (m, m), not {shape}")
    if not 3 <= shape[0] <= MAX_SIDE[len(shape)]:
        raise ValueError(
            f"in {len(shape)}-D, obs must have from 3 to {MAX_SIDE[len(shape)]:,} nodes along "
            f"each axis, not {shape[0]:,}"
        )
    values = numbers("obs", np.asanyarray(obs).ravel(), missing=True)
    if np.isnan(values).all():
        raise ValueError("obs is missing (NaN) at every node")
    return values.reshape(shape)


def _frame(boundary: Any, m: int, dims: int) -> Array:
    """The boundary's values, around zeros for the interior nodes."""
    edge = np.pad(np.zeros((m,) * dims, bool), 1, constant_values=True)
    if callable(boundary):
        values = np.asarray(boundary(even_points(m, dims)[edge.ravel()]))
    else:
        values = np.asarray(boundary)
        values = values[edge] if values.shape == edge.shape else values
    if values.shape not in ((), (edge.sum(),)):
        array = "a pair" if dims == 1 else f"an array of shape {edge.shape} whose edges hold them"
        raise ValueError(
            f"boundary must be a number, a function that gives one value for each point, or "
            f"{array}; it has shape {values.shape}"
        )
    frame = np.zeros(edge.shape)
    frame[edge] = numbers("boundary", values)
    if frame[edge].min() <= 0:
        raise ValueError(f"boundary must be positive, but reaches {frame[edge].min():g}")
    return frame


@dataclass(frozen=True, eq=False, repr=False)
class Schrodinger(Model):
    """Recover the potential f > 0 in Laplacian(u) / 2 = f u from noisy values of u.

    `obs` has shape (m,) or (m, m), for the interior nodes j / (m + 1) of the unit interval or
    square, and is NaN where u was not observed. `sigma` is the noise sd. `boundary` gives u on the
    boundary: a number, a function of points, (left, right), or an (m + 2, m + 2) array whose edges
    are read. Points in the square are the rows of an (n, 2) array.
    """

    obs: Any
    sigma: Spec = None
    boundary: Any = 1.0
    prior: WaveletPrior = UniformWavelet()

    def __post_init__(self) -> None:
        if not isinstance(self.prior, WaveletPrior):
            raise TypeError(
                "prior must be priors.UniformWavelet() or priors.GaussianWavelet(), "
                f"not {self.prior!r}"
            )
        obs = frozen(_observations(self.obs))
        frame = frozen(_frame(self.boundary, len(obs), obs.ndim))
        self._set(obs=obs, boundary=frame, sigma=check_spec("sigma", self.sigma))
        if not isinstance(self.sigma, float) and np.nanmin(obs) == np.nanmax(obs):
            raise ValueError("obs holds a single value, which shows no noise; pass sigma=")
        if np.nanmean(obs) > frame.max() + 6 * self._noise / np.sqrt(self.count):
            raise ValueError(
                f"obs averages {np.nanmean(obs):.4g}, but a positive f keeps u below its largest "
                f"boundary value, {frame.max():.4g}; check boundary="
            )
        most = min(int(np.log2(len(obs) + 1)), int(np.log2(MAX_COEFFICIENTS)) // obs.ndim)
        if self.prior.levels and self.prior.levels > most:
            raise ValueError(
                f"levels={self.prior.levels} is too many: {len(obs)} nodes along each axis, and "
                f"the limit of {MAX_COEFFICIENTS} coefficients, allow {most}"
            )

    @cached_property
    def _grid(self) -> Grid:
        return Grid(self.boundary)

    @cached_property
    def _noise(self) -> float:
        return self.sigma if isinstance(self.sigma, float) else rough_noise(self.obs, self._grid)

    @cached_property
    def plan(self) -> SchrodingerPlan:
        return make_plan(self.obs, self._grid, self.prior, self.sigma, self._noise)

    def plan_for(self, engine: str) -> SchrodingerPlan:
        if engine != "laplace":
            return self.plan
        tangent, theta = self.solver.center
        return replace(self.plan, center=(tangent.origin, theta))

    @property
    def levels(self) -> int:
        """The prior's, or by default as many as the noise allows."""
        return self.plan.levels

    @cached_property
    def solver(self) -> Potential:
        return self.plan.potential(self.obs, self._grid, self.prior)

    @cached_property
    def _linearized(self) -> Linearized:
        return self.plan.linearized(self.obs, self._grid, self.prior)

    def solver_for(self, engine: str) -> Solver:
        return self._linearized if engine == "linearized" else self.solver

    @property
    def interval(self) -> tuple[float, float]:
        return 0.0, 1.0

    @cached_property
    def grid(self) -> Array:
        """The nodes with the boundary's, so that integrals cover the whole domain."""
        return self._grid.points

    @property
    def points(self) -> Array:
        return self._grid.nodes

    @property
    def count(self) -> int:
        return int(np.isfinite(self.obs).sum())

    def scatter_of(self, contrast: Contrast | None) -> tuple[Array, Array] | None:
        seen = self.solver.seen
        return (self.points[seen], self.obs.ravel()[seen]) if contrast == U else None

    def plain(self, hypers: tuple[Hyper, ...]) -> Plain:
        return schrodinger(self.solver.with_fixed(hypers), hypers, self.grid, self._grid_labels)

    def observed(self) -> dict[str, Any]:
        return {"obs": (("node1", "node2") if self.obs.ndim > 1 else "node", self.obs)}

    def select(self, component: str = "f", **choice: Any) -> Contrast | None:
        super().select(**choice)
        return None if one_of("component", component, ("f", "u")) == "f" else U

    def domain(self, contrast: Contrast | None) -> Domain:
        return Domain(Axis(), ("x", "u" if contrast == U else "f"), self.grid)

    def query(self, at: Any, deriv: int, contrast: Contrast | None = None) -> Query:
        query = super().query(at, deriv, contrast)
        if contrast not in (None, U):
            raise ValueError("f and u are different quantities, so they cannot be subtracted")
        if deriv > (2 if contrast == U else 0):
            raise ValueError("only curve(component='u') has derivatives, and only two")
        outside = np.abs(query.at - 0.5) > 0.5 + 1e-9
        if outside.any():
            raise ValueError(f"at={query.at[outside][0]:g} lies outside [0, 1], where f lives")
        return query

    def efficient_sd(self, fit: Any, psi: Any) -> float | None:
        """||(Laplacian / 2 - f)(psi / u)|| / sqrt(n), at the posterior mean of f.

        The theory needs psi to vanish on the boundary, and u to be observed everywhere.
        """
        grid = self._grid
        values = np.ravel(psi(self.grid) if callable(psi) else psi).astype(float)
        if len(values) != len(self.grid) or self.count < self.obs.size:
            return None
        if np.abs(values[~grid.inside]).max() > 1e-6 * np.abs(values).max():
            return None
        f, ratio = fit.mean(self.grid)[grid.inside], np.zeros(len(values))
        ratio[grid.inside] = values[grid.inside] / grid.solve(f)
        influence = grid.half_laplacian(ratio) - f * ratio[grid.inside]
        sigma = fit.hyper.get("sigma", self.sigma)
        return float(sigma * np.linalg.norm(influence) / (grid.m + 1) ** grid.dims)

    @classmethod
    def simulate(
        cls,
        f: Any,
        shape: int | tuple[int, ...],
        sigma: float,
        boundary: Any = 1.0,
        seed: Any = None,
        refine: int = 4,
    ) -> Array:
        """Observations for a potential, from a grid `refine` times finer than the one they are on.

        `f` is a number or a function of points, and so is `boundary`, or else (left, right).
        """
        empty = _observations(np.zeros(shape))
        m, dims = (len(empty) + 1) * whole("refine", refine, 1) - 1, empty.ndim
        if dims == 2 and m > 255:
            raise ValueError(f"refine={refine} needs {m} nodes along each axis; the limit is 255")
        grid = Grid(_frame(boundary, m, dims))
        values = numbers("f", np.broadcast_to(f(grid.nodes) if callable(f) else f, m**dims))
        if values.min() < 0:
            raise ValueError(f"f must not be negative, but reaches {values.min():g}")
        u = grid.solve(values).reshape((m,) * dims)[(slice(refine - 1, None, refine),) * dims]
        noise = np.random.default_rng(seed).standard_normal(u.shape)
        return u + (sigma and positive("sigma", sigma)) * noise

    def describe(self) -> list[str]:
        nodes, missing = " x ".join(map(str, self.obs.shape)), self.obs.size - self.count
        low, high = self.boundary[self.boundary > 0].min(), self.boundary.max()
        gaps = f" ({missing:,} not observed)" if missing else ""
        boundary = f"{low:.4g} to {high:.4g}" if high > low else f"{low:.4g}"
        return [
            f"{nodes} nodes{gaps}, boundary {boundary}",
            f"prior on log f: {self.solver.prior.title}, {self.solver.size} coefficients",
        ]
