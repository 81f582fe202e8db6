"""What an engine may ask of a model."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._common import Array, Tensor, Theta, batches
from ..gaussian.laws import Gaussians
from ..gaussian.mixture import BLOCK, Weights
from ..gaussian.surface import Surface
from ..hyperpriors import Hyper

Variables = dict[str, Array]  # a sampler's own variables, one row for each draw


class Query(NamedTuple):
    """Which values of the curve are wanted."""

    at: Array
    deriv: int = 0
    part: Any = None  # which of the model's curves; None is the whole


Lanes = Callable[[slice, Query], Gaussians]


class Structure:
    """A model that is Gaussian given its hyperparameters, in the form that one solver takes.

    `theta` maps every hyperparameter's name to a vector of values, one for each lane; in the PyMC
    methods, to a scalar. `form` is "marginal", "noncentered" or "centered".
    """

    hypers: tuple[Hyper, ...]  # sigma last
    dof: Any  # observations less flat coefficients; None if amplitudes cannot be stretched
    flat: int = 0  # coefficients with a flat prior
    normal: bool = True  # whether the lanes of `curve` are Gaussian
    approximation: str = ""  # what `evidence` and `curve` use, if they are not exact
    floor: ClassVar[float] = -np.inf  # the whole curve lies above this
    target_accept: ClassVar[float] = 0.9  # the samplers' default
    lattice_dims: ClassVar[int] = 3  # with more free hyperparameters, importance sampling
    costly: ClassVar[
        tuple[str, ...]
    ] = ()  # the only hyperparameters that need a pass over the data
    points_at_once: ClassVar[int | None] = None  # if set, more cost less when taken in parts
    pymc_mode: ClassVar[str | None] = None  # the PyTensor backend, if not the default
    dims: ClassVar[dict[str, tuple[str, ...]]] = {"f": ("x",)}  # of the samplers' variables

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        """logdet and quad, where the log marginal likelihood is -(logdet + quad) / 2 + const."""
        raise NotImplementedError

    def surface(self, hypers: tuple[Hyper, ...]) -> Surface:
        """The evidence over the free ones among `hypers`."""
        return Surface(self.evidence, hypers, self.dof, costly=self.costly)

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

    def merged(self, theta: Theta, weights: Weights) -> tuple[Lanes, Weights]:
        """Lanes whose mixture has the same mean and sd as these; fewer, where that is possible."""
        return lambda block, query: self.curve(lanes_of(theta, block), query), weights

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        """The law of the curve given a sampler's draws."""
        raise NotImplementedError

    def draw_given(
        self, theta: Theta, variables: Variables, query: Query, rng: np.random.Generator
    ) -> Array:
        """One curve for each of a sampler's draws, made in batches that fit in memory."""
        size = min(256, BLOCK / self.lane_size(len(query.at)))
        parts = batches(len(theta["sigma"]), size, "draws")
        laws = (self.given(lanes_of(theta, p), lanes_of(variables, p), query) for p in parts)
        return np.concatenate([draw(law, rng) for law in laws])

    def lane_size(self, points: int) -> float:
        """How many numbers one lane of `curve` holds."""
        raise NotImplementedError

    def check(self, theta: Theta, weights: Array, query: Query) -> Array | None:
        """Refuse a query that has no answer. May return a mask of the lanes that can answer it."""
        return None

    def holding(self, hypers: tuple[Hyper, ...]) -> "Structure":
        """The structure whose programs suit these hyperparameters, some of them newly fixed."""
        return self

    def pymc(self, theta: Theta, form: str) -> None:
        """Add the prior on the curve, and the likelihood, to the PyMC model in context."""
        raise NotImplementedError

    def pymc_conditional(self, theta: Theta) -> None:
        """Add the variables that the marginal form integrates out, drawn given theta."""
        raise NotImplementedError

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        """The name of the Stan program, and its data apart from the hyperpriors."""
        raise NotImplementedError

    def variables(self, form: str) -> tuple[str, ...]:
        """The names of the samplers' variables that a fit keeps."""
        raise NotImplementedError

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        """Draw whatever else `idata` holds, apart from f."""
        return variables

    def notes(self, theta: Theta, variables: Variables) -> list[str]:
        """What a summary should say about a sampler's draws or, given none, about one lane."""
        return []

    def constants(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """`idata`'s constant data, as name -> (dims, values), and the coordinates of its dims."""
        return {}, {}


def columns(theta: Theta, lanes: Any = slice(None)) -> Theta:
    """Some lanes' hyperparameters, shaped to broadcast against a row of points."""
    return {name: values[lanes, None] for name, values in theta.items()}


def lanes_of(theta: Theta, lanes: Any) -> Theta:
    return {name: values[lanes] for name, values in theta.items()}


def draw(laws: Gaussians, rng: np.random.Generator) -> Array:
    """One draw from each lane."""
    lanes = np.arange(len(laws.mean))
    return laws.mean + laws.deviations(lanes, rng.standard_normal((len(lanes), laws.noise_size)))


def monomials(t: Array, powers: Array, deriv: int = 0) -> Array:
    """A derivative of t^k, with a column for each power k."""
    factor = [math.perm(k, deriv) for k in powers]
    return t[:, None] ** (powers - deriv).clip(0) * np.array(factor, dtype=float)


def pymc_spare(sigma: Tensor, squares: Tensor, dof: int) -> None:
    """The likelihood of `dof` values of pure noise with a given sum of squares."""
    import pymc as pm

    if dof:
        pm.Potential("spare", -dof * pm.math.log(sigma) - squares / sigma**2 / 2)


def pymc_state(terms: Hyper, log_prob: Tensor) -> tuple[Tensor, Tensor]:
    """Draw a number of terms that was summed out: its position among the choices, and itself."""
    import pymc as pm
    import pytensor.tensor as pt

    # Inverting a uniform draw keeps the model continuous, so that NUTS can still sample it.
    state = (pt.special.softmax(log_prob, axis=0).cumsum()[:-1] < pm.Uniform("u")).sum()
    return state, pm.Deterministic("terms", pt.as_tensor(terms.states()[0])[state])
