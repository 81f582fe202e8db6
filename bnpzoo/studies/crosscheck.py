"""Does a sampler's output agree with the exact posterior, to within Monte Carlo error?

Each quantity's draws are turned into normal scores by its exact distribution function. If the
sampler is right these are standard normal, whatever the posterior's shape, so their mean, their
mean square and their counts beyond the exact quantiles all have known laws.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import special

from .. import _arviz
from .._common import Array, Theta
from ..engines.exact import Hyperposterior
from ..hyperpriors import Hyper, fix
from ..models.base import Model
from ..planning.support import TABLE
from ..posterior.exported import adopt, is_plain
from ..posterior.fits import Fit, MixtureFit
from ..posterior.fitting import fit as fit_model
from ..sets import plots
from ..sets.band import largest_deviation
from ..sets.draws import from_draws
from ..sets.field import Field, Sample
from . import schrodinger_reference

FALSE_ALARM = 0.005
LEAST_ESS = 100
LEVEL = 0.95
TESTS = ("mean", "sd", "5%", "95%")
_SCORES = np.linspace(-4, 4, 41)
_TAIL = special.ndtri(LEVEL)
_SIMULATED = 60_000
_PICKS = 20


@dataclass
class Margin:
    """The exact law of one quantity: its quantiles at _SCORES, from `size` draws if not exact."""

    name: str
    mean: float
    sd: float
    quantiles: Array
    size: float = np.inf
    tests: tuple[str, ...] = TESTS

    @classmethod
    def simulated(cls, name: str, values: Array, **options: Any) -> "Margin":
        quantiles = np.quantile(values, special.ndtr(_SCORES))
        return cls(name, values.mean(), values.std(), quantiles, len(values), **options)

    def statistic(self, test: str, draws: Array) -> tuple[float, float]:
        """The exact and the sampled value."""
        if test in ("mean", "sd"):
            return (self.mean, draws.mean()) if test == "mean" else (self.sd, draws.std())
        p = 1 - LEVEL if test == "5%" else LEVEL
        return float(np.interp(special.ndtri(p), _SCORES, self.quantiles)), np.quantile(draws, p)


def entry_name(name: str, k: int) -> str:
    """Coefficients count from 1, as in the equations."""
    return f"{name}[{k + (name == 'coef')}]"


def _fields(idata: Any) -> list[Field]:
    """What bands are built from, and what balls are."""
    return [from_draws(idata, series, None, diagnose=False) for series in (False, True)]


class Reference:
    """A posterior's margins, and how to read the same quantities off any draws."""

    def __init__(
        self,
        fit: Fit,
        theta: Theta,
        curve: Field,
        ball: Field,
        name: str,
        size: float,
        others: dict[str, Any] | None = None,
    ) -> None:
        """`theta` holds draws of the hyperparameters; `size` is the reference's effective size."""
        self.name, self.curve, self.ball = name, curve, ball
        self.hypers = {h.name: bool(h.choices) for h in fit.hypers if h.free and fit.method == "hb"}
        self.margins = [Margin.simulated(n, self._spread(n, theta[n])) for n in self.hypers]
        sd = curve.law.sd
        picks = np.linspace(0, curve.size - 1, _PICKS).astype(int)
        self.points = picks[sd[picks] > 1e-6 * sd.max()]
        self.margins += self._coordinates(curve, self.points, "f")
        self.terms = np.empty(0, int)
        if ball.index is not None and not any(self.hypers.values()):  # a sieve's terms have atoms
            picks = np.unique(np.geomspace(1, ball.size, _PICKS).round().astype(int)) - 1
            self.terms = picks[ball.law.sd[picks] > 1e-100]
            self.margins += self._coordinates(ball, self.terms, "coef")
        self.others: dict[str, Array] = {}  # a regression's slopes and components, with their picks
        for key, law in (others or {}).items():
            picks = np.unique(np.linspace(0, len(law.mean) - 1, _PICKS // 2).astype(int))
            self.others[key] = picks
            self.margins += self._coordinates(Field(law, np.arange(len(law.mean))), picks, key)
        self.deviation = largest_deviation(curve.mean, sd)
        for label, field, statistic in (
            ("ball radius", ball, self.distance),
            ("band multiplier", curve, self.deviation),
        ):
            values = field.law.simulate(statistic, _SIMULATED // 2)
            self.margins.append(Margin.simulated(label, values, tests=("mean", "95%")))
        for margin in self.margins:
            margin.size = min(margin.size, size)

    @classmethod
    def exact(cls, fit: MixtureFit) -> "Reference":
        theta = fit.draw_hypers(_SIMULATED, np.random.default_rng(0))
        weighted = fit.diagnostics["route"] == "importance sampling"
        size = fit.diagnostics["error"] ** -2 if weighted else np.inf
        others = {name: fit.law(query) for name, (query, *_) in fit.model.reported().items()}
        return cls(
            fit, theta, fit.field(), fit.field(series=True), "the exact posterior", size, others
        )

    @classmethod
    def from_draws(
        cls, fit: Fit, idata: Any, name: str, effective_size: float | None = None
    ) -> "Reference":
        """Draws of `fit`'s model that stand in for the truth. Their own error is allowed for."""
        posterior = _arviz.groups(idata)["posterior"]
        theta = {str(key): values.values.ravel() for key, values in posterior.data_vars.items()}
        curve, ball = _fields(idata)
        reference = cls(fit, theta, curve, ball, name, effective_size or np.inf)
        if effective_size is None:
            for margin, size in zip(reference.margins, reference._scores(reference.read(idata))[1]):
                margin.size = size
        return reference

    def _spread(self, name: str, values: Array) -> Array:
        """A count is made continuous by jitter, so that it has normal scores too."""
        jitter = np.random.default_rng(values.size).uniform(-0.5, 0.5, values.shape)
        return values + jitter * self.hypers[name]

    @staticmethod
    def _coordinates(field: Field, picks: Array, name: str) -> list[Margin]:
        law, labels = field.law, [entry_name(name, k) for k in picks]
        if isinstance(law, Sample) or not law.normal:
            draws = law.simulate(lambda f: f[:, picks], _SIMULATED // 2).T
            return list(map(Margin.simulated, labels, draws))
        quantiles = law.quantile(special.ndtr(_SCORES), picks).T
        return list(map(Margin, labels, law.mean[picks], law.sd[picks], quantiles))

    def distance(self, draws: Array) -> Array:
        weights = self.ball.cells if self.ball.index is None else np.ones(draws.shape[1])
        return np.sqrt((draws - self.ball.padded(self.ball.mean)[: draws.shape[1]]) ** 2 @ weights)

    def read(self, idata: Any) -> Array:
        """The draws of each margin's quantity, as (chain, draw, quantity)."""
        posterior = _arviz.groups(idata)["posterior"]
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        f, terms = (cast(Sample, field.law).values for field in _fields(idata))
        hypers = [
            self._spread(name, posterior[name].transpose("chain", "draw").values.ravel())
            for name in self.hypers
        ]
        entries = [f[:, self.points], terms[:, self.terms]]
        for name, picks in self.others.items():
            values = posterior[name].transpose("chain", "draw", ...).values
            entries.append(values.reshape(len(f), -1)[:, picks])
        parts = *hypers, *entries, self.distance(terms), self.deviation(f)
        return np.column_stack(parts).reshape(*shape, -1)

    def _scores(self, draws: Array) -> tuple[Array, Array]:
        """Normal scores, and each quantity's effective sample size."""
        scores = np.empty_like(draws)
        for k, margin in enumerate(self.margins):
            scores[..., k] = np.interp(draws[..., k], margin.quantiles, _SCORES)
        series = np.concatenate([scores, scores**2, scores < -_TAIL, scores > _TAIL], axis=2)
        sizes = np.nan_to_num(_arviz.ess(series, "mean"), nan=np.inf).reshape(4, -1)
        stuck = np.ptp(draws, axis=1).min(axis=0) == 0
        # One cautious size for each quantity: the estimate for a rare event alone is unsteady.
        return scores, np.where(stuck, 1.0, sizes.min(axis=0).clip(1, scores[..., 0].size))

    def check(self, idata: Any) -> "Report":
        draws = self.read(idata)
        scores, ess = self._scores(draws)
        rows = []
        for k, margin in enumerate(self.margins):
            count = 1 / (1 / ess[k] + 1 / margin.size)
            for test in margin.tests:
                values = margin.statistic(test, draws[..., k])
                z = deviate(test, scores[..., k], count)
                error = (values[1] - values[0]) / margin.sd
                rows.append((margin.name, test, *values, z, min(ess[k], margin.size), error))
        return Report(rows, self.name)


def limit(comparisons: int) -> float:
    """The |z| that a right sampler passes in some comparison with chance at most FALSE_ALARM."""
    return float(-special.ndtri(FALSE_ALARM / 2 / max(1, comparisons)))


def deviate(test: str, scores: Array, count: float) -> float:
    """How far a statistic of the scores is from its expectation, as a standard normal deviate."""
    if test == "mean":
        return float(scores.mean() * np.sqrt(count))
    if test == "sd":  # a chi-square, by Wilson and Hilferty's cube root
        spread = 2 / (9 * count)
        return float((np.cbrt((scores**2).mean()) - 1 + spread) / np.sqrt(spread))
    sign, p = (-1 if test == "5%" else 1), 1 - LEVEL
    share = (sign * scores > _TAIL).mean()  # a binomial, by the signed root of its deviance
    deviance = 2 * count * (special.rel_entr(share, p) + special.rel_entr(1 - share, 1 - p))
    return float(sign * np.sign(share - p) * np.sqrt(max(deviance, 0)))


@dataclass(repr=False)
class Report:
    """`verdict` is "passed", "wrong", or "too few effective draws to say"."""

    rows: list[tuple]
    reference: str = "the exact posterior"

    @cached_property
    def table(self) -> Any:
        """A pandas DataFrame of every comparison. `z` is in Monte Carlo standard errors, and
        `error` in posterior sds.
        """
        import pandas as pd

        return pd.DataFrame(
            self.rows, columns=["quantity", "statistic", "exact", "sampled", "z", "ess", "error"]
        )

    @property
    def threshold(self) -> float:
        return limit(len(self.rows))

    @property
    def verdict(self) -> str:
        if self.table["ess"].min() < LEAST_ESS:
            return "too few effective draws to say"
        return "passed" if (self.table["z"].abs() <= self.threshold).all() else "wrong"

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def _kinds(self) -> Any:
        return self.table["quantity"].str.replace(r"\[.*", "", regex=True)

    def _worst(self) -> Any:
        """For each kind of quantity and statistic, the row that agrees least."""
        sizes = self.table["z"].abs().groupby([self._kinds, self.table["statistic"]], sort=False)
        return self.table.loc[sizes.idxmax()]

    def __repr__(self) -> str:
        lines = [
            f"Cross-check against {self.reference}: {self.verdict.upper()}",
            f"{len(self.rows)} comparisons; largest |z| {self.table['z'].abs().max():.1f}, limit "
            f"{self.threshold:.1f}; least effective sample size {self.table['ess'].min():.0f}, "
            f"{LEAST_ESS} needed. The worst of each kind:",
            f"{'quantity':<16}{'statistic':<10}{'exact':>12}{'sampled':>12}{'z':>7}{'ESS':>7}"
            f"{'sds':>7}",
        ]
        for name, test, exact, sampled, z, ess, error in self._worst().itertuples(index=False):
            flag = "  <--" if abs(z) > self.threshold else ""
            lines.append(
                f"{name:<16}{test:<10}{exact:>12.5g}{sampled:>12.5g}{z:>7.1f}{ess:>7.0f}"
                f"{error:>7.2f}{flag}"
            )
        return "\n".join(lines)

    def plot(self, ax: Any = None) -> Any:
        """Every comparison's z, by kind of quantity, against the limit."""
        labels = ("sampled less exact, in Monte Carlo standard errors", "")
        ax = plots.axes(ax, labels, f"Cross-check against {self.reference}: {self.verdict}")
        row, kinds = self._kinds.factorize()
        ax.axvspan(
            -self.threshold, self.threshold, color=plots.BLUE, alpha=0.1, lw=0, label="allowed"
        )
        for k, (test, part) in enumerate(self.table.groupby("statistic", sort=False)):
            ax.scatter(
                part["z"], row[part.index] + 0.15 * (k - 1.5), s=18, marker="os<>"[k], label=test
            )
        ax.set_yticks(range(len(kinds)), kinds, parse_math=False)
        ax.invert_yaxis()
        plots.legend(ax)
        return ax


def crosscheck(fit: Fit, idata: Any = None) -> Report:
    """Compare a fit's draws, or other draws `idata` for the same model, with the exact posterior.

    `idata` may come from the model's export, in either language.
    A right sampler is called wrong about 0.5% of the time.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"crosscheck takes a Fit, which knows its model, not {type(fit).__name__}")
    if idata is not None and is_plain(idata):
        fit, idata = adopt(fit, idata), None
    return reference_for(fit).check(fit.idata if idata is None else idata)


def weighted_reference(fit: Fit) -> Reference | None:
    """A reference from importance sampling, where the model has one and it can be trusted."""
    found = schrodinger_reference.reference(fit) if fit.model.entry == "Schrodinger" else None
    return Reference.from_draws(fit, *found) if found else None


def held_exact(model: Model, hypers: tuple[Hyper, ...], method: str, form: str | None) -> Fit:
    """Given what a sampler is given: these hyperparameters, and any most probable warp and patches."""
    model = model.sampled_as(form)
    held = Hyperposterior(model.solver, hypers, method, thorough=True)
    return fit_model(model, method, "exact", seed=0, _searched=held)


def reference_for(fit: Fit) -> Reference:
    """The exact posterior, or failing that the best stand-in for it."""
    if "exact" in TABLE[fit.model.entry].engines:
        hypers, form = fit.hypers, fit.settings.form
        if form == "plain" and fit.method != "hb":  # its own rows may have another maximiser
            hypers = fix(hypers, **fit.hyper)
        exact = fit if fit.engine == "exact" else held_exact(fit.model, hypers, fit.method, form)
        assert isinstance(exact, MixtureFit)
        return Reference.exact(exact)
    if found := weighted_reference(fit):
        return found
    other, name = ("pymc", "PyMC") if fit.engine == "stan" else ("stan", "Stan")
    run = fit_model(fit.model, fit.method, other, seed=fit.seed + 1, progress=False)
    return Reference.from_draws(fit, run.idata, f"a run of {name}")
