"""The compiled numerical kernels, against NumPy, at sizes about their blocks' edges."""

import numpy as np
import pytest
from numba import njit
from zoo import curve_data

import bnpzoo as bz
from bnpzoo import bases, priors
from bnpzoo.bases.sinusoids import sinusoids
from bnpzoo.gaussian import packs, triangular
from bnpzoo.gaussian.packs import exp, if_less, log, sqrt
from bnpzoo.solvers import summary
from bnpzoo.solvers.base import nodes_of


def test_packs_compute_as_numpy_does():
    @njit
    def apply(values, out):
        values, out = packs.packs(values), packs.packs(out)
        for k in range(len(values)):
            a = values[k]
            out[k, 0], out[k, 1] = exp(a), if_less(a, 0, 2 - a / 3, log(a) * sqrt(a))

    a = np.random.default_rng(0).uniform(-1, 1, 1001) ** 3 * 700
    out = packs.packed(np.zeros((1001, 2)))
    apply(packs.packed(a), out)
    wanted = np.exp(a), np.where(a < 0, 2 - a / 3, np.log(abs(a)) * np.sqrt(abs(a)))
    np.testing.assert_allclose(packs.unpacked(out, 1001).T, wanted, rtol=1e-13)


@pytest.mark.parametrize("deriv", range(4))
def test_sinusoids_are_numpys(deriv):
    t, rate, phase = np.random.default_rng(deriv).uniform(-30, 30, (3, 50))
    wanted = (1j**deriv * np.exp(1j * (np.outer(t, rate) + phase))).real
    np.testing.assert_allclose(sinusoids(t, rate, phase, deriv) / rate**deriv, wanted, atol=1e-12)


@pytest.mark.parametrize(("size", "lanes"), [(2, 1), (5, 16), (7, 17), (40, 33), (201, 2)])
def test_triangular_kernels_are_lapacks(size, lanes):
    rng = np.random.default_rng(size)
    M, which = rng.standard_normal((3, size, size)), rng.integers(0, 3, lanes)
    added, B = rng.uniform(0.5, 2, (lanes, size)), rng.standard_normal((size - 1, lanes))
    L = np.linalg.cholesky((M @ M.mT)[which] + added[:, None] * np.eye(size))
    np.testing.assert_allclose(triangular.ridge(M @ M.mT, which, added, True), L, atol=1e-11)
    np.testing.assert_allclose(triangular.ridge(M @ M.mT, which, added), np.diagonal(L, 0, 1, 2))

    moments, columns = map(triangular.column_packs, (np.zeros((lanes, 2, lanes)), B))
    triangular.project(L, columns, moments, np.empty_like(columns))
    W = np.linalg.solve(L[:, :-1, :-1], B)
    wanted = np.stack([(L[:, -1:, :-1] @ W)[:, 0], (W**2).sum(axis=1)], axis=1)
    np.testing.assert_allclose(moments.reshape(lanes, 2, -1)[..., :lanes], wanted, atol=1e-11)

    R, ratio = np.triu(rng.standard_normal((lanes, size - 1, size + 2))), rng.random(size + 2)
    L = np.linalg.cholesky(np.eye(size - 1) + R * ratio @ R.mT)
    W, logdet = triangular.Whitener(R, np.tile(B, (lanes, 1, 1)))(ratio)
    np.testing.assert_allclose(W, np.linalg.solve(L, B), atol=1e-9)
    assert logdet == pytest.approx(2 * np.linalg.slogdet(L)[1].sum(), rel=1e-10)


def test_the_likelihood_has_no_step_where_cholesky_hands_over_to_qr():
    solver = bz.GPRegression(*curve_data(200), priors.SquaredExponential()).solver
    scale = np.geomspace(1e-3, 1e6, 60)
    theta = {"length": 0.2 + 0 * scale, "scale": scale, "sigma": 0.2 + 0 * scale}
    sds = [np.sqrt(solver.design.variance(np, nodes_of(theta, k))) for k in range(60)]
    squares = np.array([np.diag(solver._triangle(sd, 0.2)) ** 2 for sd in sds])
    wanted = np.log(squares[:, :-1]).sum(axis=1) + squares[:, -1]
    assert np.ptp(np.sum(solver.evidence(theta), axis=0) - wanted) < 1e-7


@pytest.mark.parametrize("basis", [bases.BSplines(), bases.Fourier()])
def test_a_long_design_is_reduced_in_blocks_with_no_loss(basis, monkeypatch):
    x, y = curve_data(1500)
    whole = bz.fit(bz.SeriesRegression(x, y, basis, terms=41))
    monkeypatch.setattr(summary, "ROWS", 50)
    blocks = bz.fit(bz.SeriesRegression(x, y, basis, terms=41))
    np.testing.assert_allclose([blocks.mean(), blocks.sd()], [whole.mean(), whole.sd()], atol=1e-7)
