"""Sums of terms, against dense algebra and least squares."""

import dense
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special
from zoo import ZOO, table

import bnpzoo as bz
from bnpzoo import priors
from bnpzoo.bases.cubic import CubicSplines
from bnpzoo.terms import GroupCurves, GroupLevels, Linear, Season, Smooth

FRAME = pd.DataFrame(table(90))
A, B, C, Z, Y, W = (FRAME[name].to_numpy() for name in ("a", "b", "c", "z", "y", "w"))
DUMMIES = pd.get_dummies(FRAME["kind"], drop_first=True).to_numpy(float)
ONE = np.ones(len(Y))


def matern(length):
    def kernel(s, t):
        r = np.sqrt(3) * np.abs(s[:, None] - t) / length
        return (1 + r) * np.exp(-r)

    return kernel


def same(labels):
    return (labels.to_numpy()[:, None] == labels.to_numpy()).astype(float)


class Dense:
    """Kriging with the flat columns X, for functionals given by their covariance with the rows."""

    def __init__(self, cov, X):
        self.cov, self.X = cov, np.column_stack(X)

    def moments(self, cross, flat, prior):
        mean, cov, _ = dense.condition(self.cov, self.X, Y, cross, flat, prior)
        return np.array([mean, np.sqrt(np.diag(cov))])

    def coefficients(self, columns):
        count = len(columns)
        return self.moments(
            np.zeros((len(Y), count)), np.eye(self.X.shape[1])[columns], np.zeros((count, count))
        )

    def centred(self, kernel, x, at, column=None):
        """f(at) less the mean of f(x), where f has this kernel and perhaps a flat slope."""
        points = np.r_[at, x]
        less = np.hstack([np.eye(len(at)), np.full((len(at), len(x)), -1 / len(x))])
        flat = np.zeros((len(at), self.X.shape[1]))
        if column is not None:
            flat[:, column] = at - x.mean()
        return self.moments(
            kernel(x, points) @ less.T, flat, less @ kernel(points, points) @ less.T
        )


def assert_agree(found, wanted, sds):
    assert np.abs((np.asarray(found) - wanted) / wanted[1]).max() < sds


def moments(view, at):
    return view.mean(at), view.sd(at)


def cubic(scale, origin):
    return lambda s, t: scale**2 * dense.integrated_bm(1, origin)(s, t)


@pytest.mark.parametrize("rho", [None, 0.4])
@pytest.mark.parametrize("columns", [["z"], ["z", "kind", "b"]])
def test_one_smooth_with_covariates_is_exact_at_tied_x(columns, rho):
    noise = {"noise_model": "ar1", "rho": rho} if rho else {"weights": "w"}
    terms = [Smooth("a", priors.IntegratedBM(scale=2.0)), *map(Linear, columns)]
    model = bz.Regression("y", terms, FRAME, sigma=0.4, **noise)
    fit, at, kernel = bz.fit(model, "eb"), np.array([2.03, 3.3, 3.3, 5.5]), cubic(2.0, 2.0)
    cov = np.diag(0.16 / W)
    if rho:
        cov = 0.16 * rho ** (np.abs(A[:, None] - A) / 0.1) + fit.hyper["nugget"] ** 2 * np.eye(
            len(A)
        )
    covariates = np.column_stack([Z] if len(columns) == 1 else [Z, DUMMIES, B])
    exact = Dense(kernel(A, A) + cov, [ONE, A, covariates])
    assert model.plan.solver == "state-space" and len(set(A)) < 35
    found = fit.coefficients().iloc[1:]
    assert_agree(found[["mean", "sd"]].T, exact.coefficients(2 + np.arange(len(found))), 1e-7)
    assert_agree(moments(fit.curve(component="a"), at), exact.centred(kernel, A, at, 1), 1e-7)
    means = np.column_stack([np.ones(4), at, np.tile(covariates.mean(axis=0), (4, 1))])
    assert_agree(moments(fit, at), exact.moments(kernel(A, at), means, kernel(at, at)), 1e-7)
    assert_agree(moments(fit, None), exact.moments(kernel(A, A), exact.X, kernel(A, A)), 1e-7)
    np.testing.assert_allclose(fit.mean(FRAME[::-1]), fit.mean()[::-1])
    overall = np.r_[1, A.mean(), 0 * covariates[0]][None]
    level = exact.moments(
        kernel(A, A).mean(1, keepdims=True), overall, kernel(A, A).mean(keepdims=True)
    )
    assert_agree(fit.coefficients().iloc[:1, :2].T, level, 1e-7)
    drawn = fit.curve(component="a").field(at, 0, False).law.draws(4000, np.random.default_rng(0))
    np.testing.assert_allclose(
        drawn.std(axis=0), fit.curve(component="a").sd(at), rtol=4 / 8000**0.5
    )


