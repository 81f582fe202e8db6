"""What goes with what: the solver for a model, and every combination that is refused."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..data.inputs import one_of
from ..likelihoods import Likelihood
from ..likelihoods.correlation import KINDS
from ..priors import Differential, Local, Seasonal
from ..terms.base import Term
from ..terms.predictor import Predictor

MAX_SMOOTHS = 20
MAX_FLAT = 500  # coefficients
MAX_DENSE = 2000  # coefficients of groups that are not integrated out one by one
MAX_ARMS = 50
MAX_STATE = 200  # numbers that the filter for sums carries
MAX_GROUPS = 20_000
MAX_ROWS = 1_000_000  # with groups, arms or a surface


class Row(NamedTuple):
    """The first engine and the first parameterisation are the defaults."""

    methods: tuple[str, ...]
    engines: tuple[str, ...] = ("exact", "pymc", "stan")
    forms: tuple[str, ...] = ("marginal", "noncentered", "centered", "plain")


BAYES = ("hb", "eb")
PENALISED = (*BAYES, "gcv", "risk")
TABLE = {
    "WhiteNoise": Row(BAYES),
    "InverseProblem": Row(BAYES),
    "Schrodinger": Row(
        BAYES, ("pymc", "stan", "laplace", "linearized"), ("preconditioned", "noncentered", "plain")
    ),
    "Sieve prior": Row(BAYES, forms=("marginal", "plain")),
    "HeavyTailed prior": Row(BAYES, forms=("noncentered", "centered", "plain")),
    "LinearInverse": Row(PENALISED),
    "Regression": Row(PENALISED),
    "Regression, one Markov smooth with covariates": Row(PENALISED, forms=("marginal", "plain")),
    "Regression, a drifting season": Row(PENALISED, forms=("marginal", "plain")),
    "Regression, correlated noise": Row(BAYES, forms=("marginal", "plain")),
    "Regression, groups or arms": Row(BAYES, forms=("marginal", "plain")),
    "Regression, other families": Row(
        ("hb",), ("pymc", "stan"), ("preconditioned", "noncentered", "centered", "plain")
    ),
    "SeriesRegression, learned terms": Row((*BAYES, "lepski"), forms=("marginal", "plain")),
}
SAMPLERS = {
    "exact": (),
    "pymc": ("nuts", "nutpie", "numpyro", "blackjax", "advi", "fullrank_advi"),
    "stan": ("nuts", "advi", "fullrank_advi", "pathfinder", "laplace"),
    "laplace": (),
    "linearized": (),
}
JAX = ("numpyro", "blackjax")  # which cannot run the fast programs' compiled parts


def correlated(likelihood: Likelihood) -> bool:
    return vars(likelihood).get("noise_model") in KINDS


def _has(predictor: Predictor, *priors: type) -> bool:
    return any(isinstance(getattr(term, "prior", None), priors) for term in predictor)


def summable(predictor: Predictor) -> bool:
    """Whether one filter can run on all the terms that have a prior."""
    arms, shaped = predictor.arms, predictor.shaped
    alike = all(
        t.in_sums and t.along == predictor.along and t.factor in (None, arms) for t in shaped
    )
    return bool(shaped) and alike


def suits_features(problem: Any) -> bool:
    """Whether a sum can be solved on features too."""
    return not (correlated(problem.likelihood) or _has(problem.predictor, Seasonal))


def check_state(size: int) -> None:
    if size > MAX_STATE:
        raise ValueError(
            f"a filter carries at most {MAX_STATE} numbers, and these arms and harmonics need {size}; "
            "fit each arm alone"
        )


def integrated_groups(predictor: Predictor) -> list[Term]:
    """The terms of the factor that has the most coefficients. Its groups are solved one by one."""
    pooled = [t for t in predictor if t.pooled]
    largest = max(pooled, key=lambda t: t.levels * (1 + 11 * len(t.along)), default=None)
    return [t for t in pooled if largest and t.factor is largest.factor]


def split(predictor: Predictor) -> bool:
    """Whether the arms share no coefficient, and no group."""
    arms, inner = predictor.arms, integrated_groups(predictor)
    if arms is None or any(t.factor is not arms for t in predictor if t not in inner):
        return False
    groups = inner[0].factor if inner else arms
    assert groups and groups.levels and arms.levels
    return len(np.unique(groups.codes * len(arms.levels) + arms.codes)) == len(groups.levels)


def route(predictor: Predictor, likelihood: Likelihood, indirect: bool = False) -> str:
    """The solver. An `indirect` model sees its predictor through a matrix."""
    shaped = predictor.shaped
    if likelihood.family != "gaussian" or indirect:
        return "features"
    alone = len(shaped) == 1 and shaped[0].factor is None and predictor.arms is None
    if alone and shaped[0].rotates:
        return "rotated"
    simple = not correlated(likelihood) or vars(likelihood)["noise_model"] == "ar1"
    if alone and shaped[0].markov and (simple or isinstance(shaped[0].markov, Local)):
        return "state-space"
    several = len(shaped) > 1 and predictor.arms is None
    needed = correlated(likelihood) or _has(predictor, Differential, Seasonal)
    if (several or needed) and summable(predictor):
        return "sum"
    return "grouped" if integrated_groups(predictor) or split(predictor) else "features"


def samples(predictor: Predictor, likelihood: Likelihood) -> bool:
    """Whether the exact engine averages over a `Local` prior's warps and patches, and the noise."""
    filtered = route(predictor, likelihood) == "state-space"
    return filtered and isinstance(predictor.shaped[0].markov, Local)


