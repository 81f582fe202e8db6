"""What a grouped fit's residuals say about the noise, and about how the groups really vary."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from .._common import Array, Theta
from .base import Query, lanes_of
from .grouped import Grouped, undo

ENOUGH = 8  # groups in an arm, for their scatter to be worth measuring


class Residuals(NamedTuple):
    value: Array  # of each row from its group's curve, times the root of its weight
    kept: Array  # the share of its noise that its group's curve leaves in it
    scores: Array  # each group's pull on its arm's coefficients
    factors: Array  # of each arm's ridge problem


def residuals(structure: Grouped, theta: Theta) -> Residuals:
    """At one set of hyperparameters."""
    own, L = lanes_of(theta, 0), structure.arm_factors(theta)[0][0]
    sd = own["group_scale"] / own["sigma"] * np.sqrt(structure.shares(own["group_length"]))
    contrast = np.array([np.append(-undo(arm, arm[-1, :-1]), 1) for arm in L])
    value, kept = np.empty((2, len(structure.y)))
    scores = np.empty((len(structure.arm), L.shape[1] - 1))
    for groups, rows in structure.bundles:
        psi, table = structure.tables(rows)
        psi *= sd
        precision = psi.mT @ psi + np.eye(len(sd))
        np.einsum("gii->gi", precision)[:] *= 1 + 1e-14 * len(sd)  # covers rounding
        spread = psi @ np.linalg.inv(np.linalg.cholesky(precision)).mT
        left = table @ contrast[structure.arm[groups], :, None]
        left -= spread @ (spread.mT @ left)
        value[rows], kept[rows] = left[..., 0], 1 - np.einsum("gik,gik->gi", spread, spread)
        scores[groups] = (left.mT @ table)[:, 0, :-1]
    return Residuals(value, kept.clip(0.05), scores, L)


def excess_variance(structure: Grouped, theta: Theta, found: Residuals, query: Query) -> Array:
    """How far the groups' own scatter, as in a sandwich estimate, passes what the model expects.

    The model has groups vary equally at every x. Real ones often fan out.
    """
    (pieces, keys), own = structure.pieces(theta, query), lanes_of(theta, 0)
    penalty = 1 / structure.prior_ratio(theta)[0]
    excess = np.zeros(len(query.at))
    for a, load in pieces(keys[0])[1].items():
        scores = found.scores[structure.arm == a]
        if len(scores) >= ENOUGH:
            gain = cho_solve((found.factors[a, :-1, :-1], True), load)
            expected = (load * gain).sum(axis=0) - penalty @ gain[structure.p :] ** 2
            seen = len(scores) * (scores @ gain).var(axis=0, ddof=1)
            excess += seen - own["sigma"] ** 2 * expected
    return excess.clip(0)