def test_a_sum_of_every_kind_of_term_matches_dense_algebra():
    terms = [
        Smooth("a", priors.IntegratedBM(scale=2.0)),
        Smooth("b", priors.Matern(1.5, 0.4, 0.7)),
        Season("c", 0.4, length=1.0, scale=0.3),
        Linear("z"),
        Linear("kind"),
        GroupLevels("site", scale=0.3),
        GroupLevels("unit", scale=0.5),
        GroupCurves("a", "unit", length=1.0, scale=0.2),
    ]
    fit = bz.fit(bz.Regression("y", terms, FRAME, sigma=0.4, weights="w"))
    omega = np.pi * np.arange(12) / 1.2 / np.ptp(A)
    share = (3 + omega**2) ** -2 * np.r_[1, np.full(11, 2)]
    waves = np.cos(np.outer(A - A.min() + 0.1 * np.ptp(A), omega))
    periodic = np.exp(-2 * np.sin(np.pi * (C[:, None] - C) / 0.4) ** 2) - special.ive(0, 1)
    parts = {
        "a": cubic(2.0, 2.0)(A, A),
        "b": 0.49 * matern(0.4)(B, B),
        "c": 0.09 * periodic,
        "site": 0.09 * same(FRAME["site"]),
        "unit": 0.25 * same(FRAME["unit"]),
        "unit_curves": 0.04 * (waves * share / share.sum() @ waves.T) * same(FRAME["unit"]),
    }
    signal = sum(parts.values())
    exact = Dense(signal + np.diag(0.16 / W), [ONE, A, Z, DUMMIES])
    error = 0.01  # in posterior sds at the worst point; the plan states a root mean square
    assert fit.model.plan.solver == "grouped" and fit.model.plan.basis_error < error
    assert_agree(fit.coefficients().iloc[1:, :2].T, exact.coefficients([2, 3, 4]), error)
    assert_agree(moments(fit, None), exact.moments(signal, exact.X, signal), error)
    assert_agree(
        moments(fit.curve(component="a"), None), exact.centred(cubic(2.0, 2.0), A, A, 1), error
    )
    wanted = exact.centred(lambda s, t: 0.49 * matern(0.4)(s, t), B, B)
    assert_agree(moments(fit.curve(component="b"), None), wanted, error)
    for name in "c", "site", "unit":
        wanted = exact.moments(parts[name], 0 * exact.X, parts[name])
        assert_agree(moments(fit.curve(component=name), None), wanted, error)
    own, wanted = (
        FRAME["unit"] == 2,
        exact.moments(parts["unit_curves"], 0 * exact.X, parts["unit_curves"]),
    )
    assert_agree(
        moments(fit.curve(component="unit_curves", group=2), A[own]), wanted[:, own], error
    )


