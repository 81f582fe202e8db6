"""Frozen records (models, priors, bases) to and from JSON and plain arrays. Nothing is pickled."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ._common import Array
from .data.axis import zone_name
from .data.inputs import frozen


def encode(value: Any, arrays: list[Array]) -> Any:
    """A JSON value. Numeric arrays are appended to `arrays`, and referred to by position."""
    if is_dataclass(value):
        saved = {f.name: encode(getattr(value, f.name), arrays) for f in fields(value)}
        return {"record": type(value).__name__, "fields": saved}
    if isinstance(value, Mapping):
        return {"items": [[key, encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        return [encode(item, arrays) for item in value]
    if callable(value):
        return None
    if isinstance(value, np.generic):
        return value.item()
    if zone := zone_name(value):
        return {"zone": zone, "utc": encode(value.tz_convert(None).to_numpy(), arrays)}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU" or not value.size:
            return {"values": value.tolist(), "dtype": value.dtype.str, "shape": value.shape}
        arrays.append(value.astype("int64") if value.dtype.kind in "Mmb" else value)
        return {"array": len(arrays) - 1, "dtype": value.dtype.str}
    return value


def decode(value: Any, arrays: list[Array], roots: tuple[type, ...]) -> Any:
    """The reverse of `encode`. Only bnpzoo's own subclasses of `roots` can be built."""
    if isinstance(value, list):
        return tuple(decode(item, arrays, roots) for item in value)
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return {key: decode(item, arrays, roots) for key, item in value["items"]}
    if "zone" in value:
        import pandas as pd

        utc = pd.DatetimeIndex(decode(value["utc"], arrays, roots), tz="UTC")
        return utc.tz_convert(value["zone"])
    if "values" in value:
        return frozen(np.array(value["values"], dtype=value["dtype"]).reshape(value["shape"]))
    if "array" in value:
        return frozen(arrays[value["array"]].astype(value["dtype"]))
    kind = _family(roots).get(value["record"])
    if kind is None:
        raise ValueError(f"only bnpzoo's own classes are saved, and {value['record']} is not one")
    saved = {name: decode(item, arrays, roots) for name, item in value["fields"].items()}
    # Saved records were checked when they were made, and building them again would lose what
    # that settled, such as the count of dropped rows. A field added since keeps its default.
    record: Any = object.__new__(kind)
    for name, item in saved.items():
        object.__setattr__(record, name, item)
    return record


def _family(roots: tuple[type, ...]) -> dict[str, type]:
    found = {root.__name__: root for root in roots if root.__module__.startswith("bnpzoo.")}
    for root in roots:
        found |= _family(tuple(root.__subclasses__()))
    return found
