"""eta += u_group, with u ~ N(0, scale^2) for each group."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._common import Array
from ..hyperpriors import Spec
from .base import Term


@dataclass(frozen=True, eq=False, repr=False)
class GroupLevels(Term):
    """A random intercept. With `within`, a label that recurs in another level is another group."""

    group: Any
    _: KW_ONLY
    within: Any = None
    scale: Spec = None
    role = "levels"

    def features(self, t: Array, deriv: int) -> Array:
        return np.ones((len(t), 1))

    def describe(self) -> str:
        return f"a level for each of {self.levels:,} groups"
