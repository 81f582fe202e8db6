"""Regression with a Markov prior. Stan twins: statespace_marginal.stan, statespace_latent.stan.

    state_i ~ N(T(dt_i) state_(i-1), Q(dt_i))       T and Q: see gaussian/markov.py
    f(t_i)  = offset + state_i[0] + sum_k beta_k t_i^k,     beta flat
    y_i     ~ N(f(t_i), sigma^2 / weight_i)

With AR(1) noise, y_i also gets load_i e(t_i), where e is an Ornstein-Uhlenbeck process with sd sigma
and correlation exp(-lag / noise_length); the independent noise then has sd `nugget`.

Time t is x rescaled to [0, 1]. Tied x are one knot, with their weighted mean as y; their scatter
about it is `spare_ss`, on `spare_dof` degrees of freedom. The first state is flat where that
stands in for the polynomial's lower terms; else it grew from zero over a time `lead`.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from .._common import Array, Tensor, Theta
from ..gaussian import kalman, markov
from ..gaussian.laws import Gaussians
from ..gaussian.surface import Surface
from ..hyperpriors import Hyper
from ..priors.process import MarkovPrior
from .base import Query, Structure, Variables, monomials, pymc_spare

FOREVER = 1e30
SKETCH = 400
MAX_LATENT = 1000
LEAST_NUGGET = 1e-4  # as a share of sigma, where no x are close enough to learn it from


@dataclass(eq=False)
class StateSpace(Structure):
    x: Array  # sorted and distinct
    y: Array
    weight: Array
    spare_ss: float
    spare_dof: int
    offset: float
    prior: MarkovPrior
    poly_degree: int
    hypers: tuple[Hyper, ...]
    grid: Array
    load: Array = field(default_factory=lambda: np.empty(0))  # empty unless the noise is AR(1)
    dims: ClassVar = {"f": ("x",), "state": ("knot", "order"), "beta": ("power",)}

    def __post_init__(self) -> None:
        self.d, self.span, self.flat = (
            self.prior.order,
            self.x[-1] - self.x[0],
            self.poly_degree + 1,
        )
        self.dof = len(self.x) + self.spare_dof - self.flat
        self.t = self.time(self.x)
        self.flat_start = not self.prior.stationary and self.flat >= self.d
        self.pinned = not self.prior.stationary and not self.flat_start
        self.powers = np.arange(self.d if self.flat_start else 0, self.flat)
        self.knots = self._knots(self.t, self.y, self.weight, self.load)

    def time(self, x: Array) -> Array:
        return (x - self.x[0]) / self.span

    def _knots(self, t: Array, y: Array, weight: Array, load: Array) -> kalman.Knots:
        lead = t[0] + self.x[0] / self.span if self.pinned else -1.0 if self.flat_start else FOREVER
        return kalman.Knots(
            t, y, weight, monomials(t, self.powers), max(lead, 0.0) if self.pinned else lead, load
        )

    def _with(self, t: Array, merge: bool = True) -> tuple[kalman.Knots, Array]:
        """The knots with sorted, distinct times t among them, and where those are."""
        slot = np.searchsorted(self.t, t)
        new = (self.t[slot.clip(max=len(self.t) - 1)] != t) | (not merge)
        data = (
            np.insert(old, slot[new], 0.0) if len(old) else old
            for old in (self.y, self.weight, self.load)
        )
        return self._knots(np.insert(self.t, slot[new], t[new]), *data), slot + new.cumsum() - new

    def white_sd(self, theta: Theta) -> Tensor:
        """The sd of the independent noise."""
        return (
            theta.get("nugget", LEAST_NUGGET * theta["sigma"]) if len(self.load) else theta["sigma"]
        )

    def derived(self, theta: Theta) -> Theta:
        if not len(self.load):
            return {}
        return {"rho": np.exp(-np.median(np.diff(self.x)) / theta["noise_length"])}

    # NumPy

    def _dynamics(self, theta: Theta) -> kalman.Dynamics:
        drive, rate = self.prior.dynamics(np, self.span, theta)
        noise = (
            self.white_sd(theta) ** 2,
            self.span / theta.get("noise_length", 1.0),
            theta["sigma"] ** 2,
        )
        lanes = np.empty((self.d + 4, len(theta["sigma"])))
        for row, values in zip(lanes, (*drive, rate, *noise)):
            row[:] = values
        return kalman.Dynamics(lanes[: self.d], *lanes[self.d :])

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        dynamics = self._dynamics(theta)
        logdet, quad = kalman.evidence(self.knots, dynamics)
        count = len(self.x) + self.spare_dof
        return logdet + count * np.log(dynamics.noise), quad + self.spare_ss / dynamics.noise

    def surface(self, hypers: tuple[Hyper, ...]) -> Surface:
        """A long record is searched on two sketches: all of it coarsely, and a stretch in full."""
        count, sketches = len(self.x), []
        if count > 4 * SKETCH and not len(self.load):
            size = max(SKETCH, int(2 * np.sqrt(count)))  # so that the two overlap in what they see
            starts = np.r_[0, np.linspace(1, count - 1, size).astype(int)]
            weight, x, y = (
                np.add.reduceat(self.weight * v, starts) for v in (1, self.x - self.x[0], self.y)
            )
            scatter = (
                self.weight @ (self.y - np.repeat(y / weight, np.diff(starts, append=count))) ** 2
            )
            spare = {
                "spare_ss": self.spare_ss + scatter,
                "spare_dof": self.spare_dof + count - len(x),
            }
            coarse = replace(self, x=self.x[0] + x / weight, y=y / weight, weight=weight, **spare)
            rows = np.r_[0, (count - size) // 2 + np.arange(size), count - 1]
            share = size / count
            spare = {"spare_ss": self.spare_ss * share, "spare_dof": round(self.spare_dof * share)}
            stretch = replace(
                self, x=self.x[rows], y=self.y[rows], weight=self.weight[rows], **spare
            )
            sketches = [Surface(part.evidence, hypers, part.dof) for part in (coarse, stretch)]
        return Surface(self.evidence, hypers, self.dof, sketches)

    def _reader(self, rate: Array, t: Array, deriv: int) -> tuple[Array, Array]:
        """The weights on the state and on beta that give a derivative in x."""
        read = np.zeros((len(rate), self.d + bool(len(self.load))))
        for j in range(deriv + 1):
            read[:, j] = math.comb(deriv, j) * (-rate) ** (deriv - j)
        return read / self.span**deriv, monomials(t, self.powers, deriv) / self.span**deriv

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        t, order = np.unique(self.time(query.at), return_inverse=True)
        dynamics, (knots, asked) = self._dynamics(theta), self._with(t)
        read, X = self._reader(dynamics.rate, t, query.deriv)
        chain = kalman.posterior(knots, dynamics, asked, read, X, order)
        return replace(chain, mean=chain.mean + self.offset * (query.deriv == 0))

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        if "state" not in variables:  # the marginal form samples nothing but theta
            return self.curve(theta, query)
        t, order = np.unique(self.time(query.at), return_inverse=True)
        dynamics = self._dynamics(theta)
        read, X = self._reader(dynamics.rate, t, query.deriv)
        chain = markov.bridge(self.t, self.knots.lead, variables["state"], dynamics, t, read, order)
        trend = variables["beta"] @ X[order].T if len(self.powers) else 0.0
        return replace(chain, mean=chain.mean + trend + self.offset * (query.deriv == 0))

    def lane_size(self, points: int) -> float:
        return points * (self.d * (2 * self.d + len(self.powers) + 1) + 4)

    def check(self, theta: Theta, weights: Array, query: Query) -> None:
        if self.pinned and query.at.min() < 0:
            raise ValueError(
                f"this prior starts at x = 0, so it has no value at {query.at.min():g}"
            )

    # PyMC

    def _pymc_system(self, theta: Theta, dt: Array) -> tuple[markov.Matrix, markov.Matrix]:
        import pytensor.tensor as pt

        drive, rate = self.prior.dynamics(pt, self.span, theta)
        return markov.transition(pt, dt, rate, self.d), markov.innovation(pt, dt, rate, drive)

    def _pymc_smooth(self, theta: Theta, knots: kalman.Knots, noise: Tensor = None) -> Any:
        import pytensor.tensor as pt

        from ..programs.kalman_op import smooth

        # This filter needs a proper first state. Any will do when beta takes the whole polynomial.
        lead = 1 / len(knots.t) if self.flat_start else knots.lead
        T, Q = self._pymc_system(theta, np.r_[lead, np.diff(knots.t)])
        if len(self.load):
            self._pymc_add_memory(theta, knots, T, Q)
        seen = knots.weight > 0
        variance = self.white_sd(theta) ** 2 / np.where(seen, knots.weight, 1.0)
        y, push = knots.y, np.zeros((len(seen), len(T)))
        if noise is not None:  # smoothing perturbed data and innovations gives a posterior draw
            y = y + pt.sqrt(variance) * noise[:, -1]
            still = np.r_[lead == 0 and not len(self.load), np.diff(knots.t) == 0]  # no innovation
            safe = [
                [entry + still * (a == b) for b, entry in enumerate(row)] for a, row in enumerate(Q)
            ]
            root = markov.stacked(pt, markov.cholesky(pt, safe)) * ~still[:, None, None]
            push = (root * noise[:, None, :-1]).sum(axis=-1)
        X = monomials(knots.t, np.arange(self.flat))
        return smooth(markov.stacked(pt, T), markov.stacked(pt, Q), variance, seen, X, y, push)

    def _pymc_add_memory(
        self, theta: Theta, knots: kalman.Knots, T: markov.Matrix, Q: markov.Matrix
    ) -> None:
        """Append e to the state, and add load * e to its first entry, which is the one observed."""
        import pytensor.tensor as pt

        lag = np.r_[FOREVER, np.diff(knots.t)] * self.span / theta["noise_length"]
        kept, fresh, load = pt.exp(-lag), -(theta["sigma"] ** 2) * pt.expm1(-2 * lag), knots.load
        for M, corner in (T, kept), (Q, fresh):
            M[:] = [[*row, np.zeros(len(load))] for row in M] + [
                [np.zeros(len(load))] * self.d + [corner]
            ]
        T[0][-1] = load * kept - T[0][0] * np.r_[0, load[:-1]]
        Q[0][0], Q[0][-1], Q[-1][0] = Q[0][0] + load**2 * fresh, load * fresh, load * fresh

    def pymc(self, theta: Theta, form: str) -> None:
        import pymc as pm

        if form == "marginal":
            pm.Potential("y", self._pymc_smooth(theta, self.knots).logp)
        else:
            mean = self._pymc_states(theta, form)[:, 0]
            if len(self.powers):
                beta = self._unit * pm.Flat("beta_std", shape=len(self.powers))
                mean = mean + self.knots.X @ pm.Deterministic("beta", beta)
            pm.Normal("y", mean, theta["sigma"] / np.sqrt(self.weight), observed=self.y)
        pymc_spare(self.white_sd(theta), self.spare_ss, self.spare_dof)

    def _pymc_states(self, theta: Theta, form: str) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        n, d, skip = len(self.t), self.d, self._latent_skip()
        T, Q = self._pymc_system(theta, np.r_[self.knots.lead, np.diff(self.t)][skip:])
        L = markov.cholesky(pt, Q)
        first = (
            self._unit * pm.Flat("first_std", shape=(1, d)) if self.flat_start else pt.zeros((1, d))
        )
        if form == "centered":
            later = self._unit * pm.Flat("later_std", shape=(n - skip, d))
            previous = pt.concatenate([first, later[:-1]])
            z: list[Tensor] = []
            for a in range(d):  # each component of an innovation, given the earlier ones
                mean = sum(T[a][b] * previous[:, b] for b in range(a, d))
                mean += sum(L[a][b] * z[b] for b in range(a))
                pm.Potential(f"state_{a}", pm.logp(pm.Normal.dist(mean, L[a][a]), later[:, a]))
                z.append((later[:, a] - mean) / L[a][a])
            return pm.Deterministic("state", pt.concatenate([first[:skip], later]))
        noise = pm.Normal("z", shape=(n - skip, d))
        push = pt.concatenate([first[:skip], (markov.stacked(pt, L) * noise[:, None]).sum(axis=-1)])
        lag = np.subtract.outer(
            self.t, self.t
        )  # each state sums the earlier pushes, carried forward
        carry = markov.transition(pt, lag.clip(0), self.prior.dynamics(pt, self.span, theta)[1], d)
        rows = [sum(carry[a][b] * (lag >= 0) @ push[:, b] for b in range(a, d)) for a in range(d)]
        return pm.Deterministic("state", pt.stack(rows, axis=1))

    def pymc_conditional(self, theta: Theta) -> None:
        import pymc as pm

        knots, asked = self._with(self.time(self.grid), merge=False)
        noise = pm.Normal("z", shape=(len(knots.t), self.d + bool(len(self.load)) + 1))
        pm.Deterministic("f", self.offset + self._pymc_smooth(theta, knots, noise).fitted[asked])

    # Stan

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        knots, asked = self._with(self.time(self.grid))
        data = {
            "d": self.d,
            "kind": self.prior.stan_kind,
            "span": self.span,
            "H_prior": [h.name for h in self.hypers].index("scale") + 1,
            "P": len(self.powers),
            "spare_ss": self.spare_ss,
            "spare_dof": self.spare_dof,
        }
        if form == "marginal":
            extra = {
                "N": len(knots.t),
                "M": len(asked),
                "asked": asked + 1,
                "y_offset": self.offset,
                "L": len(knots.load),
            }
            return "statespace_marginal", data | knots._asdict() | extra
        self._latent_skip()
        extra = {"N": len(self.t), "centered": int(form == "centered"), "unit": self._unit}
        return "statespace_latent", data | self.knots._asdict() | extra

    def variables(self, form: str) -> tuple[str, ...]:
        return ("f",) if form == "marginal" else ("state", "beta")[: 1 + (len(self.powers) > 0)]

    @property
    def _unit(self) -> float:
        return self.hypers[-1].typical

    def _latent_skip(self) -> int:
        """1 if the first state is flat or zero, and so has no innovation."""
        if len(self.t) > MAX_LATENT:
            raise ValueError(
                f"the latent forms take at most {MAX_LATENT:,} distinct x, not {len(self.t):,}; "
                'parameterization="marginal" has no limit'
            )
        return int(self.knots.lead <= 0)
