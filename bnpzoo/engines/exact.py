"""The exact engine: closed forms given the hyperparameters, and search or quadrature over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._common import Array, Theta, batches
from ..gaussian import quadrature
from ..gaussian.marginal import MarginalLikelihood, Nodes
from ..gaussian.mixture import Weights
from ..gaussian.search import Peaks
from ..hyperpriors import Hyper, fix
from ..solvers.base import Solver, node_count, nodes_of
from ..solvers.local import LocalStateSpace
from . import criteria


@dataclass
class Hyperposterior:
    """What `method` makes of the hyperparameters: a point, or for "hb" a quadrature rule."""

    solver: Solver
    hypers: tuple[Hyper, ...]
    method: str
    thorough: bool = False  # whether to keep the usual number of nodes, however dear they are

    @property
    def most_nodes(self) -> int:
        return quadrature.KEPT if self.thorough else self.solver.most_nodes

    @cached_property
    def marginal(self) -> MarginalLikelihood:
        return self.solver.marginal(self.hypers)

    @property
    def integrates(self) -> bool:
        return self.method == "hb" and bool(self.marginal.free)

    @cached_property
    def peaks(self) -> Peaks:
        return self.marginal.modes() if self.integrates else self.marginal.maximise()

    @cached_property
    def rule(self) -> quadrature.Rule:
        if not self.integrates:
            return quadrature.Rule(self.peaks.point[:1], np.ones(1), 0.0)
        f, few = self.marginal.log_posterior, len(self.marginal.free) <= self.solver.lattice_dims
        mesh = quadrature.COARSE if self.solver.expensive else quadrature.FINE
        if (
            self.solver.additive
        ):  # a smaller sample than usual cannot afford this design's first steps
            usual = self.most_nodes == quadrature.KEPT
            found = quadrature.stratified(f, self.peaks) if usual else None
        else:
            found = quadrature.lattice(f, self.peaks, mesh) if few else None
        most = self.most_nodes
        target = 1000 if most == quadrature.KEPT else 2 * most  # a whole number of packs
        return found or quadrature.importance(f, self.peaks, target)

    @cached_property
    def nodes(self) -> Nodes:
        if self.method not in ("hb", "eb"):
            return Nodes(criteria.choose(self.solver, self.hypers, self.method), Weights.equal(1))
        rule = self.rule.thinned(self.most_nodes)
        return self.marginal.nodes(rule.points, rule.weights, self.method != "hb")

    @cached_property
    def mode(self) -> Theta:
        """The highest point, as one node. It costs a search, but no quadrature."""
        return self.marginal.nodes(self.peaks.point[:1], np.ones(1), best_state=True).theta

    def means(self) -> dict[str, float]:
        """The maximiser, or the posterior mean, of each free hyperparameter."""
        theta, (weight, node, _) = self.nodes
        values = {name: v[node] for name, v in self.solver.derived(theta).items()}
        values |= {h.name: self.nodes.values(h) for h in self.hypers if h.free}
        return {name: float(weight @ v) for name, v in values.items()}

    def diagnostics(self) -> dict[str, Any]:
        # Among several smooths, one that may be straight or absent is nothing to beware of.
        quiet = self.solver.additive and self.method == "hb"
        notes = self._notes() if self.method in ("hb", "eb") and not quiet else []
        found: dict[str, Any] = {"route": "closed form", "notes": notes}
        if self.integrates:
            kind = "importance sampling" if self.rule.basis is None else "quadrature"
            found |= {
                "route": kind,
                "nodes": len(self.rule.weights),
                "error": self.rule.thinned(self.most_nodes).error,
            }
        elif self.method != "hb" and any(h.free for h in self.hypers):
            found["route"] = "global search"
        if self.solver.approximation:
            extra = "" if found["route"] == "closed form" else f", with {found['route']}"
            found["route"] = self.solver.approximation + extra
        return found

    def _notes(self) -> list[str]:
        """Say which hyperparameters the likelihood leaves at, or open towards, their bounds."""
        marginal, best = self.marginal, self.peaks.point[0]
        searched = marginal.free[: len(marginal.free) - marginal.rescales]
        moved = np.tile(best, (2, len(searched), 1))
        for k in range(len(searched)):
            moved[:, k, k] = marginal.low[k], marginal.high[k]
        values = marginal.log_likelihood(np.vstack([best, *moved]))
        close = (values[1:] > values[0] - (1.0 if self.integrates else 1e-3)).reshape(2, -1)
        notes = []
        for h, (low, high) in zip(searched, close.T):
            name = f"{h.name} / sigma" if h.amplitude and marginal.rescales else h.name
            side = "lower" if low else "upper"
            if low and high:
                notes.append(f"the likelihood is flat in {name}: the data say nothing about it")
            elif (low or high) and self.integrates:
                notes.append(f"the data set no {side} bound on {name}; its hyperprior does")
            elif low or high:
                notes.append(f"{name} is at the {side} bound of its search range")
        return notes

    def draw(self, size: int, rng: np.random.Generator) -> Theta:
        """Independent draws of every hyperparameter."""
        marginal = self.marginal
        if not self.integrates:
            theta, (weight, node, _) = self.nodes
            return nodes_of(theta, rng.choice(node, size, p=weight))
        theta = marginal.theta(self.rule.sample(marginal.posterior_table, size, rng))
        if marginal.discrete:
            picks = [self.draw_states(nodes_of(theta, part), rng) for part in batches(size, 500)]
            theta[marginal.discrete.name] = np.asarray(marginal.states)[np.concatenate(picks)]
        return theta

    def draw_states(self, theta: Theta, rng: np.random.Generator) -> Array:
        logdet, quad = self.marginal.in_states(theta)
        chance = special.softmax(self.marginal.log_states - (logdet + quad) / 2, axis=1)
        return (chance.cumsum(axis=1)[:, :-1] < rng.random((len(chance), 1))).sum(axis=1)


@dataclass
class EnsemblePosterior(Hyperposterior):
    """The states that planning sampled for `priors.Local`, which take the place of a quadrature."""

    solver: LocalStateSpace

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.solver.nodes, Weights.equal(node_count(self.solver.nodes)))

    @cached_property
    def mode(self) -> Theta:
        return nodes_of(self.solver.nodes, [0])

    @property
    def integrates(self) -> bool:
        return False

    def diagnostics(self) -> dict[str, Any]:
        count = node_count(self.solver.nodes)
        return {"route": f"closed forms in each of {count} sampled configurations", "notes": []}

    def draw(self, size: int, rng: np.random.Generator) -> Theta:
        return nodes_of(self.solver.nodes, rng.integers(node_count(self.solver.nodes), size=size))


def hyperposterior(solver: Solver, method: str) -> Hyperposterior:
    if isinstance(solver, LocalStateSpace) and method == "hb":
        return EnsemblePosterior(
            solver, tuple(h for h in solver.hypers if h.name in solver.nodes), method
        )
    return Hyperposterior(solver, solver.hypers, method)


def profile(
    solver: Solver, hypers: tuple[Hyper, ...], name: str, near: float
) -> tuple[Array, Array]:
    """Values of one hyperparameter, and the greatest log likelihood at each."""
    own = next(h for h in hypers if h.name == name)
    reach = 2 if name == "sigma" else 100
    ends = (near / reach, near * reach) if own.amplitude else (own.low, own.high)
    values = np.unique(
        np.r_[np.geomspace(*ends, 80), near * np.exp(np.linspace(-0.2, 0.2, 9))].clip(*ends)
    )
    if own.choices:
        values = np.intersect1d(values.round(), own.choices)

    def height(value: float) -> float:
        if not own.choices:
            return solver.marginal(fix(hypers, **{name: value})).best()[1]
        marginal = solver.marginal(hypers)
        return marginal.best_in(own.choices.index(value))[1]

    return values, np.array([height(values[k.start]) for k in batches(len(values), 1, "profile")])
