"""Repeated curves: y_i ~ N(population_by(i)(x_i) + deviation_group(i)(x_i), sigma^2).

See solvers/grouped.py.
"""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array, Theta
from ..data.inputs import column, frozen, one_of
from ..hyperpriors import Hyper, LogNormal, Spec, check_spec, chosen
from ..priors.process import IntegratedBM, ProcessPrior, ThinPlate
from ..solvers.base import Query
from ..solvers.grouped import Grouped
from ..solvers.grouped_residuals import excess_variance, residuals
from . import expansion
from .points import PointModel

MAX_ARMS = 50
MAX_GROUPS = 20_000
MAX_ROWS = 1_000_000
MAX_CYCLES = 96
ONE_GROUP = 1.15  # widens one group's confidence band; set by `benchmarks/bands.py grouped`


def _codes(name: str, values: Any) -> tuple[Array, tuple]:
    """Each row's number among the sorted labels, NaN if it has none; and the labels."""
    import pandas as pd

    codes, names = pd.factorize(pd.Series(column(name, values)))
    plain = [item if isinstance(item, int | float) else str(item) for item in names.tolist()]
    order = sorted(range(len(plain)), key=lambda k: (isinstance(plain[k], str), plain[k]))
    return np.r_[np.argsort(order), np.nan][codes], tuple(plain[k] for k in order)


def _find(label: Any, names: tuple) -> int | None:
    return next(
        (k for k, name in enumerate(names) if name == label or str(name) == str(label)), None
    )


def _of_seen_group(part: Any) -> bool:
    return any(isinstance(g, int) for (_, g), _ in part or ())


