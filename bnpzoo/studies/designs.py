"""What a coverage study simulates from: a truth, where it is seen, and the noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..data.axis import Axis
from ..data.inputs import numbers, positive, same_length
from ..problems import RegressionProblem, SequenceProblem
from ..sets.base import Set

JUDGED = 150  # points at which a user's own curve is checked


@dataclass
class CurveDesign:
    """Noisy values of `truth` at `x`. Sets must hold it, or its derivative, at the points `at`."""

    x: Any
    truth: Callable[[Any], Array]
    noise: Callable[[np.random.Generator], Array]
    at: Any
    goal: Callable[[Any], Array]  # the truth, or the derivative of it that is asked about

    @cached_property
    def values(self) -> Array:
        return self.truth(self.x)

    @cached_property
    def wanted(self) -> Array:
        return self.goal(self.at)

    def truth_for(self, found: Any) -> Any:
        """What a user's own set, on points of its own, must hold."""
        return self.goal

    def data(self, rng: np.random.Generator) -> tuple:
        noise = numbers("noise", self.noise(rng))
        same_length(x=self.values, noise=noise)
        return self.x, self.values + noise

    @property
    def numbers(self) -> list[Array]:
        """Enough to tell this design from another."""
        at, x = (Axis.of(self.x).encode("x", points) for points in (self.at, self.x))
        return [x, at, *self.data(np.random.default_rng(0))[1:], self.wanted]


@dataclass
class SequenceDesign:
    """A truth's coefficients in white noise of precision n."""

    problem: SequenceProblem
    n: float
    at = None

    @cached_property
    def wanted(self) -> Array:
        return self.problem.coefficients()

    def truth_for(self, found: Any) -> Any:
        """The function for a set of curves, and otherwise its coefficients."""
        on_points = isinstance(found, Set) and found.field.t is not None
        return self.problem.truth if on_points else self.wanted


def of_problem(
    problem: RegressionProblem, n: int, deriv: int, rng: np.random.Generator
) -> CurveDesign:
    return CurveDesign(
        rng.random(n),
        problem.truth,
        lambda rng: rng.normal(0, problem.sigma, n),
        problem.grid,
        lambda x: problem.truth(x, deriv),
    )


def _noise(noise: Any, x: Any, count: int) -> Callable[[np.random.Generator], Array]:
    if callable(noise):
        return noise
    sd = numbers("noise", noise) if np.ndim(noise) else np.full(count, positive("noise", noise))
    same_length(x=x, noise=sd)
    if (sd <= 0).any():
        raise ValueError(f"noise must be positive, but its least value is {sd.min():g}")
    return lambda rng: rng.normal(0, sd)


def own(x: Any, truth: Any, noise: Any, at: Any, deriv: int) -> CurveDesign:
    """A user's design. `truth` is a function of x, or its values there."""
    if x is None or truth is None or noise is None:
        raise ValueError("a design of your own needs all of x=, truth= and noise=")
    axis = Axis.of(x)
    t = axis.encode("x", x)
    distinct, first = np.unique(t, return_index=True)
    if len(distinct) < 2:
        raise ValueError("x needs at least two distinct values")
    if callable(truth):
        usual = np.linspace(distinct[0], distinct[-1], JUDGED)

        def curve(points: Any) -> Array:
            return numbers("truth", np.broadcast_to(truth(points), len(points)))
    else:
        if deriv or at is not None:
            raise ValueError("deriv= and at= need truth to be a function, not its values at x")
        values = numbers("truth", truth)
        same_length(x=t, truth=values)
        usual = distinct[np.unique(np.linspace(0, len(distinct) - 1, JUDGED).round().astype(int))]

        def curve(points: Any) -> Array:
            return np.interp(axis.encode("x", points), distinct, values[first])

        if not np.allclose(curve(x), values, rtol=1e-9, atol=0):
            raise ValueError("truth has different values at equal x")

    def goal(points: Any, order: int = deriv) -> Array:
        if not order:
            return curve(points)
        step, middle = 1e-4 * np.ptp(distinct), axis.encode("at", points)
        below, above = (goal(axis.decode(middle + shift), order - 1) for shift in (-step, step))
        return (above - below) / (2 * step)

    points = axis.decode(usual if at is None else axis.encode("at", at))
    return CurveDesign(axis.decode(t), curve, _noise(noise, t, len(t)), points, goal)