def entry(predictor: Predictor, likelihood: Likelihood, solver: str) -> str:
    """A regression's row in TABLE."""
    if likelihood.family != "gaussian":
        return "Regression, other families"
    if correlated(likelihood):
        return "Regression, correlated noise"
    if _has(predictor, Seasonal):
        return "Regression, a drifting season"
    if solver == "grouped" or (solver == "sum" and predictor.arms):
        return "Regression, groups or arms"
    if any(getattr(term, "learns_terms", False) for term in predictor):
        return "SeriesRegression, learned terms"
    if solver == "state-space" and not predictor.simple:
        return "Regression, one Markov smooth with covariates"
    return "Regression"


class Case(NamedTuple):
    predictor: Predictor
    likelihood: Likelihood
    solver: str
    cells: int | None

    @property
    def correlated(self) -> bool:
        return correlated(self.likelihood)

    @property
    def unfiltered(self) -> bool:
        """Whether it has correlated noise, and no filter to run that."""
        return self.correlated and self.solver not in ("state-space", "sum")

    @property
    def on_a_line(self) -> bool:
        return len(self.predictor.along) == 1

    @property
    def tied(self) -> bool:
        return self.predictor.along[0].tally[1].max() > 1


REFUSED: dict[str, Callable[[Case], object]] = {
    "a noise_model needs a curve along one column, and a surface takes none": lambda c: (
        vars(c.likelihood).get("noise_model") not in (None, "iid") and not c.on_a_line
    ),
    "groups take no correlated noise; a group's own curve takes up its slow noise": lambda c: (
        c.unfiltered and (c.solver == "grouped" or c.predictor.arms)
    ),
    "correlated noise is learned only beside Markov priors and seasons along one column; "
    'other terms take noise_model="ar1" with rho given': lambda c: (
        c.unfiltered
        and (vars(c.likelihood)["noise_model"] != "ar1" or not vars(c.likelihood)["rho"])
    ),
    "correlated noise takes tied x and other columns together only beside those priors": lambda c: (
        c.unfiltered and not c.predictor.simple and c.tied
    ),
    "a season drifts only in normal noise, beside Markov priors and seasons along its own column": (
        lambda c: c.solver != "sum" and _has(c.predictor, Seasonal)
    ),
    "cells round the x of a single curve in independent normal noise, and suit nothing else": (
        lambda c: (
            c.cells
            and not (
                (c.predictor.simple or c.solver == "state-space")
                and c.on_a_line
                and c.likelihood.family == "gaussian"
                and not c.correlated
            )
        )
    ),
    "ThinPlate takes only normal noise and Linear terms; TensorSpline takes any": lambda c: (
        any(t.rotates for t in c.predictor) and c.solver != "rotated"
    ),
    "counts need a term with a prior, such as a Smooth": lambda c: (
        not c.predictor.shaped and c.likelihood.link != "identity"
    ),
}


