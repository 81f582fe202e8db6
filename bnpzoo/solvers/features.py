"""Regression on features. Stan twins: basis_marginal.stan and basis_latent.stan.

    coef_j ~ N(0, l_j),   beta flat
    f(x)   = offset + X(x) beta + Phi(x) coef
    y_i    ~ N(f(x_i), sigma^2 / weight_i),   or with `forward @ f(x)` as its mean

The marginal form works on the data's `Summary`, whose size does not grow with theirs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import lapack

from .._common import Array, Tensor, Theta, batches, counted
from ..gaussian.laws import Gaussians, Lanewise, certain
from ..gaussian.mixture import Weights
from ..gaussian.triangular import ridge
from ..hyperpriors import Hyper
from .base import Lanes, Query, Structure, Variables, columns, lanes_of, pymc_spare
from .design import Design, Summary, absorb

MAX_LATENT = 2e7  # points times features
MILD = 1e8  # a trace of the ridge problem at which Cholesky still gives 8 decimals


@dataclass(eq=False)
class Basis(Structure):
    design: Design
    x: Array
    y: Array
    weight: Array
    spare_ss: float
    spare_dof: int
    offset: float
    hypers: tuple[Hyper, ...]
    forward: Array | None = None
    memory: Array | None = None  # for AR(1) noise: see `Design.summarise`
    dims: ClassVar = {"f": ("x",), "coef": ("index",), "beta": ("power",)}
    points_at_once = 4096

    def __post_init__(self) -> None:
        self.data = self.summarise(self.design)
        self.flat = len(self.data.beta0)
        self.dof = len(self.data.z) + self.data.spare_dof

    def summarise(self, design: Design) -> Summary:
        data = design.summarise(self.x, self.y, self.weight, self.forward, self.memory)
        return data._replace(
            spare_ss=data.spare_ss + self.spare_ss, spare_dof=data.spare_dof + self.spare_dof
        )

    # NumPy

    @cached_property
    def _square(self) -> Array:
        """[R, z], padded to a square."""
        table = np.column_stack([self.data.R, self.data.z])
        return np.asfortranarray(np.pad(table, ((0, table.shape[1] - len(table)), (0, 0))))

    def _triangle(self, sd: Array, sigma: float) -> Array:
        """The QR factor of the ridge problem for coef / sd. It never squares the conditioning."""
        size = len(sd) + 1
        prior = np.eye(size, order="F")
        prior[-1, -1] = 0
        scaled = self._square * (np.append(sd, 1) / sigma)
        return lapack.dtpqrt(size, min(16, size), prior, scaled, overwrite_a=1, overwrite_b=1)[0]

    @cached_property
    def _gram(self) -> Array:
        return self._square.T @ self._square

    def _pivots(self, sd: Array, sigma: Array) -> Array:
        """The diagonals of `_triangle`; far sooner by Cholesky, in the lanes where that is accurate."""
        s = np.column_stack([sd, np.ones(len(sd))]).clip(1e-140 * sigma[:, None]) / sigma[:, None]
        mild, added = s**2 @ np.diag(self._gram) < MILD, s**-2
        added[:, -1] *= 1e-3  # keeps the last pivot from zero, and is taken off again
        pivots = np.empty(s.shape)
        pivots[mild] = s[mild] * ridge(self._gram[None], np.zeros(mild.sum(), int), added[mild])
        pivots[mild, -1] = np.sqrt((pivots[mild, -1] ** 2 - 1e-3).clip(0))
        for k in np.flatnonzero(~mild):
            pivots[k] = np.diag(self._triangle(sd[k], sigma[k]))
        return pivots

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        sd, sigma = np.sqrt(self.design.variance(np, columns(theta))), theta["sigma"]
        pivots = np.empty((len(sigma), sd.shape[1] + 1))
        for part in batches(len(sigma), 16 * np.ceil(1e8 / sd.shape[1] ** 3), "likelihood"):
            pivots[part] = self._pivots(sd[part], sigma[part])
        logdet = np.log(pivots[:, :-1] ** 2).sum(axis=1) + 2 * self.dof * np.log(sigma)
        return logdet, pivots[:, -1] ** 2 + self.data.spare_ss / sigma**2

    def _lane(self, theta: Theta) -> tuple[Any, Array, Array]:
        """For one lane: its number of terms, the mean of coef, and root, with cov = root' root."""
        sd = np.sqrt(self.design.variance(np, theta))
        T = self._triangle(sd, theta["sigma"])
        root = np.triu(lapack.dtrtri(T[:-1, :-1])[0]).T * sd
        return None, T[:-1, -1] @ root, root

    def _state(self, state: Any) -> tuple[Design, Summary]:
        return self.design, self.data

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        return self._curve(lambda lane: self._lane(lanes_of(theta, lane)), theta, query)

    def merged(self, theta: Theta, weights: Weights) -> tuple[Lanes, Weights]:
        """One lane for each number of terms, with the mean and covariance of all that have it."""
        weight, lane, stretch = weights
        share, spread = np.bincount(lane, weight), np.bincount(lane, weight * stretch**2)
        states = np.unique(theta.get("terms", 0 * share), return_inverse=True)[1]
        total, laws = np.bincount(states, share), []
        for k, mass in enumerate(total):
            own, coefs = np.flatnonzero(states == k), []
            T = np.empty(0)
            for g in own:
                state, coef, root = self._lane(lanes_of(theta, g))
                T = absorb(T, np.sqrt(spread[g] / mass) * root)
                coefs.append(coef)
            mean = share[own] @ coefs / mass
            laws.append((state, mean, absorb(T, np.sqrt(share[own, None] / mass) * (coefs - mean))))
        amplitudes = {
            name: np.sqrt(np.bincount(states, spread * theta[name] ** 2) / total)
            for name in {"sigma", "scale"} & set(theta)
        }

        def lanes(block: slice, query: Query) -> Gaussians:
            return self._curve(laws[block].__getitem__, lanes_of(amplitudes, block), query)

        return lanes, Weights.equal(len(total))._replace(weight=total)

    def _curve(self, lane_of: Callable[[int], tuple], theta: Theta, query: Query) -> Gaussians:
        @cache
        def matrices(state: Any) -> tuple[Array, Array, Array]:
            design, data = self._state(state)
            X, Phi = design.rows(query)
            return X @ data.beta0, (Phi - X @ data.shear).T, (X @ data.root).T

        @lru_cache(maxsize=1)  # to keep every lane's factor would cost more than to make it again
        def law(lane: int) -> tuple[Array, Array]:
            state, coef, root = lane_of(lane)
            base, per_coef, per_beta = matrices(state)
            return base + coef @ per_coef, np.vstack(
                [theta["sigma"][lane] * per_beta, root @ per_coef]
            )

        mean, var = np.empty((2, len(theta["sigma"]), len(query.at)))
        size = 0
        for lane in range(len(mean)):
            mean[lane], factor = law(lane)
            var[lane], size = np.einsum("km,km->m", factor, factor), max(size, len(factor))
        laws = Lanewise(mean, var, size, lambda g, z: z[:, : len(law(g)[1])] @ law(g)[1])
        return self._finish(theta, query, laws)

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        mean = np.empty((len(theta["sigma"]), len(query.at)))
        states = theta.get("terms", np.zeros(len(mean), int))
        for state in np.unique(states):
            (X, Phi), rows = self._state(state)[0].rows(query), states == state
            mean[rows] = variables["coef"][rows, : Phi.shape[1]] @ Phi.T
            mean[rows] += variables["beta"][rows] @ X.T if self.flat else 0
        return self._finish(theta, query, certain(mean))

    def _finish(self, theta: Theta, query: Query, laws: Lanewise) -> Gaussians:
        """Add the offset, and the part of the prior that the features leave out."""
        design, deriv, size = self.design, query.deriv, laws.size
        laws.mean += self.offset * design.signs(query.part)[0] * (deriv == 0)
        block, t = design.blocks[0], design.time(query.at)
        rest = block.remainder(t, deriv, whole=False)
        if rest is None:
            return laws
        scale = theta["scale"] / design.span**deriv

        @cache
        def root() -> Array:  # by pivoted Cholesky, as the remainder is singular at the knots
            U, order, rank, _ = lapack.dpstrf(block.remainder(t, deriv, whole=True))
            return np.triu(U)[:rank, np.argsort(order)]

        def spread(g: int, z: Array) -> Array:
            return laws.spread(g, z) + scale[g] * z[:, size : size + len(root())] @ root()

        return Lanewise(laws.mean, laws.var + np.outer(scale**2, rest), size + len(t), spread)

    def lane_size(self, points: int) -> float:
        return 4 * points

    def check(self, theta: Theta, weights: Array, query: Query) -> None:
        self.design.check(query)

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        if "coef" in variables:
            return variables
        count = len(theta["sigma"])
        coef, beta = np.zeros((count, self.design.size)), np.empty((count, self.flat))
        kinds, alike = np.unique(np.column_stack([*theta.values()]), axis=0, return_inverse=True)
        for kind in counted(len(kinds), 50, "draws"):
            rows = np.flatnonzero(alike == kind)
            own = lanes_of(theta, rows[0])
            state, mean, root = self._lane(own)
            data = self._state(state)[1]
            drawn = mean + rng.standard_normal((len(rows), len(mean))) @ root
            wobble = own["sigma"] * rng.standard_normal((len(rows), self.flat)) @ data.root.T
            coef[rows, : len(mean)], beta[rows] = drawn, data.beta0 - drawn @ data.shear.T + wobble
        return {"coef": coef} | ({"beta": beta} if self.flat else {})

    # PyMC

    def _pymc_gaussian(self, theta: Theta) -> tuple[Tensor, Tensor, Tensor]:
        """sd, L and v, where given the data L' (coef / sd) ~ N(v, I)."""
        import pytensor.tensor as pt

        sd, R = pt.sqrt(self.design.variance(pt, theta)), self.data.R
        s = sd / theta["sigma"]
        L = pt.linalg.cholesky(np.eye(R.shape[1]) + s[:, None] * (R.T @ R) * s)
        return (
            sd,
            L,
            pt.linalg.solve_triangular(L, s * (self.data.z @ R) / theta["sigma"], lower=True),
        )

    def pymc(self, theta: Theta, form: str) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        data, sigma = self.data, theta["sigma"]
        if form == "marginal":
            _, L, v = self._pymc_gaussian(theta)
            pm.Potential("y", (v**2).sum() / 2 - pt.log(pt.diag(L)).sum())
            pymc_spare(sigma, data.spare_ss + data.z @ data.z, len(data.z) + data.spare_dof)
            return
        sd, size = pt.sqrt(self.design.variance(pt, theta)), self.design.size
        if form == "centered":
            coef = self.hypers[-1].typical * pm.Flat("z", shape=size)
            pm.Potential("prior", pm.logp(pm.Normal.dist(0, sd), coef))
        elif form == "noncentered":
            coef = sd * pm.Normal("z", shape=size)
        else:  # preconditioned: z would be standard normal if the data were Gaussian
            _, L, v = self._pymc_gaussian(theta)
            standard = pt.linalg.solve_triangular(L.T, v + pm.Flat("z", shape=size), lower=False)
            pm.Potential("prior", -(standard**2).sum() / 2 - pt.log(pt.diag(L)).sum())
            coef = sd * standard
        X, Phi = self._rows
        mean = Phi @ pm.Deterministic("coef", coef)
        if self.flat:
            wobble = self.hypers[-1].typical * data.root @ pm.Flat("beta_std", shape=self.flat)
            mean += X @ pm.Deterministic("beta", data.beta0 - data.shear @ coef + wobble)
        self._pymc_likelihood(mean, sigma)

    def _pymc_likelihood(self, mean: Tensor, sigma: Tensor) -> None:
        import pymc as pm

        pm.Normal("y", mean, sigma / np.sqrt(self.weight), observed=self.y)
        pymc_spare(sigma, self.spare_ss, self.spare_dof)

    def pymc_conditional(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        sd, L, v = self._pymc_gaussian(theta)
        coef = sd * pt.linalg.solve_triangular(
            L.T, v + pm.Normal("z", shape=self.design.size), lower=False
        )
        self._pymc_beta(theta, pm.Deterministic("coef", coef), self.data.shear)

    def _pymc_beta(self, theta: Theta, coef: Tensor, shear: Tensor) -> None:
        import pymc as pm

        if self.flat:
            wobble = theta["sigma"] * (self.data.root @ pm.Normal("beta_std", shape=self.flat))
            pm.Deterministic("beta", self.data.beta0 - shear @ coef + wobble)

    # Stan

    def check_latent(self) -> None:
        if len(self.y) * self.design.size > MAX_LATENT:
            raise ValueError(
                f"the latent forms take at most {MAX_LATENT:.0e} points times features, "
                f"not {len(self.y):,} by {self.design.size}"
            )

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        self.check_latent()
        X, Phi = self.design.rows(Query(self.x))
        return (X, Phi) if self.forward is None else (self.forward @ X, self.forward @ Phi)

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        summary = self.data
        data = self.design.stan([h.name for h in self.hypers if not h.choices]) | {
            "P": self.flat,
            "gram": summary.R.T @ summary.R,
            "cross": summary.z @ summary.R,
            "beta0": summary.beta0,
            "shear": summary.shear,
            "root": summary.root,
        }
        if form == "marginal":
            return "basis_marginal", data | {
                "total_ss": summary.spare_ss + summary.z @ summary.z,
                "dof": self.dof,
            }
        X, Phi = self._rows
        return "basis_latent", data | {
            "form": ("centered", "noncentered", "preconditioned").index(form) + 1,
            "unit": self.hypers[-1].typical,
            "N": len(self.y),
            "X": X,
            "Phi_": Phi,
            "likelihood": 1,
            "y": self.y,
            "extra": self.weight,
            "df": 0,
            "spare_ss": self.spare_ss,
            "spare_dof": self.spare_dof,
        }

    def variables(self, form: str) -> tuple[str, ...]:
        return ("coef", "beta")[: 1 + (self.flat > 0)]
