"""Regression with `priors.Local`: statespace.py's model, in a warp of x and with patches.

A theta with the entry "configuration" takes its warp, its patches and its noise from that state of
the ensemble. Any other holds the most probable warp and patches, and the mean variance function;
that is the model which PyMC and Stan are given.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._common import Array, Theta, declared
from ..gaussian import kalman, patches
from ..gaussian.packs import WIDTH
from ..gaussian.patches import AR_BY_ROW, AR_IN_CURVE, AR_KIND, AR_SHARE, NOISE, ORDER, WARP
from ..gaussian.warps import STRAIGHT, warped
from ..likelihoods.correlation import oscillator, row_clock
from ..terms.contrast import Query
from .statespace import StateSpace

CONFIGURATION = "configuration"
MANY, STEPS = 10_000, 8  # points, above which there are only so many steps between two cells


def correlations(states: Array, log_spacing: float) -> Array:
    """Of each state's noise, at two x that are this far apart."""
    lag, second = np.exp(log_spacing - states[:, patches.AR_LOG_LENGTH]), states[:, AR_KIND] == 2
    own = np.where(second, oscillator(lag, states[:, patches.AR_DAMPING]), np.exp(-lag))
    return states[:, AR_SHARE] * (1 - states[:, AR_IN_CURVE]) * own


def is_rough(states: Array, leverage: Array) -> bool:
    """Whether the baseline is so rough and busy that slow noise would look the same."""
    return bool(leverage.sum() > 12 and np.median(states[:, patches.ALPHA]) < 1.6)


def _white(states: Array) -> Array:
    return (1 - states[:, AR_SHARE]).clip(patches.LEAST_WHITE)


def _noise_share(states: Array) -> Array:
    """Of the variance that the state's amplitudes are measured against."""
    return _white(states) ** states[:, AR_IN_CURVE]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Equally weighted states (gaussian/patches.py), the most probable first, and their data.

    The first fields are those of `Pooled`, with a `residual_ss` for each row of `variances`. Those
    multiply the mean variance function, which the weights hold already; the first is all ones.
    """

    x: Array
    y: Array
    weight: Array
    Z: Array
    residual_ss: Array
    residual_dof: int
    counts: Array  # of rows in each cell
    rank: Array
    leverage: Array
    warps: Array
    variances: Array
    states: Array
    varies: float  # the probability that the noise does
    distinct: int  # values of x
    copies: int  # rows that repeated others, and were left out
    inflation: float  # of sigma, by outliers
    block: int  # distinct x that were pooled into each, because their noise is correlated
    rho: float  # of successive ones, if they were
    allowance: float  # a factor on the confidence band, for slow noise that the curve took up

    def __getstate__(self) -> dict:
        return declared(self)

    @cached_property
    def cells(self) -> Array:
        """Each cell's x. With covariates, `x` repeats one of them."""
        return np.unique(self.x)

    @cached_property
    def log_spacing(self) -> float:
        """Of the cells, in spans."""
        return math.log(np.median(np.diff(self.cells)) / (self.x[-1] - self.x[0]))

    @cached_property
    def noise_kind(self) -> str | None:
        """The commonest kind of correlation, if most of the states have noise with any."""
        noisy = self.states[(self.states[:, AR_KIND] > 0) & (self.states[:, AR_IN_CURVE] == 0)]
        if self.block > 1 or 2 * len(noisy) <= len(self.states):
            return None if self.block == 1 else "ar1" if self.rho else "batch"
        kind = ("", "ar1", "ar2", "batch")[np.bincount(noisy[:, AR_KIND].astype(int)).argmax()]
        return f"{kind}_row" if kind != "batch" and noisy[:, AR_BY_ROW].mean() > 0.5 else kind

    @cached_property
    def freedom(self) -> Array:
        """The degrees of freedom between the first cell and each one."""
        return np.r_[0, np.cumsum(self.leverage[1:] + self.leverage[:-1]) / 2]

    def grid(self, count: int) -> Array:
        """Even points if those would show the curve; else ones that also follow the data and the fit."""
        x, even = self.cells, np.linspace(self.x[0], self.x[-1], count)
        freedom, t = self.freedom, (x - x[0]) / (x[-1] - x[0])
        steps = [np.diff(np.interp(even, x, v)).max() for v in (freedom, self.rank)]
        if steps[0] < 0.75 and steps[1] < 0.05:
            return even
        # The band opens quickly on the way into a gap.
        gaps, usual = np.diff(x), np.median(np.diff(x))
        wide = np.flatnonzero(gaps > max((x[-1] - x[0]) / 10, 30 * usual))
        ladder = usual * (gaps[wide] / 2 / usual) ** np.linspace(0.1, 0.9, 8)[:, None]
        place = np.linspace(0, 3, count - 2 * ladder.size)
        inner = np.interp(place, t + self.rank + freedom / freedom[-1], x)
        return np.unique(np.r_[inner, (x[wide] + ladder).ravel(), (x[wide + 1] - ladder).ravel()])

    @cached_property
    def load(self) -> Array:
        """The noise sd of one row at each x, over sigma."""
        cell = np.searchsorted(self.cells, self.x)
        return np.sqrt(self.counts / np.bincount(cell, self.weight))[cell]


