"""Format 1 named classes and their attributes, and left the bases to be rebuilt by the code.

So this file keeps its own copy of the names and the constants of commit 01c54bd. It must not
follow later changes to them.
"""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from itertools import product
from typing import Any

import numpy as np

from .._common import Array
from ..bases.representers import spread_out
from ..data.axis import Axis
from ..data.pooling import Pooled, pool
from ..solvers.schrodinger_grid import Grid
from .schema import RECORDS, to_tree
from .tree import Record, digest

VOCABULARY = {
    "hyperprior": "Gamma InverseGamma LogNormal HalfNormal Geometric",
    "prior": "IntegratedBM BrownianMotion Adaptive Matern SquaredExponential Periodic ThinPlate "
    "Sobolev Analytic SquaredExponentialType Sieve HeavyTailed UniformWavelet GaussianWavelet",
    "basis": "Cosine Sine Fourier Wavelets BSplines Features",
    "operator": "Volterra Heat Diagonal PeriodicConvolution",
}
TAGS = {"Axis": "axis", "Hyper": "hyper", "Gridded": "grid"} | {
    name: f"{kind}/{re.sub('(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])', '-', name).lower()}"
    for kind, names in VOCABULARY.items()
    for name in names.split()
}
RENAMED = {"spare_ss": "residual_ss", "spare_dof": "residual_dof"}
_POINTS = "sigma weights x y time_unit noise_model cells noise_shape "
# Each model's tag, the arguments that it kept, and what it worked out from them.
MODELS = {
    "GPRegression": (
        "regression/gp",
        _POINTS + "prior poly_degree rho family exposure trials df",
        "dropped sizes basis_error working",
    ),
    "GroupedRegression": (
        "regression/grouped",
        _POINTS + "group by prior group_scale group_length",
        "dropped group_names arm_names codes sizes basis_error",
    ),
    "SeriesRegression": ("regression/series", _POINTS + "basis terms scale", "dropped known"),
    "LinearInverse": (
        "linear-inverse",
        "sigma weights y forward grid prior poly_degree",
        "dropped sizes basis_error",
    ),
    "WhiteNoise": ("white-noise", "obs precision basis gridded prior", ""),
    "InverseProblem": ("inverse-problem", "obs precision basis gridded operator prior", ""),
    "Schrodinger": ("schrodinger", "obs sigma boundary prior", ""),
}
INTERCEPT = "(intercept)"
STATIONARY = ("prior/matern", "prior/squared-exponential")


def _record(tag: str, **fields: Any) -> Record:
    return Record(tag, fields)


def _vocabulary(value: Any) -> Any:
    """Priors, bases and the like, which keep their fields."""
    if isinstance(value, dict):
        return {key: _vocabulary(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_vocabulary, value))
    if not isinstance(value, Record):
        return value
    own = {RENAMED.get(name, name): item for name, item in value.fields.items()}
    return Record(TAGS.get(value.tag, value.tag), _vocabulary(own))


def migrate(old: Record) -> Record:
    """A fit of format 1, as one of format 2."""
    mixture, fit = old.tag == "MixtureFit", _vocabulary(old).fields
    names = ["model", "method", "engine", "hypers", "hyper", "diagnostics", "seed", "shape"]
    old.expect([*names, "theta", "weights"] if mixture else names)
    placeholders = [h.fields["name"] for h in fit["hypers"] if h.fields.pop("hidden")]
    hypers = tuple(h for h in fit["hypers"] if h.fields["name"] not in placeholders)
    tag, given, found = MODELS[fit["model"].tag]
    fit["model"].expect(f"axis labels {given} {found}".split())
    convert = {"schrodinger": _schrodinger, "white-noise": _sequence, "inverse-problem": _sequence}
    model, plan = convert.get(tag, _with_terms)(tag, fit["model"].fields, hypers)
    settings = _record(
        "settings",
        **{name: fit[name] for name in ("method", "engine", "seed")},
        **dict(zip(("chains", "draws"), fit["shape"])),
        sampler=fit["diagnostics"].get("sampler"),
        form=fit["diagnostics"].get("parameterization", "marginal"),
        **{"tune": 1000, "target_accept": None, "cores": None, "progress": True},
    )
    theta = {name: v for name, v in fit.get("theta", {}).items() if name not in placeholders}
    nodes = (theta, *fit["weights"]) if mixture else None
    kept = {name: fit[name] for name in ("hyper", "diagnostics")}
    return _record(
        "fit", model=model, plan=plan, settings=settings, hypers=hypers, nodes=nodes, **kept
    )


