"""Saved fits. docs/data.md describes the format."""

import json
import sys
from os import PathLike
from typing import Any

from .. import _arviz
from .._common import Array
from ..data.files import atomic, check_format, existing
from . import format1, format2, tree
from .schema import Saved, from_tree, to_tree

FORMAT = 3
_OWN = "bnpzoo"
_ENGINE: Any = "h5netcdf" if sys.version_info < (3, 15) else "netcdf4"  # as pyproject.toml installs
# Counted from their own start, dates that span 292 years would overflow a reader's nanoseconds.
_DATES = {"units": "microseconds since 1970-01-01", "dtype": "int64"}


def save(saved: Saved, groups: dict[str, Any], path: str | PathLike[str]) -> None:
    """`groups` are the draws' Datasets, if there are any."""
    import xarray as xr

    arrays: list[Array] = []
    record = json.dumps(tree.to_json(to_tree(saved), arrays))
    own = {f"a{k}": ([f"a{k}_{axis}" for axis in range(a.ndim)], a) for k, a in enumerate(arrays)}
    encoding = {
        f"/{name}": {key: _DATES for key, v in group.coords.items() if v.dtype == "M8[us]"}
        for name, group in groups.items()
    }
    root = xr.Dataset(attrs={"bnpzoo_format": FORMAT})
    whole = xr.DataTree.from_dict(
        groups | {"/": root, _OWN: xr.Dataset(own | {"record": ((), record)})}
    )
    with atomic(path) as scratch:
        whole.to_netcdf(scratch, engine=_ENGINE, encoding=encoding)


def load(path: str | PathLike[str]) -> tuple[Saved, dict[str, Any]]:
    import xarray as xr

    path, dates = existing(path), xr.coders.CFDatetimeCoder(time_unit="us")
    try:
        with xr.open_datatree(path, engine=_ENGINE, decode_times=dates) as opened:
            whole = opened.load()
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved bnpzoo fit: {error}") from None
    version = whole.attrs.get("bnpzoo_format")
    if version is None:
        raise ValueError(f"{path} is a NetCDF file, but not a saved bnpzoo fit")
    check_format(path, version, FORMAT)
    groups = _arviz.groups(whole)
    try:
        own = groups.pop(_OWN)
        arrays = [own[f"a{k}"].values for k in range(len(own.data_vars) - 1)]
        found = tree.from_json(json.loads(own["record"].item()), arrays)
        for migrate in (format1.migrate, format2.migrate)[version - 1 :]:
            found = migrate(found)
        return from_tree(found), groups
    except (ValueError, LookupError, TypeError) as error:
        why = f"it lacks the field {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a fit of format {version}: {why}") from None
