"""A sum of terms: their names, their shares of the flat polynomial, and the curves they make."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from .._common import Array, changed, declared
from ..data.columns import Column
from ..data.inputs import one_of
from ..priors import Adaptive, IntegratedBM, Local, TensorSpline
from .base import Term
from .contrast import Contrast, Level, Piece, Query
from .intercept import INTERCEPT, Intercept
from .linear import Linear
from .smooth import Smooth

GRID_POINTS = 200
PLANE_GRID = 25
Levels = dict[str, Any]  # a column's key -> the level chosen, or the number that a group has


def _keys(columns: Iterable[Column]) -> tuple[str, ...]:
    return tuple(c.key for c in columns)


def _free(first: Iterable[str], base: str, taken: Iterable[Any]) -> str:
    numbered = (f"{base}{k}" for k in count(2))
    return next(name for name in chain(first, numbered) if name not in taken)


def _same(one: Column, other: Column) -> bool:
    return one.name == other.name and np.array_equal(one.given, other.given)


def _with_levels(terms: list[Term]) -> list[Term]:
    """Curves `by` a factor need a level for each arm. The intercept gives the first factor's."""
    arms = list({t.factor.key: t.factor for t in terms if t.factor and "by" in vars(t)}.values())
    if any(getattr(t, "poly_degree", None) == -1 for t in terms):
        if len(arms) or any(t.factor and t.reference for t in terms):
            raise ValueError("poly_degree=-1 leaves no intercept, which contrasts of levels need")
        return terms
    if arms:  # a Linear term of the arms' own column adds nothing
        again = [t for t in terms if t.reference and _same(t.columns[0], arms[0])]
        terms = [t for t in terms if t not in again]
    contrasted = [t.factor for t in terms if t.reference]
    others = [Linear(factor) for factor in arms[1:] if factor not in contrasted]
    return [Intercept(arms[0] if arms else None, name=INTERCEPT), *terms, *others]


def _with_priors(terms: list[Term], normal: bool) -> list[Term]:
    """Give smooths their default priors. Those along one column share one flat polynomial."""
    alone = sum(bool(t.hyper_names) or isinstance(t, Smooth) for t in terms) == 1
    shared: dict[tuple, list[int]] = {}
    for k, term in enumerate(terms):
        if isinstance(term, Smooth):
            lone = Local() if normal and term.poly_degree is None else Adaptive()
            usual = lone if alone and term.factor is None else IntegratedBM()
            terms[k] = changed(term, prior=term.prior or usual)
            shared.setdefault(_keys(term.columns), []).append(k)
    for places in shared.values():
        smooths: list[Any] = [terms[k] for k in places]
        usual_degree = max(t.prior.poly_degree for t in smooths)
        degree = next((t.poly_degree for t in smooths if t.poly_degree is not None), usual_degree)
        holder = places[int(np.argmin([t.periodic for t in smooths]))]
        for k, term in zip(places, smooths):
            level = "ignores" if term.level == "holds" and k != holder else term.level
            terms[k] = changed(term, poly_degree=degree if k == holder else None, level=level)
    return terms


def _with_names(terms: list[Term]) -> list[Term]:
    """A term is named after its column if that is free. Its hyperparameters take the name too."""
    names = [t.name for t in terms]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"two terms are called {repeated[0]!r}")
    for k, term in enumerate(terms):
        own = (term.factor,) if term.factor and (term.pooled or not term.along) else term.along
        base = ":".join(c.nesting[-1] if c.nesting else c.name for c in own)
        kind = re.split("(?=[A-Z])", type(term).__name__)[-1].lower()
        usual = [base, *[kind] * (kind == "season"), f"{base}_{kind}"]
        names[k] = term.name or _free(usual, base, names)
    curves = [t for t in terms if t.hyper_names and not t.pooled]
    prefixes: list[str] = []
    for k, (term, name) in enumerate(zip(terms, names)):
        word = re.sub(r"\W+", "_", str(name))  # it will name variables in PyMC and in NetCDF
        prefixes.append(_free([word], word, prefixes))
        plain = curves == [term] and term.name is None
        terms[k] = changed(term, name=name, prefix="" if plain else f"{prefixes[-1]}_")
    return terms


