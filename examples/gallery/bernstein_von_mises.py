"""The strong Bernstein-von Mises theorem fails.

With finitely many parameters, the posterior's spread about its mean comes to match that mean's
error over repeated data. For a whole function it does not. Here prior and truth both have
smoothness 1, yet as n grows the two laws of the l2 distance draw apart, until they hardly overlap.
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz


def figure():
    fig, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    problem, prior = bz.problems.standard, bz.priors.Sobolev(alpha=1.0, scale=1.0)
    truth, rng = problem.coefficients(20_000), np.random.default_rng(0)
    for ax, power in zip(axes, (2, 5, 8)):
        n, errors = 10.0**power, []
        for _ in range(600):
            fit = bz.fit(problem.simulate(n, rng, 3000, prior))
            errors.append(
                np.hypot(np.linalg.norm(fit.mean() - truth[:3000]), np.linalg.norm(truth[3000:]))
            )
        ball = bz.credible_ball(fit)
        spread = ball.norms(ball.field.law.draws(2000, rng), ball.field.index)
        laws = {
            "posterior: a draw's distance from the mean": spread,
            "repeated data: the truth's distance from the mean": errors,
        }
        for label, values in laws.items():
            ax.hist(np.multiply(values, n ** (1 / 3)), 25, density=True, alpha=0.6, label=label)
        ax.set(title=f"n = $10^{power}$", xlabel="l2 distance, times $n^{1/3}$", ylabel="density")
    fig.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=2, fontsize="medium"
    )
    return fig
