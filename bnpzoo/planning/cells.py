"""Cutting x into cells that each stand as one point, and that hide nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._common import Array
from ..gaussian import runs
from ..gaussian.warps import warped

FIRST_CELLS = 64
ROUND_ABOVE = 150  # distinct x
MOST_CELLS = 20_000


def _fourth_differences(cells: runs.Cells) -> Array:
    """Of the means around each cell, with the variance of a row of weight 1."""
    near = np.arange(len(cells.x)).clip(2, len(cells.x) - 3)[:, None] + np.arange(-2, 3)
    x = cells.x[near] / np.ptp(cells.x[near], axis=1, keepdims=True)
    shares = 1 / (x[:, :, None] - x[:, None] + np.eye(5)).prod(axis=2)
    return (shares * cells.y[near]).sum(1) / np.sqrt((shares**2 / cells.weight[near]).sum(1))


@dataclass(frozen=True, eq=False)
class Cutting:
    """Cells of rows. `cuts` counts the distinct x before each cell, and then all of them."""

    rows: runs.Sorted
    cuts: Array

    @classmethod
    def first(cls, rows: runs.Sorted, warp: Array) -> "Cutting":
        """Cells that are narrow in a warp of x, and in its rank. The least and greatest x are alone."""
        count = len(rows.firsts) - 1
        if count <= ROUND_ABOVE:
            return cls(rows, np.arange(count + 1))
        some = np.linspace(0, count - 1, 1024).astype(int)
        place = np.arcsin(np.sqrt(some / count)) * 2 / np.pi
        place += warped(warp[None], rows.x[rows.firsts[some]])[0]
        cuts = np.interp(np.linspace(0, 2, FIRST_CELLS + 1), place, some).round().astype(int)
        # A gap that is over half of a cell's width contains its middle. No cell may straddle one.
        ends = rows.x[rows.firsts[cuts]]
        after = np.searchsorted(rows.x, (ends[1:] + ends[:-1]) / 2, "right").clip(
            1, len(rows.x) - 1
        )
        gaps = (rows.x[after] - rows.x[after - 1] > np.diff(ends) / 2) & (np.diff(cuts) > 6)
        gaps = np.searchsorted(rows.firsts, after[gaps])
        return cls(rows, np.unique(np.r_[0, 1, cuts, gaps, count - 1, count]))

    def __len__(self) -> int:
        return len(self.cuts) - 1

    @property
    def distinct(self) -> int:
        return int(self.cuts[-1])

    @cached_property
    def edges(self) -> Array:
        return self.rows.firsts[self.cuts]

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.edges)

    @cached_property
    def rank(self) -> Array:
        """Of each cell's middle among the distinct x, from 0 to 1."""
        return (self.cuts[1:] + self.cuts[:-1] - 1) / (2 * (self.distinct - 1))

    def pooled(self, y: Array) -> runs.Cells:
        return runs.Cells(*runs.pooled(self.rows, y, self.edges))

    def whole(self) -> "Cutting":
        return Cutting(self.rows, np.arange(self.distinct + 1))

    def split(self, parts: Array | int) -> "Cutting":
        """Each cell into that many, unless that would make too many."""
        sizes = np.diff(self.cuts)
        parts = np.minimum(parts, sizes)
        if parts.sum() > MOST_CELLS or parts.max() == 1:
            return self
        cell = np.repeat(np.arange(len(sizes)), parts)
        k = np.arange(len(cell)) - (parts.cumsum() - parts)[cell]
        return Cutting(
            self.rows, np.r_[self.cuts[cell] + k * sizes[cell] // parts[cell], self.distinct]
        )

    @cached_property
    def scores(self) -> Array:
        """At each distinct x, the standardised residual from straight lines between cells' means."""
        rows, cells, z = self.rows, self.pooled(self.rows.y), np.empty(len(self.rows.x))
        squares = runs.residuals(rows, self.edges, cells.x, cells.y, z)[0]
        squares, dof = (np.convolve(v, np.ones(5))[2:-2] for v in (squares, self.counts - 0.9))
        if self.distinct < len(z):
            z = np.add.reduceat(z, rows.firsts[:-1]) / np.sqrt(np.diff(rows.firsts))
        z /= np.repeat(np.sqrt(squares / dof) + 1e-150, np.diff(self.cuts))
        return z

    def rough_powers(self, y: Array) -> Array:
        """For each cell, sums of the squares, cubes and fourth powers of residuals that need no fit:
        those within it, and the standardised fourth divided difference of the means around it.
        """
        cells = self.pooled(y)
        powers = runs.residuals(
            self.rows._replace(y=y), self.edges, cells.x, cells.y, np.empty(len(y))
        )
        return powers + _fourth_differences(cells) ** np.arange(2, 5)[:, None]

    def _scan(self) -> tuple[bool, Array]:
        """Whether runs of residuals are too large as a whole; and cuts around each that stands out."""
        sums, length, longest = self.scores.clip(-4, 4), 1, np.diff(self.cuts).max()
        single, found = max(sums @ sums / len(sums), 1e-300), [self.cuts]
        crowded = self.distinct < len(self.rows.x) and single > 1.2 + 4 * np.sqrt(2 / len(sums))
        while 2 * length <= longest and len(sums) > 2:
            pairs = (sums[1:] + sums[:-1]) * np.sqrt(0.5)  # runs that overlap by half
            sums, power = pairs[::2], pairs @ pairs / len(pairs)
            crowded |= power > single * (1.1 + 4 * np.sqrt(3 / len(pairs)))
            limit = (np.sqrt(2 * np.log(len(pairs))) + 0.5) * np.sqrt(max(power, 1))
            starts = np.flatnonzero(np.abs(pairs) > limit)
            found.append((starts[:, None] + np.arange(-2, 5)).ravel() * length)
            length *= 2
        return bool(crowded), np.unique(np.concatenate(found).clip(0, self.distinct))

    def revealing(self) -> "Cutting":
        """Cut further, until the rows within cells look like noise at every scale."""
        if len(self) == self.distinct:
            return self
        crowded, cuts = self._scan()
        if crowded and (finer := self.split(3)) is not self:
            # Cells of a few rows could no longer show what they hide.
            few = 3 * len(finer) > self.distinct and self.distinct <= MOST_CELLS
            return self.whole() if few else finer.revealing()
        return Cutting(self.rows, cuts) if len(self.cuts) < len(cuts) <= MOST_CELLS else self

    def agreement(self) -> float:
        """In standard errors, how much more neighbouring residuals agree than independent noise would.

        It is 0 if they agree too little to matter, or so well that they are smooth.
        """
        count, coarse = self.distinct, self
        if count < 20:
            return 0.0
        if count < 8 * len(self):
            cuts = np.linspace(1, count - 1, count // 8).astype(int)
            coarse = Cutting(self.rows, np.r_[0, cuts, count])
        steps = np.diff(coarse.scores)
        limit = 3 * np.median(np.abs(steps[:5000]))  # a few sharp features are no sign of it
        steps = steps.clip(-limit, limit)
        # Successive differences of independent noise have correlation -1/2.
        excess, lagged = steps[1:] @ steps[:-1] + steps @ steps / 2, steps[2:] * steps[:-2]
        share = excess / (steps @ steps + 1e-300)
        return float(excess / np.sqrt(lagged @ lagged / 2 + 1e-300)) if 0.03 < share < 1.2 else 0.0

    def disagreement(self) -> float:
        """In standard errors, how much rougher the means at each x are than their ties would make them."""
        if self.distinct < 8 or len(self.rows.x) - self.distinct < max(10, self.distinct / 5):
            return 0.0
        cells = self.whole().pooled(self.rows.y)
        if cells.dof @ (cells.squares < 1e-20 * cells.weight) > cells.dof.sum() / 2:
            return 0.0  # ties that are mostly copies say that y is a function of x
        ratio = (
            np.mean(_fourth_differences(cells) ** 2)
            * cells.dof.sum()
            / (cells.squares.sum() + 1e-300)
        )
        return float(np.log(ratio + 1e-300) / np.sqrt(5 / self.distinct + 2 / cells.dof.sum()))
