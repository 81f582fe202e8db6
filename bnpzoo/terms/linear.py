"""eta += beta (z - mean of z), or beta_level for labels, with beta flat."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._common import Array, changed
from ..data.columns import Column, Reader
from .base import Term


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Term):
    """A slope for numbers or dates. For text or categories, each level's contrast with the first."""

    column: Any
    reference = True

    def bind(self, reader: Reader) -> Self:
        return changed(self, column=reader.read("covariate", self.column, "either"))

    @property
    def along(self) -> tuple[Column, ...]:
        numeric = isinstance(self.column, Column) and self.column.levels is None
        return (self.column,) if numeric else ()

    @property
    def factor(self) -> Column | None:
        return self.column if isinstance(self.column, Column) and not self.along else None

    @cached_property
    def center(self) -> float:
        return float(self.column.values.mean())

    @property
    def quadrature(self) -> tuple[Array, Array]:
        return np.array([self.center]), np.ones(1)

    @cached_property
    def flat_size(self) -> int:
        return 1

    def flat(self, t: Array, deriv: int) -> Array:
        if self.factor or deriv:
            return np.full((len(t), 1), float(deriv < 2))
        return (t - self.time(np.array(self.center)))[:, None]

    def describe(self) -> str:
        if self.factor:
            return f"a contrast with {self.column.levels[0]} for each other level"
        return "a slope" + (f", per {self.column.axis.unit}" if self.column.axis.unit else "")
