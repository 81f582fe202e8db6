"""The Schrödinger model.

    coef_i ~ Uniform(-width_i, width_i), or N(0, width_i^2)
    log f  = sum_i coef_i wavelet_i
    Laplacian(u) / 2 = f u inside, u = g on the boundary
    obs_j  ~ N(u(x_j), sigma^2)

`evidence` and `curve` are approximate: they replace u by its tangent at the posterior's centre.
The samplers use that tangent only to change variables, so their target is the model itself.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from .._common import Array, Theta, batches
from ..bases.interval_wavelets import wavelets
from ..gaussian.laws import Gaussians, certain
from ..gaussian.marginal import MarginalLikelihood
from ..gaussian.search import climb
from ..hyperpriors import Hyper
from ..terms.contrast import Query
from .base import Variables, columns, nodes_of
from .schrodinger_series import HOPELESS, Map, Normal, Posterior, Tangent, U, WaveletSeries

STEPS = 100  # of Gauss-Newton
ROUNDS = 8  # of moving the tangent, then the hyperparameters
LOOSE = 0.3  # an average posterior sd of log f at which the tangent is no longer to be trusted


class Guide(NamedTuple):
    """Given the later coefficients, coef_i has about the log likelihood

    coef_i (shift_i - sum_(j > i) coupling_ij coef_j) - coupling_ii coef_i^2 / 2.

    For the constant the sum is coupling_00 log(pool @ exp(the wavelets' part of log f)). The data
    fix a weighted mean of f tightly, and that is curved in the coefficients of log f.
    """

    coupling: Array
    shift: Array
    pool: Array


@dataclass(eq=False)
class Potential(WaveletSeries):
    noise: float  # a rough sigma, to start from
    constant: float  # and log f
    known_center: tuple[Array, Theta] | None = None  # `center`'s coefficients and theta
    logarithmic = True
    floor = 0.0
    approximation = "a Laplace approximation"

    def solutions(self, coef: Array) -> Array:
        """u at the interior nodes, for each row of coefficients."""
        parts = batches(len(coef), 1e5 / self.grid.band.size)
        u = [self.grid.solve(np.exp(coef[part] @ self.basis.T).ravel()) for part in parts]
        return np.concatenate(u).reshape(len(coef), -1)

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        coef = variables["coef"]
        if query.contrast == U:
            values = self.grid.interpolate(self.solutions(coef), query.at, query.deriv)
        else:
            values = np.exp(coef @ wavelets(query.at, self.levels).T)
        return certain(values)

    def prior_variables(self, theta: Theta, rng: np.random.Generator) -> Variables:
        width = np.exp(self.log_width(np, columns(theta)))
        return {"coef": width * self.standard_draws(width.shape, rng)}

    def standard_draws(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.uniform(-1, 1, shape) if self.prior.bounded else rng.standard_normal(shape)

    def squares(self, coef: Array) -> Array:
        """The residual sum of squares, for each row of coefficients."""
        return ((self.obs - self.solutions(coef))[:, self.seen] ** 2).sum(axis=1)

    def with_fixed(self, hypers: tuple[Hyper, ...]) -> "Potential":
        return self if hypers == self.hypers else replace(self, hypers=hypers, known_center=None)

    # The approximation

    def linearize(self, coef: Array) -> Tangent:
        """A change h in log f moves u by v, where (Laplacian / 2 - f) v = h f u."""
        f = np.exp(self.basis @ coef)
        u = self.grid.solve(f)
        return Tangent(coef, u, -self.grid.solve(f, (f * u)[:, None] * self.basis), self.obs)

    def newton(self, tangent: Tangent, theta: Theta) -> tuple[Posterior, Array, float]:
        """The tangent's posterior, the step to its mean, and its length in posterior sds."""
        found = self.posterior(tangent, theta)
        step = found.mean - tangent.origin
        squared = step @ (tangent.gram @ step / theta["sigma"] ** 2 + found.stiffness * step)
        return found, step, abs(squared) ** 0.5

    def gauss_newton(self, tangent: Tangent, theta: Theta) -> Tangent:
        """Damped Gauss-Newton steps, until the tangent touches at its own posterior's mean."""
        for _ in range(STEPS):
            (found, step, length), origin = self.newton(tangent, theta), tangent.origin
            if not length > 0.01:
                break
            step /= max(1, np.abs(self.basis @ step).max() / 2)
            for _ in range(20):
                added = self.squares(origin + step[None])[0] - tangent.squares
                change = added / theta["sigma"] ** 2 / 2
                if change + step @ (found.stiffness * (origin + step / 2) - found.pull) < 0:
                    break
                step /= 2
            else:
                break
            tangent = self.linearize(origin + step)
        return tangent

    @cached_property
    def center(self) -> tuple[Tangent, Theta]:
        """The hyperparameters' approximate posterior mode, and the tangent that goes with it."""
        if self.known_center:
            return self.linearize(self.known_center[0]), self.known_center[1]
        theta: Theta = {h.name: h.prior.quantile(0.5) if h.free else h.value for h in self.hypers}
        if self.hypers[-1].free:
            theta["sigma"] = self.noise
        start = np.r_[self.constant, np.zeros(self.size - 1)]
        tangent, point = self.gauss_newton(self.linearize(start), theta), None
        for _ in range(ROUNDS * any(h.free for h in self.hypers)):
            marginal = MarginalLikelihood(
                partial(self.evidence, tangent=tangent), self.hypers, None
            )
            if point is None:
                peaks = marginal.modes()
            else:
                peaks = climb(marginal.log_posterior, point, point[0] - 5, point[0] + 5, 1e-3)
            last, point = point, peaks.point[:1]
            theta = nodes_of(marginal.theta(point), 0)
            if self.hypers[-1].free and theta["sigma"] < 1e-10 * self.grid.frame.max():
                raise ValueError("a potential fits obs exactly, so it shows no noise; pass sigma=")
            tangent = self.gauss_newton(tangent, theta)
            if last is not None and np.abs(point - last).max() < 0.05:
                break
        far = tangent.squares > self.seen.sum() * (1000 * theta["sigma"]) ** 2
        if far or np.isnan(self.posterior(tangent, theta).log_evidence):
            raise ValueError(HOPELESS)
        return tangent, theta

    @cached_property
    def tangent(self) -> Tangent:
        return self.center[0]

    def potential_map(self, at: Array) -> Map:
        """The lognormal law with the mean and variance that the tangent gives f.

        To exponentiate the normal law of log f would agree to first order, but where the data are
        weak it puts mass on huge f, which they do rule out.
        """
        basis = wavelets(at, self.levels)

        def matched(coef: Normal) -> Normal:
            factor = basis @ coef.factor
            var = (factor**2).sum(axis=1)
            own = np.log1p(var)
            return Normal(basis @ coef.center - own / 2, factor * np.sqrt(own / var)[:, None])

        return matched

    def notes(self, theta: Theta, variables: Variables) -> list[str]:
        """With no draws, these are for the approximation in the first node."""
        width, notes = np.exp(self.log_width(np, columns(theta))), []
        if "coef" in variables:
            coef = variables["coef"]
            mean, sd = (coef / width).mean(axis=0), (coef / width).std(axis=0)
        else:
            center, factor = self.coefficients(nodes_of(theta, 0))
            coef, mean, sd = center[None], center / width[0], np.hypot.reduce(factor, 1) / width[0]
            if np.mean(np.linalg.norm(self.basis @ factor, axis=1)) > LOOSE:
                notes.append(
                    "the data leave f so uncertain that this may be far off; use a sampler"
                )
            if self.newton(*self.center)[2] > 0.3:
                notes.append("the Gauss-Newton search did not settle; use a sampler")
        # A normal law cut at its centre has its mean 1.3 sds from the cut.
        pressed = (np.abs(mean) > 0.7) & (1 - np.abs(mean) < 1.6 * sd) & self.prior.bounded
        if pressed.any():
            remedy = "raise mean_width" if pressed[0] else "raise scale, lower alpha"
            notes.append(
                f"the posterior presses against the uniform prior's bounds in {pressed.sum()} of "
                f"{self.size} coefficients; {remedy} or use priors.GaussianWavelet"
            )
        count = self.seen.sum()
        misfit = self.squares(coef[-1:])[0] / theta["sigma"][len(coef) - 1] ** 2
        if special.chdtrc(count, misfit) < 1e-6:
            notes.append(
                f"the residuals are {np.sqrt(misfit / count):.2g} times sigma; check sigma and "
                "boundary, and whether the prior and the grid can hold f"
            )
        error = self.grid.error(np.exp(self.basis @ coef.mean(axis=0)))[self.seen]
        bias = np.linalg.norm(error) / theta["sigma"].mean()
        if bias > 1:
            notes.append(
                f"at this low noise the grid's own error can bias a functional by {bias:.2g} sds; "
                "put the data on a finer grid, with NaN at the new nodes"
            )
        return notes

    def guide(self, form: str = "preconditioned") -> Guide:
        """A Cholesky factor integrates out the earlier, coarser coefficients one by one."""
        if form == "noncentered":
            return Guide(np.zeros((self.size, self.size)), np.zeros(self.size), self.seen * 1.0)
        tangent, theta = self.center
        found = self.posterior(tangent, theta)
        precision = tangent.gram / theta["sigma"] ** 2 + np.diag(found.stiffness)
        upper = np.linalg.cholesky(precision + 1e-13 * np.diag(np.diag(precision))).T
        coupling = np.diag(upper)[:, None] * upper
        shift = coupling @ found.mean - found.pull
        np.fill_diagonal(coupling, (np.diag(coupling) - found.stiffness).clip(0))
        f, origin = np.exp(self.basis @ tangent.origin), tangent.origin
        pool = tangent.value * self.grid.solve(f, -tangent.jacobian[:, 0] * self.seen)
        shift[0] -= coupling[0, 1:] @ origin[1:]
        return Guide(np.ascontiguousarray(coupling), shift, pool * np.exp(origin[0]) / (pool @ f))

    def arrays(self) -> tuple[Array, ...]:
        """The data of `schrodinger_density.misfit`."""
        obs, seen = np.nan_to_num(self.obs), self.seen.astype(float)
        return self.basis, self.grid.band, self.grid.source, obs, seen
