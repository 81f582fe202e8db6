"""The model of grouped.stan, in PyMC. It needs nothing from bnpzoo."""

import numpy as np
import pymc as pm


def build(basis, grid_basis, group, y, level, spread, G, J, **_):
    decay = np.arange(1, basis.shape[1] + 1) ** -2.0
    with pm.Model() as model:
        scale = pm.LogNormal("scale", np.log(5 * spread), 1)
        group_scale = pm.HalfNormal("group_scale", spread)
        sigma = pm.HalfNormal("sigma", spread)
        b = pm.Normal("b", 0, scale * decay)
        z = pm.Normal("z", shape=(G, J))  # non-centred, as each group has little data
        d = z * group_scale * decay[:J]
        mu = level + basis @ b + (basis[:, :J] * d[group - 1]).sum(axis=1)
        pm.Normal("y", mu, sigma, observed=y)  # the likelihood: change this line
        pm.Deterministic("f", level + grid_basis @ b)
    return model
