"""What sets need to know of bnpzoo's own draws, as a JSON attribute that survives NetCDF.

Its keys and tags are a file format, which docs/sets.md lists. They do not follow names in the code.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._common import Array
from ..bases import Cosine, Fourier, Sine, Wavelets
from ..data.axis import Axis
from ..data.files import check_format
from .field import Expansion

FORMAT = 2
SAMPLED = 256  # values kept from each variable, by which to recognise it
_BASES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "cosine": (Cosine, ("half",)),
    "sine": (Sine, ("half",)),
    "fourier": (Fourier, ()),
    "wavelets": (Wavelets, ("name",)),
}


@dataclass(frozen=True)
class Metadata:
    """`link`, `floor` and the second label are about f, and `expansion` is about coef."""

    axis: Axis
    labels: tuple[str, str]
    count: int
    link: str
    floor: float
    expansion: Expansion | None
    samples: dict[str, Any] = field(default_factory=dict)

    def write(self, posterior: Any) -> None:
        """On f and coef too, so that either can be passed alone."""
        names = [name for name in ("f", "coef") if name in posterior]
        saved = {
            "format": FORMAT,
            "axis": {"unit": self.axis.unit, "origin": self.axis.origin, "zone": self.axis.zone},
            "labels": self.labels,
            "count": self.count,
            "link": self.link,
            "floor": self.floor if np.isfinite(self.floor) else None,
            "expansion": self.expansion and _expansion_to_json(self.expansion),
            "samples": {name: _sample(posterior[name].values) for name in names},
        }
        text = json.dumps(saved, default=lambda number: number.item())
        for holder in posterior, *(posterior[name] for name in names):
            holder.attrs["bnpzoo"] = text

    @classmethod
    def read(cls, dataset: Any, name: str) -> "Metadata | None":
        """The metadata that come with a variable, whether or not they are still true of it."""
        text = dataset[name].attrs.get("bnpzoo") or dataset.attrs.get("bnpzoo")
        if text is None:
            return None
        saved = json.loads(text)
        if isinstance(saved, list):
            saved = _from_format_1(saved, dataset[name].attrs.get("floor"))
        check_format("the draws' bnpzoo attribute", saved["format"], FORMAT)
        axis, expansion = saved["axis"], saved["expansion"]
        return cls(
            Axis(axis["unit"], axis["origin"], axis["zone"]),
            tuple(saved["labels"]),
            saved["count"],
            saved["link"],
            -np.inf if saved["floor"] is None else saved["floor"],
            expansion and _expansion_from_json(expansion),
            saved["samples"],
        )

    def describes(self, own: str, variable: Any) -> bool | None:
        """Whether `variable` holds our f or coef, or a selection from it; None if there is no telling.

        Names and attributes survive arithmetic, so only the values can say.
        """
        if own not in self.samples:
            return variable.name == own
        sample, values = np.array(self.samples[own]["values"]), np.sort(variable.values, axis=None)
        found = (values[np.searchsorted(values, sample).clip(max=len(values) - 1)] == sample).sum()
        share = len(values) / self.samples[own]["size"]
        expected = share * len(sample)
        if found >= (len(sample) if share >= 1 else max(1, expected / 4)):
            return True
        return False if expected >= 10 and values.dtype == float else None


def _sample(values: Array) -> dict[str, Any]:
    """Zeros are left out, since rescaling keeps them."""
    picks = values.flat[np.random.default_rng(0).integers(values.size, size=SAMPLED)]
    return {"size": values.size, "values": picks[np.isfinite(picks) & (picks != 0)].tolist()}


def _expansion_to_json(expansion: Expansion) -> dict[str, Any] | None:
    for tag, (kind, keys) in _BASES.items():
        if type(expansion.basis) is kind:
            return {
                "basis": {"kind": tag} | {key: getattr(expansion.basis, key) for key in keys},
                "resolution": expansion.resolution,
                "interval": expansion.interval,
                "offset": expansion.offset,
            }
    return None  # a user's own basis cannot be rebuilt from text


def _expansion_from_json(saved: dict[str, Any]) -> Expansion:
    kind, keys = _BASES[saved["basis"]["kind"]]
    basis = kind(*(saved["basis"][key] for key in keys))
    return Expansion(basis, saved["resolution"], tuple(saved["interval"]), saved["offset"])


def _from_format_1(saved: list[Any], floor: float | None) -> dict[str, Any]:
    """Format 1 was a list of records that named classes, and kept the floor on f."""
    axis, labels, expansion, count, link = saved
    if expansion:
        basis = expansion["fields"]["basis"]
        tagged = {"kind": basis["record"].lower()} | basis["fields"]
        expansion = expansion["fields"] | {"basis": tagged} if tagged["kind"] in _BASES else None
    return {
        "format": 2,
        "axis": axis["fields"],
        "labels": labels,
        "count": count,
        "link": link,
        "floor": floor,
        "expansion": expansion,
        "samples": {},
    }
