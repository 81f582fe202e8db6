"""The model of solvers/statespace.py."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array, Tensor, Theta
from ..bases.block import monomials
from ..gaussian import kalman, markov
from ..gaussian.sde import FOREVER
from ..solvers.statespace import StateSpace
from .fast import FastProgram, Normal, Roles, pymc_residual

MAX_LATENT = 1000


@dataclass
class StateSpaceProgram(FastProgram):
    solver: StateSpace

    def _pymc_dynamics(self, theta: Theta) -> tuple[list[Tensor], Tensor]:
        import pytensor.tensor as pt

        return self.solver.prior.dynamics(pt, self.solver.span, self.solver.term.own(theta))

    def _pymc_system(
        self, theta: Theta, t: Array, lead: float, skip: int = 0
    ) -> tuple[markov.Matrix, markov.Matrix]:
        """T and Q on the way to each time but the first `skip`."""
        import pytensor.tensor as pt

        dt, (drive, rate) = (
            np.r_[lead, np.diff(self.solver.clock(t))][skip:],
            self._pymc_dynamics(theta),
        )
        for k, added in enumerate(self.solver.added_drive(t)[skip:].T):
            drive[k] = drive[k] + theta["sigma"] ** 2 * added if added.any() else drive[k]
        return markov.transition(pt, dt, rate, len(drive)), markov.innovation(pt, dt, rate, drive)

    def smoothed(self, theta: Theta, knots: kalman.Knots, noise: Tensor = None) -> Any:
        """The log likelihood, and the curve's mean or, given standard normal `noise`, a draw."""
        import pytensor.tensor as pt

        from .kalman_op import smooth

        # This filter needs a proper first state. Any will do when beta takes the whole polynomial.
        space = self.solver
        lead = 1 / len(knots.t) if space.flat_start else knots.lead
        X = np.hstack([monomials(knots.t, np.arange(space.d * space.flat_start)), knots.X])
        T, Q = self._pymc_system(theta, knots.t, lead)
        if space.correlation:
            self._pymc_add_ar1(theta, knots, T, Q)
        seen = knots.weight > 0
        variance = space.white_sd(theta) ** 2 / np.where(seen, knots.weight, 1.0)
        y, push = knots.y, np.zeros((len(seen), len(T)))
        if noise is not None:  # smoothing perturbed data and innovations gives a posterior draw
            y = y + pt.sqrt(variance) * noise[:, -1]
            still = np.r_[lead == 0 and not space.correlation, np.diff(space.clock(knots.t)) == 0]
            safe = [
                [entry + still * (a == b) for b, entry in enumerate(row)] for a, row in enumerate(Q)
            ]
            root = markov.stacked(pt, markov.cholesky(pt, safe)) * ~still[:, None, None]
            push = (root * noise[:, None, :-1]).sum(axis=-1)
        return smooth(markov.stacked(pt, T), markov.stacked(pt, Q), variance, y, seen, X, push)

    def _pymc_add_ar1(
        self, theta: Theta, knots: kalman.Knots, T: markov.Matrix, Q: markov.Matrix
    ) -> None:
        """Append e to the state, and add load * e to its first entry, which is the one observed."""
        import pytensor.tensor as pt

        lag = np.r_[FOREVER, np.diff(knots.t)] * self.solver.span / theta["noise_length"]
        kept, fresh, load = pt.exp(-lag), -(theta["sigma"] ** 2) * pt.expm1(-2 * lag), knots.load
        zero = np.zeros(len(load))
        for M, corner in (T, kept), (Q, fresh):
            M[:] = [[*row, zero] for row in M] + [[zero] * len(M) + [corner]]
        T[0][-1] = load * kept - T[0][0] * np.r_[0, load[:-1]]
        Q[0][0], Q[0][-1], Q[-1][0] = Q[0][0] + load**2 * fresh, load * fresh, load * fresh

    def pymc(self, theta: Theta) -> None:
        import pymc as pm

        knots, rows = self.solver.knots, self.solver.rows
        if self.form == "marginal":
            pm.Potential("y", self.smoothed(theta, knots).logp)
            pymc_residual(self.solver.white_sd(theta), rows.residual_ss, rows.residual_dof)
        else:
            mean = self._pymc_states(theta)[:, 0]
            if knots.X.size:
                beta = self._unit * pm.Flat("beta_std", shape=knots.X.shape[1])
                mean = mean + knots.X @ pm.Deterministic("beta", beta)
            self.observe(mean, theta["sigma"])

    def _pymc_states(self, theta: Theta) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        t, d, skip = self.solver.t, self.solver.d, self._latent_skip()
        T, Q = self._pymc_system(theta, t, self.solver.knots.lead, skip)
        L, first = markov.cholesky(pt, Q), pt.zeros((1, d))
        if self.solver.flat_start:
            first = self._unit * pm.Flat("first_std", shape=(1, d))
        if self.form == "centered":
            later = self._unit * pm.Flat("later_std", shape=(len(t) - skip, d))
            previous = pt.concatenate([first, later[:-1]])
            z: list[Tensor] = []
            for a in range(d):  # each component of an innovation, given the earlier ones
                mean = sum(T[a][b] * previous[:, b] for b in range(a, d))
                mean += sum(L[a][b] * z[b] for b in range(a))
                pm.Potential(f"state_{a}", pm.logp(pm.Normal.dist(mean, L[a][a]), later[:, a]))
                z.append((later[:, a] - mean) / L[a][a])
            return pm.Deterministic("state", pt.concatenate([first[:skip], later]))
        noise = pm.Normal("z", shape=(len(t) - skip, d))
        push = pt.concatenate([first[:skip], (markov.stacked(pt, L) * noise[:, None]).sum(axis=-1)])
        lag = np.subtract.outer(
            *[self.solver.clock(t)] * 2
        )  # each state sums the earlier pushes, carried forward
        carry = markov.transition(pt, lag.clip(0), self._pymc_dynamics(theta)[1], d)
        rows = [sum(carry[a][b] * (lag >= 0) @ push[:, b] for b in range(a, d)) for a in range(d)]
        return pm.Deterministic("state", pt.stack(rows, axis=1))

    def pymc_conditional(self, theta: Theta, normal: Normal) -> None:
        import pymc as pm

        space = self.solver
        (knots, asked), count = space.knots_to_draw(), space.rows.Z.shape[1]
        noise = normal("z", shape=(len(knots.t), space.d + bool(space.correlation) + 1))
        drawn = self.smoothed(theta, knots, noise).fitted[asked]
        pm.Deterministic("f", space.offset + drawn[count:])
        if count:
            pm.Deterministic("gamma", drawn[:count] - drawn[count])

    def stan(self) -> tuple[str, dict[str, Any]]:
        space, rows = self.solver, self.solver.rows
        data = {
            "d": space.d,
            "kind": space.prior.stan_kind,
            "span": space.span,
            "P": space.knots.X.shape[1],
            "residual_ss": rows.residual_ss,
            "residual_dof": rows.residual_dof,
        }
        if self.form == "marginal":
            knots, asked = space.knots_to_draw()
            sizes = {"N": len(knots.t), "M": len(asked), "L": len(knots.load), "C": rows.Z.shape[1]}
            curve = {"asked": asked + 1, "y_offset": space.offset}
            curve["has_nugget"] = int(any(h.name == "nugget" for h in self.hypers))
            return "statespace_marginal", data | self._stan_knots(knots) | sizes | curve
        self._latent_skip()
        latent = {"N": len(space.t), "centered": int(self.form == "centered"), "unit": self._unit}
        return "statespace_latent", data | self._stan_knots(space.knots) | latent

    def _stan_knots(self, knots: kalman.Knots) -> dict[str, Any]:
        added = self.solver.added_drive(knots.t)
        added = added if added.any() else added[:, :0]
        return knots._asdict() | {
            "t": self.solver.clock(knots.t),
            "A": added.shape[1],
            "added": added,
        }

    @property
    def roles(self) -> Roles:
        own = {name: self.solver.term.prefix + name for name in ("alpha", "length", "scale")}
        noise = ("noise_length", "nugget", "sigma") if self.form == "marginal" else ("sigma",)
        return {**own, **{name: name for name in noise}}

    @property
    def variables(self) -> tuple[str, ...]:
        if self.form == "marginal":
            return ("f", "gamma") if self.solver.rows.Z.size else ("f",)
        return ("state", "beta") if self.solver.knots.X.size else ("state",)

    @property
    def _unit(self) -> float:
        return self.solver.hypers[-1].typical

    def _latent_skip(self) -> int:
        """1 if the first state is flat or zero, and so has no innovation."""
        if (count := len(self.solver.t)) > MAX_LATENT:
            raise ValueError(
                f"the latent forms take at most {MAX_LATENT:,} distinct x, not {count:,}; "
                'parameterization="marginal" has no limit'
            )
        return int(self.solver.knots.lead <= 0)