def test_two_cubic_smooths_match_dense_algebra_within_the_data_and_beyond():
    skewed = np.exp(4 * B)
    terms = [Smooth(x, priors.IntegratedBM(scale=s)) for x, s in ((A, 2.0), (skewed, 0.05))]
    fit = bz.fit(bz.Regression(Y, terms, sigma=0.4))
    first, second = cubic(2.0, -1.0), cubic(0.05, 0.0)
    exact = Dense(first(A, A) + second(skewed, skewed) + 0.16 * np.eye(len(Y)), [ONE, A, skewed])
    at = np.linspace(0, 7, 15)
    assert_agree(moments(fit.curve(component="x"), at), exact.centred(first, A, at, 1), 0.02)
    assert_agree(
        moments(fit.curve(component="x2"), None), exact.centred(second, skewed, skewed, 2), 0.02
    )
    step = (
        fit.curve(component="x").mean(at + 1e-6) - fit.curve(component="x").mean(at - 1e-6)
    ) / 2e-6
    np.testing.assert_allclose(fit.curve(component="x").mean(at, 1), step, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_spline_features_have_the_penalties_that_they_claim(seed):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.lognormal(0, seed / 2 + 0.1, 40))
    block = CubicSplines.of((t - t[0]) / np.ptp(t), 5 + 4 * seed)
    inner = np.unique(block.knots)
    nodes, weights = np.polynomial.legendre.leggauss(3)
    at = (inner[:-1, None] + np.outer(np.diff(inner), 1 + nodes) / 2).ravel()
    from scipy.interpolate import BSpline

    spline = BSpline(block.knots, block.transform[:, 2:], 3)
    np.testing.assert_allclose(block.features(at, 0)[:, :-2], spline(at), atol=1e-9)
    bend = spline(at, 2) * np.sqrt(np.outer(np.diff(inner), weights / 2).ravel())[:, None]
    bend /= np.sqrt(block.penalty[2:])
    np.testing.assert_allclose(bend.T @ bend, np.eye(bend.shape[1]), atol=1e-6)


def test_crossed_and_nested_groups_are_chosen_by_name():
    fit = bz.fit(
        bz.Regression("y", [Linear("a"), GroupLevels("site"), GroupLevels("unit")], FRAME), "eb"
    )
    row = FRAME.iloc[7]
    view = fit.curve(group={"site": row["site"], "unit": row["unit"]})
    assert view.mean([row["a"]]) == pytest.approx(fit.mean()[7])
    with pytest.raises(ValueError, match="could be one of 'site' or 'unit'"):
        fit.curve(group=3)
    terms = [Linear("a"), GroupLevels("kind"), GroupLevels("unit", within="kind")]
    nested = bz.fit(bz.Regression("y", terms, FRAME), "eb")
    view = nested.curve(group=(row["kind"], row["unit"]))
    assert view.mean([row["a"]]) == pytest.approx(nested.mean(FRAME)[7])
    assert len(nested.curve(component="unit").field(None, 0, False).mean) == 12


def test_linear_terms_alone_are_least_squares():
    fit = bz.fit(bz.Regression("y", [Linear("z"), Linear("kind")], FRAME), "eb")
    X = np.column_stack([ONE, Z, DUMMIES])
    beta, squares, *_ = np.linalg.lstsq(X, Y)
    sd = np.sqrt(squares / (len(Y) - 4) * np.diag(np.linalg.inv(X.T @ X)))
    found = fit.coefficients(0.9)
    assert list(found.index) == ["intercept", "z", "kind[q]", "kind[r]"]
    half = special.ndtri(0.95) * sd
    np.testing.assert_allclose(found.T, [beta, sd, beta - half, beta + half], rtol=1e-6)


