"""The table of supported combinations."""

from typing import NamedTuple

from ..data.inputs import one_of


class Row(NamedTuple):
    """The first engine and the first parameterisation are the defaults."""

    methods: tuple[str, ...]
    engines: tuple[str, ...] = ("exact", "pymc", "stan")
    forms: tuple[str, ...] = ("marginal", "noncentered", "centered")


BAYES = ("hb", "eb")
PENALISED = (*BAYES, "gcv", "risk")
TABLE = {
    "WhiteNoise": Row(BAYES),
    "InverseProblem": Row(BAYES),
    "Schrodinger": Row(
        BAYES, ("pymc", "stan", "laplace", "linearized"), ("preconditioned", "noncentered")
    ),
    "Sieve prior": Row(BAYES, forms=("marginal",)),
    "HeavyTailed prior": Row(BAYES, forms=("noncentered", "centered")),
    "LinearInverse": Row(PENALISED),
    "GPRegression": Row(PENALISED),
    "GPRegression, AR(1) noise": Row(BAYES, forms=("marginal",)),
    "GPRegression, other families": Row(
        ("hb",), ("pymc", "stan"), ("preconditioned", "noncentered", "centered")
    ),
    "SeriesRegression": Row((*BAYES, "lepski"), forms=("marginal",)),
    "SeriesRegression, fixed terms": Row(PENALISED),
    "GroupedRegression": Row(BAYES, forms=("marginal",)),
}
SAMPLERS = {
    "exact": (),
    "pymc": ("nuts", "nutpie", "advi", "fullrank_advi"),
    "stan": ("nuts", "advi", "fullrank_advi", "pathfinder", "laplace"),
    "laplace": (),
    "linearized": (),
}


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


def choose_sampler(engine: str, sampler: str | None) -> str | None:
    allowed = SAMPLERS[engine]
    sampler = "nuts" if sampler == engine and allowed else sampler
    if sampler is not None and sampler not in allowed:
        owner = next((name for name, own in SAMPLERS.items() if sampler in own), None)
        nearest = f"engine={owner!r}" if owner else f"sampler={next(iter(allowed), None)!r}"
        raise ValueError(f"engine={engine!r} has no sampler={sampler!r}; the nearest is {nearest}")
    return sampler or next(iter(allowed), None)


def markdown() -> str:
    rows = [f"| {name} | " + " | ".join(map(", ".join, row)) + " |" for name, row in TABLE.items()]
    return "\n".join(
        ["| Model | Methods | Engines | Parameterisations |", "|---|---|---|---|", *rows]
    )