@dataclass(eq=False)
class LocalStateSpace(StateSpace):
    ensemble: Ensemble = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        own, self.states = self.ensemble, self.ensemble.states
        self.cells, self.held = self.time(own.cells), self.states[:1].copy()
        # Stan's filter has one clock for the curve and for correlated noise.
        self.warps = np.vstack([own.warps, [0.5, STRAIGHT]])
        self.held[:, [NOISE, AR_SHARE, AR_KIND, AR_BY_ROW, AR_IN_CURVE]] = 0
        if self.correlation:
            self.held[:, WARP] = len(own.warps)
        times = warped(self.warps, self.cells)
        self.layout = patches.Layout(
            np.array(own.rank), times, np.array(own.variances, order="C"), self.prior.floor
        )

    @cached_property
    def nodes(self) -> Theta:
        """A theta for each state of the ensemble."""
        states, prefix = self.states, self.term.prefix
        sigma = np.exp(states[:, patches.LOG_SIGMA])
        return {
            prefix + "alpha": states[:, patches.ALPHA],
            prefix + "length": np.exp(-states[:, patches.LOG_RATE]),
            prefix + "scale": sigma * np.exp(states[:, patches.LOG_SCALE]),
            "sigma": sigma * np.sqrt(_noise_share(states)),
            CONFIGURATION: np.arange(len(states)),
        }

    def knots_for(self, theta: Theta, knots: kalman.Knots) -> kalman.Knots:
        """Some states may have correlated noise, though the held model has none."""
        states = self._states(theta)
        if not states[:, AR_KIND].any():
            return knots
        knots = knots._replace(load=np.interp(knots.t, self.t, self.ensemble.load))
        if not self._second_order(states):
            return knots
        spacing = math.exp(self.ensemble.log_spacing)
        return knots._replace(rows=row_clock(knots.t, self.cells, spacing))

    @staticmethod
    def _second_order(states: Array) -> bool:
        """Whether they need the filter's larger state for the noise."""
        kinds = states[:, AR_KIND]
        return bool(np.any((kinds == patches.SECOND_ORDER) | (kinds * states[:, AR_BY_ROW] > 0)))

    def _states(self, theta: Theta) -> Array:
        if CONFIGURATION in theta:
            return self.states[theta[CONFIGURATION].astype(int)]
        return np.repeat(self.held, len(theta["sigma"]), axis=0)

    def derived(self, theta: Theta) -> Theta:
        own = self.ensemble
        if CONFIGURATION not in theta:
            return super().derived(theta)
        if own.block > 1:
            return {"rho": np.full(len(theta["sigma"]), own.rho)} if own.rho else {}
        correlated = own.noise_kind not in (None, "batch")
        return {"rho": correlations(self._states(theta), own.log_spacing)} if correlated else {}

    def white_sd(self, theta: Theta) -> Array:
        if CONFIGURATION not in theta:
            return super().white_sd(theta)
        states = self._states(theta)
        return theta["sigma"] * np.sqrt(_white(states) / _noise_share(states))

    def _cell_of(self, t: Array) -> Array:
        """The cell that ends each time's interval. Outside the data it is the first, which has none."""
        return np.searchsorted(self.cells, t) % len(self.cells)

    def clock(self, t: Array) -> Array:
        return warped(self.warps[self.held[:, WARP].astype(int)], t)[0]

    def added_drive(self, t: Array) -> Array:
        return patches.local(self.held, self.layout)[self._cell_of(t), 2:, 0]

    def prior_times(self, t: Array) -> Array:
        return np.union1d(t, self.cells)

    def _dynamics(self, theta: Theta, t: Array) -> kalman.Dynamics:
        states, cell = self._states(theta), self._cell_of(t)
        variance = theta["sigma"] ** 2 / _noise_share(states)
        drive, rate = self.prior.dynamics(np, self.span, self.term.own(theta))
        own = patches.dynamics(states, self.layout)
        noise = variance * own.noise, own.ar_rate, variance * own.ar_variance
        if CONFIGURATION not in theta:
            noise = super()._dynamics(theta, t)[2:5]
        slope = variance * own.slope_variance * (CONFIGURATION in theta)
        used, which = np.unique(states[:, WARP].astype(int), return_inverse=True)
        lags = np.diff(warped(self.warps[used], t), prepend=-1e30).clip(1e-30)

        def local(part: slice) -> Array:
            lanes = np.arange(part.start, part.start + WIDTH).clip(max=len(states) - 1)
            table = patches.local(states[part], self.layout)
            table[:, 2:] *= variance[lanes]
            table = table[cell]
            table[:, 0] = lags[which[lanes]].T
            return table

        return kalman.Dynamics(
            np.array(np.broadcast_arrays(*drive)), rate, *noise, local, slope, *own[-2:]
        )

    def _read(self, theta: Theta, t: Array, deriv: int) -> Array:
        """By the chain rule, as the state holds derivatives in the warp."""
        if not deriv:
            return super()._read(theta, t, 0)
        warps = self.warps[self._states(theta)[:, WARP].astype(int)]
        slope, bend = (warped(warps, t, k).T[:, :, None] for k in (1, 2))
        first = super()._read(theta, t, 1)
        if deriv == 1:
            return first * slope
        return super()._read(theta, t, 2) * slope**2 + first * bend / self.span

    def _noise_read(self, theta: Theta, t: Array, query: Query) -> Array:
        states, cell = (
            self._states(theta),
            np.searchsorted(self.cells, t).clip(max=len(self.cells) - 1),
        )
        in_curve = np.outer(np.interp(t, self.t, self.ensemble.load), states[:, AR_IN_CURVE])
        own = np.where(in_curve > 0, in_curve, super()._noise_read(theta, t, query))
        return own * np.sqrt(self.layout.variances[states[:, NOISE].astype(int)][:, cell].T)

    def interpolation_points(self, at: Array) -> Array | None:
        """The cells, and some of the points between each two."""
        cells = self.ensemble.cells
        if at.ndim > 1 or len(at) <= max(MANY, 4 * (STEPS + 1) * len(cells)):
            return None
        at = np.unique(at)
        edges = np.r_[0, np.searchsorted(at, cells), len(at)]
        picks = np.linspace(edges[:-1], edges[1:], STEPS + 1).astype(int).ravel()
        picks = np.r_[picks, np.linspace(0, len(at), 2000).astype(int)].clip(max=len(at) - 1)
        return np.union1d(at[picks], cells)

    def effective_dof(self, theta: Theta, scales: list[str] | None = None) -> float:
        """Over the ensemble, whatever theta is."""
        return float(self.ensemble.leverage.sum()) + self.flat - 2

    def node_size(self, points: int) -> float:
        return super().node_size(points) + points * (2 + ORDER)