def test_arms_with_a_covariate_match_dense_algebra():
    terms = [Smooth("a", priors.IntegratedBM(scale=2.0), by="arm"), Linear("arm"), Linear("z")]
    fit, arm, at = (
        bz.fit(bz.Regression("y", terms, FRAME, sigma=0.4)),
        FRAME["arm"],
        np.array([2.5, 4]),
    )
    kernel, sign = cubic(2.0, 2.0), np.where(arm, 1.0, -1.0)
    X = [arm, ~arm, A * arm, A * ~arm, Z]
    exact = Dense(kernel(A, A) * same(arm) + 0.16 * np.eye(len(Y)), np.array(X, float))
    flat = np.column_stack([[1, 1], [-1, -1], at, -at, [0, 0]])
    wanted = exact.moments(kernel(A, at) * sign[:, None], flat, 2 * kernel(at, at))
    assert_agree(moments(fit.curve(by=True) - fit.curve(by=False), at), wanted, 0.02)
    overall = np.array([[1, -1, A.mean(), -A.mean(), 0]])
    cross = kernel(A, A).mean(1, keepdims=True) * sign[:, None]
    wanted = exact.moments(cross, overall, 2 * kernel(A, A).mean(keepdims=True))
    assert_agree(fit.coefficients().loc[["arm[True]"], ["mean", "sd"]].T, wanted, 0.02)


@pytest.mark.parametrize("name", ["two smooths", "surface"])
def test_the_stratified_rule_matches_a_fine_grid(name):
    fit = bz.fit(ZOO[name]())
    logs, weight = np.log([fit.nodes.values(h) for h in fit.hypers]), fit.nodes.weights.weight
    mean = logs @ weight
    sd = np.sqrt((logs - mean[:, None]) ** 2 @ weight)
    axes = mean[:, None] + np.outer(sd, np.linspace(-5, 5, 21))
    grid = np.reshape(np.meshgrid(*axes, indexing="ij"), (3, -1))
    theta = {h.name: np.exp(row) for h, row in zip(fit.hypers, grid)}
    height = -np.sum(fit.solver.evidence(theta), axis=0) / 2 + grid.sum(axis=0)
    chance = special.softmax(height + sum(h.prior.logpdf(theta[h.name]) for h in fit.hypers))
    error, used = fit.diagnostics["error"], chance > 1e-5
    assert error < 0.06 and (np.abs(grid @ chance - mean) < 3 * error * sd).all()
    at = fit.model.grid[::23]
    laws = fit.solver.curve({k: v[used] for k, v in theta.items()}, fit.model.query(at, 0))
    center = np.average(laws.mean, 0, chance[used])
    spread = np.sqrt(np.average(laws.var + (laws.mean - center) ** 2, 0, chance[used]))
    assert_agree(moments(fit, at), np.array([center, spread]), error)


def test_a_surface_does_not_depend_on_its_columns_units_or_order():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((400, 2)), columns=["a", "b"])
    truth = np.sin(6 * frame["a"]) * frame["b"]
    y = truth + rng.normal(0, 0.2, 400)
    fit, wide = bz.smooth(frame, y), bz.smooth(frame * [1, 1000], y)
    np.testing.assert_allclose(wide.mean(), fit.mean(), atol=1e-6)
    assert np.std(fit.mean() - truth) < 0.06 and fit.hyper["scale1"] > 3 * fit.hyper["scale2"]
    for own in fit, bz.smooth(frame, y, prior=priors.ThinPlate(), method="eb"):
        np.testing.assert_allclose(own.mean(frame[["b", "a"]]), own.mean(), atol=1e-9)
        np.testing.assert_allclose(
            own.mean(pl.from_dict(frame[["b", "a"]].to_dict("list"))), own.mean(), atol=1e-9
        )
    with pytest.raises(ValueError, match="no column 'b'"):
        fit.mean(frame.rename(columns={"b": "c"}))


def test_any_table_gives_the_same_fit_and_missing_values_drop_their_rows():
    gaps = FRAME.astype({"kind": object})
    gaps.loc[1, "a"], gaps.loc[2, "z"], gaps.loc[3, "kind"], gaps.loc[4, "y"] = [None] * 4
    wanted = bz.smooth("a", "y", data=gaps.dropna(), covariates=["z", "kind"]).coefficients()
    plain = {name: [None if pd.isna(v) else v for v in values] for name, values in gaps.items()}
    for data in gaps, plain, pl.DataFrame(plain):
        fit = bz.smooth("a", "y", data=data, covariates=["z", "kind"])
        pd.testing.assert_frame_equal(fit.coefficients(), wanted)
        assert "4 rows dropped" in fit.summary() and "kind[q]" in fit.summary()
    given = bz.smooth(gaps["a"], gaps["y"], covariates=gaps[["z", "kind"]])
    pd.testing.assert_frame_equal(given.coefficients(), wanted)


