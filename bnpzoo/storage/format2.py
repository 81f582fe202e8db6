"""From format 2 to format 3, in which correlated noise has several kinds."""

from typing import Any

import numpy as np

from .tree import Record

SHARE, COUNT = 7, 9  # columns of an ensemble's states in format 2


def migrate(value: Any) -> Any:
    """In place. Format 2 had only AR(1) noise by distance, and never pooled rows in blocks."""
    if isinstance(value, Record):
        own = value.fields
        if value.tag == "ar1":
            value.tag, own["kind"] = "correlation", "ar1"
        elif value.tag == "block/ensemble" and "block" not in own:
            old = own["states"]
            noise = np.outer(
                old[:, SHARE] > 0, [1.0, 0, 0, 0]
            )  # kind, by row, damping, in the curve
            own |= {
                "states": np.hstack([old[:, :COUNT], noise, old[:, COUNT:]]),
                "block": 1,
                "rho": 0.0,
                "allowance": 1.0,
            }
        migrate(own)
    elif isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            migrate(item)
    return value
