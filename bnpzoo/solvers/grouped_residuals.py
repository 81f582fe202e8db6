"""What a grouped fit's residuals say about the noise, and about how the groups really vary."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import cho_solve

from .._common import Array, Theta
from ..terms.contrast import Query
from .base import nodes_of
from .grouped import Grouped, undo

ENOUGH = 8  # groups in an arm, for their scatter to be worth measuring


class Residuals(NamedTuple):
    value: Array  # of each row from its group's curve, times the root of its weight
    kept: Array  # the share of its noise that its group's curve leaves in it
    scores: Array  # each group's pull on its arm's coefficients
    factors: Array  # of each arm's ridge problem


_LAST: WeakKeyDictionary[Grouped, tuple[Theta, Residuals]] = WeakKeyDictionary()


def residuals(solver: Grouped, theta: Theta) -> Residuals:
    """At one set of hyperparameters. Every band of a fit asks about the same one."""
    if solver not in _LAST or _LAST[solver][0] is not theta:
        _LAST[solver] = theta, _residuals(solver, theta)
    return _LAST[solver][1]


def _residuals(solver: Grouped, theta: Theta) -> Residuals:
    L, sd = solver.arm_factors(theta)[0][0], np.sqrt(solver.group_ratio(solver.keys(theta)[0]))
    to_residual = np.array([np.append(-undo(arm, arm[-1, :-1]), 1) for arm in L])
    value, kept = np.empty((2, len(solver.rows.y)))
    scores = np.empty((len(solver.arm), L.shape[1] - 1))
    for groups, rows in solver.bundles:
        psi, table = solver.tables(rows)
        psi *= sd
        precision = psi.mT @ psi + np.eye(len(sd))
        np.einsum("gii->gi", precision)[:] *= 1 + 1e-14 * len(sd)  # covers rounding
        spread = psi @ np.linalg.inv(np.linalg.cholesky(precision)).mT
        left = table @ to_residual[solver.arm[groups], :, None]
        left -= spread @ (spread.mT @ left)
        value[rows], kept[rows] = left[..., 0], 1 - np.einsum("gik,gik->gi", spread, spread)
        scores[groups] = (left.mT @ table)[:, 0, :-1]
    return Residuals(value, kept.clip(0.05), scores, L)


def excess_variance(solver: Grouped, theta: Theta, query: Query) -> Array:
    """How far the groups' own scatter, as in a sandwich estimate, passes what the model expects.

    The model has groups vary equally at every x. Real ones often fan out.
    """
    loads, own = solver.loads(query)[0](solver.keys(theta)[0]), nodes_of(theta, 0)
    found, penalty = residuals(solver, theta), 1 / solver.prior_ratio(theta)[0]
    excess = np.zeros(len(query.at))
    for a, load in loads.shared.items():
        scores = found.scores[solver.arm == a]
        if len(scores) >= ENOUGH:
            gain = cho_solve((found.factors[a, :-1, :-1], True), load)
            expected = (load * gain).sum(axis=0) - penalty @ gain[solver.p :] ** 2
            seen = len(scores) * (scores @ gain).var(axis=0, ddof=1)
            excess += seen - own["sigma"] ** 2 * expected
    return excess.clip(0)
