"""Gaussian laws over the same points, one in each node, held in whatever form is cheap to draw from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._common import Array
from .chisquare import Squares, compress


@dataclass
class Gaussians:
    """Several laws over the same points. Each is a "node": a row of `mean` and `var`."""

    mean: Array
    var: Array

    @property
    def noise_size(self) -> int:
        raise NotImplementedError

    def deviations(self, nodes: Array, noise: Array) -> Array:
        """Turn each row of standard normal `noise` into a draw, less its mean, from its node."""
        raise NotImplementedError

    def variance_along(self, weights: Array) -> Array:
        """The variance of weights . f in each node."""
        eye = np.eye(self.noise_size)
        factors = (self.deviations(np.full(len(eye), node), eye) for node in range(len(self.mean)))
        return np.array([((factor @ weights) ** 2).sum() for factor in factors])

    def squares(self, center: Array, weights: Array) -> Squares:
        """The law of sum(weights * (f - center)^2) in each node."""
        root, eye = np.sqrt(weights), np.eye(self.noise_size)
        var, offset = np.empty((2, *self.mean.shape))
        for node in range(len(self.mean)):
            factor = self.deviations(np.full(len(eye), node), eye) * root
            var[node], axes = np.linalg.eigh(factor.T @ factor)
            offset[node] = ((self.mean[node] - center) * root) @ axes
        return compress(var.clip(0), offset**2, np.ones(len(root)))


@dataclass
class Independent(Gaussians):
    """Independent coordinates. One with `count` m stands for the length of m equal ones."""

    count: Array

    @property
    def noise_size(self) -> int:
        return len(self.count)

    def deviations(self, nodes: Array, noise: Array) -> Array:
        pooled = self.count != 1
        if pooled.any():
            noise = noise.copy()
            noise[:, pooled] = _chi(self.count[pooled], noise[:, pooled])
        return np.sqrt(self.var)[nodes] * noise

    def variance_along(self, weights: Array) -> Array:
        return self.var @ weights**2

    def joined(self, other: "Independent") -> "Independent":
        if not len(other.count):
            return self
        pairs = (self.mean, other.mean), (self.var, other.var), (self.count, other.count)
        mean, var, count = (np.concatenate(pair, axis=-1) for pair in pairs)
        return replace(self, mean=mean, var=var, count=count)

    def part(self, own: slice) -> "Independent":
        return replace(self, mean=self.mean[:, own], var=self.var[:, own], count=self.count[own])

    def squares(self, center: Array, weights: Array) -> Squares:
        return compress(self.var * weights, (self.mean - center) ** 2 * weights, self.count)


def _chi(dof: Array, normal: Array) -> Array:
    """Chi variables from normal ones, by Wilson and Hilferty's cube, which needs dof above 10."""
    return np.sqrt(dof * (1 - 2 / (9 * dof) + normal * np.sqrt(2 / (9 * dof))).clip(0) ** 3)


@dataclass
class Linear(Gaussians):
    """Independent terms seen through a matrix, which is made only when draws are wanted.

    Whatever variance the terms leave unexplained is drawn independently at each point.
    """

    terms: Gaussians
    make_matrix: Callable[[], Array]

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        matrix = self.make_matrix()
        return matrix, np.sqrt((self.var - self.terms.var @ matrix**2).clip(0))

    @property
    def noise_size(self) -> int:
        return self.terms.noise_size + self.mean.shape[1]

    def deviations(self, nodes: Array, noise: Array) -> Array:
        (matrix, rest), used = self._parts, self.terms.noise_size
        return (
            self.terms.deviations(nodes, noise[:, :used]) @ matrix + rest[nodes] * noise[:, used:]
        )


@dataclass
class Nodewise(Gaussians):
    """Nodes that each turn `size` standard normals into deviations in their own way."""

    size: int
    spread: Callable[[int, Array], Array]

    @property
    def noise_size(self) -> int:
        return self.size

    def deviations(self, nodes: Array, noise: Array) -> Array:
        starts = np.flatnonzero(np.diff(nodes, prepend=-1))
        return np.vstack(
            [self.spread(g, z) for g, z in zip(nodes[starts], np.split(noise, starts[1:]))]
        )


def certain(values: Array) -> Nodewise:
    """Nodes with no spread."""
    return Nodewise(values, 0 * values, 0, lambda _, z: np.zeros((len(z), values.shape[1])))


@dataclass
class Scaled(Gaussians):
    """Independent coordinates, each times its gain."""

    source: Independent
    gain: Array

    @property
    def noise_size(self) -> int:
        return self.source.noise_size

    def deviations(self, nodes: Array, noise: Array) -> Array:
        return self.gain * self.source.deviations(nodes, noise)

    def squares(self, center: Array, weights: Array) -> Squares:
        return Independent(self.mean, self.var, self.source.count).squares(center, weights)
