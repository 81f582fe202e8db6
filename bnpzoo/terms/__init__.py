"""The addends of a `Regression`'s predictor. A column is a name in `data`, or an array."""

from .base import Term
from .group_curves import GroupCurves
from .group_levels import GroupLevels
from .linear import Linear
from .season import Season
from .smooth import Smooth

__all__ = ["GroupCurves", "GroupLevels", "Linear", "Season", "Smooth", "Term"]
