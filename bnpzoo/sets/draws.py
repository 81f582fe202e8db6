"""Reading anybody's draws: which variable, what its entries mean, and whether the chains mixed."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array
from ..data.axis import Axis
from ..data.inputs import plane_points
from .field import Field, Meaning, Sample
from .metadata import Metadata

_SEARCHED = ("posterior", "posterior_predictive", "predictions")
_OWN_COEFFICIENTS = ("index", "tail_index", "power")  # dimensions of bnpzoo's posteriors


def from_draws(
    draws: Any,
    series: bool,
    var_name: str | None,
    x: Any = None,
    at: Any = None,
    diagnose: bool = True,
) -> Field:
    """The field of one variable. `series` prefers coefficients, and adds their unobserved tail."""
    groups = {name: _unstacked(group) for name, group in _arviz.groups(draws).items()}
    if isinstance(x, str) and x != "coefficients":
        raise ValueError(f'x must hold points or be "coefficients", not {x!r}')
    dataset, name = _choose(groups, series or isinstance(x, str), var_name)
    variable, meta = dataset[name], Metadata.read(dataset, name)
    if "draw" not in variable.dims:
        raise ValueError(f"{name} has dimensions {variable.dims}, and none is 'draw'")
    dims = [str(dim) for dim in variable.dims if dim not in ("chain", "draw")]
    if len(dims) > 1:
        raise ValueError(f"{name} has dimensions {dims} besides chain and draw; select one curve")
    dim, chains = dims[0], _values(variable)
    size, scalars = chains.shape[2], _scalars(groups.get("posterior", dataset))
    on_own_grid = meta and (dim == "x" or meta.describes("f", variable))  # x may be renamed

    if x is None:
        points = _coordinate(dataset, dim)
        own = name == "coef" or (meta is not None and dim in _OWN_COEFFICIENTS)
        meaning = _meaning(points, dim, own)
    else:
        points, meaning = (dataset[dim], "coefficients") if isinstance(x, str) else (x, "points")
    if meaning != "points":
        axis, t = Axis(), np.array(points if points.dtype.kind in "iu" else range(size), float)
    elif np.shape(points)[1:] == (2,):
        axis, t = Axis(), plane_points("x", points)
    else:
        axis, t = _place(points, meta.axis if meta and on_own_grid and x is None else None)
    if len(t) != size:
        raise ValueError(f"x has {len(t)} points, but each draw of {name} has {size}")

    values = chains.reshape(-1, size)
    field = Field(Sample(values), t, axis=axis, labels=(dim, name), meaning=meaning)
    if diagnose:
        stats = groups.get("sample_stats", {})
        divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0
        alike = [v for v in scalars.values() if v.shape == chains.shape[:2]]
        field.warnings = _arviz.mixing([chains, *alike], divergences).complaints()
    if meta:
        field.count = meta.count
    if meta and on_own_grid:
        field = _with_own_curve(field, meta, variable)
    if series and meaning == "coefficients":
        field = replace(field, t=None, index=np.arange(1.0, size + 1))
        from_first = np.array_equal(t, np.arange(1, size + 1))  # else the basis is out of step
        if meta and from_first and meta.describes("coef", variable):
            field = _with_own_series(field, meta, groups, scalars)
    elif at is not None:
        picks = _on_grid(field, at, max(map(_epsilon, (points, at))))
        field = replace(field, law=Sample(values[:, picks]), t=t[picks], size=len(picks))
    return field


def _unstacked(dataset: Any) -> Any:
    """ArviZ's `extract` stacks chain and draw as "sample". That is read as one chain."""
    if "sample" not in dataset.dims or "draw" in dataset.dims:
        return dataset
    return dataset.drop_vars(["sample", "chain", "draw"], errors="ignore").rename(sample="draw")


def _choose(groups: dict[str, Any], series: bool, var_name: str | None) -> tuple[Any, str]:
    """A group and the name of a vector in it. The posterior's variables come first."""
    vectors = {
        f"{group}/{name}": (group, name)
        for group, dataset in groups.items()
        for name, variable in dataset.data_vars.items()
        if set(variable.dims) - {"chain", "draw"}
    }
    searched = [key for key, (group, _) in vectors.items() if group in _SEARCHED]
    found = [key for key in searched if var_name in (None, vectors[key][1])]
    found = [key for key in found if vectors[key][0] == "posterior"] or found
    if var_name is None:
        for usual in ("coef", "f") if series and "posterior/tail" in vectors else ("f", "coef"):
            found = [key for key in found if vectors[key][1] == usual] or found
    elif not found and var_name in vectors:
        found = [var_name]
    if len(found) != 1:
        problem = f"no vector {var_name!r}" if var_name and not found else f"{len(found)} vectors"
        options = [key.removeprefix("posterior/") for key in found or searched or vectors]
        raise ValueError(f"these draws have {problem} to use; pass var_name= as one of {options}")
    group, name = vectors[found[0]]
    return groups[group], name


def _chains(variable: Any) -> Array:
    """As (chain, draw, ...), whatever order the dimensions came in."""
    if "chain" not in variable.dims:
        variable = variable.drop_vars("chain", errors="ignore").expand_dims("chain")
    return np.asarray(variable.transpose("chain", "draw", ...), dtype=float)


def _values(variable: Any) -> Array:
    values = _chains(variable)
    if not np.isfinite(values).all():
        raise ValueError(f"the draws of {variable.name} hold NaN or infinite values")
    return values


