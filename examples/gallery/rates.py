"""Fixed priors contract at their own rates; adaptive ones find the best.

The truth has smoothness 1, so no method can beat the error n^(-1/3). A prior that is too rough or
too smooth falls behind, at the slope that theory gives. Empirical and hierarchical Bayes are told
nothing of the smoothness, and keep pace with the prior that is right.
"""

import matplotlib.pyplot as plt

import bnpzoo as bz


def figure():
    fixed = {"too rough": 0.3, "right": 1.0, "too smooth": 3.0}
    methods = {
        f"alpha = {a:g}, {name}": {"prior": bz.priors.Sobolev(a, 1.0)} for name, a in fixed.items()
    }
    methods |= {"empirical Bayes": "eb", "hierarchical Bayes": "hb"}
    slopes = [-min(a, 1) / (2 * a + 1) for a in fixed.values()] + [-1 / 3] * 2
    n = [1e2, 1e3, 1e4, 1e5, 1e6]
    study = bz.coverage_study("standard", n, methods, replications=12, workers=1).squeeze()
    fig, ax = plt.subplots(figsize=(9, 4.2), layout="constrained")
    for name, slope, style in zip(methods, slopes, ["o-", "o-", "o-", "x--", "+:"]):
        own = study.sel(fit_method=name)
        label = f"{name}\nslope {own.error_rate:.2f}; theory {slope:.2f}"
        ax.loglog(n, own.error, style, ms=8 - 3 * ("o" in style), label=label)
    ax.set(xlabel="n", ylabel="l2 error of the posterior mean")
    fig.legend(loc="outside right center", labelspacing=1.2, fontsize="medium")
    return fig
