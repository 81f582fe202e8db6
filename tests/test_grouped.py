"""Pooled curves, against dense algebra, brute force and simulation."""

import dense
import numpy as np
import pytest
from scipy import special, stats
from zoo import curve_data

import bnpzoo as bz
from bnpzoo import priors
from bnpzoo.solvers.grouped_residuals import excess_variance, residuals
from bnpzoo.terms.contrast import Query


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    subject = rng.permutation(np.repeat(np.arange(7), [1, 3, 30, 5, 8, 2, 6]))
    x, arm = rng.random(len(subject)), np.where(subject < 4, "drug", "placebo")
    return (
        x,
        3
        + np.sin(4 * x) * (arm == "drug")
        + rng.normal(0, 0.4, 7)[subject]
        + rng.normal(0, 0.2, len(x)),
        subject,
        arm,
    )


def test_grouped_curves_match_dense_algebra(trial):
    x, y, subject, arm = trial
    fixed = {
        "prior": priors.IntegratedBM(scale=4.0),
        "group_scale": 0.4,
        "group_length": 0.3,
        "sigma": 0.2,
    }
    fit, at = bz.fit(bz.GroupedRegression(x, y, subject, arm, **fixed)), np.array([0.2, 0.55, 0.9])
    omega = np.pi * np.arange(12) / 1.2 / np.ptp(x)
    share = (3 + (0.3 * omega) ** 2) ** -2 * np.r_[1, np.full(11, 2)]

    def deviation(s, t):
        left, right = (np.cos(np.outer(u - x.min() + 0.1 * np.ptp(x), omega)) for u in (s, t))
        return 0.16 * left * share / share.sum() @ right.T

    def check(view, arms, groups):
        """The view is sum(arms[a] population_a) + sum(groups[g] deviation_g)."""
        curve = dense.integrated_bm(1, 0.0)
        cov = 16 * curve(x, x) * (arm[:, None] == arm) + deviation(x, x) * (
            subject[:, None] == subject
        )
        cross = 16 * curve(x, at) * np.array([[arms.get(a, 0)] for a in arm])
        cross += deviation(x, at) * np.array([[groups.get(g, 0)] for g in subject])
        prior = 16 * curve(at, at) * sum(w * w for w in arms.values())
        prior += deviation(at, at) * sum(w * w for w in groups.values())
        X = np.hstack([dense.polynomial(x, 1) * (arm == a)[:, None] for a in ("drug", "placebo")])
        new = np.hstack([dense.polynomial(at, 1) * arms.get(a, 0) for a in ("drug", "placebo")])
        mean, cov, _ = dense.condition(cov + 0.04 * np.eye(len(x)), X, y, cross, new, prior)
        np.testing.assert_allclose(
            [view.mean(at), view.sd(at)], [mean, np.sqrt(np.diag(cov))], atol=5e-4
        )

    check(fit, {"drug": 0.5, "placebo": 0.5}, {})
    check(fit.curve(by="drug") - fit.curve(by="placebo"), {"drug": 1, "placebo": -1}, {})
    check(fit.curve(group=0), {"drug": 1}, {0: 1})  # a group of one point
    check(fit.curve(group=2) - fit.curve(group=3), {}, {2: 1, 3: -1})
    check(fit.curve(group="someone new", by="placebo"), {"placebo": 1}, {99: 1})
    drawn = fit.solver.given(*fit.rows, Query(at, 0, fit.curve(group=2).contrast))
    np.testing.assert_allclose(
        np.sqrt(drawn.mean.var(0) + drawn.var.mean(0)),
        fit.curve(group=2).sd(at),
        rtol=4 / 8000**0.5,
    )


