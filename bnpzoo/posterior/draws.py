"""One layout of ArviZ data for every engine."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _arviz
from .._common import Array, Theta
from ..gaussian.mixture import Mixture
from ..gaussian.tail import tail_nodes
from ..hyperpriors import Hyper
from ..models.base import Model
from ..sets.field import Expansion, Field
from ..sets.metadata import Metadata
from ..solvers.base import Query, Variables
from ..solvers.sequence import Sequence

if TYPE_CHECKING:
    from .fits import Fit


def all_hypers(hypers: tuple[Hyper, ...], learned: Mapping[str, Any], size: int) -> Theta:
    """`size` values of each hyperparameter: the learned ones, and the fixed ones repeated."""
    return {
        h.name: np.full(size, learned[h.name] if h.free else h.value).astype(
            int if h.choices else float
        )
        for h in hypers
    }


def _expansion(structure: Any) -> Expansion | None:
    if not isinstance(structure, Sequence):
        return None
    return Expansion(structure.basis, structure.resolution, structure.interval, structure.offset)


def series_field(model: Model, structure: Sequence, law: Mixture, hyper: dict[str, float]) -> Field:
    size = len(structure.obs)
    return Field(
        law,
        index=np.r_[structure.index, tail_nodes(size)[0]],
        size=size,
        axis=model.axis,
        labels=model.labels,
        expansion=_expansion(structure),
        obs=structure.obs,
        kappa=structure.kappa,
        precision=structure.n / hyper["sigma"] ** 2,
        hyper=hyper,
    )


def assemble(
    fit: "Fit",
    theta: Theta,
    variables: Variables,
    stats: dict[str, Array],
    rng: np.random.Generator,
) -> Any:
    """Add f on the grid, and the data that sets need, to one row of variables for each draw."""
    import xarray as xr

    model, structure, shape = fit.model, fit.structure, fit.shape
    grid = model.grid
    variables = structure.complete(theta, variables, rng)
    if "f" not in variables:
        query = Query(grid, part=model.select())
        variables = variables | {"f": structure.draw_given(theta, variables, query, rng)}
    sampled = {h.name: theta[h.name] for h in fit.hypers if h.free and fit.method == "hb"}
    sampled |= structure.derived(theta) if sampled else {}
    variables = sampled | {name: v for name, v in variables.items() if name not in theta}

    constants, coords = structure.constants()
    constants |= {name: ((), values[0]) for name, values in theta.items() if name not in sampled}
    if isinstance(structure, Sequence):
        constants["precision"] = ((), structure.n / np.median(theta["sigma"]) ** 2)
    if grid.ndim == 1:
        places: dict[str, Any] = {"x": model.axis.decode(grid, local=False)}
    else:
        places = {"x1": ("x", grid[:, 0]), "x2": ("x", grid[:, 1])}
    numbering = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    posterior = {
        name: (("chain", "draw", *structure.dims.get(name, ())), v.reshape(*shape, *v.shape[1:]))
        for name, v in variables.items()
    }
    observed = model.observed()
    groups = {
        "posterior": xr.Dataset(posterior, numbering | places | coords),
        "observed_data": xr.Dataset(
            observed, {dims: np.arange(len(v)) for dims, v in observed.values() if dims == "row"}
        ),
    }
    Metadata(
        model.axis, model.labels, model.count, model.link, structure.floor, _expansion(structure)
    ).write(groups["posterior"])
    if constants:
        groups["constant_data"] = xr.Dataset(constants)
    if stats:
        stats = stats | {"diverging": stats["diverging"].astype(bool)}
        groups["sample_stats"] = xr.Dataset(
            {k: (("chain", "draw"), v) for k, v in stats.items()}, numbering
        )
    return _arviz.container(groups)