@dataclass(frozen=True, eq=False, repr=False)
class GroupedRegression(PointModel):
    """`group` labels exchangeable units, and `by` the arms, each with its own population curve.

    `prior` is the populations'. A group's deviation has sd `group_scale` and correlation length
    `group_length`. A label that appears in two arms names two groups.
    """

    group: Any
    by: Any = None
    _: KW_ONLY
    prior: ProcessPrior = IntegratedBM()
    group_scale: Spec = None
    group_length: Spec = None
    group_names: tuple = field(default=(), init=False)
    arm_names: tuple = field(default=(), init=False)
    codes: Any = field(default=None, init=False)  # each row's arm and group
    sizes: Any = field(default=None, init=False)
    basis_error: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.prior, ProcessPrior) or isinstance(self.prior, ThinPlate):
            raise TypeError(f"prior must be one process prior on the line, not {self.prior!r}")
        if self.group is None and self.by is None:
            raise ValueError("give group, by or both; GPRegression fits a single curve")
        if self.noise_model == "ar1" or self.cells:
            raise ValueError(
                'GroupedRegression takes neither cells nor noise_model="ar1"; '
                "each group's own curve takes up its slow noise"
            )
        for name in "group_scale", "group_length":
            self._set(**{name: check_spec(name, getattr(self, name))})
        self._at_most(MAX_ROWS, "rows", np.size(self.y))
        given = {
            name: _codes(name, getattr(self, name))
            for name in ("by", "group")
            if getattr(self, name) is not None
        }
        self._set(**{name: codes for name, (codes, _) in given.items()})
        self._clean(*given)
        codes = np.zeros((2, len(self.y)), int)
        names: dict[str, tuple] = {"by": (), "group": ()}
        for row, name in zip(codes, names):
            if name in given:
                used, row[:] = np.unique(getattr(self, name).astype(int), return_inverse=True)
                names[name] = tuple(given[name][1][k] for k in used)
                self._set(**{name: frozen(np.array(names[name], dtype=object)[row])})
        self._set(codes=frozen(codes), arm_names=names["by"], group_names=names["group"])
        self._require(self.poly_degree)
        self._check_design()
        start = expansion.first_sizes(self.prior, self.scales.span)
        sized = expansion.settle(self._on_features, start, self.grid, MAX_CYCLES)
        self._set(sizes=sized.sizes, basis_error=sized.error, structure=sized.structure)
        self._shape_noise()

    def _check_design(self) -> None:
        arms = self.units[0][:, 0]
        self._at_most(MAX_GROUPS, "groups", len(arms))
        if arms.max() >= MAX_ARMS:
            raise ValueError(
                f"by has {arms.max() + 1} arms, and the limit is {MAX_ARMS}; pass many units as group"
            )
        if self.group is not None and len(arms) <= arms.max() + 1:
            raise ValueError("pooling needs two groups in some arm; pass the labels as by instead")
        for a in range(arms.max() + 1):
            if len(np.unique(self.points[self.codes[0] == a])) <= self.poly_degree:
                raise ValueError(f"by={self.arm_names[a]!r} has too few distinct x for a curve")

    @property
    def poly_degree(self) -> int:
        return self.prior.poly_degree

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """The distinct (arm, group) pairs, and each row's among them."""
        width = self.codes[1].max() + 1
        keys, own = np.unique(self.codes[0] * width + self.codes[1], return_inverse=True)
        return np.column_stack(np.divmod(keys, width)), own

    def _on_features(self, sizes: expansion.Sizes) -> Grouped:
        (pairs, unit), (span, _, _, size, noise) = self.units, self.scales
        length, scale = LogNormal(np.log(span / 3), 1.0), LogNormal(np.log(size / 2), 1.5)
        pooling = [
            Hyper("group_length", chosen(self.group_length, length), span / 100, 30 * span),
            Hyper(
                "group_scale",
                chosen(self.group_scale, scale),
                1e-3 * noise,
                1e7 * max(size, noise),
                True,
            ),
        ]
        terms = int(np.clip(np.median(np.bincount(unit)) / 2, 12, 24))
        if self.group is None:  # arms alone have no deviations
            pooling = [
                Hyper(h.name, 1e-12 * h.low, h.low, h.high, h.amplitude, hidden=True)
                for h in pooling
            ]
            terms = 1
        hypers = (*pooling, *self.prior.hypers(self.scales), self.noise)
        design = expansion.spectral_design(self.prior, self.poly_degree, self.interval, sizes)
        data = self.points, self.y - self.offset, self.extra, unit, pairs[:, 0]
        return Grouped(design, *data, terms, self.offset, hypers)

    @cached_property
    def structure(self) -> Grouped:
        return self._on_features(self.sizes)

    @property
    def whole(self) -> tuple:
        arms = max(len(self.arm_names), 1)
        return tuple(((a, None), 1 / arms) for a in range(arms))

    def select(self, **choice: Any) -> Any:
        if "component" in choice or any(getattr(self, name) is None for name in choice):
            return super().select(
                **{k: v for k, v in choice.items() if getattr(self, k, None) is None}
            )
        pairs, arm = self.units[0], None if self.arm_names else 0
        if "by" in choice:
            arm = _find(choice["by"], self.arm_names)
            if arm is None:
                one_of("by", choice["by"], self.arm_names)
        if "group" not in choice:
            return (((arm, None), 1.0),) if "by" in choice else None
        matches = pairs[:, 1] == _find(choice["group"], self.group_names)
        found = np.flatnonzero(matches if arm is None else matches & (pairs[:, 0] == arm))
        if arm is None and len(found) != 1:
            why = "is in several arms" if len(found) else "is unseen"
            raise ValueError(f"group {choice['group']!r} {why}, so say which arm it is in with by=")
        key = (
            (int(pairs[found[0], 0]), int(found[0])) if len(found) else (arm, str(choice["group"]))
        )
        return ((key, 1.0),)

    def observable(self, part: Any) -> Any:
        """A new observation of a population is one from an unseen group."""
        (arm, group), _ = (part or self.whole)[0]
        if len(part or self.whole) > 1:
            raise ValueError("a new observation belongs to one arm; use fit.curve(by=...)")
        return part if group is not None or self.group is None else (((arm, "new"), 1.0),)

    @property
    def roughness(self) -> str | None:
        return "scale" if type(self.prior) is IntegratedBM and self.prior.times == 1 else None

    def rougher(self, part: Any) -> tuple[str, ...]:
        return ("scale", "group_scale") if _of_seen_group(part) else ("scale",)

    def widening(self, fit: Any, query: Query, sd: Array) -> Array:
        if "_residuals" not in vars(fit):  # every curve of a fit shares them
            vars(fit)["_residuals"] = residuals(fit.structure, fit.typical)
        excess = excess_variance(fit.structure, fit.typical, vars(fit)["_residuals"], query)
        return np.sqrt(1 + excess / (sd**2 + 1e-300)) * (
            ONE_GROUP if _of_seen_group(query.part) else 1
        )

    def _residuals(self, theta: Theta, rows: slice) -> tuple[Array, Array]:
        found = residuals(self.structure, theta)
        return found.value[rows], found.kept[rows]

    def curve_dof(self, fit: Any) -> float:
        return fit.structure.effective_dof(fit.typical, ["scale"]) / len(self.whole)

    def curve_name(self, part: Any) -> str:
        return " (unseen)" * any(isinstance(g, str) for (_, g), _ in part or ())

    def scatter_of(self, part: Any) -> tuple[Array, Array] | None:
        if part is None or len(part) > 1:
            return super().scatter_of(part)
        (arm, group), _ = part[0]
        rows = self.units[1] == group if isinstance(group, int) else self.codes[0] == arm
        return self.points[rows], self.y[rows]

    @property
    def row_query(self) -> Query:
        raise ValueError(
            "GroupedRegression has no pointwise likelihood: its groups are integrated out"
        )

    def query(self, at: Any, deriv: int, part: Any = None) -> Query:
        query = super().query(at, deriv, part)
        expansion.check_derivative(self.prior, query._replace(part=None))
        return query

    def describe(self) -> list[str]:
        first, *rest = super().describe()
        groups = f" in {len(self.units[0]):,} groups" * (self.group is not None)
        arms = f", by {', '.join(map(str, self.arm_names))}" * bool(self.arm_names)
        return [first + groups + arms, *rest, *expansion.describe(self)]