def test_categories_set_the_first_level():
    kinds = FRAME["kind"].astype(pd.CategoricalDtype(["r", "unused", "p", "q"]))
    found = bz.fit(bz.Regression(Y, [Linear(kinds)])).coefficients()["mean"]
    means = FRAME.groupby("kind")["y"].mean()
    assert list(found.index) == ["intercept", "kind[p]", "kind[q]"]
    np.testing.assert_allclose(found, [means["r"], *(means[["p", "q"]] - means["r"])])


def test_rounding_x_keeps_what_the_rows_say_about_covariates():
    rng = np.random.default_rng(0)
    x, z = rng.random(5000), rng.standard_normal(5000)
    y = np.sin(6 * x) + 0.5 * (z + x) + rng.normal(0, 0.3, 5000)
    fit, whole = (
        bz.smooth(x, y, covariates=z + x),
        bz.fit(bz.Regression(y, [Smooth(x, priors.Adaptive()), Linear(z + x)])),
    )
    assert "rounded" in fit.summary()
    # Each of some 70 cells gives up a row's worth to its own slope, which moves a mean by 0.12 sd.
    assert_agree(
        fit.coefficients().iloc[:, :2].T, whole.coefficients().iloc[:, :2].T.to_numpy(), 0.35
    )


def test_smooth_finds_correlated_and_varying_noise_behind_a_covariate():
    rng = np.random.default_rng(0)
    x, (z, e) = np.linspace(0, 1, 500), rng.standard_normal((2, 500))
    varying = bz.smooth(x, np.sin(6 * x) + 3 * z + e * 0.1 * 5**x, covariates=z)
    for k in range(1, 500):
        e[k] = 0.6 * e[k - 1] + 0.8 * e[k]
    correlated = bz.smooth(x, np.sin(6 * x) + 3 * z + 0.3 * e, covariates=z)
    assert varying.model.noise_model == "heteroscedastic"
    assert abs(correlated.hyper["rho"] - 0.6) < 4 * np.sqrt(0.64 / 500)


EXTRA = FRAME.assign(
    one=1, same="s", twice=2 * Z - A, q=FRAME["kind"] == "q", id=range(90), two=A > 3
)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([Smooth("a"), Linear("one")], "'one' is constant"),
        ([Smooth("a"), Linear("same")], "'same' is constant"),
        ([Smooth("a"), Smooth("one")], "all one are equal"),
        ([Smooth("a"), Linear("a")], "'a_linear' is collinear with 'a'"),
        ([Smooth("a"), Linear("z"), Linear("twice")], "'twice' is collinear with 'a' and 'z'"),
        ([Linear("kind"), Linear("q")], "'q' is collinear with 'kind'"),
        ([Smooth("a", by="kind"), Linear("q")], "'q' is constant within the arms of 'kind'"),
        ([Smooth("a"), Smooth("z"), Smooth("twice")], "'twice' is collinear with 'a' and 'z'"),
        ([Smooth("two", priors.Adaptive())], "only 2 distinct values"),
        ([Linear("unit"), Linear("kind"), GroupLevels("kind")], "pooling needs two groups"),
        ([Smooth("a"), GroupLevels("id")], "every row is its own group"),
        ([Smooth("a"), Linear("age")], "no column 'age'; they have 'a', 'b'"),
        ([Smooth("kind")], "column 'kind' must hold real numbers"),
        ([Smooth("a", name="f"), Smooth("b", name="f")], "two terms are called 'f'"),
        ([Smooth(("b", "c"), priors.ThinPlate()), Smooth("a")], "TensorSpline"),
        ([Smooth(np.cos(k * A * B)) for k in range(1, 22)], "at most 20 smooths, not 21"),
    ],
)
def test_terms_that_cannot_be_told_apart_are_named(terms, message):
    with pytest.raises(ValueError, match=message):
        bz.Regression("y", terms, EXTRA)


