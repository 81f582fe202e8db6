"""The model of solvers/sums.py."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array, Tensor, Theta
from ..gaussian import markov, sums
from ..gaussian.sde import FOREVER
from ..priors import Differential, Periodic
from ..solvers.sums import MarkovSum
from ..terms.contrast import Query
from ..terms.predictor import GRID_POINTS
from .fast import FastProgram, Normal, Roles, pymc_residual

MOST_NUMBERS = 2e7  # in PyMC's transition matrices
GIVEN = 8  # the kind of term, in Stan, whose T and Q come as data
System = tuple[
    Tensor, Tensor
]  # T and Q, as (lags, d, d). Over the first lag Q is the first state's


def _distinct_lags(track: sums.Track) -> tuple[Array, Array]:
    """A first that stands for the start, then the distinct ones on the two clocks; and each knot's."""
    lags = np.diff(track.clocks, axis=0).round(14)
    distinct, step = np.unique(lags, axis=0, return_inverse=True)
    return np.vstack([[0.0, 0.0], distinct]), np.r_[0, 1 + step]


def _given(term: Any, lags: Array) -> System:
    T, Q, first = term.prior.steps(term.span, lags)
    Q[0] = first
    return T, Q


def _oscillator(lag: Tensor, damping: Tensor) -> System:
    """Of (e, e' times the length), at lags in units of that length."""
    import pytensor.tensor as pt

    root = pt.sqrt(pt.abs(damping**2 - 1) + 1e-12)
    slow, fast = pt.exp(-lag / (damping + root)), pt.exp(-lag * (damping + root))
    kept, over = pt.exp(-damping * lag), damping > 1
    cosine = pt.where(over, (slow + fast) / 2, kept * pt.cos(root * lag))
    sine = pt.where(over, (slow - fast) / 2, kept * pt.sin(root * lag)) / root
    T = [[cosine + damping * sine, sine], [-sine, cosine - damping * sine]]
    Q = [[float(a == b) - T[a][0] * T[b][0] - T[a][1] * T[b][1] for b in (0, 1)] for a in (0, 1)]
    return markov.stacked(pt, T), markov.stacked(pt, Q)