@dataclass(frozen=True, eq=False)
class Predictor:
    """Terms whose columns are read, and hold only complete rows."""

    terms: tuple[Term, ...]

    @classmethod
    def of(cls, terms: Iterable[Term], normal: bool = True) -> "Predictor":
        """Whether the noise is `normal` bears on the default priors."""
        return cls(tuple(_with_names(_with_priors(_with_levels(list(terms)), normal))))

    def __getstate__(self) -> dict[str, Any]:
        return declared(self)

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    @cached_property
    def named(self) -> dict[str, Term]:
        return {str(term.name): term for term in self}

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {c.key: c for term in self for c in term.columns}

    @cached_property
    def shaped(self) -> list[Term]:
        """The terms that have a prior, those of groups first."""
        return sorted((t for t in self if t.hyper_names), key=lambda t: not t.pooled)

    @cached_property
    def along(self) -> tuple[Column, ...]:
        """The columns of the model's own curve: its first smooth's."""
        ranked = sorted(self, key=lambda t: (not t.along, not t.hyper_names, t.pooled))
        return ranked[0].along

    @property
    def intercept(self) -> bool:
        return INTERCEPT in self.named

    @property
    def arms(self) -> Column | None:
        return self.named[INTERCEPT].factor if self.intercept else None

    @property
    def additive(self) -> bool:
        """Whether its priors act along several columns, each with a scale of its own."""
        tensor = any(isinstance(getattr(t, "prior", None), TensorSpline) for t in self)
        return tensor or len({_keys(t.along) for t in self.shaped}) > 1

    @property
    def simple(self) -> bool:
        """Whether the model's own curve is all that there is."""
        return tuple(self.columns) == _keys(self.along)

    def grid(self, along: tuple[Column, ...]) -> Array:
        """Even points over some columns' range, or each level of a factor."""
        if not along or along[0].levels:
            return np.arange(float(len(along[0].levels or ())) if along else 1.0)
        if len(along) == 1:
            return np.linspace(*along[0].interval, GRID_POINTS)
        sides = (np.linspace(*side.interval, PLANE_GRID) for side in along)
        return np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)

    # Contrasts

    def _shares(self, term: Term, levels: Levels) -> list[tuple[Level, float]]:
        """The level chosen. Failing that, arms count equally, groups not at all, others by rows."""
        factor = term.factor
        if factor is None or factor.key in levels:
            return [(levels[factor.key] if factor else None, 1.0)]
        if term.pooled:
            return []
        sizes = np.ones(term.levels) if factor is self.arms else factor.tally[1]
        return list(enumerate((sizes / sizes.sum()).tolist()))

    def _pieces(self, term: Term, levels: Levels, averaged: bool, sign: float = 1) -> list[tuple]:
        shares, averaged = self._shares(term, levels), averaged and bool(term.along)
        return [(Piece(str(term.name), level, averaged), sign * share) for level, share in shares]

    def curve(self, along: tuple[Column, ...], levels: Levels | None = None) -> Contrast:
        """eta along some columns, at some levels, and averaged over the rest."""
        keys = _keys(along)
        levels = (levels or {}) | {c.key: None for c in along if c.levels}
        weights = []
        for term in self:
            own = _keys(term.along)
            averaged = not set(own) <= set(keys)
            held = tuple(levels[k] for k in own) if averaged and set(own) <= set(levels) else ()
            weights += [(p._replace(held=held), w) for p, w in self._pieces(term, levels, averaged)]
        return Contrast(tuple(weights), keys)

    def adjustable(self, view: Contrast | None) -> Contrast:
        """A whole curve as a function of every column but its choice of arm and groups."""
        if view is None:
            return self.curve(tuple(self.columns.values()))
        grouping = [t for t in self if t.pooled or t.name == INTERCEPT]
        factors = {t.name: t.factor.key for t in grouping if t.factor}
        chosen = {factors[p.term]: p.level for p, w in view.weights if p.term in factors and w == 1}
        rest = (c for key, c in self.columns.items() if key not in factors.values())
        return self.curve(tuple(rest), chosen)

    @cached_property
    def whole(self) -> Contrast:
        return self.curve(self.along)

    def component(self, term: Term, levels: Levels) -> Contrast:
        """One term. Along its factor, if it has no x and no level is chosen."""
        if term.factor and not term.along and term.factor.key not in levels:
            return Contrast(((Piece(str(term.name)), 1.0),), _keys(term.columns))
        pieces, level = self._pieces(term, levels, False), getattr(term, "level", None)
        if not pieces:
            raise ValueError(f"{term.name!r} has a curve for each group; say which with group=")
        if level == "centred":
            pieces += self._pieces(term, levels, True, -1)
        if level == "holds" and self.intercept:
            pieces += self._pieces(self.named[INTERCEPT], levels, False)
        return Contrast(tuple(pieces), _keys(term.along or self.along))

    @cached_property
    def rows(self) -> Query:
        """eta at each row of the data."""
        values = [c.values for c in self.columns.values()]
        return self.at_columns(values, None if self.simple else self.adjustable(None))

    @staticmethod
    def at_columns(values: list[Array], contrast: Contrast | None) -> Query:
        return Query(values[0] if len(values) == 1 else np.array(values).T, 0, contrast)

    def slopes(self) -> tuple[list[str], Query]:
        """The names of the `Linear` terms' coefficients, and a query with a point for each."""
        arms = [t.factor for t in self if t.hyper_names]
        linear: list[Any] = [t for t in self if t.reference and t.columns[0] not in arms]
        base, names, points = [0.0 if t.factor else t.center for t in linear], [], []
        pieces = tuple((Piece(t.name), 1 / t.span) for t in linear)
        for k, term in enumerate(linear):
            steps = {f"{term.name}[{label}]": j for j, label in enumerate(term.column.levels or ())}
            for name, step in list(steps.items())[1:] or [(term.name, term.span)]:
                names.append(name)
                points.append([value + step * (j == k) for j, value in enumerate(base)])
        contrast = Contrast(pieces, _keys(t.column for t in linear))
        return names, self.at_columns(list(np.transpose(points)), contrast)

    def select(self, component: str | None, by: Any, group: Any) -> Contrast | None:
        """A curve by the user's labels. None is the model's own."""
        names = [name for name in self.named if name != INTERCEPT]
        term = None if component is None else self.named[one_of("component", component, names)]
        levels: Levels = {}
        if by is not None:
            factor = term.factor if term and term.factor and not term.pooled else self.arms
            if factor is None:
                raise ValueError("this model has no arms, so no by=")
            levels[factor.key] = (factor.find(by) or [one_of("by", by, factor.levels)])[0]
        if group is not None:
            for groups, label in self._group_labels(term, group):
                levels |= self._group(groups, label, levels)
            if self.arms and self.arms.key not in levels and not term:
                why = "is in several arms" if groups.find(label) else "is unseen"
                raise ValueError(f"group {label!r} {why}, so say which arm it is in with by=")
        if term:
            return self.component(term, levels)
        return self.curve(self.along, levels) if levels else None

    def _group_labels(self, term: Term | None, group: Any) -> list[tuple[Column, Any]]:
        """The factors that `group=` speaks of: a label, or a dict from columns' names to labels."""
        own = [t.factor for t in ([term] if term else self) if t.pooled and t.factor]
        factors = {(*c.nesting[-1:], c.name)[0]: c for c in own}
        if not factors:
            raise ValueError(
                f"{repr(term.name) if term else 'this model'} has no groups, so no group="
            )
        if isinstance(group, Mapping):
            return [(factors[one_of("group's key", name, factors)], v) for name, v in group.items()]
        names = [name for name, factor in factors.items() if factor.find(group)] or list(factors)
        if len(names) > 1:
            raise ValueError(
                f"group {group!r} could be one of {' or '.join(map(repr, names))}; "
                f"say which, as group={{{names[0]!r}: {group!r}}}"
            )
        return [(factors[names[0]], group)]

    def _group(self, factor: Column, label: Any, levels: Levels) -> Levels:
        """The group's number, with the value of each column that is the same in all its rows."""
        found, others = factor.find(label), [self.arms, *(t.factor for t in self if t.pooled)]
        wider = [c for c in others if c and c is not factor]
        for known in (c for c in wider if factor.nesting and isinstance(levels.get(c.key), int)):
            inside = set(factor.codes[known.codes == levels[known.key]].tolist())
            found = [k for k in found if k in inside]
        if len(found) > 1:
            pairs = " or ".join(str((factor.levels or ())[k]) for k in found[:2])
            why = (
                "arms, so say which with by="
                if self.arms
                else f"levels; give a pair, such as {pairs}"
            )
            raise ValueError(f"group {label!r} is in several {why}")
        if not found:
            return {factor.key: str(label)}
        chosen: Levels = {factor.key: found[0]}
        rows = factor.codes == found[0]
        for other in (c for key, c in self.columns.items() if key not in levels):
            own = np.unique(other.values[rows])
            if len(own) == 1:
                chosen[other.key] = int(own[0]) if other.levels else float(own[0])
        return chosen

    def observed(self, contrast: Contrast) -> Contrast:
        """The curve about which a new observation scatters: one from unseen groups, if need be."""
        arms = [weight for piece, weight in contrast.weights if piece.term == INTERCEPT]
        missing = [t for t in self if t.name not in {p.term for p, _ in contrast.weights}]
        if len(arms) > 1:
            raise ValueError("a new observation belongs to one arm; use fit.curve(by=...)")
        if arms != [1.0] * self.intercept or not all(t.pooled for t in missing):
            raise ValueError("only the whole curve is observed")
        unseen = (
            (Piece(str(t.name), "new", _keys(t.along) not in ((), contrast.columns)), 1.0)
            for t in missing
        )
        return Contrast((*contrast.weights, *unseen), contrast.columns)
