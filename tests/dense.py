"""Gaussian process regression by dense algebra, from kernels found by numerical integration."""

import math

import numpy as np


def integrated_bm(times, origin):
    """cov(D^a f(s), D^b f(t)), as the integral of the product of two impulse responses."""
    nodes, weights = np.polynomial.legendre.leggauss(8)

    def kernel(s, t, a=0, b=0):
        s, t = s[:, None, None], t[None, :, None]
        half = (np.minimum(s, t) - origin) / 2
        u = origin + half * (1 + nodes)
        product = (s - u) ** (times - a) * (t - u) ** (times - b)
        return (half * product) @ weights / math.factorial(times - a) / math.factorial(times - b)

    return kernel


def polynomial(x, degree, deriv=0):
    basis = [np.polynomial.Polynomial.basis(k).deriv(deriv)(x) for k in range(degree + 1)]
    return np.array(basis).reshape(-1, len(x)).T


def condition(cov, X, y, cross, X_new, prior_new):
    """Universal kriging: the mean and covariance of new values, and the restricted likelihood."""
    p = X.shape[1]
    system = np.block([[cov, X], [X.T, np.zeros((p, p))]])
    right = np.vstack([cross, X_new.T])
    solved = np.linalg.solve(system, np.column_stack([np.r_[y, np.zeros(p)], right]))
    log_likelihood = -(np.linalg.slogdet(system)[1] + y @ solved[: len(y), 0]) / 2
    return right.T @ solved[:, 0], prior_new - right.T @ solved[:, 1:], log_likelihood


def posterior(kernel, scale, noise_var, degree, x, y, at, deriv=0):
    cov = scale**2 * kernel(x, x) + np.diag(np.broadcast_to(noise_var, len(x)))
    cross, prior = scale**2 * kernel(x, at, 0, deriv), scale**2 * kernel(at, at, deriv, deriv)
    X, X_new = polynomial(x - x.mean(), degree), polynomial(at - x.mean(), degree, deriv)
    return condition(cov, X, y, cross, X_new, prior)
