"""Large requests: answered in parts with the same result, or refused at once."""

import numpy as np
import pytest
from zoo import curve_data

import bnpzoo as bz
from bnpzoo import operators, priors
from bnpzoo.gaussian import mixture

X, Y = curve_data(90)
PLANE = np.column_stack([X, np.sin(40 * X)])
MANY = np.random.default_rng(0).uniform(X.min(), X.max(), 5000)
FITS = {
    "features": lambda: bz.fit(bz.GPRegression(X, Y, priors.SquaredExponential())),
    "one node": lambda: bz.fit(bz.GPRegression(X, Y, priors.SquaredExponential()), "eb"),
    "a number of terms": lambda: bz.fit(bz.SeriesRegression(X, Y)),
    "a remainder": lambda: bz.fit(bz.LinearInverse(Y, np.eye(90), grid=X)),
    "groups": lambda: bz.smooth(X, Y, group=np.arange(90) % 3).curve(group=1),
}


@pytest.mark.parametrize("name", FITS)
def test_many_points_get_the_same_answer_as_few(name):
    fit = FITS[name]()
    np.testing.assert_allclose(fit.mean(MANY)[::50], fit.mean(MANY[::50]), atol=1e-9)
    np.testing.assert_allclose(fit.sd(MANY)[::50], fit.sd(MANY[::50]), rtol=1e-7)


def test_sets_on_a_long_grid_are_simulated_to_their_level(monkeypatch):
    fit = bz.fit(bz.GPRegression(X, Y))
    exact = bz.functional_interval(fit, np.sin)
    radii = [
        bz.credible_ball(fit, 0.95 + z * (0.95 * 0.05 / 20_000) ** 0.5).radius for z in (-4, 0, 4)
    ]
    monkeypatch.setattr(mixture, "MAX_DENSE", 100)
    radius, simulated = bz.credible_ball(fit).radius, bz.functional_interval(fit, np.sin)
    assert radii[0] < radius < radii[2] and radius != radii[1]
    assert simulated.sd == pytest.approx(exact.sd, rel=4 / 80_000**0.5)


def rows(count):
    return np.arange(count) % 1000 / 1000, np.sin(np.arange(count))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: bz.credible_ball(bz.smooth(X, Y), at=np.tile(MANY, 5)),
            "a ball takes at most 20,000",
        ),
        (lambda: bz.functional_interval(bz.smooth(X, Y), np.sin, at=np.tile(MANY, 5)), "20,000"),
        (
            lambda: bz.coverage_study(
                x=X,
                truth=np.sin,
                noise=0.3,
                at=np.tile(MANY, 5),
                methods="eb",
                replications=1,
                workers=1,
            ),
            "a simultaneous band takes at most 20,000",
        ),
        (lambda: bz.smooth(*rows(90_000), group=np.arange(90_000) // 3), "20,000 groups"),
        (lambda: bz.smooth(*rows(1_000_001), by=np.arange(1_000_001) % 2), "1,000,000 rows"),
        (lambda: bz.smooth(np.ones((1_000_001, 2)), np.ones(1_000_001)), "points in the plane"),
        (lambda: bz.smooth(np.arange(7e5), np.arange(7e5) % 3, family="poisson"), "points times"),
        (lambda: operators.blur_matrix(np.arange(1e5), np.arange(1e5), np.exp), "5,000 columns"),
    ],
)
def test_what_is_too_large_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