def _scalars(posterior: Any) -> dict[str, Array]:
    """Those that can be diagnosed. The others are no part of the set, so are no error."""
    found = {
        name: _chains(variable)
        for name, variable in posterior.data_vars.items()
        if set(variable.dims) - {"chain"} == {"draw"} and variable.dtype.kind in "fiub"
    }
    return {name: values for name, values in found.items() if np.isfinite(values).all()}


def _coordinate(dataset: Any, dim: str) -> Any:
    """What lies along a dimension: x1 and x2 of a plane, an x beside bare numbers, or its own."""
    along = [name for name, variable in dataset.variables.items() if variable.dims == (dim,)]
    if "x1" in along and "x2" in along and dim not in ("x1", "x2"):
        return np.column_stack([dataset["x1"], dataset["x2"]])
    if "x" in along and _meaning(dataset[dim], dim, False) == "unknown":
        return dataset["x"]
    return dataset[dim]


def _meaning(points: Any, dim: str, coefficients: bool) -> Meaning:
    """What a coordinate says of the entries. `coefficients` settles it where they are only numbered."""
    import pandas as pd

    if points.dtype.kind in "fMm":
        return "points"
    values = np.asarray(points)
    kind = pd.api.types.infer_dtype(values)
    if kind == "string":  # names are no places, unless they spell numbers or dates
        coefficients |= not all(re.match(r"[-+.]?\d", label) for label in values)
    elif kind == "integer" and points.name != "x":
        steps = set(np.diff(values).tolist())
        if re.search(r"(^|_)dim_\d+$", dim):  # ArviZ's own numbering, perhaps sliced
            numbered = len(steps) <= 1
        else:
            numbered = steps <= {1} and values[0] in (0, 1)
        if not (numbered or (coefficients and steps <= {1})):
            return "points"
    elif re.match("integer|floating|mixed-integer-float|decimal|date|timedelta|period", kind):
        return "points"
    return "coefficients" if coefficients else "unknown"


def _place(points: Any, own: Axis | None) -> tuple[Axis, Array]:
    """An axis and the points on it. `own` is the model's, unless the user has since replaced x."""
    if all(isinstance(p, str) and re.match(r"\d{4}-\d\d-\d\dT", p) for p in np.ravel(points)):
        import pandas as pd

        points = pd.to_datetime(np.ravel(points), format="ISO8601")  # as an export writes them
    axis = Axis.of(points)
    if own and not axis.zone and points.dtype.kind == ("M" if own.origin else "f"):
        return own, replace(own, zone=None).encode("x", points)  # idata holds dates in UTC
    return axis, axis.encode("x", points)


def _epsilon(values: Any) -> float:
    dtype = getattr(values, "dtype", None)
    dtype = dtype if dtype is not None and hasattr(dtype, "kind") else np.asarray(values).dtype
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


def _on_grid(field: Field, at: Any, epsilon: float) -> Array:
    """The position of each of `at` among the field's points, allowing for rounding in either."""
    from scipy.spatial import KDTree

    assert field.t is not None
    if field.meaning == "unknown":
        field.require_points("at=")
    t = field.t.reshape(field.size, -1)
    wanted = plane_points("at", at) if t.shape[1] > 1 else field.axis.encode("at", at)[:, None]
    if not len(wanted):
        raise ValueError("at is empty")
    distance, position = KDTree(t).query(wanted, k=2, p=np.inf)
    # Arithmetic on a grid rounds at the size of its largest point, which may dwarf its finest gaps.
    arithmetic = np.minimum(1e-9 * np.ptp(t) + 4 * epsilon * np.abs(t).max(), distance[:, 1] / 100)
    if (distance[:, 0] > arithmetic + 4 * epsilon * np.abs(wanted).max(axis=1)).any():
        raise ValueError("at= has points off the draws' grid; that needs a Fit")
    return position[:, 0]


def _with_own_curve(field: Field, meta: Metadata, variable: Any) -> Field:
    """Add what bnpzoo knows of its f, unless the user derived this variable or overwrote it."""
    own = meta.describes("f", variable)
    if own and variable.min() >= meta.floor:
        return replace(field, labels=meta.labels, link=meta.link, floor=meta.floor)
    link = "" if own is None and meta.link != "identity" else "identity"  # in doubt, refuse
    return replace(field, labels=(meta.labels[0], field.labels[1]), link=link)


def _with_own_series(
    field: Field, meta: Metadata, groups: dict[str, Any], scalars: dict[str, Array]
) -> Field:
    """Add the basis, the unobserved tail and the observations of bnpzoo's own coefficients."""
    assert isinstance(field.law, Sample)
    values = field.law.values
    field = replace(field, axis=meta.axis, labels=meta.labels, expansion=meta.expansion)
    posterior, data = groups.get("posterior", {}), groups.get("constant_data", {})
    if "tail" in posterior:
        field.law = Sample(np.hstack([values, _values(posterior["tail"]).reshape(len(values), -1)]))
        field.index = np.r_[field.index, posterior["tail_index"].values]
    if "kappa" in data:
        hyper = {str(key): float(v) for key, v in data.data_vars.items() if not v.ndim}
        field.hyper = hyper | {key: float(np.median(draws)) for key, draws in scalars.items()}
        field.obs, field.kappa = data["obs"].values, data["kappa"].values
        field.precision = hyper["precision"]
    return field
