"""A flat polynomial plus blocks of features, and the data's summary in those terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._common import Array, Tensor, Theta, batches
from .base import Query
from .blocks import Block, Spectral, polynomial

MAX_WORK = 2e9  # points times features
ROWS = 2048  # taken at a time, so that they stay in the processor's cache


class Summary(NamedTuple):
    """All that Gaussian data say, from the QR factors of the weighted [X, Phi, y]:

        z ~ N(R coef, sigma^2 I),    beta | coef ~ N(beta0 - shear coef, sigma^2 root root'),

    and `spare_dof` values of pure noise with sum of squares `spare_ss`.
    """

    R: Array
    z: Array
    beta0: Array
    shear: Array
    root: Array
    spare_ss: float
    spare_dof: int


def absorb(T: Array, M: Array) -> Array:
    """The QR factor of the square factor T, or of nothing, with the rows M below it."""
    if not len(T):
        return np.asarray(np.linalg.qr(M, mode="r"))
    used = M.any(axis=0)
    if 0 < 2 * used.sum() < M.shape[1]:  # neighbouring x share a few local features
        short = np.linalg.qr(M[:, used], mode="r")
        M = np.zeros((len(short), len(T)))
        M[:, used] = short
    return lapack.dtpqrt(0, min(32, len(T)), T, M, overwrite_a=1)[0]


@dataclass(eq=False)
class Design:
    """f(x) = X(t) beta + Phi(t) coef, in time t = (x - origin) / span."""

    blocks: list[Block]
    degree: int
    origin: Any
    span: float

    @cached_property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)

    def time(self, x: Array) -> Array:
        return (x - self.origin) / self.span

    def signs(self, part: Any) -> tuple[float, list[float]]:
        """What a curve takes of the polynomial and of each block.

        `part` maps components to weights. The polynomial goes with the first that is not periodic.
        """
        if part is None:
            return 1.0, [1.0] * len(self.blocks)
        weights = [dict(part).get(block.name, 0.0) for block in self.blocks]
        seasonal = [isinstance(block, Spectral) and block.reach == np.inf for block in self.blocks]
        return weights[int(np.argmin(seasonal))], weights

    def rows(self, query: Query) -> tuple[Array, Array]:
        """X and Phi at some points."""
        t, deriv, (flat, weights) = self.time(query.at), query.deriv, self.signs(query.part)
        unit = self.span**-deriv
        Phi = np.hstack(
            [unit * w * block.features(t, deriv) for w, block in zip(weights, self.blocks)]
        )
        return unit * flat * polynomial(t, self.degree, deriv), Phi

    def variance(self, xp: Any, theta: Theta) -> Tensor:
        return xp.concatenate([block.variance(xp, theta) for block in self.blocks], axis=-1)

    def check(self, query: Query) -> None:
        weights = self.signs(query.part)[1]
        reach = min((block.reach for w, block in zip(weights, self.blocks) if w), default=np.inf)
        if np.abs(self.time(query.at) - 0.5).max() > 0.5 + reach + 1e-9:
            raise ValueError(
                f"this model's basis reaches only {reach:.0%} of the data's range beyond its ends; "
                "priors.IntegratedBM() and priors.Matern() extrapolate to any distance"
            )

    def summarise(
        self,
        x: Array,
        y: Array,
        weight: Array,
        forward: Array | None = None,
        memory: Array | None = None,
    ) -> Summary:
        """For y ~ N(f(x), sigma^2 / weight), or N(forward @ f(x), sigma^2 / weight).

        `memory` is the correlation of each row's noise with the one before, if it is AR(1).
        """
        if len(x) * self.size > MAX_WORK:
            raise ValueError(
                f"{len(x):,} points by {self.size} features exceed the limit of {MAX_WORK:.0e}; "
                "priors.Adaptive(), IntegratedBM() and Matern() scale to any size"
            )
        p = polynomial(self.time(x[:1]), self.degree).shape[1]
        T: Any = np.empty((0, p + self.size + 1))
        last = np.zeros(p + self.size + 1)
        for own in batches(len(y), ROWS + self.size if forward is None else len(y), "features"):
            M = np.hstack(self.rows(Query(x[own] if forward is None else x)))
            M = np.column_stack([M if forward is None else forward @ M, y[own]])
            M *= np.sqrt(weight[own, None])
            if memory is not None:
                before, last, phi = np.vstack([last, M[:-1]]), M[-1], memory[own, None]
                M = (M - phi * before) / np.sqrt(1 - phi**2)
            T = absorb(T, M)
        pivots = np.abs(np.diag(T)[:p])
        if (
            len(T) <= p
            or (pivots <= 1e-10 * np.linalg.norm(T[:, :-1], axis=0)[:p].max(initial=0)).any()
        ):
            raise ValueError(f"the data cannot determine a flat polynomial of degree {self.degree}")
        root, kept = np.linalg.inv(T[:p, :p]), min(len(T), p + self.size)
        spare = float((T[kept:, -1] ** 2).sum()), len(y) - kept
        return Summary(
            T[p:kept, p:-1], T[p:kept, -1], root @ T[:p, -1], root @ T[:p, p:-1], root, *spare
        )

    def stan(self, names: list[str]) -> dict[str, Any]:
        """The data for `basis_variance`, given the names of all hyperparameters in order."""
        each = [block.stan() for block in self.blocks]
        own = [block.names(block.name and f"{block.name}_") for block in self.blocks]
        layout = [
            [
                data["kind"],
                data["d"],
                names.index(keys[0]) + 1,
                names.index(keys[-1]) + 1,
                block.size,
            ]
            for data, keys, block in zip(each, own, self.blocks)
        ]
        vectors = {key: np.concatenate([data[key] for data in each]) for key in ("omega", "cell")}
        return {"K": self.size, "B": len(each), "layout": layout, "span": self.span} | vectors
