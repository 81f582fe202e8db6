"""Posteriors as finite mixtures of Gaussians, one for each set of hyperparameters."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._common import Array, batches, declared
from .chisquare import ChiSquares, Squares
from .laws import Gaussians, Independent, Scaled

BLOCK = 2e7  # numbers held at once
MAX_DENSE = 1000  # points whose whole covariance is worth forming


def box_norm(center: Array, widths: Array) -> Callable[[Array], Array]:
    """The statistic max |f - center| / widths, over as many leading coordinates as `center` has."""

    def norm(f: Array) -> Array:
        gaps = f[:, : len(center)] - center
        gaps *= 1 / widths
        return np.abs(gaps, out=gaps).max(axis=1)

    return norm


class Weights(NamedTuple):
    """Component k is node[k] with its spread times multiplier[k]. Sorted by node."""

    weight: Array
    node: Array
    multiplier: Array

    @classmethod
    def equal(cls, count: int) -> "Weights":
        return cls(np.full(count, 1 / count), np.arange(count), np.ones(count))

    def within(self, nodes: Array) -> "Weights":
        """Conditioned on the nodes in a mask, which are numbered afresh."""
        weight, node, multiplier = (values[nodes[self.node]] for values in self)
        return Weights(weight / weight.sum(), (nodes.cumsum() - 1)[node], multiplier)


@dataclass
class Mixture:
    """A posterior over some points. `build` makes its nodes, a block at a time."""

    build: Callable[[slice], Gaussians]
    weights: Weights
    node_size: float  # numbers that one node holds
    normal: bool = True  # if not, only the nodes' moments and draws can be used
    SIMULATED = 40_000

    def __reduce__(self) -> tuple[Any, ...]:
        """`build` is a closure, which plain pickle refuses. The caches are rebuilt on demand."""
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(declared(self)),)

    @cached_property
    def whole(self) -> Gaussians:
        return self.build(slice(None))

    def _blocks(self) -> Iterator[tuple[Gaussians, Weights]]:
        weight, node, multiplier = self.weights
        nodes = int(node[-1]) + 1
        if nodes == 1 or nodes * self.node_size <= BLOCK:
            yield self.whole, self.weights
            return
        for block in batches(nodes, BLOCK / self.node_size, "posterior"):
            own = slice(*np.searchsorted(node, [block.start, block.stop]))
            yield self.build(block), Weights(weight[own], node[own] - block.start, multiplier[own])

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        base: Any = None
        first, second = np.zeros(()), np.zeros(())
        for laws, (weight, node, multiplier) in self._blocks():
            share = np.bincount(node, weight)
            base = laws.mean[share.argmax()] if base is None else base
            offset = laws.mean - base
            first = first + share @ offset
            second = (
                second + share @ offset**2 + np.bincount(node, weight * multiplier**2) @ laws.var
            )
        return base + first, np.sqrt((second - first**2).clip(0))

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    def node_moments(self, points: Array | slice = slice(None)) -> Array:
        """Each node's means and variances, as (2, nodes, points)."""
        blocks = [(laws.mean[:, points], laws.var[:, points]) for laws, _ in self._blocks()]
        return np.concatenate(blocks, axis=1)

    @property
    def closed(self) -> bool:
        """Whether norms and integrals have closed forms that cost less than simulating them."""
        if not self.normal:
            return False
        laws = next(self._blocks())[0]
        return laws.mean.shape[1] <= MAX_DENSE or isinstance(laws, Independent | Scaled)

    def paths(self, size: int, rng: np.random.Generator) -> Iterator[Array]:
        """`size` draws in batches, component by component, each in its fair number."""
        done, start = 0.0, rng.random()
        for laws, (weight, node, multiplier) in self._blocks():
            edges = np.floor((done + np.r_[0, weight.cumsum()]).round(12).clip(0, 1) * size + start)
            done += weight.sum()
            picks = np.repeat(np.arange(len(weight)), np.diff(edges).astype(int))
            for part in batches(len(picks), 1e6 / max(1, laws.noise_size) + 16, "draws"):
                own = picks[part]
                noise = rng.standard_normal((laws.noise_size, len(own))).T
                paths = laws.deviations(node[own], noise)
                paths *= multiplier[own, None]
                yield np.add(paths, laws.mean.T[:, node[own]].T, out=paths)

    def draws(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws, in random order."""
        return rng.permutation(np.concatenate(list(self.paths(size, rng))))

    def simulate(self, statistic: Callable[[Array], Array], size: int) -> Array:
        """A statistic of each of `size` draws, from a fixed seed so that results repeat."""
        return np.concatenate([statistic(f) for f in self.paths(size, np.random.default_rng(0))])

    def quantile_of(self, statistic: Callable[[Array], Array], level: float) -> float:
        size = int(np.clip(1000 / (1 - level), 20_000, 400_000))
        return float(np.quantile(self.simulate(statistic, size), level))

    def quantile(self, p: Array, points: Array | slice = slice(None)) -> Array:
        """Quantiles at each point, one row for each of `p`."""
        if not self.normal:
            return np.quantile(self.simulate(lambda f: f[:, points], self.SIMULATED), p, axis=0)
        from scipy.optimize.elementwise import find_root

        center, unit = self.mean[points], np.maximum(self.sd[points], 1e-300)
        mean, var = self.node_moments(points)
        mean, sd = ((mean - center) / unit).T, (np.sqrt(var) / unit + 1e-12).T
        weight, node, multiplier = self.weights

        def excess(z: Array, p: Array, i: Array) -> Array:
            spread = sd[i][..., node] * multiplier
            return special.ndtr((z[..., None] - mean[i][..., node]) / spread) @ weight - p

        z, p = np.empty((len(p), len(center))), np.asarray(p)[:, None]
        reach = 1 / np.sqrt(np.minimum(p, 1 - p))  # Chebyshev's inequality brackets the root
        for part in batches(len(center), 2e6 / (len(p) * len(weight))):
            args = (p, np.arange(len(center))[part])
            z[:, part] = find_root(excess, (-reach, reach), args=args, tolerances={"xatol": 1e-9}).x
        return center + unit * z

    def _mapped(self, change: Callable[[Any], Gaussians]) -> "Mixture":
        return replace(
            self,
            build=lambda block: change(self.whole if block == slice(None) else self.build(block)),
        )

    def scaled(self, gain: Array) -> "Mixture":
        """The law of gain * f, for independent coordinates."""
        return self._mapped(lambda laws: Scaled(laws.mean * gain, laws.var * gain**2, laws, gain))

    def projected(self, weights: Array, constant: float) -> "Mixture":
        """The law of weights . f + constant."""

        def project(laws: Gaussians) -> Gaussians:
            mean, var = laws.mean @ weights + constant, laws.variance_along(weights)
            return Independent(mean[:, None], var[:, None], np.ones(1))

        return self._mapped(project)

    def box_radius(self, center: Array, widths: Array, level: float) -> float:
        """The r for which |f - center| <= r widths, on leading independent coordinates, has that mass."""
        size = len(center)
        if not self.normal:
            return self.quantile_of(box_norm(center, widths), level)
        from scipy.optimize import brentq

        def excess(radius: float) -> float:
            total = -level
            for laws, (weight, node, multiplier) in self._blocks():
                for own in batches(len(node), 1e6 / size):
                    gap = laws.mean[node[own], :size] - center
                    sd = np.sqrt(laws.var[node[own], :size]) * multiplier[own, None] + 1e-300
                    inside = special.ndtr((radius * widths - gap) / sd) - special.ndtr(
                        (-radius * widths - gap) / sd
                    )
                    total += weight[own] @ inside.prod(axis=1)
            return total

        reach = np.abs(self.mean[:size] - center) + np.sqrt(size / (1 - level)) * self.sd[:size]
        high = (reach / widths).max()
        return float(brentq(excess, 0, high, xtol=1e-10 * high))

    def squared_norm(self, center: Array, weights: Array) -> ChiSquares:
        """The law of sum(weights * (f - center)^2)."""
        parts = [laws.squares(center, weights) for laws, _ in self._blocks()]
        return ChiSquares(Squares(*map(np.concatenate, zip(*parts))), *self.weights)

    def radius(self, center: Array, weights: Array, level: float) -> float:
        """The r for which sum(weights * (f - center)^2) <= r^2 has probability `level`."""
        if not self.closed:
            return self.quantile_of(lambda f: (f - center) ** 2 @ weights, level) ** 0.5
        return self.squared_norm(center, weights).quantile(level) ** 0.5


def _unpickled(state: bytes) -> Mixture:
    return Mixture(**pickle.loads(state))
