"""Curves for your own PyMC or Stan model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _arviz
from ._common import Array, Tensor, Theta, changed, counted, resource
from .bases.spectral import Spectral
from .data.columns import Reader
from .data.inputs import numbers, positive, same_length, whole
from .data.pooling import Pooled
from .hyperpriors import Hyper, Hyperprior, LogNormal, noise_hyper
from .priors import Differential, IntegratedBM, Local, Matern, Seasonal
from .priors.process import ProcessPrior, Scales
from .programs.base import as_lists
from .programs.plain.parts import Flat, Part
from .programs.plain.program import check_size
from .programs.statespace import StateSpaceProgram
from .solvers.design import Design
from .solvers.statespace import StateSpace
from .terms.contrast import Contrast
from .terms.predictor import GRID_POINTS
from .terms.smooth import MAX_CYCLES, Smooth

__all__ = ["marginal", "smooth", "stan_data", "stan_includes"]

LEAST_CYCLES, MOST_CYCLES = 8, 100  # unless they are given
TREND = 5.0  # the prior sd of each polynomial term, in sizes


def _fixed(name: str, values: Any) -> Any:
    if hasattr(values, "owner"):
        raise ValueError(f"{name} sets up the block, so pass its values, not a variable or pm.Data")
    return values


def _term(x: Any, prior: ProcessPrior | None) -> Smooth:
    if isinstance(prior, Local):
        raise ValueError(
            "priors.Local takes its warp and patches from y, so it cannot be a block; "
            "export a fit's model, or use priors.Matern()"
        )
    if isinstance(prior, Differential | Seasonal):
        raise ValueError(f"{type(prior).__name__} cannot be a block; export a model that has it")
    term = Smooth(_fixed("x", x), IntegratedBM() if prior is None else prior, name="f").bind(
        Reader()
    )
    if len(term.along) > 1:
        raise ValueError("a block is a curve along one column; export a Regression for a surface")
    least = term.prior.poly_degree + 2
    if len(np.unique(numbers("x", term.x_values))) < least:
        raise ValueError(f"{term.prior.title} needs at least {least} distinct x")
    return changed(term, poly_degree=term.prior.poly_degree)


def _hypers(term: Smooth, size: float, noise: float) -> tuple[Hyper, ...]:
    gap = float(np.median(np.diff(np.unique(term.x_values))))
    return term.hypers(Scales(term.span, gap, len(term.x_values), size, noise))


def _quantiles(hypers: tuple[Hyper, ...], p: float) -> Theta:
    """A greater p is rougher: a larger scale, and a shorter length or less smoothness."""
    return {
        h.name: np.asarray(h.prior.quantile(p if h.amplitude else 1 - p) if h.free else h.value)
        for h in hypers
    }


def _in_pymc(name: str, hypers: tuple[Hyper, ...], prior: ProcessPrior | None) -> Theta:
    """The data fix a Matern's scale / length^nu far better than either, so NUTS is given that."""
    import pymc as pm

    theta: Theta = {}
    for h in hypers:
        own, law = f"{name}_{h.name}", h.value
        if isinstance(prior, Matern) and h.name == "scale" and isinstance(law, LogNormal):
            shift = prior.nu * pm.math.log(theta["length"] / _quantiles(hypers, 0.5)["length"])
            ratio = pm.LogNormal(f"{name}_roughness", law.mu - shift, law.sd)
            theta[h.name] = pm.Deterministic(own, ratio * pm.math.exp(shift))
        else:
            theta[h.name] = h.prior.to_pymc(own) if h.free else pm.math.constant(np.asarray(law))
    return theta


class _Basis(NamedTuple):
    """f = trend beta + part, with every column centred over x."""

    hypers: tuple[Hyper, ...]
    trend: Flat
    part: Part
    decay: Array  # the part's sds at scale 1, if it has no formula
    size: float
    noise: float


def _cycles(term: Smooth, rough: Theta, noise: float) -> int:
    """Enough for every frequency that the data could show, were the curve that rough."""
    cycles = np.arange(1.0, MOST_CYCLES + 1)
    omega = cycles if term.periodic else 2 * np.pi * cycles
    signal = term.prior.spectrum(np, omega, term.span, rough) * len(term.x_values) / noise**2
    return max(LEAST_CYCLES, int((signal > 0.2).sum()))


