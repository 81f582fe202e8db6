"""Terms side by side, as the columns of eta = X beta + Phi coef."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array, Tensor, Theta
from ..data.columns import Column
from ..terms.base import Term
from ..terms.contrast import Contrast, Piece, Query
from ..terms.intercept import INTERCEPT


def values_of(columns: tuple[Column, ...], at: Array, contrast: Contrast) -> Array:
    """Some columns' values at a query's points."""
    if len(columns) == len(contrast.columns) == 1:
        return at
    places = [contrast.columns.index(c.key) for c in columns]
    return at[:, places[0] if len(places) == 1 else places]


@dataclass(eq=False)
class Design:
    """Each level of a term's factor has its own copy of the term's columns.

    Groups have a spare one, for an unseen group. If `split`, the solver keeps the levels apart
    itself, and there is one copy.
    """

    terms: list[Term]
    whole: Contrast  # the model's own curve
    split: bool = False

    def copies(self, term: Term) -> int:
        return 1 if self.split or not term.factor else term.levels - term.reference + term.pooled

    def _edges(self, widths: list[int]) -> Array:
        return np.cumsum([0, *(self.copies(t) * width for t, width in zip(self.terms, widths))])

    @cached_property
    def flat_edges(self) -> Array:
        return self._edges([t.flat_size for t in self.terms])

    @cached_property
    def edges(self) -> Array:
        return self._edges([t.size for t in self.terms])

    @property
    def flat(self) -> int:
        return int(self.flat_edges[-1])

    @property
    def size(self) -> int:
        return int(self.edges[-1])

    def pieces(self, query: Query) -> Iterator[tuple[int, Piece, float]]:
        """The pieces that this design's terms give to a query, with each term's position."""
        places = {term.name: k for k, term in enumerate(self.terms)}
        for piece, weight in (query.contrast or self.whole).weights:
            k = places.get(piece.term)
            if k is not None and not (query.deriv and (piece.averaged or not self.terms[k].along)):
                yield k, piece, weight

    def _copy(self, term: Term, piece: Piece, query: Query) -> Any:
        """Which copy a piece takes: one, or one for each point. A reference level has -1."""
        if self.split or term.factor is None:
            return 0
        if isinstance(piece.level, str):
            return term.levels
        if piece.level is not None:
            return piece.level - term.reference
        codes = values_of((term.factor,), query.at, query.contrast or self.whole)
        return codes.astype(np.intp) - term.reference

    def _time(self, term: Term, query: Query) -> Array:
        if not term.along:
            return np.zeros(len(query.at))
        return term.time(values_of(term.along, query.at, query.contrast or self.whole))

    def rows(self, query: Query) -> tuple[Array, Array]:
        """X and Phi at some points."""
        return self.flat_rows(query), self.features(query)

    def features(self, query: Query) -> Array:
        return self._table(query, "features", self.edges)

    def flat_rows(self, query: Query) -> Array:
        return self._table(query, "flat", self.flat_edges)

    def _table(self, query: Query, kind: str, edges: Array) -> Array:
        count, deriv = len(query.at), query.deriv
        table, made = np.zeros((count, edges[-1])), dict[int, Array]()
        for k, piece, weight in self.pieces(query):
            term, start = self.terms[k], edges[k]
            if start == edges[k + 1]:
                continue
            if piece.held:
                point = np.array([piece.held] if len(piece.held) > 1 else piece.held)
                values = getattr(term, kind)(term.time(point), 0)[0]
            elif piece.averaged:
                values = getattr(term, f"mean_{kind}")
            elif (values := made.get(k)) is None:
                values = made[k] = getattr(term, kind)(self._time(term, query), deriv)
            values = (weight / term.span**deriv if deriv else weight) * values
            copy, width = self._copy(term, piece, query), values.shape[-1]
            if np.ndim(copy):
                own = np.flatnonzero(copy >= 0)
                places = start + width * copy[own, None] + np.arange(width)
                table[own[:, None], places] += np.broadcast_to(values, (count, width))[own]
            elif copy >= 0:
                table[:, start + width * copy : start + width * (copy + 1)] += values
        return table

    def level(self, query: Query) -> float:
        """How much of the intercept a query takes."""
        return (query.contrast or self.whole).weight(INTERCEPT) * (query.deriv == 0)

    def centred(self, query: Query, level: float) -> Array:
        """X, less `level` times its value at the covariates' means."""
        if not self.terms:
            return np.empty((len(query.at), 0))
        return self.flat_rows(query) - level * self.flat_rows(Query(np.zeros(1)))

    def sparse(self, query: Query) -> tuple[Array, Array]:
        """At the data's own rows: index and values, which with `transform` make [X, Phi].

        See `Block.sparse`. Each has a column for each row.
        """
        flats, shaped = [], []
        for k, piece, _ in self.pieces(query):
            term = self.terms[k]
            t, copy = self._time(term, query), self._copy(term, piece, query)
            local = term.block.sparse(t) if term.block else None
            index, values = local or (np.arange(term.size), term.features(t, 0))
            flats.append((np.arange(term.flat_size), term.flat(t, 0), copy))
            shaped.append((index, values, copy))
        index = np.empty((sum(v.shape[1] for _, v, _ in flats + shaped), len(query.at)), np.intp)
        values, row, start = np.empty(index.shape), 0, 0
        for (places, own, copy), (T, copies) in zip(flats + shaped, self._transforms):
            rows = slice(row, row + own.shape[1])
            np.add(np.atleast_2d(places).T, start + len(T) * np.maximum(copy, 0), out=index[rows])
            values[rows] = own.T * (copy >= 0) if np.ndim(copy) else own.T
            row, start = rows.stop, start + copies * len(T)
        return index, values

    @cached_property
    def _transforms(self) -> list[tuple[Array, int]]:
        flats = [np.eye(t.flat_size) for t in self.terms]
        shaped = [getattr(t.block, "local", np.eye(t.size)) for t in self.terms]
        return list(zip(flats + shaped, map(self.copies, 2 * self.terms)))

    @cached_property
    def transform(self) -> Array:
        blocks = [T for T, copies in self._transforms for _ in range(copies)]
        out, row, column = np.zeros(np.sum([T.shape for T in blocks], axis=0)), 0, 0
        for T in blocks:
            out[row : (row := row + len(T)), column : (column := column + T.shape[1])] = T
        return out

    @property
    def splines(self) -> list[Any]:
        """What `sparse` depends on. Selections from the same splines share it."""
        return [getattr(term.block, "block", term.block) for term in self.terms]

    @cached_property
    def is_sparse(self) -> bool:
        """Whether a row touches so few columns that `sparse` saves work."""
        local = (4 ** len(t.along) if hasattr(t.block, "local") else t.size for t in self.terms)
        width, splines = sum(local) + sum(t.flat_size for t in self.terms), self.splines
        return 2 * width < self.flat + self.size or (
            any(hasattr(b, "local") for b in splines) and width < 50
        )

    def variance(self, xp: Any, theta: Theta) -> Tensor:
        """Of each coefficient's prior."""
        each = [(t.variance(xp, t.own(theta)), self.copies(t)) for t in self.terms if t.size]
        parts = [own if copies == 1 else xp.tile(own, copies) for own, copies in each]
        shape = np.shape(next(iter(theta.values()), 0))[:-1] if xp is np else ()
        return xp.concatenate(parts, axis=-1) if parts else xp.zeros((*shape, 0))

    def check(self, query: Query) -> None:
        unseen = set()
        for k, piece, _ in self.pieces(query):
            term = self.terms[k]
            if term.along and not piece.averaged:
                term.check_reach(values_of(term.along, query.at, query.contrast or self.whole))
            unseen |= {piece.level} if isinstance(piece.level, str) and not self.split else set()
        if len(unseen) > 1:
            raise ValueError("these groups have room for only one that is unseen")