def reason_against(case: Case) -> str | None:
    return next((reason for reason, applies in REFUSED.items() if applies(case)), None)


def refuse(case: Case, rows: int) -> None:
    """Raise for a regression that no solver takes, or that is past a limit of size."""
    if reason := reason_against(case):
        raise ValueError(reason)
    predictor, grouped = case.predictor, case.solver == "grouped"
    inner = integrated_groups(predictor) if grouped else []
    dense = [t for t in predictor if t.pooled and t not in inner]
    flat = {t: t.flat_size * (t.levels - bool(t.reference and t.factor)) for t in predictor}
    widest = max(flat, key=flat.__getitem__)
    arms = max(t.levels for t in predictor if not (t.pooled or t.reference))
    limits = {
        "smooths": (sum(not t.pooled for t in predictor.shaped), MAX_SMOOTHS),
        "arms; pass many units as a group": (arms, MAX_ARMS),
        f"flat coefficients; {widest.name!r} has most, so try GroupLevels": (
            sum(flat.values()),
            MAX_FLAT,
        ),
        "groups": (max((t.levels for t in inner), default=0), MAX_GROUPS),
        "coefficients of groups that are crossed with others, or have other than normal noise": (
            sum(t.levels * (1 + 11 * len(t.along)) for t in dense),
            MAX_DENSE,
        ),
        "rows with groups or arms": (rows * grouped, MAX_ROWS),
        "points in the plane": (rows * any(len(t.along) > 1 for t in predictor), MAX_ROWS),
    }
    for what, (count, limit) in limits.items():
        if count > limit:
            what, semicolon, advice = what.partition("; ")
            raise ValueError(
                f"a model takes at most {limit:,} {what}, not {count:,}{semicolon}{advice}"
            )


def _pick(entry: str, name: str, value: str | None, column: int) -> str:
    allowed = TABLE[entry][column]
    if value is None:
        return allowed[0]
    one_of(name, value, dict.fromkeys(item for row in TABLE.values() for item in row[column]))
    if value not in allowed:
        raise ValueError(
            f"{entry} does not support {name}={value!r}; the nearest is {name}={allowed[0]!r} "
            f"(it supports {', '.join(allowed)})"
        )
    return value


def choose(entry: str, method: str, engine: str | None, form: str | None) -> tuple[str, str]:
    """The engine and parameterisation to use, or an error that names the nearest supported."""
    _pick(entry, "method", method, 0)
    engine = _pick(entry, "engine", engine, 1)
    if form is not None and not SAMPLERS[engine]:
        raise ValueError(
            f"engine={engine!r} does not sample, so it takes no parameterization; "
            "the nearest is engine='pymc'"
        )
    return engine, _pick(entry, "parameterization", form, 2)


def choose_sampler(engine: str, sampler: str | None, form: str) -> str | None:
    allowed = SAMPLERS[engine]
    sampler = "nuts" if sampler == engine and allowed else sampler
    if sampler is not None and sampler not in allowed:
        owner = next((name for name, own in SAMPLERS.items() if sampler in own), None)
        nearest = f"engine={owner!r}" if owner else f"sampler={next(iter(allowed), None)!r}"
        raise ValueError(f"engine={engine!r} has no sampler={sampler!r}; the nearest is {nearest}")
    if sampler in JAX and form != "plain":
        raise ValueError(f'sampler={sampler!r} runs only parameterization="plain"')
    return sampler or next(iter(allowed), None)


def markdown() -> str:
    rows = [f"| {name} | " + " | ".join(map(", ".join, row)) + " |" for name, row in TABLE.items()]
    head = ["| Model | Methods | Engines | Parameterisations |", "|---|---|---|---|"]
    return "\n".join([*head, *rows])


def refusals() -> str:
    return "\n".join(f"- {reason}" for reason in REFUSED)
