"""Format 3: every record that a saved fit can hold, with its tag and its fields.

Tags and the fields' names are the file format, and do not follow names in the code. After renaming
an attribute, give its field the new one with `at`. Any other change needs a new format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import bases, hyperpriors, operators, priors, terms
from ..bases.base import Basis
from ..bases.block import Selection
from ..bases.cubic import CubicSplines, TensorSplines
from ..bases.eigenfunctions import Eigenfunctions
from ..bases.representers import Representers
from ..bases.spectral import Resized, Spectral
from ..data.axis import Axis
from ..data.columns import Column
from ..data.pooling import Rounding
from ..engines.run import Settings
from ..hyperpriors import Hyper, Hyperprior
from ..likelihoods import Binomial, Gaussian, Likelihood, Poisson, StudentT
from ..likelihoods.correlation import Correlation
from ..likelihoods.variance import VarianceFunction
from ..models.base import Model
from ..models.linear_inverse import LinearInverse
from ..models.regression import Regression
from ..models.schrodinger import Schrodinger
from ..models.sequence import InverseProblem, WhiteNoise
from ..models.shorthand import GPRegression, GroupedRegression, SeriesRegression
from ..planning.gridded import Gridded
from ..planning.plan import Plan
from ..planning.schrodinger import SchrodingerPlan
from ..planning.sequence import SequencePlan
from ..priors.base import Prior
from ..solvers.local import Ensemble
from ..terms.intercept import Intercept
from ..terms.predictor import Predictor
from ..terms.series import Leading, Series, Tabulated
from .tree import Record


@dataclass(frozen=True, eq=False)
class Saved:
    """All of a fit but its draws."""

    model: Model
    plan: Any
    settings: Settings
    hypers: tuple[Hyper, ...]
    hyper: dict[str, float]
    diagnostics: dict[str, Any]
    nodes: tuple | None  # of a mixture: theta, then each component's weight, node and multiplier


class at(NamedTuple):
    """A field whose attribute has another name."""

    attribute: str
    kind: Any


ARRAY, NUMBER = np.ndarray, float | int
SPEC = NUMBER | Hyperprior | None
NOISE = {"sigma": SPEC | ARRAY, "weights": ARRAY | None}
TERM = {"name": str, "prefix": str, "block": type(None)}
SMOOTH = TERM | {
    "x": tuple,
    "prior": Prior,
    "by": Column | None,
    "poly_degree": int | None,
    "level": str,
}
GROUPS = TERM | {"group": Column, "within": type(None), "scale": SPEC}
ROWS = {
    "y": at("outcome", Column),
    "predictor": Predictor,
    "likelihood": Likelihood,
    "dropped": int,
}
REGRESSION = ROWS | {"cells": int | None}
SEQUENCE = {
    "obs": ARRAY,
    "precision": NUMBER | None,
    "basis": Basis,
    "gridded": Gridded | None,
    "axis": at("x_axis", Axis),
    "labels": at("names", tuple),
    "prior": Prior,
}
WAVELET = {"alpha": SPEC, "scale": SPEC, "levels": int | None, "mean_width": NUMBER}

# fmt: off
RECORDS: dict[str, tuple[Any, dict[str, Any]]] = {
    "fit": (Saved, {"model": Model, "plan": Plan | SequencePlan | SchrodingerPlan, "settings": Settings,
                    "hypers": tuple, "hyper": dict, "diagnostics": dict, "nodes": tuple | None}),
    "settings": (Settings, {"method": str, "engine": str, "chains": int, "draws": int, "seed": int,
                            "sampler": str | None, "form": str, "tune": int,
                            "target_accept": NUMBER | None, "cores": int | None, "progress": bool}),
    # Models
    "regression": (Regression, REGRESSION),
    "regression/gp": (GPRegression, REGRESSION),
    "regression/grouped": (GroupedRegression, REGRESSION),
    "regression/series": (SeriesRegression, REGRESSION),
    "linear-inverse": (LinearInverse, ROWS | {"forward": ARRAY}),
    "white-noise": (WhiteNoise, SEQUENCE),
    "inverse-problem": (InverseProblem, SEQUENCE | {"operator": operators.Operator}),
    "schrodinger": (Schrodinger, {"obs": ARRAY, "sigma": SPEC, "boundary": ARRAY, "prior": Prior}),
    # Data
    "axis": (Axis, {"unit": str | None, "origin": str | None, "zone": str | None}),
    "column": (Column, {"name": str, "values": ARRAY, "axis": Axis, "dates": object,
                        "levels": tuple | None, "nesting": tuple, "from_table": bool}),
    "grid": (Gridded, {"t": ARRAY, "y": ARRAY, "sigma": SPEC, "interval": tuple, "cells": NUMBER,
                       "offset": NUMBER, "residual_ss": NUMBER, "residual_dof": int}),
    # Terms
    "predictor": (Predictor, {"terms": tuple}),
    "term/intercept": (Intercept, TERM | {"by": Column | None}),
    "term/linear": (terms.Linear, TERM | {"column": Column}),
    "term/smooth": (terms.Smooth, SMOOTH),
    "term/season": (terms.Season, SMOOTH | {"period": NUMBER}),
    "term/group-levels": (terms.GroupLevels, GROUPS),
    "term/group-curves": (terms.GroupCurves, GROUPS | {"x": tuple, "length": SPEC}),
    "term/series": (Series, TERM | {"x": tuple, "basis": Basis, "terms": SPEC, "scale": SPEC}),
    # Likelihoods
    "family/gaussian": (Gaussian, NOISE | {"noise_model": str | None, "rho": NUMBER | None,
                                           "variance": VarianceFunction | None}),
    "family/student-t": (StudentT, NOISE | {"df": NUMBER}),
    "family/poisson": (Poisson, {"exposure": NUMBER | ARRAY}),
    "family/binomial": (Binomial, {"trials": NUMBER | ARRAY}),
    # Plans
    "plan/regression": (Plan, {"solver": str, "hypers": tuple, "blocks": dict, "basis_error": NUMBER,
                               "rounding": Rounding | None, "variance": VarianceFunction | None,
                               "correlation": Correlation | None, "working": tuple | None,
                               "start": dict | None}),
    "plan/sequence": (SequencePlan, {"hypers": tuple, "resolution": int}),
    "plan/schrodinger": (SchrodingerPlan, {"hypers": tuple, "levels": int, "noise": NUMBER,
                                           "constant": NUMBER, "center": tuple | None}),
    "hyper": (Hyper, {"name": str, "value": SPEC, "low": NUMBER, "high": NUMBER, "amplitude": bool,
                      "choices": tuple, "typical": NUMBER}),
    "rounding": (Rounding, {"count": int, "middle": NUMBER, "density": NUMBER}),
    "variance": (VarianceFunction, {"x": ARRAY, "precision": ARRAY}),
    "correlation": (Correlation, {"lag": ARRAY, "load": ARRAY, "spacing": NUMBER, "rho": NUMBER | None,
                                  "kind": str}),
    "block/sinusoids": (Spectral, {"omega": ARRAY, "cell": ARRAY, "rate": ARRAY, "phase": ARRAY,
                                   "reach": NUMBER}),
    "block/resized": (Resized, {"omega": ARRAY, "cell": ARRAY, "rate": ARRAY, "phase": ARRAY,
                                "reach": NUMBER, "t": ARRAY, "size": ARRAY}),
    "block/cubic": (CubicSplines, {"knots": ARRAY, "transform": ARRAY, "penalty": ARRAY}),
    "block/tensor": (TensorSplines, {"first": CubicSplines, "second": CubicSplines}),
    "block/representers": (Representers, {"prior": Prior, "span": NUMBER, "knots": ARRAY,
                                          "seen": ARRAY | None}),
    "block/selection": (Selection, {"block": CubicSplines | TensorSplines, "kept": ARRAY}),
    "block/eigenfunctions": (Eigenfunctions, {"t": ARRAY, "values": ARRAY, "cell": ARRAY}),
    "block/ensemble": (Ensemble, {"x": ARRAY, "y": ARRAY, "weight": ARRAY, "Z": ARRAY,
                                  "residual_ss": ARRAY, "residual_dof": int, "counts": ARRAY,
                                  "rank": ARRAY, "leverage": ARRAY, "warps": ARRAY, "variances": ARRAY,
                                  "states": ARRAY, "varies": NUMBER, "distinct": int, "copies": int,
                                  "inflation": NUMBER, "block": int, "rho": NUMBER,
                                  "allowance": NUMBER}),
    "block/leading": (Leading, {"basis": Basis, "count": int}),
    "block/table": (Tabulated, {"t": ARRAY, "values": ARRAY}),
    # The vocabulary
    "hyperprior/gamma": (hyperpriors.Gamma, {"shape": NUMBER, "rate": NUMBER}),
    "hyperprior/inverse-gamma": (hyperpriors.InverseGamma, {"shape": NUMBER, "scale": NUMBER}),
    "hyperprior/log-normal": (hyperpriors.LogNormal, {"mu": NUMBER, "sd": NUMBER}),
    "hyperprior/half-normal": (hyperpriors.HalfNormal, {"sd": NUMBER}),
    "hyperprior/geometric": (hyperpriors.Geometric, {"mean": NUMBER}),
    "prior/integrated-bm": (priors.IntegratedBM, {"times": int, "scale": SPEC}),
    "prior/brownian-motion": (priors.BrownianMotion, {"times": int, "scale": SPEC}),
    "prior/adaptive": (priors.Adaptive, {"alpha": SPEC, "scale": SPEC, "floor": int}),
    "prior/local": (priors.Local, {"floor": int}),
    "prior/matern": (priors.Matern, {"nu": NUMBER, "length": SPEC, "scale": SPEC}),
    "prior/squared-exponential": (priors.SquaredExponential, {"length": SPEC, "scale": SPEC}),
    "prior/periodic": (priors.Periodic, {"period": NUMBER, "length": SPEC, "scale": SPEC}),
    "prior/seasonal": (priors.Seasonal, {"period": NUMBER, "length": SPEC, "scale": SPEC, "drift": SPEC}),
    "prior/differential": (priors.Differential, {"coefficients": tuple, "scale": SPEC}),
    "prior/thin-plate": (priors.ThinPlate, {"penalty_order": int, "scale": SPEC}),
    "prior/tensor-spline": (priors.TensorSpline, {"scale1": SPEC, "scale2": SPEC}),
    "prior/sobolev": (priors.Sobolev, {"alpha": SPEC, "scale": SPEC}),
    "prior/analytic": (priors.Analytic, {"a": SPEC, "scale": SPEC}),
    "prior/squared-exponential-type": (priors.SquaredExponentialType, {"a": SPEC, "scale": SPEC}),
    "prior/sieve": (priors.Sieve, {"terms": SPEC, "scale": SPEC}),
    "prior/heavy-tailed": (priors.HeavyTailed, {"df": NUMBER, "scale": SPEC}),
    "prior/uniform-wavelet": (priors.UniformWavelet, WAVELET),
    "prior/gaussian-wavelet": (priors.GaussianWavelet, WAVELET),
    "basis/cosine": (bases.Cosine, {"half": bool | int}),
    "basis/sine": (bases.Sine, {"half": bool | int}),
    "basis/fourier": (bases.Fourier, {}),
    "basis/wavelets": (bases.Wavelets, {"name": str}),
    "basis/b-splines": (bases.BSplines, {"degree": int}),
    "basis/features": (bases.Features, {"function": type(None)}),
    "operator/volterra": (operators.Volterra, {}),
    "operator/heat": (operators.Heat, {"time": NUMBER}),
    "operator/diagonal": (operators.Diagonal, {"kappa": ARRAY}),
    "operator/periodic-convolution": (operators.PeriodicConvolution, {"kernel": ARRAY}),
}
# fmt: on
_TAGS = {kind: tag for tag, (kind, _) in RECORDS.items()}


def _fields(tag: str) -> dict[str, at]:
    return {name: v if isinstance(v, at) else at(name, v) for name, v in RECORDS[tag][1].items()}


def to_tree(value: Any, strict: bool = True, columns: dict[Column, Record] | None = None) -> Any:
    """Unless `strict`, a dataclass that has no tag is taken as its fields alone."""
    columns = {} if columns is None else columns
    if isinstance(value, Mapping):
        return {key: to_tree(item, strict, columns) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_tree(item, strict, columns) for item in value]
    if not is_dataclass(value):
        return value
    tag, held = _TAGS.get(type(value), ""), {f.name for f in fields(value)}
    if strict and not tag:
        raise ValueError(
            f"only bnpzoo's own classes are saved, and {type(value).__name__} is not one"
        )
    names = (
        {name: f.attribute for name, f in _fields(tag).items()}
        if tag
        else {n: n for n in sorted(held)}
    )
    assert set(names.values()) == held, f"the schema of {tag!r} does not match its class"
    record = Record(tag, {k: to_tree(getattr(value, v), strict, columns) for k, v in names.items()})
    return columns.setdefault(value, record) if isinstance(value, Column) else record


def from_tree(value: Any, built: dict[Record, Any] | None = None) -> Any:
    built = {} if built is None else built
    if isinstance(value, dict):
        return {key: from_tree(item, built) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return tuple(from_tree(item, built) for item in value)
    if not isinstance(value, Record) or value in built:
        return built[value] if isinstance(value, Record) else value
    if value.tag not in RECORDS:
        raise ValueError(f"it holds the unknown record {value.tag!r}")
    value.expect(own := _fields(value.tag))
    record = built[value] = object.__new__(RECORDS[value.tag][0])
    for name, (attribute, kind) in own.items():
        if not isinstance(item := from_tree(value.fields[name], built), kind):
            raise ValueError(f"the {name!r} of its {value.tag!r} is a {type(item).__name__}")
        vars(record)[attribute] = item
    if not isinstance(record, Model) and hasattr(record, "__post_init__"):
        record.__post_init__()  # a model's would read the user's arguments again
    return record
