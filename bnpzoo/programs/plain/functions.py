"""The functions that plain PyMC programs copy. Their twins are in stan/functions/smooth.stan."""

import math

import numpy as np
import pymc as pm


def coefficients(name, sd, precision, dims, mean=0):
    """Normal(mean, sd), in units that sample well given the data's precision about each entry."""
    spread = pm.math.sqrt(1 + precision * sd**2)
    z = pm.Normal(f"{name}_z", 0, spread, dims=dims)
    return pm.Deterministic(name, mean + sd * z / spread, dims=dims)


def mixed(name, sd, mixing, precision, dims):
    """As `coefficients`, times a triangular matrix that undoes the overlap of their functions."""
    unit = sd / pm.math.sqrt(1 + precision * sd**2)
    z = pm.MvNormal(f"{name}_z", 0 * precision, chol=mixing * sd / unit[:, None], dims=dims)
    return pm.Deterministic(name, unit * z, dims=dims)


def reflect(name, raw, mirror, dims):
    """This keeps the prior, and gives the groups' mean an axis, which helps NUTS."""
    return pm.Deterministic(name, raw - mirror @ (mirror.T @ raw), dims=dims)


def matern_sd(omega, cell, nu, length, scale):
    """The root of the Matern spectrum."""
    height = np.sqrt(2 * np.pi / nu) * math.gamma(nu + 0.5) / math.gamma(nu) * length
    return scale * pm.math.sqrt(
        height * cell * (1 + (omega * length) ** 2 / (2 * nu)) ** (-nu - 0.5)
    )


def squared_exponential_sd(omega, cell, length, scale):
    """The root of the spectrum of exp(-lag^2 / (2 length^2))."""
    height = pm.math.sqrt(np.sqrt(2 * np.pi) * length * cell)
    return scale * height * pm.math.exp(-((omega * length) ** 2) / 4)


def periodic_sd(harmonic, cell, length, scale):
    """The harmonics of exp(-2 sin(pi lag / period)^2 / length^2), by the Bessel function's series."""
    m, k = np.arange(256), harmonic.astype(int)[:, None]
    log_factorial = np.log(np.arange(256 + k.max()).clip(1)).cumsum()
    terms = -(2 * m + k) * pm.math.log(2 * length**2) - log_factorial[m] - log_factorial[m + k]
    return (
        scale * np.sqrt(cell) * pm.math.exp((pm.math.logsumexp(terms, 1, False) - length**-2) / 2)
    )


def adaptive_sd(omega, cell, least, alpha, scale):
    """Brownian motion integrated k = least .. 2 times, in shares that make alpha the smoothness."""
    k = np.arange(least, 3)[:, None]
    share = pm.math.exp(-2 * (k + 0.5 - alpha) ** 2)
    return (
        scale * pm.math.sqrt(cell * (share * (100 / omega) ** (2 * k)).sum(0) / share.sum()) / omega
    )


def surface_sd(share, cell, scale1, scale2):
    """A surface. `share` is the first column's part of each function's roughness."""
    return pm.math.sqrt(cell / (share / scale1**2 + (1 - share) / scale2**2))


def group_sd(omega, cell, length, scale):
    """A group's own curve: variances that follow the Matern-3/2 spectrum, and sum to scale^2."""
    share = cell / (1 + (omega * length) ** 2 / 3) ** 2
    return scale * pm.math.sqrt(share / share.sum())


def sobolev_sd(index, alpha, scale):
    """Draws have any smoothness below alpha."""
    return scale * index ** (-0.5 - alpha)


def analytic_sd(index, a, scale):
    """Draws are analytic."""
    return scale * pm.math.exp(-a * index**2 / 2)


def exponential_sd(index, a, scale):
    """The spectrum of a rescaled squared-exponential process."""
    return scale * pm.math.exp(-index / a / 2) / pm.math.sqrt(a)


def sieve_sd(index, terms, scale):
    """The first `terms` coefficients are alike, and the rest vanish."""
    return scale * (index <= terms)


def heavy_tailed_sd(index, scale):
    """The scales of Student t coefficients."""
    return scale * np.exp(-(np.log(index) ** 2))


def wavelet_width(level, dims, mean_width, alpha, scale):
    """The widths of wavelet coefficients, after that of the constant."""
    widths = scale * 2 ** (-(alpha + dims / 2) * level) / np.maximum(level, 1) ** 2
    return pm.math.concatenate([[mean_width], widths])
