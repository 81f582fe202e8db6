"""One replication of a coverage study: simulate, fit, build each set, and hold it to the truth."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..models.shorthand import GPRegression, SeriesRegression
from ..planning.support import PENALISED
from ..posterior.confidence import confidence_band
from ..posterior.fits import Fit, MixtureFit
from ..posterior.fitting import fit
from ..problems import SequenceProblem
from ..sets.ball import credible_ball
from ..sets.band import Band, credible_band, simultaneous_multiplier
from ..sets.weak import adaptive_set, multiscale_band, weak_set
from ..smoothing import smooth
from ..solvers.statespace import StateSpace
from . import designs, runner
from .designs import CurveDesign, SequenceDesign

CURVE_METHODS = ("smooth", *PENALISED, "lepski")
CURVE_SETS: dict[str, Callable[..., Any]] = {
    "confidence_band": confidence_band,
    "credible_band": credible_band,
    "pointwise_band": partial(credible_band, kind="pointwise"),
    "credible_ball": credible_ball,
}
SEQUENCE_SETS: dict[str, Callable[..., Any]] = {
    "credible_ball": credible_ball,
    "weak_set": weak_set,
    "adaptive_set": adaptive_set,
    "multiscale_band": multiscale_band,
}
_FIT_OPTIONS = set(inspect.signature(fit).parameters)
STEP = 0.5  # in log(scale / sigma), between the points where a band's multiplier is simulated


@dataclass
class Multipliers:
    """On fixed x, a plug-in band's multiplier is a smooth function of scale / sigma alone.

    Simulating it costs thirty times as much as the fit, so replications share it. It is simulated
    on a lattice, always for the same `template` data so that their order cannot matter.
    """

    template: Any  # a MixtureFit
    at: Any
    deriv: int
    level: float
    known: dict[int, float] = field(default_factory=dict)

    @staticmethod
    def applies(result: Fit) -> bool:
        return (
            isinstance(result, MixtureFit)
            and result.method != "hb"
            and isinstance(result.solver, StateSpace)
            and isinstance(result.model, GPRegression)
            and result.model.noise_model is None
            and all(h.amplitude or not h.free for h in result.hypers)
        )

    def _node(self, k: int) -> float:
        if k not in self.known:
            theta = self.template.theta
            moved = replace(
                self.template, theta=theta | {"scale": theta["sigma"] * np.exp(k * STEP)}
            )
            self.known[k] = simultaneous_multiplier(moved.field(self.at, self.deriv), self.level)
        return self.known[k]

    def band(self, result: Any) -> Band:
        k, share = divmod(np.log(result.theta["scale"] / result.theta["sigma"])[0] / STEP, 1)
        q = (1 - share) * self._node(int(k)) + share * self._node(int(k) + 1)
        curve = result.field(self.at, self.deriv)
        mean, half = curve.mean, q * curve.law.sd
        return Band(
            curve, self.level, mean, mean - half, mean + half, "simultaneous credible band", q
        )


def _judge(found: Any, truth: Any) -> list[float]:
    """Whether a set holds the truth, the share of a band's points that do, and the set's size."""
    if hasattr(found, "lower") and hasattr(found, "x"):
        values = truth(found.x) if callable(truth) else truth
        share = np.mean((found.lower <= values) & (values <= found.upper))
        return [float(share == 1), share, np.mean(found.upper - found.lower)]
    width = np.mean(found.upper - found.lower) if hasattr(found, "lower") else np.nan
    size = found.diameter if hasattr(found, "diameter") else getattr(found, "radius", width)
    return [float(found.contains(truth)), np.nan, size]


def _error(result: Fit, design: CurveDesign | SequenceDesign, deriv: int) -> float:
    if isinstance(design, CurveDesign):
        return float(np.sqrt(np.mean((result.mean(design.at, deriv) - design.wanted) ** 2)))
    mean = result.mean()
    if len(mean) > len(design.wanted):
        raise ValueError(
            f"count may be at most {len(design.wanted):,} in a study, not {len(mean):,}"
        )
    return float(np.linalg.norm(design.wanted - np.pad(mean, (0, len(design.wanted) - len(mean)))))


@dataclass
class Replication:
    """A method or a set is a function, or a dict of options in which "method" or "set" names it."""

    problems: dict[str, Any]
    methods: dict[str, Any]
    sets: dict[str, Any]
    level: float
    deriv: int
    seed: int
    fresh_x: bool
    shared: dict[tuple, Any] = field(default_factory=dict)

    def _once(self, key: tuple, make: Callable[[], Any]) -> Any:
        if key not in self.shared:
            self.shared[key] = make()
        return self.shared[key]

    def design(self, name: str, n: float, number: int) -> CurveDesign | SequenceDesign:
        problem = self.problems[name]
        if isinstance(problem, CurveDesign):
            return problem
        if isinstance(problem, SequenceProblem):
            return self._once((name, n), lambda: SequenceDesign(problem, n))

        def make() -> CurveDesign:
            rng = runner.generator(self.seed, "x", n, number * self.fresh_x)
            return designs.of_problem(problem, int(n), self.deriv, rng)

        return make() if self.fresh_x else self._once((name, n), make)

    def fit(self, name: str, n: float, method: str, number: int) -> Fit:
        """Every method sees the same data, so that their differences are measured more finely."""
        design, spec = self.design(name, n, number), self.methods[method]
        rng = runner.generator(self.seed, name, n, number)
        options = {} if callable(spec) else spec
        own = {key: value for key, value in options.items() if key not in _FIT_OPTIONS}
        data: tuple = (
            design.data(rng)
            if isinstance(design, CurveDesign)
            else (design.problem.simulate(n, rng, **own),)
        )
        if callable(spec):
            if not isinstance(result := spec(*data), Fit):
                raise TypeError(f"method {method!r} returned {type(result).__name__}, not a Fit")
            return result
        options = {"seed": int(rng.integers(2**31)), "cores": 1, "progress": False} | {
            key: value for key, value in options.items() if key in _FIT_OPTIONS
        }
        if isinstance(design, SequenceDesign):
            return fit(*data, **options)
        if options["method"] == "smooth":
            return smooth(data[0], data[1], **own, **options | {"method": "hb"})
        kind = SeriesRegression if options["method"] == "lepski" or "basis" in own else GPRegression
        return fit(kind(*data, **own), **options)

    def _measure(self, result: Fit, spec: Any, cell: tuple[str, float, str], design: Any) -> list:
        if callable(spec):
            found = spec(result)
            return _judge(found, design.truth_for(found))
        kind, options = spec["set"], {key: value for key, value in spec.items() if key != "set"}
        if isinstance(design, SequenceDesign):
            return _judge(SEQUENCE_SETS[kind](result, self.level, **options), design.wanted)
        method = self.methods[cell[2]]
        same_model = not (self.fresh_x or callable(method) or method["method"] == "smooth")
        if spec == {"set": "credible_band"} and same_model and Multipliers.applies(result):
            where = design.at, self.deriv, self.level
            table = self._once(cell, lambda: Multipliers(self.fit(*cell, 0), *where))
            return _judge(table.band(result), design.wanted)
        found = CURVE_SETS[kind](result, self.level, at=design.at, deriv=self.deriv, **options)
        return _judge(found, design.wanted)

    def __call__(self, name: str, n: float, method: str, number: int) -> list[Any]:
        """The error of the posterior mean; then each set's measures, or why there are none."""
        design, found = self.design(name, n, number), list[Any]()
        try:
            result = self.fit(name, n, method, number)
            error = _error(result, design, self.deriv)
        except (ValueError, ArithmeticError, RuntimeError) as failure:
            return [np.nan, *[runner.cause(failure)] * len(self.sets)]
        for spec in self.sets.values():
            try:
                found.append(self._measure(result, spec, (name, n, method), design))
            except (ValueError, ArithmeticError) as failure:
                found.append(runner.cause(failure))
        return [error, *found]
