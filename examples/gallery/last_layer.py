"""Bands on a small network's last layer.

A network is trained on half of the data, which gives a curve but no measure of its error (left).
Its last hidden layer then serves as a basis, with a Gaussian prior on the weights, for the other
half. That posterior is a closed form, and its simultaneous 95% band holds the truth here (right).
The band knows nothing of what the learned features leave out.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import bnpzoo as bz


def figure():
    fig, (first, second) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained", sharey=True)
    problem = bz.problems.wahba2
    x, y = problem.data(600, seed=0)
    network = MLPRegressor(
        hidden_layer_sizes=(16, 16),
        activation="tanh",
        solver="lbfgs",
        alpha=0.05,
        max_iter=400,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(6 * x[:300, None] - 3, y[:300])

    def last_layer(x):
        values = 6 * x[:, None] - 3
        for weights, bias in zip(network.coefs_[:-1], network.intercepts_):
            values = np.tanh(values @ weights + bias)
        return values

    grid = np.linspace(0, 1, 200)
    first.scatter(x[:300], y[:300], 7, "grey", alpha=0.5, lw=0, label="data")
    first.plot(grid, network.predict(6 * grid[:, None] - 3), color="black", label="network")
    first.plot(grid, problem.truth(grid), "C3--", label="truth")
    first.set(title="First half: train the network", xlabel="x", ylabel="y")
    first.legend()
    fit = bz.fit(bz.SeriesRegression(x[300:], y[300:], bz.bases.Features(last_layer)))
    band = bz.credible_band(fit)
    band.plot(second, truth=problem.truth, data=(x[300:], y[300:]))
    verdict = "holds" if band.contains(problem.truth) else "misses"
    second.set(title=f"Second half: a band on its 16 features {verdict} the truth", ylabel="")
    return fig
