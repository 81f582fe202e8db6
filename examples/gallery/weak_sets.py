"""An l2 ball and a weak-norm set reject different draws.

Both hold 95% of the same posterior. The ball bounds a draw's overall distance from the mean, and
the weak set mainly its lowest frequencies. At n = 500 these go together (left). By n = 10^8 they
hardly do (middle), so the mass that both hold falls towards the 0.95^2 of independent sets, but
slowly (right).
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz


def sizes(n, rng, batches):
    """Posterior draws' norms, as shares of each set's radius."""
    fit = bz.fit(bz.problems.standard.simulate(n, 0, count=int(min(4 * n**0.5, 1500)) + 200), "eb")
    sets = bz.credible_ball(fit), bz.weak_set(fit, delta=0.6)
    field = sets[0].field
    draws = (field.law.draws(1000, rng) for _ in range(batches))
    return np.hstack([[s.norms(f, field.index) / s.radius for s in sets] for f in draws])


def figure():
    fig, (*clouds, ax) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    rng, n = np.random.default_rng(0), [500, 2000, 1e4, 1e5, 1e6, 1e8]
    found = [sizes(size, rng, 20) for size in n]
    for cloud, name, (ball, weak) in zip(
        clouds, ("500", "$10^8$"), (found[0][:, :1000], found[-1][:, :1000])
    ):
        outside = (ball > 1).astype(int) + (weak > 1)
        for k, (label, colour) in enumerate(
            {"in both": "0.7", "in only one": "C1", "in neither": "C3"}.items()
        ):
            cloud.scatter(
                ball[outside == k],
                weak[outside == k],
                7,
                colour,
                label=f"{label}: {sum(outside == k)}",
            )
        cloud.axvline(1, color="black", lw=0.8)
        cloud.axhline(1, color="black", lw=0.8)
        cloud.set(
            title=f"1,000 draws at n = {name}",
            xlabel="l2 norm / radius",
            ylabel="weak norm / radius",
        )
        cloud.set_ylim(0.25, 1.75)
        cloud.legend(loc="upper left")
    # Each set's own 95% point among these draws, which takes out most of the simulation's noise.
    both = [(f <= np.quantile(f, 0.95, axis=1, keepdims=True)).all(axis=0).mean() for f in found]
    ax.semilogx(n, both, "o-")
    for level, label in (0.95, "if the sets were the same"), (0.95**2, "if they were independent"):
        ax.axhline(level, color="grey", ls="--")
        ax.text(n[0], level + 0.001, label, color="grey")
    ax.set(title="Posterior mass in both sets", xlabel="n", ylim=(0.898, 0.955))
    return fig
