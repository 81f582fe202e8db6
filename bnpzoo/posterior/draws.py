"""One layout of ArviZ data for every engine."""

from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array, Theta
from ..gaussian.mixture import Mixture
from ..gaussian.tail import tail_nodes
from ..models.base import Model
from ..sets.field import Expansion, Field
from ..sets.metadata import Metadata
from ..solvers.base import Variables
from ..solvers.local import CONFIGURATION
from ..solvers.sequence import Sequence
from ..terms.contrast import Query
from .base import Posterior


def _expansion(solver: Any) -> Expansion | None:
    if not isinstance(solver, Sequence):
        return None
    return Expansion(solver.basis, solver.resolution, solver.interval, solver.offset)


def series_field(model: Model, solver: Sequence, law: Mixture, hyper: dict[str, float]) -> Field:
    size = len(solver.obs)
    return Field(
        law,
        index=np.r_[solver.index, tail_nodes(size)[0]],
        size=size,
        axis=model.axis,
        labels=model.labels,
        expansion=_expansion(solver),
        obs=solver.obs,
        kappa=solver.kappa,
        precision=solver.n / hyper["sigma"] ** 2,
        hyper=hyper,
    )


def assemble(
    fit: Posterior,
    theta: Theta,
    variables: Variables,
    stats: dict[str, Array],
    rng: np.random.Generator,
) -> Any:
    """Add f on the grid, and the data that sets need, to one row of variables for each draw."""
    import xarray as xr

    model, solver, shape = fit.model, fit.solver, fit.shape
    grid = model.grid
    variables = solver.complete(theta, variables, rng)
    if "f" not in variables:
        variables = variables | {"f": solver.draw_given(theta, variables, Query(grid), rng)}
    dims, (constants, coords) = dict(solver.dims), solver.constants()
    for name, (query, dim, values) in model.reported().items():
        variables = variables | {name: solver.draw_given(theta, variables, query, rng)}
        dims[name], coords[dim] = (dim,), values
    sampled = {h.name: theta[h.name] for h in fit.hypers if h.free and fit.method == "hb"}
    sampled |= solver.derived(theta) if sampled else {}
    sampled |= {name: v for name, v in theta.items() if name == CONFIGURATION}
    variables = sampled | {name: v for name, v in variables.items() if name not in theta}

    constants |= {name: ((), values[0]) for name, values in theta.items() if name not in sampled}
    if isinstance(solver, Sequence):
        constants["precision"] = ((), solver.n / np.median(theta["sigma"]) ** 2)
    if grid.ndim == 1:
        places: dict[str, Any] = {"x": model.axis.decode(grid, local=False)}
    else:
        places = {"x1": ("x", grid[:, 0]), "x2": ("x", grid[:, 1])}
    numbering = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    posterior = {
        name: (("chain", "draw", *dims.get(name, ())), v.reshape(*shape, *v.shape[1:]))
        for name, v in variables.items()
    }
    observed = model.observed()
    groups = {
        "posterior": xr.Dataset(posterior, numbering | places | coords),
        "observed_data": xr.Dataset(
            observed, {dim: np.arange(len(v)) for dim, v in observed.values() if dim == "row"}
        ),
    }
    Metadata(
        model.axis, model.labels, model.count, model.link, solver.floor, _expansion(solver)
    ).write(groups["posterior"])
    if constants:
        groups["constant_data"] = xr.Dataset(constants)
    if stats:
        stats = stats | {"diverging": stats["diverging"].astype(bool)}
        groups["sample_stats"] = xr.Dataset(
            {k: (("chain", "draw"), v) for k, v in stats.items()}, numbering
        )
    return _arviz.container(groups)
