"""`target`: a posterior as a plain log density, for other people's samplers."""

import re
import warnings
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from .._common import Array, Theta, batches, counted
from ..data.inputs import one_of, whole
from ..engines.run import double_precision, require
from ..hyperpriors import all_hypers
from ..models.base import Model
from ..planning.support import TABLE, choose
from ..posterior.draws import assemble
from ..posterior.fits import MixtureFit
from ..posterior.fitting import fit
from ..sets.field import SamplingWarning
from ..solvers.base import columns, nodes_of
from ..solvers.sequence import Sequence
from .examples import TARGETS, model_of
from .scoring import Judge, Score


class Target:
    """A density on all of R^dim: PyMC's, with its Jacobian. `names` labels the coordinates."""

    def __init__(self, model: Model, parameterization: str | None) -> None:
        pm = require("pymc", "pymc")
        self.model = model
        self.parameterization = form = choose(model.entry, "hb", "pymc", parameterization)[1]
        self._program = own = model.program(form)
        program = own.to_pymc()
        if not program.free_RVs:
            raise ValueError(
                "with every hyperparameter fixed, the marginal form has nothing to sample; "
                'learn one, or use parameterization="noncentered"'
            )
        self._names = {own.alias(h.name): h.name for h in own.learned}
        self._kept = [n for n in (*self._names, *own.variables) if n in program.named_vars]
        with double_precision():
            point = program.initial_point()
        self.names = [
            re.sub("(.*)_log__", r"log_\1", v.name) + str(list(index) or "")
            for v in program.value_vars
            for index in np.ndindex(np.shape(point[v.name]))
        ]
        self.dim = len(self.names)

        def compiled(outputs: list[Any]) -> Any:
            outputs, z = pm.pytensorf.join_nonshared_inputs(point, outputs, program.value_vars)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
                return pm.compile([z], outputs, mode=own.pymc_mode, on_unused_input="ignore")

        with double_precision():
            self._density = compiled([program.logp(), program.dlogp()])
            self._values = compiled(program.replace_rvs_by_values([program[n] for n in self._kept]))

    def __repr__(self) -> str:
        return f"Target in {self.dim} dimensions, the {self.parameterization} form of\n{self.model}"

    def _points(self, z: Any, ndims: tuple[int, ...], shapes: str) -> Array:
        z = np.asarray(z, dtype=float)
        if z.ndim not in ndims or z.shape[-1] != self.dim or not z.size:
            raise ValueError(f"z must have shape {shapes}, with dim = {self.dim}, not {z.shape}")
        return z

    def logp_and_grad(self, z: Any) -> tuple[float, Array]:
        """The log density at one point, up to a constant, and its gradient."""
        logp, gradient = self._density(self._points(z, (1,), "(dim,)"))
        return float(logp) if logp < np.inf else -np.inf, gradient  # an overflow is rejected

    def constrain(self, z: Any) -> dict[str, Array]:
        """The model's own variables, by name, at one point or at each of an array of them."""
        z = self._points(z, (1, 2, 3), "(dim,), (draw, dim) or (chain, draw, dim)")
        rows = z.reshape(-1, self.dim)
        found = [self._values(rows[k]) for k in counted(len(rows), 500, "draws")]
        return {
            self._names.get(name, name): np.reshape(values, z.shape[:-1] + np.shape(values[0]))
            for name, values in zip(self._kept, zip(*found))
        }

    @cached_property
    def _exact(self) -> MixtureFit:
        if "exact" not in TABLE[self.model.entry].engines:
            raise ValueError(f"{self.model.entry} has no exact posterior; score() uses a long run")
        exact = fit(self.model, "hb", "exact", seed=0)
        assert isinstance(exact, MixtureFit)
        return exact

    def exact_draws(self, size: int, seed: Any = None) -> Array:
        """Independent draws from the posterior, as (size, dim)."""
        if self.parameterization == "plain":
            raise ValueError("the plain form has no exact draws; the other forms have")
        rng, solver = np.random.default_rng(seed), self.model.solver
        theta = self._exact.draw_hypers(whole("size", size, 1), rng)
        if self._exact.diagnostics["route"] == "importance sampling":
            error = self._exact.diagnostics["error"]
            message = f"these hyperparameters are importance-resampled, with error {error:.1g} sd"
            warnings.warn(message, SamplingWarning, stacklevel=2)
        logs = np.log([theta[h.name] for h in self._program.learned]).reshape(-1, size).T
        if self.parameterization == "marginal":
            return logs
        if not isinstance(solver, Sequence):
            return np.array([self._given(logs[k], rng) for k in counted(size, 20, "draws")])
        coef = solver.complete(theta, {}, rng)["coef"]
        sd = np.sqrt(solver.variance(np, columns(theta), solver.index))
        return np.hstack(
            [logs, coef / (solver.unit if self.parameterization == "centered" else sd)]
        )

    def _given(self, logs: Array, rng: np.random.Generator) -> Array:
        """Given the hyperparameters the density is Gaussian, so gradients give its precision."""
        size = self.dim - len(logs)

        def slope(latent: Array) -> Array:
            return self._density(np.concatenate([logs, latent]))[1][len(logs) :]

        at_zero = slope(np.zeros(size))
        root = linalg.cholesky(at_zero - np.array([slope(step) for step in np.eye(size)]))
        mean = linalg.cho_solve((root, False), at_zero)
        mean += linalg.cho_solve((root, False), slope(mean))  # mends rounding in a stiff prior
        return np.r_[logs, mean + linalg.solve_triangular(root, rng.standard_normal(size))]

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.model, "hb", self.parameterization)

    def _with_counts(self, rows: dict[str, Array], size: int, rng: np.random.Generator) -> Theta:
        """Every hyperparameter. A number of terms was summed out, so it is drawn given the rest."""
        hypers = self._program.hypers
        theta = all_hypers(tuple(h for h in hypers if not (h.choices and h.free)), rows, size)
        for h in (h for h in hypers if h.choices and h.free):
            draw = self._exact.hyperposterior.draw_states
            picks = [draw(nodes_of(theta, part), rng) for part in batches(size, 500)]
            theta[h.name] = h.states()[0][np.concatenate(picks)]
        return theta

    def score(self, z: Any) -> Score:
        """Hold draws, shaped (draw, dim) or (chain, draw, dim) and in order, to the exact answer.

        What the marginal form integrates out is drawn exactly, given each of them.
        """
        z = self._points(z, (2, 3), "(draw, dim) or (chain, draw, dim)")
        chains = z.reshape(-1, *z.shape[-2:])
        rows, rng = self.constrain(chains.reshape(-1, self.dim)), np.random.default_rng(0)
        if not (np.isfinite(z).all() and all(np.isfinite(v).all() for v in rows.values())):
            raise ValueError(
                "z holds NaN or infinite values, or values so large that they overflow"
            )
        rows = self._program.restore(rows, rng)
        theta = self._with_counts(rows, z.size // self.dim, rng)
        frame = self._judge.fit.with_shape(*chains.shape[:2])
        return self._judge.score(assemble(frame, theta, rows, {}, rng))


def target(model: Model | str, parameterization: str | None = None) -> Target:
    """A model's posterior as a log density, or one of the standard targets by name.

    They are, from easy to hard: hyperparameters, scales, tails, ridge, latent-gp, stiff, funnel
    and deep-funnel.
    """
    if isinstance(model, str):
        model, form = TARGETS[one_of("target", model, TARGETS)]
        parameterization = parameterization or form
    return Target(model_of(model), parameterization)