def _sequence(tag: str, old: dict[str, Any], hypers: tuple) -> tuple[Record, Record]:
    count, resolution = len(old["obs"]), max(len(old["obs"]), 1024)
    if old["basis"].tag == "basis/wavelets":
        resolution = count if old["gridded"] else max(1024, 1 << (count - 1).bit_length())
    return Record(tag, old), _record("plan/sequence", hypers=hypers, resolution=resolution)


def _schrodinger(tag: str, old: dict[str, Any], hypers: tuple) -> tuple[Record, Record]:
    obs, frame, prior, noise = (
        old["obs"],
        old["boundary"],
        old["prior"],
        hypers[-1].fields["high"] / 10,
    )
    n, dims = np.isfinite(obs).sum() * (frame.max() / noise) ** 2, obs.ndim
    wanted = max(2, round(np.log2(n) / (6 + dims))) + (dims == 1)
    levels = prior.fields["levels"] or int(min(wanted, np.log2(len(obs) + 1) - 1, 8 / dims))
    logs, grid = np.linspace(-8, 12, 41), Grid(frame)
    constant = logs[
        np.argmin([np.nansum((obs.ravel() - grid.solve(f)) ** 2) for f in np.exp(logs)])
    ]
    if prior.tag == "prior/uniform-wavelet" and prior.fields["scale"] is None:
        # A linearised fit has the Gaussian prior's default in place of the model's own.
        usual = _record("hyperprior/inverse-gamma", shape=6.0, scale=18.0)
        hypers = hypers[0], Record("hyper", hypers[1].fields | {"value": usual}), hypers[2]
    model = Record(tag, {name: old[name] for name in ("obs", "sigma", "boundary", "prior")})
    found = {"levels": levels, "noise": noise, "constant": float(constant), "center": None}
    return model, _record("plan/schrodinger", hypers=hypers, **found)


# Regressions


def _column(name: str, values: Array, **others: Any) -> Record:
    plain = {"axis": _record("axis", unit=None, origin=None, zone=None), "dates": None}
    own = {"name": name, "values": values.astype(float), "levels": None, "nesting": ()}
    return Record("column", own | plain | {"from_table": False} | others)


def _term(tag: str, name: str, prefix: str = "", **fields: Any) -> Record:
    return _record(f"term/{tag}", name=name, prefix=prefix, block=None, **fields)


def _degree(prior: Record) -> int:
    own = prior.fields
    return 2 if prior.tag == "prior/adaptive" else own.get("times", own.get("penalty_order", 1) - 1)


def _sinusoids(prior: Record, span: float, cycles: int, constant: bool) -> Record:
    if prior.tag == "prior/periodic":
        omega, reach = np.arange(1.0 - constant, cycles + 1), np.inf
        cell, unit = np.where(omega > 0, 2.0, 1.0), 2 * np.pi * span / prior.fields["period"]
    elif prior.tag in STATIONARY:
        length = prior.fields["length"]
        first = 0.3 / max(10.0, length / span if isinstance(length, float) else 0.0)
        u = np.arange(np.ceil(2 * np.pi * cycles / 2.2 - 6 * np.log(first)) + 1) / 6
        far = (u - 30).clip(0)
        inner, slope = first * np.sinh(u - far), first * np.cosh(u - far)
        omega, unit, reach = 2.2 * 6 * (np.arcsinh(inner) + far), 1.0, 0.25
        cell = 2.2 * slope / np.hypot(1, inner) / np.pi * np.where(u > 0, 1, 0.5)
    else:
        omega = np.pi / 1.2 * np.arange(1, round(2.4 * cycles) + 1)
        phase, cell = 0.1 * omega - np.pi / 2 * (_degree(prior) % 2), np.full(len(omega), 2 / 1.2)
        return _record(
            "block/sinusoids", omega=omega, cell=cell, rate=omega, phase=phase, reach=0.1
        )
    sine = omega > 0
    phase = np.repeat([0, -np.pi / 2], [len(omega), sine.sum()])
    omega, cell = np.r_[omega, omega[sine]], np.r_[cell, cell[sine]]
    return _record(
        "block/sinusoids", omega=omega, cell=cell, rate=unit * omega, phase=phase, reach=reach
    )


