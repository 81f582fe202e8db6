"""Truths that deceive empirical Bayes.

The deceptive truth has a ripple at its 50th term and nothing near it. While noise hides the
ripple, the data suggest a smooth curve, and the band is confidently wrong (left). So even a
95% ball enlarged by a quarter fails outright at some n, where a well-behaved truth's coverage is
never far off (middle). The gapped truth hides blocks of terms in the same way, and can be built to
do so at ever larger n (right). Shading shows the Monte Carlo error.
"""

import matplotlib.pyplot as plt
import numpy as np

import bnpzoo as bz


def figure():
    fig, (one, *panels) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    problem = bz.problems.deceptive
    fit = bz.fit(problem.simulate(1e5, seed=0), "eb")
    bz.credible_band(fit, at=np.linspace(0, 1, 500), kind="pointwise").plot(
        one, truth=problem.truth
    )
    one.set(title="The deceptive truth at n = $10^5$", ylim=(-5, 23), ylabel="f")
    ball = {"ball": {"set": "credible_ball", "blowup": 1.25}}
    cases = {
        ("deceptive", "derivative"): [20, 100, 1e3, 1e4, 3e4, 1e5, 3e5, 1e6, 1e7],
        ("gapped", "standard"): [30, 300, 3e3, 3e4, 2e5, 30**4, 3e6, 1e7, 1e8],
    }
    for ax, (names, n) in zip(panels, cases.items()):
        for name, label, colour in zip(names, (names[0], "well behaved"), ("C3", "C0")):
            study = bz.coverage_study(name, n, sets=ball, replications=40, workers=1).squeeze()
            ax.semilogx(n, study.coverage, "o-", color=colour, label=label)
            ax.fill_between(
                n, study.coverage_lower, study.coverage_upper, color=colour, alpha=0.12, lw=0
            )
        ax.axhline(0.95, color="grey", ls="--")
        ax.set(
            title=f"Coverage of the {names[0]} truth",
            xlabel="n",
            ylabel="coverage of the enlarged ball",
        )
        ax.legend(loc="lower left")
    return fig
