"""Simulation-based calibration: draw a truth from the prior, data from it, and fit.

If the engine is right, the truth is one more posterior draw, so its rank among them is uniform.
That needs no exact answer, and so it can check the exact engine too.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._common import Array
from ..data.inputs import whole
from ..models.base import Model
from ..models.with_terms import TermModel
from ..planning.support import choose, choose_sampler
from ..posterior.fitting import fit
from ..sets import plots
from ..solvers.schrodinger import Potential
from ..solvers.sequence import Sequence
from . import journal, runner, simulation
from .crosscheck import TESTS, deviate, entry_name, limit
from .examples import model_of

RANKED = 100  # draws kept of each fit, spread out so as to be nearly independent
LEAST = 20  # replications, below which the tests' normal approximations fail


def _misfit(model: Any, values: Array) -> Array:
    """Each row's sum of squares against the data. Its rank shows data being ignored."""
    solver = model.solver
    if isinstance(solver, Potential):
        return solver.squares(values)
    if isinstance(solver, Sequence):
        return ((solver.kappa * values - solver.obs) ** 2).sum(axis=1)
    order, at = np.argsort(model.grid), model.predictor.along[0].values
    means = model.row_means(np.array([np.interp(at, model.grid[order], f[order]) for f in values]))
    return ((means - model.likelihood.start(model.y)) ** 2).sum(axis=1)


def _quantities(model: Model, name: str, values: Array) -> dict[str, Array]:
    """A few entries of each row of `values`, and its misfit."""
    size = values.shape[1]
    picks = np.geomspace(1, size, 4) - 1 if name == "coef" else np.linspace(0, size - 1, 5)[1:4]
    entries = {entry_name(name, k): values[:, k] for k in picks.round().astype(int)}
    return entries | {"misfit": _misfit(model, values)}


@dataclass
class _Trial:
    model: Model
    seed: int
    options: dict[str, Any]

    def __call__(self, number: int) -> dict[str, Any] | str:
        """Each quantity's rank, as a number in (0, 1); or why the fit failed."""
        model, rng = self.model, runner.generator(self.seed, "calibration", number)
        name = "f" if isinstance(model, TermModel) else "coef"
        theta = {h.name: h.draw(1, rng) for h in model.hypers()}
        truth, data = simulation.simulator(model)(model, theta, rng)
        try:
            other = simulation.with_data(model, data, theta, rng)
            result = fit(
                other, seed=int(rng.integers(2**31)), cores=1, progress=False, **self.options
            )
            rows = result.rows[1]
        except (ValueError, ArithmeticError, RuntimeError) as error:
            return runner.cause(error)
        kept = np.linspace(0, len(rows[name]) - 1, RANKED).round().astype(int)
        values = {
            h.name: np.r_[theta[h.name], rows[h.name][kept]] for h in model.hypers() if h.free
        }
        values |= _quantities(other, name, np.vstack([truth, rows[name][kept]]))
        # Spreading each rank over its cell, and ties over theirs, makes it exactly uniform.
        ranks = {
            key: ((v < v[0]).sum() + rng.random() * (v == v[0]).sum()) / len(v)
            for key, v in values.items()
        }
        return {"ranks": ranks, "warned": bool(result.diagnostics.get("warnings"))}