def _smooths(old: dict[str, Any], x: tuple, t: Array, by: Record | None) -> tuple[list, dict, str]:
    """The terms for a model's prior, their blocks, and the solver."""
    summed, sizes = isinstance(old["prior"], dict), old["sizes"]
    priors = old["prior"] if summed else {"": old["prior"]}
    degree = old.get("poly_degree", max(map(_degree, priors.values())))
    holder = min(priors, key=lambda name: priors[name].tag == "prior/periodic")
    span, origin = float(np.ptp(t, axis=0).max()), t.min(axis=0)
    terms, blocks, solver = [], {}, "features"
    for key, prior in priors.items():
        name, level = key or "curve", "holds" if key == holder else "ignores"
        shape = {"prior": prior, "poly_degree": degree if key == holder else None, "level": level}
        terms.append(_term("smooth", name, key and f"{key}_", x=x, by=by, **shape))
        if t.ndim > 1 or ("forward" in old and not sizes):
            knots = spread_out(np.unique(t, axis=0), sizes[""]) if t.ndim > 1 else t
            seen = old["forward"] if len(old.get("forward", t)) < len(t) else None
            exact = {"prior": prior, "span": span, "knots": (knots - origin) / span, "seen": seen}
            blocks[name], solver = Record("block/representers", exact), "rotated"
        elif sizes:
            blocks[name] = _sinusoids(prior, span, sizes[key], degree < 0)
        else:
            solver = "state-space"
    return [_term("intercept", INTERCEPT, by=by)] * (degree >= 0) + terms, blocks, solver