def test_a_difference_says_where_it_excludes_zero():
    rng = np.random.default_rng(0)
    x, subject = rng.random(400), np.arange(400) // 10
    effect = np.maximum(0, 6 * (x - 0.5))
    y = (subject % 2) * effect + rng.normal(0, 0.3, 40)[subject] + rng.normal(0, 0.2, 400)
    fit = bz.smooth(x, y, group=subject // 2, by=subject % 2)  # labels repeat across arms
    ((start, stop),) = bz.confidence_band(fit.curve(by=1) - fit.curve(by=0)).excludes(0)
    assert 0.5 < start < 0.65 and stop == x.max() and "40 groups" in fit.summary()
    with pytest.raises(ValueError, match="several arms"):
        fit.curve(group=3)
    with pytest.raises(ValueError, match="by must be one of 0, 1"):
        fit.curve(by="sham")
    assert len(fit.plot().lines) == 2


def test_arms_need_no_groups():
    x, y = curve_data(120)
    fit = bz.smooth(x, y + np.arange(120) % 2, by=np.arange(120) % 2)
    assert bz.confidence_band(fit.curve(by=1) - fit.curve(by=0)).contains(lambda x: 1)


def panel(seed, groups, each, noise=lambda x: 0.2):
    rng = np.random.default_rng(seed)
    x, group = rng.random(groups * each), np.arange(groups * each) % groups
    own = rng.normal(0, 0.4, (groups, 3))[group] * np.cos(np.outer(x, [0, 3, 8]))
    return x, np.sin(6 * x) + own.sum(axis=1) + rng.normal(0, noise(x), len(x)), group


@pytest.mark.parametrize(("groups", "each"), [(3, 25), (25, 6)])
def test_the_coarse_lattice_matches_a_fine_grid(groups, each):
    fit = bz.fit(bz.GroupedRegression(*panel(groups, groups, each), sigma=0.2))
    free, weight = [h for h in fit.hypers if h.free], fit.nodes.weights.weight
    logs = np.log([fit.nodes.values(h) for h in free])
    mean = logs @ weight
    sd = np.sqrt((logs - mean[:, None]) ** 2 @ weight)
    axes = mean[:, None] + np.outer(sd, np.linspace(-7, 7, 36))
    grid = np.reshape(np.meshgrid(*axes, indexing="ij"), (3, -1))
    theta = {h.name: np.exp(row) for h, row in zip(free, grid)}
    height = -np.sum(fit.solver.evidence(theta | {"sigma": np.full(36**3, 0.2)}), axis=0) / 2
    height += sum(stats.norm.logpdf(row, h.prior.mu, h.prior.sd) for h, row in zip(free, grid))
    chance, error = special.softmax(height), fit.diagnostics["error"]
    assert error < 0.05 and (np.abs(grid @ chance - mean) < error * sd).all()
    np.testing.assert_allclose(np.sqrt((grid - mean[:, None]) ** 2 @ chance), sd, rtol=2 * error)


def test_the_excess_variance_is_the_scatter_of_the_groups_own_fits():
    """When groups share their x, the population's fit is the mean of one linear map of each."""
    x, groups, rng = np.linspace(0, 1, 6), 20, np.random.default_rng(0)
    fixed = {"group_scale": 0.5, "group_length": 1e3, "sigma": 0.2}  # nearly random levels
    y = np.sin(4 * x) + np.outer(rng.normal(0, 1.5, groups), x) + rng.normal(0, 0.2, (groups, 6))

    def fitted(table):
        rows = np.tile(x, groups), np.broadcast_to(table, y.shape).ravel(), np.arange(y.size) // 6
        return bz.fit(bz.GroupedRegression(*rows, prior=priors.IntegratedBM(scale=4.0), **fixed))

    hat = np.array([fitted(y + unit).mean(x) - fitted(y).mean(x) for unit in np.eye(6)])
    expected = np.diag(hat.T @ (0.25 + 0.04 * np.eye(6)) @ hat)
    wanted = ((y @ hat).var(axis=0, ddof=1) - expected) / groups
    fit = fitted(y)
    found = residuals(fit.solver, fit.typical)
    excess = excess_variance(fit.solver, fit.typical, Query(x))
    assert wanted[0] < 0 < wanted[-1]
    np.testing.assert_allclose(excess, wanted.clip(0), atol=1e-5)
    own = np.array([fit.curve(group=g).mean(x) for g in range(groups)])
    np.testing.assert_allclose(found.value, (y - own).ravel(), atol=1e-8)
    band, plain = (
        bz.confidence_band(fit := bz.smooth(fit.model.x, fit.model.y, group=fit.model.group)),
        bz.credible_band(fit),
    )
    widening = (band.upper - band.lower) / (plain.upper - plain.lower)
    assert widening[-1] > 1.3 * widening[0]


def test_groups_learn_varying_noise_only_where_there_is_some(tmp_path):
    x, y, group = panel(0, 30, 20, lambda x: 0.1 * 5**x)
    fit = bz.smooth(x, y, group=group)
    ends = fit.hyper["sigma"] * fit.model.precision_at(np.array([0.1, 0.9])) ** -0.5
    # A log sd from about 100 spare values has a standard error of 0.07.
    np.testing.assert_allclose(np.log(ends), np.log(0.1 * 5 ** np.array([0.1, 0.9])), atol=0.25)
    fit.save(tmp_path / "fit.nc")
    bands = [bz.confidence_band(f.curve(group=3)) for f in (fit, bz.load(tmp_path / "fit.nc"))]
    np.testing.assert_allclose(bands[0].upper, bands[1].upper)
    told = bz.GroupedRegression(x, y, group, noise_model="heteroscedastic")
    np.testing.assert_allclose(told.precision_at(x), fit.model.precision_at(x), rtol=0.05)
    x, y, group = panel(0, 30, 20)
    assert bz.smooth(x, y, group=group).model.plan.variance is None
