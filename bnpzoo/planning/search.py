"""Sampling the posterior of `priors.Local`: its warp, its patches, its baseline and the noise.

Chains first climb in rounds. After each, the variance function is fitted to their residuals, and
cells are split where the curve has come to lean on them. Then both are held while the chains sample.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._common import Array, counted
from ..gaussian import kalman, metropolis, patches, readings, runs, warps
from ..gaussian.packs import WIDTH
from ..gaussian.patches import AR_KIND, COUNT, LOG_SIGMA, ORDER, Layout
from ..hyperpriors import Hyper
from ..likelihoods.variance import COSINES, LogVariance, fit_variance
from ..solvers.local import correlations, is_rough
from . import starts
from .cells import Cutting

BLOCK = 10  # steps between replacements of the chains that lag
LAG = 14.0  # in log posterior density
PATCH_COST = 1.5  # on that scale, where states with more patches are compared with those with fewer
PATIENCE = 3  # blocks without a gain, after which a round ends
MOST_ROUNDS, MOST_BLOCKS = 12, 20
MOST_WORK = 2e6  # steps times cells, after which no further round begins
THIN, KEPT = 28, 6  # steps between the states kept, and how many each chain keeps
PATCHY = 700  # cells, below which chains with patches take more steps
MOST_LEVERAGE = 0.35  # of a cell with several x
OUTLIER, GROSS = 2.5, 5.0  # sds
LOG_NOISE_ODDS = 0.0, 0.7, -2.5, 0.5  # of each AR_KIND
RARE = 0.04  # the share of states with correlated noise below which they are dropped
FEW = 400  # distinct x, up to which a search in independent noise always comes first
MOST_CORRELATED = 2500  # distinct x, each of which is then a cell
LEAST_NOISE = 1e-8  # in sds of y
MOST_ROUNDING = 0.02  # of the variance of y


class Found(NamedTuple):
    """With y in units of its sd, and x in units of its range."""

    cutting: Cutting
    warps: Array
    states: Array  # the most probable one first
    noise: LogVariance
    residual_ss: Array  # within cells: for the mean log variance, then for each draw of it
    leverage: Array  # of each cell
    inflation: float  # of sigma, by outliers


def _coarseness(rows: runs.Sorted) -> float:
    """A tenth of the variance of rounding, if y recurs at different x. Equal y prove no less noise."""
    some = slice(None, None, len(rows.y) // 2000 + 1)
    order = np.argsort(rows.y[some], kind="stable")
    steps, moved = np.diff(rows.y[some][order]), np.diff(rows.x[some][order]) != 0
    if not steps.any() or not moved[steps == 0].any():
        return 0.0
    return float(min(steps[steps > 0].min() ** 2 / 120, MOST_ROUNDING))


def _without_gross_outliers(rows: runs.Sorted) -> runs.Sorted:
    """Bring in those that make up most of the differences between successive rows."""
    whole, size = np.array([0, len(rows.y)]), np.inf
    for _ in range(30):
        steps = np.diff(rows.y) ** 2 * np.minimum(rows.weight[1:], rows.weight[:-1])
        last, size = size, np.sqrt(steps.mean() / 2)
        if not 0 < size < last / 1.5 or steps.max() < (GROSS * size) ** 2:
            break
        rows = rows._replace(y=runs.without_outliers(rows, whole, np.array([GROSS * size])))
    return rows


def _births(
    x: Array, mean: Array, rank: Array, leverage: Array, precision: Array, misfit: Array
) -> Array:
    """`Guide.births`: where the curve bends, misses the data or leans on them, and anywhere."""
    turn = np.pad(np.diff(np.diff(mean) / np.diff(x)), 1)
    bend = (turn * np.gradient(x) / leverage**2) ** 2 * precision * np.gradient(rank)
    signs = [np.abs(np.diff(misfit)).clip(1e-9, 10) ** 6, (leverage[1:] + leverage[:-1]) ** 2]
    signs += [bend[1:] + bend[:-1] + 1e-300, np.diff(rank)]
    chance = np.cumsum(sum(share * v / v.sum() for share, v in zip((1, 1, 2, 1.5), signs)))
    return np.r_[0, chance / chance[-1]]


@dataclass
class Search:
    rows: runs.Sorted
    floor: int
    sigma: Hyper
    unit: float  # of y
    level: float  # taken off y, in that unit
    varies: bool  # whether the noise may vary in size
    kind: str | None  # of the noise's correlation, or "iid"; None if the data decide
    rho: float | None = None  # if that is known
    suspect: bool = False  # whether to consider correlation, whatever neighbours show
    rival: "Search | None" = None  # one that has settled in independent noise
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self) -> None:
        rows = self.rows
        t = rows.x if len(rows.firsts) > len(rows.x) else rows.x[rows.firsts[:-1]]
        self.warps, log_warp = warps.candidates(t)
        self.cutting = Cutting.first(rows, self.warps[log_warp.argmax()]).revealing()
        log_odds, by_row = self._noise_odds(t)
        self.has_ar, self.serial = (bool(np.isfinite(log_odds[1:k]).any()) for k in (4, 3))
        log_spacing = float(np.log(np.median(np.diff(t)))) if self.has_ar else 0.0
        if self.has_ar:
            self.cutting = self.cutting.whole()
        spread = rows.x[:: len(rows.x) // 5000 + 1].std() + 0.5 / np.sqrt(len(rows.x))
        self.priors = metropolis.Hyperpriors(
            self._sigma_table(),
            log_warp,
            log_slope=-np.log(spread),
            log_range=np.log(np.ptp(rows.y) or 1.0),
            log_rank_spacing=-np.log(len(t)),
            record=readings.Record(log_spacing, min(log_spacing + np.log(len(t)), 0.0), 1.0),
            log_noise_odds=log_odds,
            by_row=by_row,
            known_log_length=log_spacing - np.log(-np.log(self.rho)) if self.rho else np.nan,
        )
        self.least_variance = max(_coarseness(rows), LEAST_NOISE**2) * rows.weight.mean()
        zeros = np.zeros((1 + WIDTH, len(self.cutting)))
        self.work = 0
        self.recent = np.zeros(WIDTH)  # each chain's lag, averaged over the last blocks
        self.clean = _without_gross_outliers(rows)
        self.y, self.noise = self.clean.y, LogVariance(zeros[0], zeros[1:], 0.0)
        # Without a first variance function, a rough curve may take up the largest noise.
        if self.varies and len(self.cutting) >= 30:
            counts, level = self.cutting.counts, self.cutting.pooled(self.y).y + self.level
            level = np.ones(len(level)) if self.serial else level
            powers = self.cutting.rough_powers(self.y)
            self.noise = fit_variance(counts, counts, powers, level, dependence=2.0, cosines=1)
        self._aim(self.noise.mean[None])
        self._start()

    def _noise_odds(self, t: Array) -> tuple[Array, float]:
        """Of each AR_KIND, and the chance that it runs from row to row.

        Considering a kind takes time, so the more x there are, the more sign of it they must show.
        """
        if self.kind:
            told = ("iid", "ar1", "ar2", "batch").index(self.kind.removesuffix("_row"))
            return np.where(np.arange(4) == told, 0, -np.inf), float(self.kind.endswith("_row"))
        # A rival's patches would have given the same signs.
        doubt = np.clip(4 * self.rival.states[:, COUNT].mean() - 3, 0, 4) if self.rival else 0.0
        # Batch effects in proportion to a noise that varies widely could stand in for any means.
        swell = np.clip(2 * np.ptp(self.rival.noise.mean) - 5, 0, 6) if self.rival else 0.0
        cutting, least = self.cutting, np.interp(np.log10(len(t)), [2, 3, 3.2], [0.7, 2.5, 4.0])
        serial = self.suspect or (len(t) <= MOST_CORRELATED and cutting.agreement() > least)
        batches = len(t) <= MOST_CORRELATED and cutting.disagreement() > least - 0.4
        allowed = np.array([True, serial, serial and len(t) >= 40, batches])
        odds = np.where(allowed, LOG_NOISE_ODDS - np.array([0, doubt, doubt, swell]), -np.inf)
        even = serial and np.ptp(np.diff(t)) < 0.15 / len(t)
        return odds, 0.0 if even else 0.5

    def _sigma_table(self) -> Array:
        logs = np.linspace(-30, 5, 141) + np.log(self.sigma.typical / self.unit)
        if not self.sigma.free:
            return np.array([logs, 0 * logs])
        own = self.sigma.prior.quantile(np.linspace(0.001, 0.999, 40))
        logs = np.union1d(logs, np.log(own / self.unit))
        return np.array([logs, logs + self.sigma.prior.logpdf(self.unit * np.exp(logs))])

    def _aim(self, log_variances: Array, y: Array | None = None) -> None:
        """Make the chains' target from the present cells."""
        cutting, variances = self.cutting, np.exp(log_variances, order="C")
        cells = self.cells = cutting.pooled(self.y if y is None else y)
        layout = Layout(cutting.rank, warps.warped(self.warps, cells.x), variances, self.floor)
        knots = kalman.Knots(*cells[:3], np.vander(cells.x, 2, True), 1e30, np.empty(0))
        if self.has_ar:
            variance = float(
                np.average(variances[0] * cutting.counts / cells.weight, weights=cutting.counts)
            )
            self.priors = self.priors._replace(
                record=self.priors.record._replace(variance=variance)
            )
            clock = np.exp(self.priors.record.log_spacing) * np.arange(len(cutting))
            knots = knots._replace(load=np.sqrt(cutting.counts / cells.weight), rows=clock)
        squares = np.resize((cells.squares / variances).sum(axis=1), WIDTH)
        count, known = len(cutting) + int(cells.dof.sum()), not self.sigma.free
        self.target = metropolis.Target(
            knots, layout, self.priors, squares, count, known, self.least_variance
        )

    def _start(self) -> None:
        cells = self.cells
        own = np.exp(self.noise.mean) / cells.weight
        jumps = np.diff(cells.y) ** 2 / (own[1:] + own[:-1])
        variance = (self.target.residual_ss[0] + 6 * np.median(jumps)) / (cells.dof.sum() + 3)
        log_sigma = np.log(variance + 1e-12 * cells.weight.mean()) / 2
        if isinstance(self.sigma.value, float):
            log_sigma = np.log(self.sigma.value / self.unit)
        self.states = starts.first(self.target, log_sigma, int(self.warps[:, 1].argmax()))
        self.guide = metropolis.Guide(self.cutting.rank, 20.0, float(log_sigma), np.zeros(4))

    def _rate(self, states: Array, steps: int = 0) -> Array:
        """Each state's score, once it has taken that many steps."""
        shape, target, rng = (steps + 1, WIDTH), self.target, self.rng
        self.work += steps * len(self.cutting)
        heights = metropolis.advance(
            kalman.axes_for(ORDER, target.knots),
            target,
            self.guide,
            states,
            rng.random((*shape, metropolis.UNIFORMS)),
            rng.standard_normal((*shape, metropolis.NORMALS)),
            rng.chisquare(target.rows - 1, shape),
        )
        return heights - PATCH_COST * states[:, COUNT]

    def _advance(self, steps: int) -> Array:
        """Returns each chain's score."""
        scores = self._rate(self.states, steps)
        self.recent += ((scores - scores.max()).clip(-4 * LAG) - self.recent) / 2
        return scores

    def _copy(self, lost: Array, kept: Array) -> None:
        sources = np.resize(kept, len(lost))
        self.states[lost], self.recent[lost] = self.states[sources], self.recent[sources]

    def _replace_laggards(self, score: Array, lanes: Array) -> None:
        """Up to half of these chains take up the states of the best."""
        order, half = lanes[np.argsort(-score[lanes])], len(lanes) // 2
        close = int(np.sum(score[lanes] >= score[order[0]] - LAG))
        lost = order[max(close, half) :]
        self._copy(lost, order[: min(close, half)])

    def _warm_up(self) -> None:
        """With no patches, which would take up noise that is large at one end.

        Chains with correlated noise and those without compete only once each kind has found its best.
        """
        self.target = self.target._replace(priors=self.priors._replace(log_range=-100.0))
        kind = self.states[:, AR_KIND].copy()
        kinds = [np.flatnonzero(kind == own) for own in np.unique(kind)]
        for _ in counted(3 if len(kinds) == 1 else 10, 5e4 / len(self.cutting), "searching"):
            score = self._advance(BLOCK)
            for lanes in kinds:
                self._replace_laggards(score, lanes)
        if self.rival:
            self.states[kinds[0]] = self.rival.states[
                np.argsort(-self.rival.recent)[: len(kinds[0])]
            ]
            self._aim(self.noise.mean[None])
            score = self._rate(self.states)
        noisy = self.states[:, AR_KIND] > 0
        if 0 < noisy.sum() < WIDTH:
            calm, busy = (
                self.states[np.where(own, score, -np.inf).argmax()] for own in (noisy, ~noisy)
            )
            self.guide = self.guide._replace(calming=(calm - busy)[: len(self.guide.calming)])

    def _climb(self) -> bool:
        """Advance until the best chains level off. Returns whether they did."""
        best, idle = -np.inf, 0
        for _ in counted(MOST_BLOCKS, 5e4 / len(self.cutting), "searching"):
            score = self._advance(BLOCK)
            self._replace_laggards(score, np.arange(WIDTH))
            top = np.sort(score)[-4:].mean()
            idle, best = (0, top) if top > best + 1.5 else (idle + 1, best)
            if idle >= PATIENCE * max(1, self.states[:, COUNT].mean() - 1):
                return True
        return False

    def _curve_chances(self, states: Array) -> Array:
        own = [readings.curve_chance(state, self.priors.record) for state in states]
        return np.array(own) * (self.floor == 0 and self.kind is None)

    def _fitted(self) -> tuple[Array, Array]:
        """The curve at each cell, and the cell's leverage, averaged over the chains."""
        knots, layout, every = self.target.knots, self.target.layout, np.arange(len(self.cutting))
        dynamics = patches.dynamics(self.states, layout)
        read = np.zeros((len(every) if self.has_ar else 1, WIDTH, ORDER + knots.noise_order))
        read[:, :, 0], noise = 1, dynamics.noise[:, None] / knots.weight
        if self.has_ar:  # what counts against a curve is the noise's variance in the long run
            in_curve = self._curve_chances(self.states) > 0.5
            read[:, :, ORDER] = np.outer(knots.load * np.sqrt(layout.variances[0]), in_curve)
            assert dynamics.ar_frequency is not None
            rate = np.maximum(dynamics.ar_rate, dynamics.ar_frequency**2 / dynamics.ar_rate / 2)
            memory = 1 / np.tanh(np.outer(rate, np.gradient(knots.t)) / 2)
            noise += (dynamics.ar_variance * ~in_curve)[:, None] * knots.load**2 * memory
        laws = kalman.posterior(knots, dynamics, every, read, np.c_[knots.X[:, 0], knots.X], every)
        leverage = (laws.var / noise).mean(axis=0) / layout.variances[0]
        return laws.mean.mean(axis=0), leverage.clip(1e-12, 1)

    def _fit_noise(self, mean: Array, dof: Array, cosines: int) -> Array:
        """Learn the variance function, and bring in outliers. Returns each cell's noise variance."""
        rows, cutting = self.clean, self.cutting
        powers = runs.residuals(rows, cutting.edges, self.cells.x, mean, np.empty(len(rows.x)))
        squares = powers[0].copy()
        if self.varies and not self.rival:
            # A run of equal y is no proof that the noise there is tiny.
            ties = np.add.reduceat(
                np.r_[False, rows.y[1:] == rows.y[:-1]], cutting.edges[:-1], dtype=int
            )
            powers[0] += ties * 0.02 * squares.sum() / dof.sum()
            rho = self.rho or np.mean(correlations(self.states, self.priors.record.log_spacing))
            dependence = (1 + rho**2) / (1 - rho**2)
            self.refit = partial(fit_variance, cutting.counts, dof, powers, dependence=dependence)
            self.refitted = cutting.cuts
            self.noise = self.refit(level=mean + self.level, cosines=cosines)
            self.noise = self._plain_noise() if self.serial else self.noise
        variance = np.exp(self.noise.mean)
        variance *= (squares / variance).sum() / dof.sum() + 1e-300
        self.y = runs.without_outliers(rows, cutting.edges, OUTLIER * np.sqrt(variance))
        return variance

    def _plain_noise(self) -> LogVariance:
        """One that cannot follow the curve. Slow noise of that size could otherwise copy the curve."""
        return self.refit(level=np.ones(len(self.refit.args[0])), cosines=2)

    def _adapt(self, cosines: int = COSINES) -> bool:
        """Bring the noise, the cells and the proposals up to date. Returns whether little changed."""
        (mean, leverage), old, before = self._fitted(), self.cutting, self.noise.mean
        variance = self._fit_noise(mean, (old.counts - leverage).clip(0.05), cosines)
        moved = np.sqrt((before - self.noise.mean) ** 2 @ old.counts / len(self.y))
        precision = self.cells.weight / variance
        misfit = (self.cells.y - mean) * np.sqrt(precision)
        chance = _births(self.cells.x, mean, old.rank, leverage, precision, misfit)
        most = MOST_LEVERAGE / (2 if self.states[:, COUNT].mean() > 2 else 1)
        parts = np.where((leverage > 2 * most) | (misfit**2 > 12), 4, 1 + (leverage > most))
        new = self.cutting = old.split(parts)
        parent = np.searchsorted(old.cuts, new.cuts[:-1], "right") - 1
        self.noise = self.noise.at(parent)
        self.leverage = (leverage / np.bincount(parent))[parent]
        self._aim(self.noise.mean[None])
        log_sigma = float(np.median(self.states[:, LOG_SIGMA]))
        self.guide = metropolis.Guide(
            np.interp(new.rank, old.rank, chance),
            1.8 * leverage.sum(),
            log_sigma,
            self.guide.calming,
        )
        return bool(len(new) <= 1.03 * len(old) and moved < 0.25)

    def _seed_patches(self) -> None:
        starts.add_sharp_patches(self.states[6:], self.target, self.guide)

    def _try_wide_patches(self) -> None:
        """No single step leads from a busy baseline to a wide patch, so a few chains may start there."""
        scores = self._rate(self.states)
        trials = starts.with_one_wide_patch(self.states[scores.argmax()], self.target, self.guide)
        rated = np.concatenate(
            [self._rate(part) for part in np.split(trials, len(trials) // WIDTH)]
        )
        best = np.argsort(-rated)[:4]
        best = best[rated[best] > scores.max() - LAG]
        self.states[: len(best)] = trials[best]

    def _quad(self) -> Array:
        dynamics = patches.dynamics(self.states, self.target.layout)
        quad = kalman.evidence(self.target.knots, dynamics)[1]
        least = self.least_variance * self.target.rows
        return quad + (self.target.residual_ss + least) / dynamics.noise

    def _may_be_noise(self) -> bool:
        """Whether the baseline is so rough or busy that slow noise, not yet considered, might do."""
        if self.kind or self.serial or not 30 <= self.cutting.distinct <= MOST_CORRELATED:
            return False
        busy = self.leverage.sum() > 22 and self.states[:, COUNT].mean() < 1.2
        smooth = np.median(self.states[:, patches.ALPHA]) > 3.3
        return is_rough(self.states, self.leverage) or bool(busy and not smooth)

    def _settle(self) -> "Search":
        """Climb in rounds."""
        if self.rival:  # correlated noise could take up any feature, were it free to swell there
            rival = self.rival.rival or self.rival
            noise, cuts = rival.noise, rival.cutting.cuts
            if self.varies and self.serial:
                noise, cuts = rival._plain_noise(), rival.refitted
            cell = np.searchsorted(cuts, self.cutting.cuts[:-1], "right") - 1
            self.noise = noise.at(cell)
            self._aim(self.noise.mean[None])
        self._warm_up()
        self._adapt(cosines=1)  # more could take up what a patch should explain
        self._try_wide_patches()
        self._seed_patches()
        best = -np.inf
        for _ in range(MOST_ROUNDS):
            settled, count = self._climb() & self._adapt(), self.states[:, COUNT].mean()
            # Where there are several patches there may be more.
            seeking, best = count > 2 and count > best + 0.3, max(best, count)
            if (settled and not seeking) or self.work > MOST_WORK:
                break
            if count > 2:
                self._seed_patches()
        return self

    def run(self) -> Found:
        if self.has_ar and not self.kind and not self.rival and len(self.cutting) <= FEW:
            # Correlated noise could take up a sharp feature before any chain found its patch.
            return replace(self, rival=replace(self, kind="iid")._settle()).run()
        self._settle()
        if self._may_be_noise():
            return replace(self, suspect=True, rival=self).run()
        found = self._sample()
        if self.rival and np.mean(found.states[:, AR_KIND] > 0) < RARE:
            return self.rival._sample()  # which has the better variance function, and fewer cells
        return found

    def _sample(self) -> Found:
        patchy = self.states[:, COUNT].mean() > 1.1
        if not patchy:  # every chain will count equally, and has few steps to leave a poor mode
            order = np.argsort(-self.recent, kind="stable")
            close = int(np.sum(self.recent >= self.recent.max() - LAG / 2))
            self._copy(order[close:], order[:close])
        if self.has_ar:  # a wild draw would make the correlated part as wild
            self.noise = self.noise._replace(draws=np.tile(self.noise.mean, (WIDTH, 1)))
        self._aim(self.noise.draws)
        self.states[:, patches.NOISE] = np.arange(WIDTH)
        # Chains that share patches mix more slowly, and few cells make steps cheap.
        thin = int(THIN * np.clip((PATCHY if patchy else 50) / len(self.cutting), 1, 6))
        kept = [
            (self._advance(thin), self.states.copy())
            for _ in counted(KEPT, 2e4 / len(self.cutting), "sampling")
        ]
        scores, states = (np.concatenate(part) for part in zip(*kept))
        states[:, patches.NOISE] += 1
        # Chains with different noise functions are not comparable, so each is judged within its own.
        scores = scores.reshape(KEPT, WIDTH)
        modal = np.bincount(states[:, COUNT].astype(int)).argmax() == states[:, COUNT]
        best = int(np.where(modal, (scores - scores.mean(axis=0)).ravel(), -np.inf).argmax())
        states[[0, best]] = states[[best, 0]]

        chances = self._curve_chances(states) if self.has_ar else np.zeros(len(states))
        states[:, patches.AR_IN_CURVE] = np.diff(np.rint(chances.cumsum()), prepend=0).clip(0, 1)
        before = self._quad()
        self._aim(self.noise.draws, self.rows.y)
        inflation = float(np.sqrt(np.mean(self._quad() / before))) if self.sigma.free else 1.0
        patches.scale_noise(states, inflation)  # outliers are noise too
        squares = np.r_[self.cells.squares @ np.exp(-self.noise.mean), self.target.residual_ss]
        return Found(
            self.cutting, self.warps, states, self.noise, squares, self.leverage, inflation
        )