@dataclass
class MarkovSumProgram(FastProgram):
    solver: MarkovSum

    def _parts(self, theta: Theta, lags: Array) -> list[tuple[Tensor, Tensor, Tensor, tuple]]:
        """For each term and for the noise: T, Q, its copies' variances, and (copies, states in each)."""
        import pytensor.tensor as pt

        solver, found = self.solver, []
        for term in solver.shaped:
            own, prior, variances = term.own(theta), term.prior, np.ones(term.levels)
            if isinstance(prior, Periodic):
                kept = pt.exp(-prior.forgetting(term.span, own) * lags[:, 0])
                kept = (kept * (np.arange(len(lags)) > 0))[:, None, None]
                found.append(
                    (
                        kept,
                        1 - kept**2,
                        pt.tile(term.variance(pt, own), term.levels),
                        (term.levels * term.size, 1),
                    )
                )
            elif isinstance(prior, Differential):
                found.append(
                    (
                        *_given(term, lags[:, 0]),
                        own["scale"] ** 2 * variances,
                        (term.levels, prior.order),
                    )
                )
            else:
                dt = np.r_[FOREVER * prior.stationary, lags[1:, 0]]
                drive, rate = prior.dynamics(pt, term.span, own)
                T, Q = (
                    markov.transition(pt, dt, rate, prior.order),
                    markov.innovation(pt, dt, rate, drive),
                )
                found.append(
                    (
                        markov.stacked(pt, T),
                        markov.stacked(pt, Q),
                        variances,
                        (term.levels, prior.order),
                    )
                )
        if noise := solver.correlation:
            lag = np.r_[1e9, lags[1:, 1]] * solver.first.span / noise.length(theta)
            kept = pt.exp(-lag)[:, None, None]
            T, Q = (
                _oscillator(lag, theta["noise_damping"])
                if noise.order == 2
                else (kept, 1 - kept**2)
            )
            found.append(
                (T, Q, theta["sigma"] ** 2 * np.ones(solver.copies), (solver.copies, noise.order))
            )
        return found

    def _smoothed(self, theta: Theta, track: sums.Track, noise: Tensor = None) -> Any:
        """The log likelihood, and the curve's mean or, given standard normal `noise`, a draw."""
        import pytensor.tensor as pt

        from .kalman_op import smooth

        (lags, step), (count, m), seen = _distinct_lags(track), track.H.shape, track.weight > 0
        if count * m * m > MOST_NUMBERS:
            raise ValueError(
                f"PyMC's program takes rows times the square of the state's length up to "
                f"{MOST_NUMBERS:.0e}, not {count * m * m:.1e}; the exact engine has no limit"
            )
        T = Q = pt.zeros((len(lags), m, m))
        start = 0
        for own_T, own_Q, variances, (copies, d) in self._parts(theta, lags):
            states = start + np.arange(copies * d).reshape(copies, d, 1)
            place = slice(None), states, states.mT
            T = pt.set_subtensor(T[place], pt.as_tensor(own_T)[:, None] * np.ones((copies, 1, 1)))
            Q = pt.set_subtensor(Q[place], pt.as_tensor(own_Q)[:, None] * variances[:, None, None])
            start += copies * d
        # That filter sees the first entry of its state, so H . state is put before the rest.
        lift = np.concatenate([track.H[:, None], np.tile(np.eye(m), (count, 1, 1))], axis=1)
        lifted_T = pt.concatenate([np.zeros((count, m + 1, 1)), lift @ T[step]], axis=2)
        variance = self.solver.white_sd(theta) ** 2 / np.where(seen, track.weight, 1.0)
        X, y, push = track.Y[:, :-1].copy(), track.Y[:, -1].copy(), np.zeros((count, m + 1))
        if noise is not None:  # smoothing perturbed data and innovations gives a posterior draw
            size = Q.diagonal(axis1=1, axis2=2)
            roots = pt.linalg.cholesky(
                Q + np.eye(m) * (1e-9 * pt.abs(size) + 1e-14 * size[0] + 1e-200)[:, None]
            )
            y = y + pt.sqrt(variance) * noise[:, -1]
            push = ((lift @ roots[step]) * noise[:, None, :-1]).sum(axis=-1)
        return smooth(lifted_T, lift @ Q[step] @ lift.mT, variance, y, seen, X, push)

    def pymc(self, theta: Theta) -> None:
        import pymc as pm

        rows = self.solver.rows
        pm.Potential("y", self._smoothed(theta, self.solver.track).logp)
        pymc_residual(self.solver.white_sd(theta), rows.residual_ss, rows.residual_dof)

    @property
    def _with_grid(self) -> sums.Track:
        start, stop = self.solver.first.along[0].interval
        return self.solver.with_probes(Query(np.linspace(start, stop, GRID_POINTS)))[0]

    def pymc_conditional(self, theta: Theta, normal: Normal) -> None:
        import pymc as pm

        track = self._with_grid
        noise = normal("z", shape=(len(track.H), track.H.shape[1] + 1))
        drawn = self._smoothed(theta, track, noise).fitted[np.flatnonzero(track.weight == 0)]
        pm.Deterministic("f", self.solver.offset + drawn)

    def stan(self) -> tuple[str, dict[str, Any]]:
        solver, track, noise = self.solver, self._with_grid, self.solver.correlation
        (data_lags, data_step), (lags, step) = _distinct_lags(solver.track), _distinct_lags(track)
        lags, step = np.vstack([data_lags, lags[1:]]), step + (len(data_lags) - 1) * (step > 0)
        layout, harmonics = [], np.empty((2, 0))
        depth = max(getattr(term.prior, "order", 1) for term in solver.shaped)
        given = np.zeros((len(solver.shaped), 2, len(lags), depth, depth))
        for table, term in zip(given, solver.shaped):
            prior, d = term.prior, getattr(term.prior, "order", 1)
            if isinstance(prior, Differential):
                table[:, :, :d, :d] = _given(term, lags[:, 0])
            if term.periodic:
                own = np.tile([term.block.omega, term.block.cell], term.levels)
                harmonics = np.hstack([harmonics, own])
            kind = GIVEN if isinstance(prior, Differential) else prior.stan_kind
            layout.append([kind, d, term.levels * (term.size or 1)])
        periods = [getattr(term.prior, "period", 1.0) for term in solver.shaped]
        names = {h.name for h in self.hypers}
        return "sum_marginal", {
            "N": len(track.H),
            "M": GRID_POINTS,
            "m": track.H.shape[1],
            "P": track.Y.shape[1] - 1,
            "H": track.H,
            "Y": track.Y,
            "weight": track.weight,
            "y_offset": solver.offset,
            "residual_ss": solver.rows.residual_ss,
            "residual_dof": solver.rows.residual_dof,
            "L": len(lags),
            "lag": lags.T,
            "step": step + 1,
            "data_step": data_step + 1,
            "span": solver.first.span,
            "B": len(layout),
            "layout": layout,
            "K": harmonics.shape[1],
            "harmonic": harmonics[0],
            "cell": harmonics[1],
            "cycles": [
                term.span / period * (term.prefix + "drift" in names)
                for term, period in zip(solver.shaped, periods)
            ],
            "depth": depth,
            "given": given,
            "noise_order": noise.order if noise else 0,
            "arms": solver.copies,
            "has_nugget": int("nugget" in names),
            "noise_unit": 1.0 if not noise or "noise_length" in names else noise.length({}),
        }

    @property
    def roles(self) -> Roles:
        terms = self.solver.shaped
        own: Roles = {
            "shape": [
                t.prefix + ("alpha" if "alpha" in t.hyper_names else "length") for t in terms
            ],
            **{name: [t.prefix + name for t in terms] for name in ("drift", "scale")},
        }
        return own | {name: name for name in ("noise_length", "noise_damping", "nugget", "sigma")}

    @property
    def variables(self) -> tuple[str, ...]:
        return ("f",)
