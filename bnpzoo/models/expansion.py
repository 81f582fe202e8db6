"""Turning process priors into features, as many as the data need."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._common import Array, Theta
from ..data.inputs import one_of, whole
from ..hyperpriors import Hyper
from ..priors.process import Periodic, ProcessPrior, Scales, SquaredExponential, ThinPlate
from ..solvers.base import Query, Structure
from ..solvers.blocks import Spectral
from ..solvers.design import Design
from ..solvers.features import Basis
from .base import Model
from .noise import neighbour_agreement

MAX_CYCLES = 256
MAX_KNOTS = 2000
TOLERANCE = 0.05  # in posterior sds
LEAST_NOISE = 1e-5  # as a share of the spread of y
SURVEYED = 60  # cycles and harmonics
Sizes = dict[str, int]


def components(prior: Any) -> dict[str, ProcessPrior]:
    """A prior, or a sum of named priors, as name -> prior. A lone prior's name is empty."""
    named = dict(prior) if isinstance(prior, Mapping) else {"": prior}
    if not named or not all(isinstance(term, ProcessPrior) for term in named.values()):
        raise TypeError(
            f"prior must be a process prior such as priors.Matern(), or a dict of them, not {prior!r}"
        )
    if isinstance(prior, Mapping):
        if not all(isinstance(name, str) and name.isidentifier() for name in named):
            raise ValueError(f"the names in a sum of priors must be identifiers, not {list(named)}")
        if any(isinstance(term, ThinPlate) for term in named.values()):
            raise ValueError("ThinPlate cannot be part of a sum")
    return named


def prior_hypers(prior: Any, scales: Scales) -> tuple[Hyper, ...]:
    return tuple(
        replace(h, name=f"{name}_{h.name}") if name else h
        for name, term in components(prior).items()
        for h in term.hypers(scales)
    )


def check_derivative(prior: Any, query: Query) -> None:
    for name, term in components(prior).items():
        if query.deriv > term.derivatives and (query.part is None or dict(query.part).get(name)):
            smoother = (
                f"IntegratedBM(times={query.deriv})" if query.deriv <= 2 else "SquaredExponential()"
            )
            raise ValueError(
                f"paths of {term.title} have no derivative of order {query.deriv}; use priors.{smoother}"
            )


def poly_degree(prior: Any, given: Any) -> tuple[int, int]:
    """The degree of the flat polynomial, and the least that leaves the prior's origin immaterial."""
    terms = components(prior).values()
    usual = max(term.poly_degree for term in terms)
    degree = usual if given is None else whole("poly_degree", given, -1, 5)
    return degree, -1 if all(term.stationary for term in terms) else usual


class Summed(Model):
    """What follows from a `prior` that is a process prior, or a dict of them to add up."""

    prior: Any

    def select(self, **choice: Any) -> Any:
        if set(choice) == {"component"} and isinstance(self.prior, Mapping):
            return ((one_of("component", choice["component"], self.prior), 1.0),)
        return super().select(**choice)

    def query(self, at: Any, deriv: int, part: Any = None) -> Query:
        query = super().query(at, deriv, part)
        check_derivative(self.prior, query)
        return query


def describe(model: Any) -> list[str]:
    """Lines on a model's prior, and on the basis that stands in for it."""
    terms = [
        f"{name}: {term.title}" if name else term.title
        for name, term in components(model.prior).items()
    ]
    flat = [f"a flat polynomial of degree {model.poly_degree}"] * (model.poly_degree >= 0)
    lines = ["prior: " + " + ".join(terms + flat)]
    if model.basis_error:
        count = model.structure.design.size
        lines.append(
            f"basis: {count} features; twice as many would move the fit by {model.basis_error:.1g} sd"
        )
    return lines


def spectral_design(prior: Any, degree: int, interval: tuple[float, float], sizes: Sizes) -> Design:
    span = interval[1] - interval[0]
    blocks = [
        Spectral(name, term, span, sizes[name], degree < 0)
        for name, term in components(prior).items()
    ]
    return Design(list(blocks), degree, interval[0], span)


