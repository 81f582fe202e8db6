"""`priors.Local`: its filter against dense algebra, and its sampler against the prior."""

import numpy as np
import pytest
from scipy import linalg, stats
from zoo import SKEWED, STEP

import bnpzoo as bz
from bnpzoo import priors, terms
from bnpzoo.gaussian import kalman, metropolis, patches, runs
from bnpzoo.hyperpriors import noise_hyper
from bnpzoo.planning.search import Search
from bnpzoo.solvers.base import nodes_of
from bnpzoo.terms.contrast import Query


def process_covariance(u, rate, drives):
    """Of the chain's first state at times u, by Van Loan's exponential. `drives` is per interval."""
    F = np.eye(4, k=1) - rate * np.eye(4)
    states = [linalg.solve_continuous_lyapunov(F, -np.diag(drives[0]))]
    for dt, drive in zip(np.diff(u), drives[1:]):
        block = linalg.expm(np.block([[-F, np.diag(drive)], [0 * F, F.T]]) * dt)
        T = block[4:, 4:].T
        states.append(T @ states[-1] @ T.T + T @ block[:4, 4:])
    K = np.zeros((len(u), len(u)))
    for i, j in zip(*np.tril_indices(len(u))):
        K[i, j] = K[j, i] = (linalg.expm(F * (u[i] - u[j])) @ states[j])[0, 0]
    return K


def test_a_state_has_the_posterior_and_the_evidence_of_dense_algebra():
    fit = bz.smooth(SKEWED, STEP)
    solver, own = fit.solver, fit.model.ensemble
    assert own.states[:, patches.COUNT].min() >= 1
    at, gaps = np.array([0.15, 1.9, 12.0]), []
    x = np.sort(np.r_[SKEWED, at])
    t, seen = (x - x[0]) / np.ptp(x), np.isin(x, SKEWED)
    for k in 0, 30, 77:
        state, theta = own.states[k], nodes_of(fit.nodes.theta, [k])
        centre, width = own.warps[int(state[patches.WARP])]
        u = np.arcsinh((t - centre) / width)
        u, variance = (u - u[0]) / np.ptp(u), theta["sigma"][0] ** 2
        sampled = patches.dynamics(own.states[[k]], solver.layout)  # as the sampler has it
        added = patches.local(own.states[[k]], solver.layout)[np.searchsorted(SKEWED, x), 2:, 0]
        K = process_covariance(u, sampled.rate[0], variance * (sampled.drive.T + added))
        K += variance * sampled.slope_variance * np.outer(t, t)
        noise = variance * own.variances[int(state[patches.NOISE])] / own.weight
        S = K[seen][:, seen] + np.diag(noise)
        ones = np.ones((len(S), 1))
        bordered, cross = np.block([[S, ones], [ones.T, 0]]), np.c_[K[~seen][:, seen], np.ones(3)]
        weights = np.linalg.solve(bordered, cross.T).T
        laws = solver.curve(theta, Query(at))
        np.testing.assert_allclose(laws.mean[0], weights[:, :-1] @ STEP, atol=1e-5)
        np.testing.assert_allclose(
            laws.var[0], np.diag(K[~seen][:, ~seen] - weights @ cross.T), 1e-4
        )
        quad = STEP @ np.linalg.solve(bordered, np.r_[STEP, 0])[:-1]
        logdet = np.linalg.slogdet(bordered)[1] - np.log(noise).sum()
        found = kalman.evidence(solver.knots, solver._dynamics(theta, solver.t))
        gaps.append(np.ravel(found) - [logdet, quad])
    np.testing.assert_allclose(gaps, 0, atol=1e-4)


@pytest.mark.parametrize("width", [1e-4, 0.05, 0.5])
def test_a_patch_adds_its_variance_however_wide_it_is(width):
    t = np.sort(np.random.default_rng(0).random(30))
    state = np.zeros((1, patches.COLUMNS))
    state[0, patches.COUNT : patches.PATCHES + 4] = 1, 0, 0.4, np.log(width), np.log(3)
    rank = np.linspace(0, 1, 30)
    added = patches.local(state, patches.Layout(rank, t[None], np.ones((1, 30)), 0))[1:, 2, 0]
    assert added @ np.diff(t) == pytest.approx(9)
    assert not added[(rank[1:] < 0.4 - width) | (rank[:-1] > 0.4 + width)].any()