def test_a_constructor_runs_no_inference(monkeypatch):
    monkeypatch.setattr("bnpzoo.gaussian.marginal.MarginalLikelihood.__post_init__", None)
    models = [make() for make in ZOO.values()]
    with pytest.raises(TypeError):
        bz.fit(models[0])


def test_ten_smooths_are_told_apart():
    rng = np.random.default_rng(0)
    x = rng.random((10, 1500))
    truths = np.sin(np.arange(10)[:, None] * x)
    y = truths.sum(axis=0) + rng.normal(0, 0.3, 1500)
    fit = bz.fit(bz.Regression(y, [Smooth(own, name=f"s{k}") for k, own in enumerate(x)]))
    for k, truth in enumerate(truths):
        band = bz.confidence_band(fit.curve(component=f"s{k}"), 0.999, x[k])
        assert band.contains(truth - truth.mean()) and np.std(band.center - truth) < 0.06


def test_each_term_has_a_panel_and_names_stay_text(tmp_path):
    frame = FRAME.rename(columns={"a": "$a_b$ / c", "z": "=1+1"})
    terms = [Smooth("$a_b$ / c"), Smooth("b"), Linear("=1+1"), Linear("kind"), GroupLevels("site")]
    fit = bz.fit(bz.Regression("y", [*terms, GroupCurves("b", "unit")], frame), "eb", draws=5)
    panels = fit.plot()
    assert [ax.get_xlabel() for ax in panels] == ["$a_b$ / c", "b", "=1+1", "kind", "site", "b"]
    assert [t.get_text() for t in panels[3].get_xticklabels()] == ["p", "q", "r"]
    assert "confidence band" in panels[0].get_legend().texts[1].get_text()
    panels[0].figure.savefig(tmp_path / "panels.png")
    assert list(fit.idata.posterior["coefficient"]) == ["=1+1", "kind[q]", "kind[r]"]
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bz.load(tmp_path / "fit.nc").coefficients(), fit.coefficients())


@pytest.mark.ecosystem
@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("covariates", "pymc"),
        ("covariates", "stan"),
        ("two smooths", "stan"),
        ("GroupCurves", "stan"),
    ],
)
def test_samplers_agree_on_every_term(name, engine):
    fit = bz.fit(ZOO[name](), engine=engine, chains=2, tune=400, seed=1, cores=1, progress=False)
    report, idata = bz.crosscheck(fit), fit.idata.copy()
    assert report.passed, report
    other = "f_b" if name == "two smooths" else "linear"
    values = idata.posterior[other].values
    idata.posterior[other] = idata.posterior[other].copy(
        data=values + 0.4 * values.std(axis=(0, 1))
    )
    assert not bz.crosscheck(fit, idata).passed


def test_a_filters_slopes_are_drawn_jointly_with_its_curve():
    fit = bz.fit(
        bz.Regression(Y, [Smooth(A, priors.IntegratedBM(scale=2.0)), Linear(A + B)], sigma=0.4)
    )
    kernel, at = cubic(2.0, 2.0), fit.model.grid[[0, 0]]
    X, flat = np.column_stack([ONE, A, A + B]), np.array([[1, at[0], (A + B).mean()], [0, 0, 1]])
    own = kernel(A, at) * [1, 0], flat, kernel(at, at) * [[1, 0], [0, 0]]
    cov = dense.condition(kernel(A, A) + 0.16 * np.eye(90), X, Y, *own)[1]
    draws = [fit.idata.posterior[name].values[..., 0].ravel() for name in ("f", "linear")]
    wanted = cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1])
    assert wanted > 0.5 and abs(np.corrcoef(draws)[0, 1] - wanted) < 4 / 4000**0.5
