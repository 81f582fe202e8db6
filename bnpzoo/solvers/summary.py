"""All that Gaussian data say about a design's coefficients, in a size that does not grow with them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._common import Array, batches
from ..gaussian.gram import accumulate
from ..likelihoods.correlation import Correlation
from ..terms.contrast import Query
from .design import Design

MAX_WORK = 2e9  # points times features
SAMPLED = 5000  # rows whose residuals are looked at
ROWS = 2048  # taken at a time, so that they stay in the processor's cache


class Rows(NamedTuple):
    """y ~ N(eta(where), sigma^2 / weight), or with the mean `forward @ eta(where)`.

    Pooling may have left `residual_dof` values of pure noise, with sum of squares `residual_ss`.
    """

    where: Query
    y: Array
    weight: Array
    residual_ss: float = 0.0
    residual_dof: int = 0
    forward: Array | None = None
    memo: dict[str, Any] | None = None  # keeps the last pass over them, for `sparse_gram`

    @property
    def sample(self) -> slice:
        """Pooled rows are in order, so a run of them shows the finest detail."""
        pooled = self.where.contrast is None
        return slice(SAMPLED) if pooled else slice(None, None, -(-len(self.y) // SAMPLED))

    def query(self, rows: slice | Array) -> Query:
        return (
            self.where if self.forward is not None else self.where._replace(at=self.where.at[rows])
        )


class Summary(NamedTuple):
    """From the triangular factor of the weighted [X, Phi, y]:

        z ~ N(R coef, sigma^2 I),    beta | coef ~ N(beta0 - beta_slope coef, sigma^2 root root'),

    and `residual_dof` values of pure noise with sum of squares `residual_ss`.
    """

    R: Array
    z: Array
    beta0: Array
    beta_slope: Array
    root: Array
    residual_ss: float
    residual_dof: int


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


def _by_qr(design: Design, rows: Rows, correlation: Correlation | None) -> Array:
    count = len(rows.where.at)
    if count * design.size > MAX_WORK:
        raise ValueError(
            f"{count:,} points by {design.size} features exceed the limit of {MAX_WORK:.0e}; "
            "priors.Adaptive(), IntegratedBM() and Matern() scale to any size"
        )
    T, step = np.empty(0), ROWS + design.size + design.flat if rows.forward is None else len(rows.y)
    for own in batches(len(rows.y), step, "features"):
        overlap = int(bool(correlation and own.start))  # the row that the first one remembers
        own = slice(own.start - overlap, own.stop)
        M = np.hstack(design.rows(rows.query(own)))
        M = np.column_stack([M if rows.forward is None else rows.forward @ M, rows.y[own]])
        M = correlation.whiten(M, own) if correlation else M * np.sqrt(rows.weight[own, None])
        T = absorb(T, M[overlap:])
    return T


def sparse_gram(design: Design, rows: Rows) -> tuple[Array, Array, Array]:
    """The Gram matrix of the sparse rows and y, with the index and values of a sample of them."""
    memo = {} if rows.memo is None else rows.memo
    if memo.get("splines") != design.splines:
        lower = np.zeros((len(design.transform) + 1,) * 2)
        for own in batches(len(rows.y), SAMPLED, "features"):
            y, weight = np.array(rows.y[own]), np.array(rows.weight[own])
            accumulate(*(sample := design.sparse(rows.query(own))), y, weight, lower)
        if len(rows.y) > SAMPLED:
            sample = design.sparse(rows.query(rows.sample))
        memo.update(splines=design.splines, found=(lower + np.tril(lower, -1).T, *sample))
    return memo["found"]


def _by_gram(design: Design, rows: Rows) -> Array:
    """It squares the conditioning, which a well-scaled local basis can afford."""
    local, T = sparse_gram(design, rows)[0], np.zeros(np.add(design.transform.shape, 1))
    T[:-1, :-1], T[-1, -1] = design.transform, 1
    gram = T.T @ local @ T
    # Smooths can overlap, or have more knots than x has values, so this may be singular.
    rounding = 1e-15 * len(T) * np.diag(local) @ T**2 + 1e-30 * rows.weight.sum()
    return np.linalg.cholesky(gram + np.diag(rounding)).T


def summarise(design: Design, rows: Rows, correlation: Correlation | None = None) -> Summary:
    sparse = design.is_sparse and correlation is None and rows.forward is None
    T, p = _by_gram(design, rows) if sparse else _by_qr(design, rows, correlation), design.flat
    least = 1e-10 * np.linalg.norm(T[:, :p], axis=0).max(initial=0)
    if len(T) <= p or (np.abs(np.diag(T)[:p]) <= least).any():
        raise ValueError(
            "the data cannot determine the prior's flat polynomial: the rows, or those of one arm, "
            "span too little of the range of x"
        )
    root, kept = np.linalg.inv(T[:p, :p]), min(len(T), p + design.size)
    squares = rows.residual_ss + float((T[kept:, -1] ** 2).sum())
    flat = root @ T[:p, -1], root @ T[:p, p:-1], root
    return Summary(
        T[p:kept, p:-1], T[p:kept, -1], *flat, squares, rows.residual_dof + len(rows.y) - kept
    )
