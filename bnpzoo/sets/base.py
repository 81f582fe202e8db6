"""What every set shares."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from ..data.inputs import check_level
from . import plots
from .draws import from_draws
from .field import Field, SamplingWarning

SLACK = 1 + 1e-12  # a draw that sets the size must count as inside, despite rounding


def is_fit(post: Any) -> bool:
    """Whether this is a Fit or a view of one. Draws may hold a variable that is named "field"."""
    return hasattr(type(post), "field")


def view_of(fit: Any, caller: str) -> Any:
    """A Fit's whole curve, or the view that was given."""
    if not is_fit(fit):
        raise TypeError(f"{caller} takes a Fit or one of its curves, not {type(fit).__name__}")
    return fit.curve() if hasattr(fit, "curve") else fit


def field_of(
    post: Any,
    level: float,
    *,
    series: bool = False,
    var_name: str | None = None,
    x: Any = None,
    at: Any = None,
    deriv: int = 0,
) -> Field:
    """The field of a Fit, a view of one, or anybody's draws. `series` prefers coefficients."""
    check_level(level)
    if is_fit(post):
        if x is not None or var_name not in (None, "f", "coef"):
            raise ValueError('for a Fit, var_name is "f" or "coef", and points are given as at=')
        field = post.field(at, deriv, series if var_name is None else var_name == "coef")
    elif deriv:
        raise ValueError("deriv= needs a Fit; draws hold only the curve's values")
    else:
        field = from_draws(post, series, var_name, x, at)
    for complaint in field.warnings:
        warnings.warn(f"this set may be wrong: {complaint}", SamplingWarning, stacklevel=3)
    return field


@dataclass(frozen=True, eq=False, repr=False)
class Set:
    field: Field
    level: float
    center: Array

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the draws that this set was built from."""
        return self.field.warnings

    def holds(self, draws: Array, index: Array | None) -> Array:
        """Whether each row is in the set. `index` numbers the columns, if they are coefficients."""
        raise NotImplementedError

    def contains(self, f: Any) -> bool:
        """Whether the set holds f: a callable, or an array shaped like `center`.

        An array of coefficients may be longer than `center`, so that its tail counts.
        """
        return bool(self.holds(*self._as_draw(f))[0])

    def _as_draw(self, f: Any) -> tuple[Array, Array | None]:
        values = self.field.evaluate(f)
        return values[None], None if self.field.index is None else np.arange(1.0, len(values) + 1)

    def mass(self, draws: int = 20_000) -> float:
        """The set's posterior probability: from a sampler's draws, or from `draws` exact ones."""
        return float(
            self.field.law.simulate(lambda f: self.holds(f, self.field.index), draws).mean()
        )

    def __and__(self, other: "Set") -> "Intersection":
        own, theirs = self.field, other.field
        alike = all(np.array_equal(getattr(own, k), getattr(theirs, k)) for k in ("t", "index"))
        if not (alike and np.allclose(own.mean, theirs.mean, rtol=1e-9, atol=0)):
            raise ValueError(
                "only sets from one posterior, on the same points or coefficients, intersect"
            )
        return Intersection(own, min(self.level, other.level), self.center, (self, other))

    def _summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n  warning: ".join([f"{100 * self.level:g}% {self._summary()}", *self.warnings])

    def plot(self, ax: Any = None, *, draws: int = 200, truth: Any = None) -> Any:
        """Draw the posterior mean, and those of `draws` posterior draws that lie in the set.

        `truth` is as for `contains`.
        """
        field = self.field
        paths = field.law.draws(draws, np.random.default_rng(0))
        inside = paths[self.holds(paths, field.index)][:, : field.size]
        curves, labels = np.vstack([field.mean, inside]), field.labels
        if field.t is not None and field.t.ndim > 1:
            edges = curves.min(axis=0), curves.max(axis=0)
            name = f"draws in the\n{self!r}"
            return plots.surface(ax, field.t, field.mean, *edges, name, truth=truth)
        if field.t is not None:
            t = field.t
            if callable(truth):
                field.require_points("a function as truth")
        elif field.expansion:
            t = np.linspace(*field.expansion.interval, 400)
            curves = field.expansion.curves(curves, t)
            if truth is not None and not callable(truth):
                truth = field.expansion.curves(field.evaluate(truth, "truth")[None], t)[0]
        else:
            t, labels = np.arange(1.0, field.size + 1), ("index", "coefficient")
            truth = None if truth is None else field.evaluate(truth, "truth")[: field.size]
        title = f"{len(inside)} of {len(paths)} draws lie in the {self!r}"
        x = field.axis.decode(t)
        return plots.curve(ax, x, curves[0], labels, draws=curves[1:], truth=truth, title=title)


@dataclass(frozen=True, eq=False, repr=False)
class Intersection(Set):
    parts: tuple[Set, ...]

    def holds(self, draws: Array, index: Array | None) -> Array:
        return np.logical_and.reduce([part.holds(draws, index) for part in self.parts])

    def _summary(self) -> str:
        return " and ".join(part._summary() for part in self.parts)
