"""Trees of tagged records, to and from JSON and plain arrays. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from ..data.axis import zone_name
from ..data.inputs import frozen


@dataclass(eq=False)
class Record:
    """One that stands twice in a tree is written once."""

    tag: str
    fields: dict[str, Any]

    def expect(self, names: Any) -> None:
        """Refuse any other set of fields."""
        unknown, missing = set(self.fields) - set(names), set(names) - set(self.fields)
        if unknown or missing:
            problem = "has the unknown field" if unknown else "lacks the field"
            raise ValueError(f"its {self.tag!r} {problem} {min(unknown or missing)!r}")


def to_json(value: Any, arrays: list[Array], seen: dict[int, int] | None = None) -> Any:
    """Numeric arrays are appended to `arrays`, and referred to by position."""
    seen = {} if seen is None else seen
    if isinstance(value, Record):
        if id(value) in seen:
            return {"same": seen[id(value)]}
        seen[id(value)] = len(seen)
        fields = {name: to_json(item, arrays, seen) for name, item in value.fields.items()}
        return {"record": value.tag, "fields": fields}
    if isinstance(value, Mapping):
        return {"items": [[key, to_json(item, arrays, seen)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        return [to_json(item, arrays, seen) for item in value]
    if callable(value):
        return None
    if isinstance(value, np.generic):
        return value.item()
    if zone := zone_name(value):
        return {"zone": zone, "utc": to_json(value.tz_convert(None).to_numpy(), arrays)}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU" or not value.size:
            return {"values": value.tolist(), "dtype": value.dtype.str, "shape": value.shape}
        arrays.append(value.astype("int64") if value.dtype.kind in "Mmb" else value)
        return {"array": len(arrays) - 1, "dtype": value.dtype.str}
    return value


def from_json(value: Any, arrays: list[Array], seen: list[Record] | None = None) -> Any:
    seen = [] if seen is None else seen
    if isinstance(value, list):
        return tuple(from_json(item, arrays, seen) for item in value)
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return {key: from_json(item, arrays, seen) for key, item in value["items"]}
    if "zone" in value:
        import pandas as pd

        return pd.DatetimeIndex(from_json(value["utc"], arrays), tz="UTC").tz_convert(value["zone"])
    if "values" in value:
        return frozen(np.array(value["values"], dtype=value["dtype"]).reshape(value["shape"]))
    if "array" in value:
        return frozen(arrays[value["array"]].astype(value["dtype"]))
    if "same" in value:
        return seen[value["same"]]
    seen.append(record := Record(value["record"], {}))
    record.fields = {name: from_json(item, arrays, seen) for name, item in value["fields"].items()}
    return record


def digest(tree: Any) -> str:
    """A short stand-in for a tree. Callables all look alike to it."""
    arrays: list[Array] = []
    found = hashlib.sha256(json.dumps(to_json(tree, arrays), default=repr).encode())
    for array in arrays:
        found.update(np.ascontiguousarray(array).tobytes())
    return found.hexdigest()[:16]
