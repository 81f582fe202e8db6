"""Small instances of every zoo entry, and the data that tests share."""

import numpy as np

import bnpzoo as bz
from bnpzoo import bases, hyperpriors, operators, priors
from bnpzoo.terms import GroupCurves, GroupLevels, Linear, Season, Smooth


def sequence_data(precision, count=200, seed=0, kappa=1.0):
    i = np.arange(1, count + 1)
    noise = np.random.default_rng(seed).standard_normal(count) / np.sqrt(precision)
    return kappa * i**-1.5 * np.sin(i) + noise


def curve_data(n=100, seed=0, even=True, noise=0.2):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, n) if even else rng.random(n)
    return x, np.sin(2 * np.pi * x) + noise * rng.standard_normal(n)


def few_points(n=9):
    """Unsorted, uneven, with a tie, and in units of their own."""
    rng = np.random.default_rng(1)
    x = rng.permutation(2 + 3 * (np.arange(n) + rng.uniform(-0.3, 0.3, n)) / n)
    x[-1] = x[0]
    return x, 5 + 2 * np.sin(2 * x) + rng.standard_normal(n), rng.uniform(0.5, 2, n)


def slope(x):
    return 1 + x[:, 0]


X, Y, W = few_points()
OBS = sequence_data(100, 8)
EVEN = np.linspace(0, 1, 10)
CELLS = np.linspace(2, 5, 14)
BLUR = operators.blur_matrix(X, CELLS, lambda lag: np.exp(-8 * lag**2))
PLANE = np.random.default_rng(2).random((12, 2))
COUNTS = np.array([3, 0, 7, 2, 9, 1, 4, 12, 2])
X2, Y2, W2 = few_points(24)
SEASONAL = {"trend": priors.IntegratedBM(), "season": priors.Periodic(1.3, length=1.0)}


