"""Saved fits. docs/data.md describes the format."""

import json
import sys
from os import PathLike
from typing import Any

from . import _arviz, records
from ._common import Array
from .bases.base import Basis
from .data.axis import Axis
from .data.files import atomic, check_format, existing
from .hyperpriors import Hyper, Hyperprior
from .models.base import Model
from .models.gridded import Gridded
from .operators import Operator
from .posterior.fits import Fit
from .priors.base import Prior

FORMAT = 1
ROOTS = (Fit, Model, Prior, Hyperprior, Hyper, Basis, Axis, Operator, Gridded)
_OWN = "bnpzoo"
_ENGINE: Any = "h5netcdf" if sys.version_info < (3, 15) else "netcdf4"  # as pyproject.toml installs


def save(fit: Fit, path: str | PathLike[str]) -> None:
    import xarray as xr

    arrays: list[Array] = []
    record = json.dumps(records.encode(fit, arrays))
    records.decode(json.loads(record), arrays, ROOTS)  # refuses now what `load` would later
    own = {f"a{k}": ([f"a{k}_{axis}" for axis in range(a.ndim)], a) for k, a in enumerate(arrays)}
    # An exact fit that has made no draws saves none.
    groups = _arviz.groups(fit.idata) if "idata" in vars(fit) else {}
    groups["/"] = xr.Dataset(attrs={"bnpzoo_format": FORMAT})
    groups[_OWN] = xr.Dataset(own | {"record": ((), record)})
    with atomic(path) as scratch:
        xr.DataTree.from_dict(groups).to_netcdf(scratch, engine=_ENGINE)


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote."""
    import xarray as xr

    path = existing(path)
    try:
        with xr.open_datatree(path, engine=_ENGINE) as opened:
            tree = opened.load()
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved bnpzoo fit: {error}") from None
    version = tree.attrs.get("bnpzoo_format")
    if version is None:
        raise ValueError(f"{path} is a NetCDF file, but not a saved bnpzoo fit")
    check_format(path, version, FORMAT)
    groups = _arviz.groups(tree)
    own = groups.pop(_OWN)
    arrays = [own[f"a{k}"].values for k in range(len(own.data_vars) - 1)]
    fit = records.decode(json.loads(own["record"].item()), arrays, ROOTS)
    if groups:
        fit.idata = _arviz.container(groups)
    return fit
