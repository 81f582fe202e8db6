"""eta += beta, with beta flat; with arms, one for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from .base import Term

INTERCEPT = "(intercept)"


@dataclass(frozen=True, eq=False, repr=False)
class Intercept(Term):
    by: Any = None

    def flat(self, t: Array, deriv: int) -> Array:
        return np.ones((len(t), 1))
