"""Which of a model's curves is meant, and where."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .._common import Array

Level = int | str | None  # a level's number; the label of an unseen group; or as each point has it


class Piece(NamedTuple):
    """One term at one level of its factor: at the points asked, or `averaged` over the data's x."""

    term: str
    level: Level = None
    averaged: bool = False
    held: tuple[float, ...] = ()  # for a group whose rows all have this x, the mean is over those


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of pieces, as a function of the columns with these keys."""

    weights: tuple[tuple[Piece, float], ...]
    columns: tuple[str, ...] = ()

    def __sub__(self, other: "Contrast") -> "Contrast":
        if self.columns != other.columns:
            raise ValueError("only two curves along the same column can be subtracted")
        weights = dict(self.weights)
        for piece, weight in other.weights:
            weights[piece] = weights.get(piece, 0.0) - weight
        return Contrast(tuple((p, w) for p, w in weights.items() if abs(w) > 1e-12), self.columns)

    def weight(self, term: str, averaged: bool = False) -> float:
        """Of a term, over all its levels."""
        return sum(w for p, w in self.weights if p.term == term and p.averaged == averaged)

    @property
    def varying(self) -> set[str]:
        """The terms that are taken at the points asked."""
        return {piece.term for piece, _ in self.weights if not piece.averaged}


class Query(NamedTuple):
    """Which values are wanted. With several columns, `at` has a row for each point."""

    at: Array
    deriv: int = 0
    contrast: Contrast | None = None  # None is the model's own curve
    noise: float = 0.0  # the load with which correlated noise is added,
    after: float = -math.inf  # at x beyond this