def test_the_sampler_gives_the_prior_when_the_data_say_nothing():
    t, y = np.linspace(0, 1, 6), np.array([0, 1, -1, 2, 0, -100.0])
    rows = runs.Sorted(t, y, np.ones(6), np.arange(7))
    search = Search(rows, 0, noise_hyper(1e7, 1.0), 1.0, 0.0, False, False)
    search._advance(500)
    states = np.array([(search._advance(100), search.states.copy())[1] for _ in range(150)])
    alpha = stats.gamma(metropolis.ALPHA_SHAPE, scale=1 / metropolis.ALPHA_RATE)
    warps = np.exp(search.priors.log_warp)
    with_patch = states[..., patches.COUNT] > 0
    first = states[..., patches.PATCHES : patches.PATCHES + 4]
    expected = [
        (states[..., patches.ALPHA], alpha.expect(lb=0.1, ub=7, conditional=True)),
        (states[..., patches.LOG_RATE], metropolis.LOG_RATE_MEAN),
        (
            1e7 * np.exp(states[..., patches.LOG_SCALE]),
            stats.halfnorm(0, metropolis.SCALE_SD).mean(),
        ),
        (states[..., patches.COUNT], metropolis.PATCH_ODDS / (1 - metropolis.PATCH_ODDS)),
        (states[..., patches.WARP] == warps.argmax(), warps.max() / warps.sum()),
        (with_patch * (first[..., patches.KIND] == 1), metropolis.PATCH_ODDS * 0.4),
        (with_patch * first[..., patches.CENTRE], metropolis.PATCH_ODDS / 2),
    ]
    for draws, mean in expected:  # the chains are independent
        each = draws.mean(axis=0)
        assert abs(each.mean() - mean) < 4.5 * stats.sem(each)


def test_derivatives_are_in_the_users_units_under_a_warp():
    x = np.geomspace(1, 1000, 80)
    y = np.log(x) + np.random.default_rng(0).normal(0, 0.03, 80)
    fit, at = bz.smooth(x, y, prior=priors.Local(floor=2)), np.array([3.1, 30.5, 300.5])
    assert "stretched towards its low end" in fit.summary()
    low, middle, high = (fit.mean(at * (1 + shift)) for shift in (-1e-3, 0, 1e-3))
    np.testing.assert_allclose(fit.mean(at, 1), (high - low) / (2e-3 * at), 1e-4)
    np.testing.assert_allclose(fit.mean(at, 2), (high - 2 * middle + low) / (1e-3 * at) ** 2, 1e-2)
    assert bz.confidence_band(bz.smooth(x, y), at=at, deriv=1).contains(1 / at)


def test_very_many_points_are_interpolated_closely():
    x, y = bz.problems.bump.data(30_000, 0)
    fit = bz.smooth(x, y)
    some = x[:500]
    assert np.abs((fit.mean()[:500] - fit.mean(some)) / fit.sd(some)).max() < 0.02
    np.testing.assert_allclose(fit.sd()[:500], fit.sd(some), 0.04)


def test_among_other_terms_it_keeps_a_jump_that_a_spline_blurs():
    rng = np.random.default_rng(0)
    (a, b), grid = rng.random((2, 400)), np.r_[0.05:0.55:30j, 0.65:0.95:20j]
    y = 2 * (a > 0.6) + np.sin(6 * b) + rng.normal(0, 0.2, 400)
    errors = []
    for prior in priors.Local(), None:
        model = bz.Regression(y, [terms.Smooth(a, prior, name="a"), terms.Smooth(b, name="b")])
        view = bz.fit(model).curve(component="a")
        truth = 2 * (grid > 0.6) - 2 * np.mean(a > 0.6)
        assert bz.confidence_band(view, at=grid).contains(truth)
        errors.append(np.std(view.mean(grid) - truth))
    assert errors[0] < errors[1] / 2


@pytest.mark.ecosystem
def test_a_sampler_is_given_the_most_probable_state_and_says_so():
    options = {"seed": 1, "chains": 2, "cores": 1, "progress": False, "target_accept": 0.95}
    fit = bz.smooth(SKEWED, STEP, engine="stan", **options)
    assert "given the most probable warp and patches" in fit.summary()
    assert bz.crosscheck(fit).passed


def test_what_it_cannot_take_is_refused():
    with pytest.raises(ValueError, match="takes no poly_degree"):
        bz.GPRegression(SKEWED, STEP, priors.Local(), poly_degree=2)
    with pytest.raises(ValueError, match="needs direct data"):
        bz.LinearInverse(STEP, np.eye(14), prior=priors.Local())