def _basis(x: Any, prior: Any, size: float, noise: float | None, cycles: Any, grid: Any) -> _Basis:
    term, size = _term(x, prior), positive("size", size)
    noise = size / 2 if noise is None else positive("noise", noise)
    hypers, t = _hypers(term, size, noise), term.time(term.x_values)
    if cycles is None:
        cycles = _cycles(term, _quantiles(hypers, 0.8), noise)
    at = (
        term.x_values[:1]
        if grid is None
        else term.along[0].axis.encode("grid", _fixed("grid", grid))
    )
    lean = isinstance(term.prior, Matern) and np.abs(term.time(at) - 0.5).max() <= 0.5 + 1e-9
    block = Spectral.of(term.prior, term.span, whole("cycles", cycles, 1, MAX_CYCLES), False, lean)
    term = changed(term, block=block)
    if np.abs(term.time(at) - 0.5).max() > 0.5 + block.reach + 1e-9:
        raise ValueError(
            f"this basis reaches only {block.reach:.0%} of x's range beyond its ends; "
            "blocks.marginal's draws go to any distance"
        )
    check_size((len(t) + len(at)) * term.size)

    powers = [np.vander(u - 0.5, term.flat_size + 1, increasing=True) for u in (t, term.time(at))]
    back = np.sqrt(len(t)) * np.linalg.inv(np.linalg.qr(powers[0])[1])
    back *= np.sign(back.diagonal())
    trend = Flat(powers[0] @ back, powers[1] @ back, back, [term] * len(back), [])
    theta, shaped = _quantiles(hypers, 0.5), any(h.free for h in hypers[:-1])
    columns, sd = (term.features(u, 0) for u in (t, term.time(at))), term.variance(np, theta) ** 0.5
    part = Part(term, term.role, next(columns), next(columns), [], sd, back=np.eye(len(sd)))

    def whiten(table: Array) -> Array:
        return table / noise

    part.formula = term.formula() if shaped else None
    part.centre(trend, whiten)
    if part.formula:
        part.decorrelate(whiten)
    else:
        part.rotate(whiten)
        part.precision = (whiten(part.rows) ** 2).sum(axis=0)
    trend.rows, trend.grid = trend.rows[:, 1:], trend.grid[:, 1:]
    return _Basis(hypers, trend, part, part.sd / theta["scale"], size, noise)


def smooth(
    name: str,
    x: Any,
    prior: ProcessPrior | None = None,
    size: float = 1.0,
    *,
    noise: float | None = None,
    cycles: int | None = None,
    grid: Any = None,
) -> Tensor:
    """Add a curve to the `pymc.Model` in context, and return its values at x, whose mean is zero.

    `prior` is the cubic spline by default. `size` is the curve's rough sd, for its hyperpriors.
    `noise` is roughly what one row says of it: sigma, or for counts 1 / sqrt(mean). That sets the
    sampler's units and the basis's top frequency, `cycles` over x, and is size / 2 by default.
    With `grid`, the curve there is kept too, as `name`_grid.
    """
    import pymc as pm

    from .programs.plain import functions

    own, model = _basis(x, prior, size, noise, cycles, grid), pm.modelcontext(None)
    theta, part = _in_pymc(name, own.hypers, own.part.term.markov), own.part
    sd = theta["scale"] * own.decay
    if part.formula:
        sd = getattr(functions, part.formula[0])(**part.formula[1], **theta)
    model.add_coord(dim := model.name_for(f"{name}_basis"), range(len(part.sd)))
    if part.mixing is None:
        coef = functions.coefficients(f"{name}_coef", sd, part.precision, dim)
    else:
        coef = functions.mixed(f"{name}_coef", sd, part.mixing, part.precision, dim)
    rows, on_grid = part.rows @ coef, part.grid @ coef
    if count := own.trend.rows.shape[1]:
        model.add_coord(dim := model.name_for(f"{name}_power"), range(1, count + 1))
        precision = np.full(count, len(part.rows) / own.noise**2)
        beta = functions.coefficients(f"{name}_trend", TREND * own.size, precision, dim)
        rows, on_grid = rows + own.trend.rows @ beta, on_grid + own.trend.grid @ beta
    if grid is not None:
        model.add_coord(dim := model.name_for(f"{name}_x"), np.asarray(grid))
        pm.Deterministic(f"{name}_grid", on_grid, dims=dim)
    return pm.Deterministic(name, rows)


def stan_data(
    x: Any,
    prior: ProcessPrior | None = None,
    size: float = 1.0,
    *,
    noise: float | None = None,
    cycles: int | None = None,
    grid: Any = None,
    prefix: str = "",
) -> dict[str, Any]:
    """The data of `smooth`'s curve, for a Stan program that includes functions/smooth.stan.

    f = X * beta + Phi * coef, with P and K columns. beta's sd is `beta_sd`. coef's is scale * `decay`.
    Where the prior has a shape to learn, coef is `mixing` times normals whose sds are its function
    of `omega`, `cell` and the like. Each name starts with `prefix`.
    """
    own = _basis(x, prior, size, noise, cycles, grid)
    part, (count, terms) = own.part, own.trend.rows.shape
    data = {"K": len(part.sd), "Phi": part.rows, "precision": part.precision, "P": terms}
    data |= {"X": own.trend.rows, "beta_sd": np.full(terms, TREND * own.size)}
    data |= {"beta_precision": np.full(terms, count / own.noise**2)}
    mixing = np.eye(len(part.sd)) if part.mixing is None else part.mixing
    data |= part.formula[1] | {"mixing": mixing} if part.formula else {"decay": own.decay}
    data |= {f"{h.name}_prior": h.prior.arguments for h in own.hypers if h.free}
    data |= {h.name: h.value for h in own.hypers if not h.free}
    if grid is not None:
        data |= {"M": len(part.grid), "grid": part.grid, "grid_X": own.trend.grid}
    return as_lists({prefix + key: value for key, value in data.items()})


