"""What tests/saved holds: a fit of every model, prior and kind of noise, and part-finished studies."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from zoo import BLUR, CELLS, OBS, SEASONAL, W2, X2, Y2, ZOO, Y, curve_data

import bnpzoo as bz
from bnpzoo import bases, operators, priors

FEW = {"draws": 10, "chains": 2, "seed": 1}
SAMPLED = FEW | {"tune": 100, "progress": False}


def fanning(n):
    x, y = curve_data(n, even=False)
    return x, np.sin(6 * x) + (y - np.sin(2 * np.pi * x)) * np.exp(2 * x)


def drifting(n):
    x, noise = np.arange(n) + 0.0, np.random.default_rng(3).standard_normal(n)
    for k in range(1, n):
        noise[k] += 0.7 * noise[k - 1]
    return x, 3 * np.sin(x / 40) + np.cos(np.pi * x / 6) + 0.3 * noise


def scattered(n):
    points = np.random.default_rng(4).random((n, 2))
    return points, np.sin(3 * points).sum(axis=1) + np.random.default_rng(5).normal(0, 1, n)


def saved(make, method="eb", engine=None, **options):
    return lambda: bz.fit(make(), method, engine, **(SAMPLED if engine else FEW) | options)


def with_draws(make):
    def fit():
        made = make()
        assert made.idata is not None
        return made

    return fit


NOT_EXACT = ("Poisson", "Cox, Poisson", "binomial", "Student t", "Schrodinger")
FITS = {
    "zoo-" + "-".join(re.findall(r"\w+", name.lower())): saved(make)
    for name, make in ZOO.items()
    if not name.startswith(NOT_EXACT)
} | {
    "binomial-stan": saved(ZOO["binomial"], "hb", "stan"),
    "student-stan": saved(ZOO["Student t"], "hb", "stan"),
    "poisson-pymc": saved(ZOO["Poisson"], "hb", "pymc", log_likelihood=True),
    "terms-stan": saved(ZOO["Poisson, terms"], "hb", "stan"),
    "covariates-stan": saved(ZOO["covariates"], "hb", "stan"),
    "additive-draws": with_draws(saved(ZOO["two smooths"], "hb")),
    "states-stan": saved(ZOO["Matern 5/2"], "hb", "stan", parameterization="noncentered"),
    "ar1-stan": saved(ZOO["AR(1), tied"], "hb", "stan"),
    "season-stan": saved(ZOO["trend and season"], "hb", "stan"),
    "plane-stan": saved(ZOO["thin plate"], "hb", "stan"),
    "splines-stan": saved(ZOO["splines"], "hb", "stan"),
    "grouped-stan": saved(ZOO["grouped"], "hb", "stan"),
    "deblurring-stan": saved(ZOO["deblurring"], "hb", "stan"),
    "sequence-stan": saved(ZOO["convolution on a grid"], "hb", "stan"),
    "schrodinger-stan": saved(ZOO["Schrodinger"], "hb", "stan"),
    "schrodinger-square": saved(ZOO["Schrodinger, square, gaps"], "hb", "laplace"),
    "schrodinger-linearized": saved(ZOO["Schrodinger"], "eb", "linearized"),
    "sieve-draws": with_draws(saved(ZOO["sieve"])),
    "volterra-grid": saved(
        lambda: bz.InverseProblem.from_grid(
            (np.arange(16) + 0.5) / 16, Y2[:16], 0.5, operator=operators.Volterra()
        )
    ),
    "diagonal": saved(lambda: bz.InverseProblem(OBS, 100, operators.Diagonal(lambda i: 1 / i))),
    "inverse-sum": saved(
        lambda: bz.LinearInverse(Y, BLUR, CELLS, {"a": priors.Matern(), "b": SEASONAL["season"]})
    ),
    "rounded": lambda: bz.smooth(*curve_data(700, even=False), method="eb", **FEW),
    "rounded-fanning": lambda: bz.smooth(*fanning(700), method="eb", **FEW),
    "ar1-chosen": lambda: bz.smooth(*drifting(150), noise_model="ar1", method="eb", **FEW),
    "ar1-held": saved(lambda: bz.GPRegression(X2, Y2, noise_model="ar1", rho=0.4)),
    "ar1-features": saved(
        lambda: bz.GPRegression(X2, Y2, SEASONAL, weights=W2, noise_model="ar1", rho=0.5)
    ),
    "ar1-season": lambda: bz.smooth(*drifting(96), period=12, noise_model="ar1", method="eb"),
    "ar1-fanning": saved(
        lambda: (
            bz.smooth(
                drifting(300)[0], drifting(300)[1] * np.geomspace(1, 9, 300), noise_model="ar1"
            ).model
        )
    ),
    "plane-knots": saved(lambda: bz.GPRegression(*scattered(1010), priors.ThinPlate(3))),
    "arms": saved(lambda: bz.GroupedRegression(X2, Y2, None, ["a", "b"] * 12)),
    "grouped-matern": saved(
        lambda: bz.GroupedRegression(X2, Y2, list("abcd") * 6, prior=priors.Matern())
    ),
    "series-fourier": saved(lambda: bz.SeriesRegression(X2, Y2, bases.Fourier()), "lepski"),
    "series-wavelets": saved(
        lambda: bz.SeriesRegression(*curve_data(), bases.Wavelets("db2"), terms=8, cells=20), "gcv"
    ),
    "local-default": with_draws(lambda: bz.smooth(*fanning(300), **FEW)),
    "local-correlated": lambda: bz.smooth(
        *drifting(150), covariates=np.cos(np.arange(150) * np.pi / 6), **FEW
    ),
    "local-stan": saved(ZOO["local"], "hb", "stan"),
    "season-resized": lambda: bz.smooth(
        np.arange(60),
        np.exp(np.arange(60) / 30 + np.cos(np.arange(60)) / 3) + Y2[:20].repeat(3) / 99,
        period=2 * np.pi,
        **FEW,
    ),
    "local-second-order": lambda: bz.smooth(*drifting(150), noise_model="ar2_row", **FEW),
    "durations": lambda: bz.smooth(
        pd.to_timedelta(X2, "h"), np.r_[np.nan, Y2[1:]], time_unit="minute", method="eb", **FEW
    ),
    "old-dates": with_draws(
        lambda: bz.smooth(
            pd.date_range("1700", periods=24, freq="12YS", unit="ns"), Y2, method="eb", **FEW
        )
    ),
}

# The curves that a fixture's answers cover, besides the whole: `curve`'s arguments, and a derivative.
SEASONS = [({"component": "trend"}, 1), ({"component": "season"}, 0)]
GROUPS = [({"by": True}, 1), ({"group": 1}, 0), ({"group": "new", "by": False}, 0)]
VIEWS = {
    "zoo-trend-and-season": SEASONS,
    "season-stan": SEASONS,
    "season-resized": SEASONS,
    "ar1-features": SEASONS,
    "inverse-sum": [({"component": "a"}, 0), ({"component": "b"}, 0)],
    "zoo-grouped": GROUPS,
    "grouped-stan": GROUPS,
    "arms": [({"by": "b"}, 0)],
    "grouped-matern": [({"group": "c"}, 1)],
    "additive-draws": [({"component": "a"}, 1)],
    "covariates-stan": [({"component": "a"}, 0), ({"component": "z"}, 1)],
    "zoo-every-term": [({"component": "a", "by": True}, 0), ({"group": {"unit": 3}}, 0)],
    "zoo-cubic": [({}, 1)],
    "zoo-splines": [({}, 2)],
    "states-stan": [({}, 2)],
    "durations": [({}, 1)],
    "local-default": [({}, 1), ({}, 2)],
    "local-correlated": [({"component": "x"}, 1)],
    "zoo-local-among-others": [({"component": "a"}, 1)],
    "schrodinger-stan": [({"component": "u"}, 1)],
    "schrodinger-square": [({"component": "u"}, 0)],
}


def answers(fit, name):
    at = fit.model.axis.decode(fit.model.grid.take([3, 11], axis=0, mode="wrap"))
    views = [(fit.curve(**choice), deriv) for choice, deriv in VIEWS.get(name, [])]
    return {
        "hyper": fit.hyper,
        "moments": [fit.mean(at).tolist(), fit.sd(at).tolist()],
        "views": [[v.mean(at, d).tolist(), v.sd(at, d).tolist()] for v, d in views],
    }


def as_saved(entry):
    """Its data as they were then, since exp's last digit differs between processors."""
    if entry in ("grouped", "splines"):  # these have none
        return ZOO[entry]()
    name = "-".join(entry.split())
    return bz.load(Path(__file__).with_name("saved") / f"format1-zoo-{name}.nc").model


QUIET = {"workers": 1, "progress": False}
SHORT = {"chains": 1, "draws": 200, "tune": 100} | QUIET
STUDIES = {
    "coverage": lambda path: bz.coverage_study(
        ["sine", bz.problems.RegressionProblem("line", np.negative)],
        30,
        {"matern": {"method": "eb", "prior": priors.Matern(scale=bz.hyperpriors.Gamma(2, 1))}},
        replications=4,
        path=path,
        **QUIET,
    ),
    "calibration": lambda path: bz.calibration_study(
        bz.GPRegression(X2, Y2, priors.Matern(length=1.0), weights=W2, poly_degree=-1),
        engine="exact",
        replications=6,
        path=path,
        **QUIET,
    ),
} | {
    f"comparison-{name}": lambda path, entry=entry: bz.compare_samplers(
        as_saved(entry), ["stan:nuts", "stan:laplace"], ["marginal"], path=path, **SHORT
    )
    for name, entry in {
        "grouped": "grouped",
        "splines": "splines",
        "grid": "convolution on a grid",
        "inverse": "deblurring",
    }.items()
}