def _grouped(old: dict[str, Any], x: tuple, t: Array) -> tuple[list, dict, str]:
    (arm, group), arms, groups = old["codes"], old["arm_names"], old["group_names"]
    terms, blocks, _ = _smooths(old, x, t, _column("by", arm, levels=arms) if arms else None)
    if groups:
        pairs, unit = np.unique(arm * len(groups) + group, return_inverse=True)
        column = _column("group", group, levels=groups)
        if arms:
            levels = tuple((arms[k // len(groups)], groups[k % len(groups)]) for k in pairs)
            column = _column("by:group", unit, levels=levels, nesting=("by", "group"))
        hypers = {"length": old["group_length"], "scale": old["group_scale"]}
        terms.append(
            _term("group-curves", "group", "group_", x=x, group=column, within=None, **hypers)
        )
        omega = np.pi / 1.2 * np.arange(int(np.clip(np.median(np.bincount(unit)) / 2, 12, 24)))
        waves = {"omega": omega, "cell": np.where(omega > 0, 2.0, 1.0), "rate": omega}
        blocks["group"] = _record("block/sinusoids", **waves, phase=0.1 * omega, reach=0.1)
    return terms, blocks, "grouped"


def _series(old: dict[str, Any], x: tuple, t: Array, hypers: tuple) -> tuple[list, dict, str]:
    term = _term(
        "series", "curve", x=x, **{name: old[name] for name in ("basis", "terms", "scale")}
    )
    if old["known"]:
        block = _record(
            "block/table", t=(old["known"][0] - t.min()) / np.ptp(t), values=old["known"][1]
        )
    else:
        count = old["terms"] if isinstance(old["terms"], int) else hypers[0].fields["choices"][-1]
        block = _record("block/leading", basis=old["basis"], count=count)
    return [_term("intercept", INTERCEPT, by=None), term], {"curve": block}, "rotated"


def _variance(coef: Array, t: Array) -> Record:
    """The log variance was a constant, a slope and cosines, read off a table."""
    u = np.linspace(0, 1, 1025)
    shapes = np.insert(np.cos(np.pi * np.outer(u, np.arange(9))), 1, u, axis=1)[:, : len(coef)]
    return _record("variance", x=t.min() + np.ptp(t) * u, precision=np.exp(-shapes @ coef))


def _ar1(old: dict[str, Any], t: Array, variance: Record | None, solver: str) -> Record:
    """The filter had rows of equal x share their noise. Features took their mean as one row."""
    weight, sigma = np.ones(len(t)) if old["weights"] is None else old["weights"], old["sigma"]
    weight = sigma**-2.0 / np.mean(sigma**-2.0) if np.ndim(sigma) else weight
    weight = weight * np.interp(t, *variance.fields.values()) if variance else weight
    x, inverse, total, *_ = pool(Pooled(t, 1 / weight, weight, np.empty((len(t), 0))))
    lag, spacing = np.diff(x), float(np.median(np.diff(x)))
    filtered = solver == "state-space"
    lag, load = (lag, np.sqrt(inverse)) if filtered else (lag.clip(spacing / 2), total**-0.5)
    return _record("ar1", lag=lag, load=load, spacing=spacing, rho=old["rho"])


def _likelihood(old: dict[str, Any], variance: Record | None) -> Record:
    family, noise = (
        old.get("family", "gaussian"),
        {name: old[name] for name in ("sigma", "weights")},
    )
    if family == "gaussian":
        kind = {name: old.get(name) for name in ("noise_model", "rho")}
        return _record("family/gaussian", **noise, **kind, variance=variance)
    if family == "student_t":
        return _record("family/student-t", **noise, df=old["df"])
    amount = "exposure" if family == "poisson" else "trials"
    return Record(f"family/{family}", {amount: 1.0 if old[amount] is None else old[amount]})


def _with_terms(tag: str, old: dict[str, Any], hypers: tuple) -> tuple[Record, Record]:
    (name, outcome), axis = old["labels"], old["axis"]
    t = given = old["grid" if "forward" in old else "x"]
    if axis.fields["unit"]:
        t = Axis(*axis.fields.values()).encode("x", given)
    x: tuple = (_column(name, t, axis=axis, dates=given if axis.fields["unit"] else None),)
    x = x if t.ndim == 1 else (_column("x1", t[:, 0]), _column("x2", t[:, 1]))
    if tag == "regression/series":
        terms, blocks, solver = _series(old, x, t, hypers)
    else:
        terms, blocks, solver = _grouped(old, x, t) if "codes" in old else _smooths(old, x, t, None)
    variance = None if old.get("noise_shape") is None else _variance(old["noise_shape"], t)
    cells = old.get("cells") if old.get("working") is None else None  # other families ignored them
    middle, span = float(t.min() + t.max()) / 2, float(np.ptp(t))
    plan = _record(
        "plan/regression",
        solver=solver,
        hypers=hypers,
        blocks=blocks,
        basis_error=old.get("basis_error", 0.0),
        rounding=cells
        and _record("rounding", count=cells, middle=middle, density=(cells - 0.5**0.5) / span),
        variance=variance,
        correlation=_ar1(old, t, variance, solver) if old.get("noise_model") == "ar1" else None,
        working=old.get("working"),
        start=None,
    )
    model = _record(
        tag,
        y=_column(outcome, old["y"]),
        predictor=_record("predictor", terms=tuple(terms)),
        likelihood=_likelihood(old, variance),
        dropped=old["dropped"],
        **({"forward": old["forward"]} if "forward" in old else {"cells": cells}),
    )
    return model, plan


# Studies


def _named(value: Any) -> Any:
    """A value as format 1 wrote it."""
    if isinstance(value, Mapping):
        return {key: _named(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_named, value))
    if not is_dataclass(value):
        return value
    name = next((name for name, tag in TAGS.items() if RECORDS[tag][0] is type(value)), None)
    if name is None:  # a problem, or the user's own subclass
        return Record(
            type(value).__name__, {f.name: _named(getattr(value, f.name)) for f in fields(value)}
        )
    before = {new: old for old, new in RENAMED.items()}
    return Record(
        name, {before.get(k, k): _named(getattr(value, k)) for k in to_tree(value).fields}
    )


def fingerprints(value: Any) -> set[str]:
    """What a study of format 1 can have recorded for a model, or for options.

    It hashed a model's arguments as they were spelt, and some have several spellings.
    """
    name = next((name for name, own in MODELS.items() if RECORDS[own[0]][0] is type(value)), None)
    if name is None:
        return {digest(_named(value))}
    options = {key: [getattr(value, key, None)] for key in MODELS[name][1].split()}
    if "time_unit" in options:
        unit, family, last = value.axis.unit, value.likelihood, value.predictor.terms[-1]
        amounts = family.amounts(len(value.y))
        others = {
            "time_unit": [None, unit, f"{unit}s"],
            "noise_model": [value.noise_model or "iid"],
            family.amount: [amounts] * (family.link != "identity"),
            "df": [df := getattr(family, "df", 4.0), int(df) if df % 1 == 0 else df],
            "terms": [value.solver.design.size] if name == "SeriesRegression" else [],
            **{
                key: [getattr(last, key.removeprefix("group_"), None)]
                for key in ("scale", "group_scale", "group_length")
            },
        }
        options = {key: own + others.get(key, []) for key, own in options.items()}
    return {digest([name, _named(dict(zip(options, own)))]) for own in product(*options.values())}