@dataclass(repr=False)
class Calibration:
    """`ranks` is a pandas DataFrame, with a row for each replication, that should be uniform."""

    ranks: Any
    failures: list[str]
    warned: int  # fits whose own diagnostics complained
    title: str

    @cached_property
    def table(self) -> Any:
        """For each quantity, z for the ranks' normal scores: their mean, spread and two tails."""
        import pandas as pd

        scores, count = special.ndtri(self.ranks), len(self.ranks)
        z = {
            name: [deviate(test, v.to_numpy(), count) for test in TESTS]
            for name, v in scores.items()
        }
        return pd.DataFrame(z, index=list(TESTS)).T

    @property
    def threshold(self) -> float:
        return limit(self.table.size)

    @property
    def verdict(self) -> str:
        if len(self.ranks) < LEAST:
            return "too few replications to say"
        return "passed" if (self.table.abs() <= self.threshold).all(axis=None) else "wrong"

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def __repr__(self) -> str:
        lines = [
            f"Calibration of {self.title}: {self.verdict.upper()}",
            f"{len(self.ranks)} replications, {self.warned} of them with warnings.",
            f"z for the truth's rank among the draws, with limit {self.threshold:.1f}:",
            self.table.round(1).to_string(),
        ]
        failed = [
            f"{len(self.failures)} more failed. The first: {cause}" for cause in self.failures[:1]
        ]
        return "\n".join(lines + failed)

    def plot(self, ax: Any = None) -> Any:
        """Each quantity's distribution of ranks, less the uniform one."""
        labels = "rank of the truth among the draws", "share at or below that rank, less the rank"
        ax = plots.axes(ax, labels, f"Calibration of {self.title}: {self.verdict}")
        p, count = np.linspace(0, 1, 201), len(self.ranks)
        reach = self.threshold * np.sqrt(p * (1 - p) / max(count, 1))
        ax.fill_between(p, -reach, reach, color=plots.BLUE, alpha=0.1, lw=0, label="chance")
        for name, ranks in self.ranks.items():
            ax.plot(p, np.searchsorted(np.sort(ranks), p) / count - p, lw=1, label=name)
        plots.legend(ax)
        return ax


def summarise(settings: dict[str, Any], results: journal.Results) -> Calibration:
    import pandas as pd

    found = [results[task] for task in sorted(results)]
    fitted = [r for r in found if isinstance(r, dict)]
    failures = [r for r in found if isinstance(r, str)]
    # A study that two releases shared has only the quantities that both ranked.
    ranks = pd.DataFrame([r["ranks"] for r in fitted]).dropna(axis=1)
    return Calibration(ranks, failures, sum(r["warned"] for r in fitted), settings["title"])


def calibration_study(
    model: Model | str,
    engine: str | None = None,
    *,
    replications: int = 200,
    sampler: str | None = None,
    parameterization: str | None = None,
    draws: int | None = None,
    chains: int = 1,
    tune: int = 1000,
    seed: int = 0,
    path: runner.Path = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> Calibration:
    """Check an engine on data drawn from `model`'s own prior, which must be proper.

    The model gives the design and the priors; its data matter only in setting default priors.
    A right engine is called wrong about 0.5% of the time. See `coverage_study` for `path`,
    `workers` and `client`.
    """
    model = model_of(model)
    engine, form = choose(model.entry, "hb", engine, parameterization)
    simulation.simulator(model)  # refuses a prior that cannot be drawn from
    if model.solver_for(engine) is not model.solver:
        raise ValueError(
            f"engine={engine!r} fits another prior, so it cannot be calibrated on this one"
        )
    algorithm = choose_sampler(engine, sampler, form)
    draws = (1000 if algorithm else RANKED) if draws is None else draws
    options = {
        "engine": engine,
        "sampler": algorithm,
        "parameterization": form if algorithm else None,
        "chains": whole("chains", chains, 1),
        "draws": whole("draws", draws, -(-RANKED // chains)),
        "tune": whole("tune", tune, 1),
    }
    route = f"{engine}:{algorithm}, {form}" if algorithm else f"the {engine} engine"
    settings = options | {
        "title": f"{route} on {model.entry}",
        "model": journal.Fingerprint(model),
        "replications": whole("replications", replications, 1),
        "seed": whole("seed", seed, 0),
    }
    trial, tasks = _Trial(model, seed, options), [(k,) for k in range(replications)]
    where = runner.Where(path, workers, client, progress)
    result = summarise(settings, runner.run("calibration", settings, trial, tasks, where))
    if len(result.failures) == replications:
        raise ValueError(f"every fit failed: {result.failures[0]}")
    if result.failures:  # leaving out some data sets, whatever their truths, keeps ranks uniform
        warnings.warn(
            f"{len(result.failures)} fits failed, and are left out: {result.failures[0]}",
            stacklevel=2,
        )
    return result
