"""What the latest residuals say about the noise to come, where the fit saw only blocks of rows."""

from typing import Any

import numpy as np
from scipy import linalg, signal

from .._common import Array
from ..data.pooling import Pooled, pool

ROWS, ORDER, STEPS = 20_000, 8, 20_000


def from_residuals(fit: Any, x: Array) -> tuple[Array, Array]:
    """At each x, the noise's mean, and the share of its variance that is left, by an autoregression."""
    model, where = fit.model, fit.model.predictor.rows
    last = np.argsort(model.points)[-ROWS:]
    fitted = fit.solver.mean_at(fit.typical, where._replace(at=where.at[last]))
    root = np.sqrt(model.problem.amounts[last])
    rows = pool(
        Pooled(
            model.points[last], (model.y[last] - fitted) * root, 0 * root + 1, root[:, None][:, :0]
        )
    )
    r = rows.y
    covariances = np.array([r[k:] @ r[: len(r) - k] for k in range(ORDER + 1)])
    weights = np.r_[1, -linalg.solve_toeplitz(covariances[:-1], covariances[1:])]
    mean = signal.lfilter([1], weights, np.zeros(STEPS), zi=signal.lfiltic([1], weights, r[::-1]))[
        0
    ]
    left = np.cumsum(signal.lfilter([1], weights, np.eye(1, STEPS)[0]) ** 2)
    ahead, steps = (x - rows.x[-1]) / np.median(np.diff(rows.x)), np.arange(1, STEPS + 1)
    known = 1 - left * (weights @ covariances) / covariances[0]
    known *= np.mean(r**2) / np.mean(((model.y[last] - fitted) * root) ** 2)  # ties have their own
    return (
        np.interp(ahead, steps, mean / root[-1]) * (ahead > 0),
        1 - np.interp(ahead, steps, known.clip(0, 1)) * (ahead > 0),
    )