def first_sizes(prior: Any, span: float) -> Sizes:
    """Cycles in the span, or harmonics, to start from. A fixed length says how many it needs."""
    sizes = {}
    for name, term in components(prior).items():
        length, need = getattr(term, "length", None), 0.0
        if isinstance(length, float) and isinstance(term, Periodic | SquaredExponential):
            need = (
                7.5 / length + 4
                if isinstance(term, Periodic)
                else 7.5 / length * span / (2 * np.pi)
            )
        if need > MAX_CYCLES:
            raise ValueError(
                f"length={length:g} needs a basis of more than {MAX_CYCLES} cycles; "
                "priors.Matern() has no limit"
            )
        sizes[name] = int(np.ceil(need)) or (8 if isinstance(term, Periodic) else 12)
    return sizes


def best_theta(structure: Structure, near: Theta | None = None) -> tuple[Theta, float]:
    """The likelihood's maximiser, near enough to judge a model by, and its height."""
    return structure.surface(structure.hypers).best(1e-2, near)


def residual_correlation(structure: Structure, theta: Theta) -> float:
    """How far neighbouring residuals agree, in standard errors. Features too coarse leave a lot."""
    if (
        type(structure) is not Basis
        or structure.forward is not None
        or structure.memory is not None
    ):
        return 0.0
    x, y = structure.x[:5000], structure.y[:5000] + structure.offset
    residual = y - structure.curve(theta, Query(x)).mean[0]
    if np.mean(structure.weight[:5000] * residual**2) < 0.1 * theta["sigma"][0] ** 2:
        return 0.0  # far below the noise, any pattern is harmless
    return neighbour_agreement(x, residual)


class Sized(NamedTuple):
    sizes: Sizes
    error: float  # what doubling would change, in posterior sds
    structure: Any = None  # at these sizes, where settling has built it


def settle(build: Callable[[Sizes], Any], sizes: Sizes, grid: Array, most: int) -> Sized:
    """Double each block, up to `most`, until doubling it again would change the fit no more."""
    near: Theta | None = None
    current = build(sizes)
    while True:
        doubled = build({name: 2 * size for name, size in sizes.items()})
        # A small basis is surveyed afresh, with room for new signal. A large one only climbs.
        large = near is not None and sum(sizes.values()) > SURVEYED
        theta = best_theta(
            current if large else doubled, near if large or current.costly else None
        )[0]
        noise = doubled.hypers[-1]
        if noise.free and theta["sigma"][0] < LEAST_NOISE * noise.typical:
            raise ValueError(
                "the noise is too small for a finite basis to learn; give sigma, or use "
                "GPRegression with priors.IntegratedBM()"
            )
        gain = (np.sum(current.evidence(theta)) - np.sum(doubled.evidence(theta))) / 2
        seasonal = [block.name for block in current.design.blocks if block.reach == np.inf]
        fine, errors = doubled.curve(theta, Query(grid)), {}
        sd = np.sqrt(fine.var[0]) + 1e-300
        for name in sizes:
            cut = {key: size * (1 if key == name else 2) for key, size in sizes.items()}
            coarse = (current if len(sizes) == 1 else build(cut)).curve(theta, Query(grid))
            moved = np.hypot(coarse.mean[0] - fine.mean[0], np.sqrt(coarse.var[0]) - sd) / sd
            errors[name] = float(np.sqrt(np.mean(moved**2)))
        grow = [name for name in sizes if errors[name] > TOLERANCE]
        if not grow and (gain > 0.5 or residual_correlation(doubled, theta) > 4):
            grow = [name for name in sizes if name not in seasonal] or list(sizes)
        grow = [name for name in grow if 2 * sizes[name] <= most]
        if not grow:
            return Sized(sizes, max(errors.values()), current)
        near = theta
        sizes = sizes | {name: 2 * sizes[name] for name in grow}
        current = doubled if len(grow) == len(sizes) else build(sizes)