def stan_includes() -> Path:
    """The folder for stanc's `include-paths`, under which functions/ lies."""
    return resource("stan", "stan")


@dataclass(repr=False)
class Marginal:
    """A curve that was integrated out. `draws` brings it back."""

    name: str
    model: Any
    program: StateSpaceProgram
    theta: Theta
    residual: Tensor  # in the order of x, like sigma

    def draws(self, idata: Any, at: Any = None, seed: int | None = None) -> Any:
        """The curve with its level, once for each of the model's draws, in an ArviZ container.

        By default `at` is a grid over x.
        """
        import pymc as pm
        import pytensor.tensor as pt
        import xarray as xr
        from pytensor.graph import ancestors

        space, posterior = self.program.solver, _arviz.groups(idata)["posterior"]
        axis = space.term.along[0].axis
        at = space.grid if at is None else axis.encode("at", at)
        t, order = np.unique(space.time(at), return_inverse=True)
        knots, asked = space.knots_with(t, apart=True)
        row = (np.cumsum(knots.weight > 0) - 1).clip(0)
        theta = self.theta | {"sigma": (self.theta["sigma"] * pt.ones(len(space.t)))[row]}
        noise = pm.Normal.dist(shape=(len(row), space.d + 1))
        drawn = self.program.smoothed(theta, knots._replace(y=self.residual[row]), noise).fitted
        sources = set(ancestors([drawn], blockers=self.model.free_RVs))
        inputs = [variable for variable in self.model.free_RVs if variable in sources]
        if missing := [v.name for v in inputs if v.name not in posterior]:
            raise ValueError(f"these draws lack {missing[0]!r}, on which the curve depends")
        function = pm.compile(inputs, drawn[asked[order]], random_seed=seed)
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        values = [posterior[v.name].transpose("chain", "draw", ...).values for v in inputs]
        f = [
            function(*(own[divmod(k, shape[1])] for own in values))
            for k in counted(shape[0] * shape[1], 100, "curves")
        ]
        curve = ("chain", "draw", "x"), space.offset + np.reshape(f, (*shape, -1))
        coords = {"chain": posterior["chain"], "draw": posterior["draw"]}
        coords["x"] = axis.decode(at, local=False)
        return _arviz.container({"posterior": xr.Dataset({self.name: curve}, coords)})


def marginal(
    name: str,
    x: Any,
    *,
    observed: Any,
    mean: Tensor = 0.0,
    prior: ProcessPrior | None = None,
    sigma: Tensor | Hyperprior | None = None,
) -> Marginal:
    """Add observed ~ Normal(mean + f(x), sigma) to the `pymc.Model` in context, with f integrated out.

    It costs O(n), and needs a Markov prior: the cubic spline by default. f has a flat level, so `mean`
    needs no intercept. `mean` and `sigma` may be variables, with one value or one for each row. By
    default sigma is learned. The result's `draws(idata, at, seed)` gives the curve.
    """
    import pymc as pm
    import pytensor.tensor as pt

    term, y = _term(x, prior), numbers("observed", _fixed("observed", observed))
    same_length(x=term.x_values, observed=y)
    if not term.markov:
        raise ValueError(
            f"{term.prior.title} has no O(n) likelihood; use blocks.smooth, or priors.Matern()"
        )
    order, size = np.argsort(term.x_values, kind="stable"), float(y.std()) or 1.0

    def by_x(argument: str, given: Tensor) -> Tensor:
        if not hasattr(given, "owner"):
            given = numbers(argument, np.ravel(given)).reshape(np.shape(given))
            if argument == "sigma" and given.min() <= 0:
                raise ValueError("sigma must be positive")
        own = pt.as_tensor(given)
        if own.ndim > 1 or (own.ndim and own.type.shape[0] not in (None, len(y))):
            raise ValueError(f"{argument} must be one value, or one for each of {len(y)} rows")
        return pt.specify_shape(own, len(y))[order] if own.ndim else own

    given = not isinstance(sigma, Hyperprior | None)
    noise, mean = {"sigma": by_x("sigma", sigma)} if given else {}, by_x("mean", mean)
    hypers = _hypers(term, size, size) + (() if given else (noise_hyper(sigma, size),))
    rows = Pooled(term.x_values, y - y.mean(), np.ones(len(y)), np.empty((len(y), 0))).picked(order)
    grid = np.linspace(rows.x[0], rows.x[-1], GRID_POINTS)
    space = StateSpace(term, Design([], Contrast(())), rows, float(y.mean()), hypers, grid)
    program = StateSpaceProgram(hypers, "marginal", space)
    theta = _in_pymc(name, hypers, term.prior) | noise
    residual = pt.as_tensor(rows.y) - mean
    pm.Potential(name, program.smoothed(theta, space.knots._replace(y=residual)).logp)
    return Marginal(name, pm.modelcontext(None), program, theta, residual)