def table(n=36):
    """Columns of every kind. `a` has ties, and `site` is crossed with `unit`."""
    rng, row = np.random.default_rng(3), np.arange(n)
    a, b, c, z = rng.uniform(2, 5, n).round(1), *rng.random((2, n)), rng.normal(10, 2, n)
    labels = {"kind": np.array(list("pqr"))[row % 3], "unit": row % 4, "site": row // 2 % 5}
    y = np.sin(2 * a) + b**2 + 0.3 * z + (row % 4) / 3 + rng.normal(0, 0.4, n)
    own = {"arm": row % 4 > 1, "count": rng.poisson(y.clip(1)), "w": rng.uniform(0.5, 2, n)}
    return {"a": a, "b": b, "c": c, "z": z, "y": y} | labels | own


def regression(*terms, y="y", **options):
    return lambda: bz.Regression(y, terms, table(), **options)


WITH_TERMS = {
    "Linear": regression(Linear("z"), Linear("kind")),
    "Season": regression(Season("a", 1.3, length=1.0), Linear("z")),
    "GroupLevels": regression(GroupLevels("unit")),
    "GroupCurves": regression(Linear("a"), GroupCurves("a", "unit")),
    "covariates": regression(Smooth("a"), Linear("z"), Linear("kind"), weights="w"),
    "covariates, AR(1)": regression(Smooth("a", priors.Matern()), Linear("z"), noise_model="ar1"),
    "arms, drifting season, AR(2)": regression(
        Smooth("a", priors.Matern(), by="arm"),
        Season("a", 1.3, length=1.5, drift=True),
        Linear("z"),
        noise_model="ar2_row",
        weights="w",
    ),
    "two smooths": regression(Smooth("a"), Smooth("b")),
    "surface": regression(Smooth(("b", "c"))),
    "thin plate, covariate": regression(Smooth(("b", "c"), priors.ThinPlate()), Linear("z")),
    "every term": regression(
        Smooth("a", by="arm"),
        Smooth("b", priors.Matern(2.5, length=0.5)),
        Linear("z"),
        Linear("kind"),
        Season("c", 0.4, length=1.5),
        GroupLevels("site"),
        GroupLevels("unit"),
        GroupCurves("a", "unit"),
    ),
    "Poisson, terms": regression(
        Smooth("a"), Linear("z"), GroupLevels("unit"), y="count", family="poisson"
    ),
}
SKEWED = np.geomspace(0.1, 30, 14)
STEP = np.log(SKEWED) + 6 * (SKEWED > 2) + 0.1 * Y2[:14]
ZOO = WITH_TERMS | {
    "white noise": lambda: bz.WhiteNoise(OBS, 100),
    "white noise, own hyperpriors": lambda: bz.WhiteNoise(
        OBS, 100, priors.Sobolev(hyperpriors.InverseGamma(3, 2), hyperpriors.HalfNormal(2))
    ),
    "Volterra, analytic": lambda: bz.InverseProblem(
        OBS, 100, operators.Volterra(), priors.Analytic()
    ),
    "heat, exponential": lambda: bz.InverseProblem(
        OBS, 1e4, operators.Heat(0.01), priors.SquaredExponentialType()
    ),
    "convolution on a grid": lambda: bz.InverseProblem.from_grid(
        EVEN,
        Y2[:10],
        operator=operators.PeriodicConvolution(lambda lag: np.exp(-9 * np.abs(lag - 0.1))),
    ),
    "wavelets on a grid": lambda: bz.WhiteNoise.from_grid(
        EVEN[:8], Y[:8], 0.5, basis=bases.Wavelets("db2")
    ),
    "sieve": lambda: bz.WhiteNoise.from_grid(
        EVEN, Y2[:10], prior=priors.Sieve(), basis=bases.Fourier()
    ),
    "heavy tails": lambda: bz.WhiteNoise(OBS, 100, priors.HeavyTailed(scale=None)),
    "deblurring": lambda: bz.LinearInverse(Y, BLUR, CELLS, weights=W),
    "deblurring, Matern": lambda: bz.LinearInverse(Y, BLUR, CELLS, priors.Matern(2.5), sigma=1.0),
    "adaptive": lambda: bz.GPRegression(X, Y, priors.Adaptive()),
    "adaptive, floored": lambda: bz.GPRegression(
        X2, Y2, priors.Adaptive(floor=1), noise_model="heteroscedastic"
    ),
    "local": lambda: bz.GPRegression(SKEWED, STEP, priors.Local()),
    "local, among others": lambda: bz.GPRegression(
        SKEWED, STEP, {"a": priors.Local(), "b": priors.Periodic(1.7)}
    ),
    "Matern 1/2": lambda: bz.GPRegression(X, Y, priors.Matern(0.5), poly_degree=-1),
    "Matern 3/2": lambda: bz.GPRegression(X, Y, priors.Matern(1.5)),
    "Matern 5/2": lambda: bz.GPRegression(X, Y, priors.Matern(2.5), poly_degree=1),
    "AR(1), even": lambda: bz.GPRegression(EVEN, Y2[:10], noise_model="ar1"),
    "AR(1), tied": lambda: bz.GPRegression(
        X, Y, priors.Matern(length=1.0), weights=W, noise_model="ar1"
    ),
    "squared exponential": lambda: bz.GPRegression(X, Y, priors.SquaredExponential()),
    "trend and season": lambda: bz.GPRegression(X2, Y2, SEASONAL),
    "periodic": lambda: bz.GPRegression(X2, Y2, priors.Periodic(1.7), poly_degree=-1),
    "Seasonal": lambda: bz.GPRegression(X, Y, priors.Seasonal(1.7, length=1.0)),
    "Cox": lambda: bz.GPRegression(X2, Y2, priors.Differential([4, 0.6, 1]), poly_degree=-1),
    "Cox and Brownian, batches": lambda: bz.GPRegression(
        X,
        Y,
        {"a": priors.Differential([0, 2, 1]), "b": priors.BrownianMotion()},
        noise_model="batch",
    ),
    "Cox, Poisson": lambda: bz.GPRegression(
        X, COUNTS, priors.Differential([3, 0, 1]), family="poisson"
    ),
    "thin plate": lambda: bz.GPRegression(PLANE, Y2[:12], priors.ThinPlate()),
    "Poisson": lambda: bz.GPRegression(X, COUNTS, priors.Adaptive(), family="poisson", exposure=W),
    "binomial": lambda: bz.GPRegression(X, COUNTS, family="binomial", trials=12),
    "Student t": lambda: bz.GPRegression(X, Y, priors.Matern(), family="student_t", weights=W),
    "splines": lambda: bz.SeriesRegression(X2, Y2),
    "own features": lambda: bz.SeriesRegression(
        X, Y, bases.Features(lambda x: np.tanh(x[:, None] - [2, 3, 4]))
    ),
    "grouped": lambda: bz.GroupedRegression(
        X2, Y2, np.arange(24) % 5, np.arange(24) % 5 > 1, weights=W2
    ),
    "Schrodinger": lambda: bz.Schrodinger(
        bz.Schrodinger.simulate(np.exp, 15, 0.01, (1, 2), seed=0), boundary=(1, 2)
    ),
    "Schrodinger, square, gaps": lambda: bz.Schrodinger(
        np.where(np.eye(7, k=1), np.nan, bz.Schrodinger.simulate(5, (7, 7), 0.01, slope, seed=0)),
        boundary=slope,
        prior=priors.GaussianWavelet(),
    ),
    "Brownian": lambda: bz.GPRegression(X, Y, priors.BrownianMotion(), weights=W),
    "pinned Brownian": lambda: bz.GPRegression(X, Y, priors.BrownianMotion(), poly_degree=-1),
    "cubic": lambda: bz.GPRegression(X, Y, priors.IntegratedBM(1)),
    "cubic, known noise, cubic trend": lambda: bz.GPRegression(X, Y, sigma=W, poly_degree=3),
    "quintic": lambda: bz.GPRegression(X, Y, priors.IntegratedBM(2)),
}
