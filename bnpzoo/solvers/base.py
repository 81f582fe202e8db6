"""What an engine may ask of a model."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._common import Array, Theta, batches
from ..gaussian.laws import Gaussians
from ..gaussian.marginal import MarginalLikelihood
from ..gaussian.mixture import BLOCK, Weights
from ..gaussian.quadrature import KEPT
from ..hyperpriors import Hyper
from ..terms.contrast import Query

Variables = dict[str, Array]  # a sampler's own variables, one row for each draw
NodeLaws = Callable[[slice, Query], Gaussians]


class Solver:
    """A model that is Gaussian given its hyperparameters, in the form that one solver takes.

    `theta` maps every hyperparameter's name to a vector of values, one for each node.
    """

    hypers: tuple[Hyper, ...]  # sigma last, if there is one
    dof: Any  # observations less flat coefficients; None if amplitudes cannot be rescaled at will
    flat: int = 0  # coefficients with a flat prior
    normal: bool = True  # whether the nodes of `curve` are Gaussian
    approximation: str = ""  # what `evidence` and `curve` use, if they are not exact
    additive: bool = False  # whether the hyperparameters are many, and nearly independent
    start: Theta | None = None  # their posterior modes, the highest first, if those are known
    most_nodes: int = KEPT  # of a sample of them, where each costs a pass for every curve
    expensive: tuple[str, ...] = ()  # the only ones that need a pass over the data
    floor: ClassVar[float] = -np.inf  # the whole curve lies above this
    lattice_dims: ClassVar[int] = 3  # with more free hyperparameters, importance sampling
    points_at_once: ClassVar[int | None] = None  # if set, more cost less when taken in parts
    dims: ClassVar[dict[str, tuple[str, ...]]] = {"f": ("x",)}  # of the samplers' variables

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        """logdet and quad, where the log marginal likelihood is -(logdet + quad) / 2 + const."""
        raise NotImplementedError

    def marginal(self, hypers: tuple[Hyper, ...]) -> MarginalLikelihood:
        """The evidence over the free ones among `hypers`."""
        dof = self.dof if hypers[-1].name == "sigma" else None
        return MarginalLikelihood(
            self.evidence, hypers, dof, (), self.expensive, self.additive, self.start
        )

    def effective_dof(self, theta: Theta, scales: list[str] | None = None) -> float:
        """The trace of the hat matrix at one theta: the slope of logdet in the log prior variance."""
        step, noise = 1e-4, ("sigma", "nugget")
        moved = {name: np.repeat(value, 2).astype(float) for name, value in theta.items()}
        for name in scales or [h.name for h in self.hypers if h.amplitude and h.name not in noise]:
            moved[name] = moved[name] * np.exp([-step, step])
        low, high = self.evidence(moved)[0].reshape(2, -1)
        terms = next((h for h in self.hypers if h.choices), None)
        state = np.abs(terms.states()[0] - theta["terms"]).argmin() if terms else 0
        return self.flat + float(high[state] - low[state]) / (4 * step)

    def derived(self, theta: Theta) -> Theta:
        """Functions of the hyperparameters that users would rather see."""
        return {}

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        """The posterior of the curve given the hyperparameters."""
        raise NotImplementedError

    def mean_at(self, theta: Theta, query: Query) -> Array:
        """The curve's mean alone, at one node."""
        parts = batches(len(query.at), self.points_at_once or len(query.at))
        return np.concatenate(
            [self.curve(theta, query._replace(at=query.at[k])).mean[0] for k in parts]
        )

    def interpolation_points(self, at: Array) -> Array | None:
        """For very many points: sorted ones, between which a mean and an sd are as good as straight."""
        return None

    def merged(self, theta: Theta, weights: Weights) -> tuple[NodeLaws, Weights]:
        """Nodes whose mixture has the same mean and sd as these; fewer, where that is possible."""
        return lambda block, query: self.curve(nodes_of(theta, block), query), weights

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        """The law of the curve given a sampler's draws."""
        raise NotImplementedError

    def draw_given(
        self, theta: Theta, variables: Variables, query: Query, rng: np.random.Generator
    ) -> Array:
        """One curve for each of a sampler's draws, made in batches that fit in memory."""
        size = min(256, BLOCK / self.node_size(len(query.at)))
        parts = batches(node_count(theta), size, "draws")
        laws = (self.given(nodes_of(theta, p), nodes_of(variables, p), query) for p in parts)
        return np.concatenate([draw(law, rng) for law in laws])

    def prior_variables(self, theta: Theta, rng: np.random.Generator) -> Variables:
        """A draw from the prior at each node. Flat coefficients are zero."""
        raise NotImplementedError

    def prior_curves(self, theta: Theta, query: Query, rng: np.random.Generator) -> Array:
        return self.draw_given(theta, self.prior_variables(theta, rng), query, rng)

    def node_size(self, points: int) -> float:
        """How many numbers one node of `curve` holds."""
        raise NotImplementedError

    def check(self, theta: Theta, weights: Array, query: Query) -> Array | None:
        """Refuse a query that has no answer. May return a mask of the nodes that can answer it."""
        return None

    def with_fixed(self, hypers: tuple[Hyper, ...]) -> "Solver":
        """The solver whose programs suit these hyperparameters, some of them newly fixed."""
        return self

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        """Draw whatever else `idata` holds, apart from f."""
        return variables

    def notes(self, theta: Theta, variables: Variables) -> list[str]:
        """What a summary should say about a sampler's draws or, given none, about one node."""
        return []

    def constants(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """`idata`'s constant data, as name -> (dims, values), and the coordinates of its dims."""
        return {}, {}


def columns(theta: Theta, nodes: Any = slice(None)) -> Theta:
    """Some nodes' hyperparameters, shaped to broadcast against a row of points."""
    return {name: values[nodes, None] for name, values in theta.items()}


def nodes_of(theta: Theta, nodes: Any) -> Theta:
    return {name: values[nodes] for name, values in theta.items()}


def draw(laws: Gaussians, rng: np.random.Generator) -> Array:
    """One draw from each node."""
    nodes = np.arange(len(laws.mean))
    return laws.mean + laws.deviations(nodes, rng.standard_normal((len(nodes), laws.noise_size)))


def node_count(theta: Theta) -> int:
    return len(next(iter(theta.values())))


def noise_sd(theta: Theta) -> Any:
    """sigma. Counts have none, and the weights of their Gaussian stand-ins are precisions."""
    return theta["sigma"] if "sigma" in theta else 1 + 0 * next(iter(theta.values()))
