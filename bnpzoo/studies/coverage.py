"""`coverage_study`: how often do the sets hold the truth, over fresh data?"""

import json
import warnings
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from .. import plots
from .. import problems as catalogue
from .._common import Array
from ..inputs import check_level, one_of, positive, whole
from ..problems import RegressionProblem, SequenceProblem
from ..support import BAYES
from . import designs, journal, runner
from .replication import CURVE_METHODS, CURVE_SETS, SEQUENCE_SETS, Replication

DIMS = ("problem", "n", "fit_method", "set")  # xarray keeps sel(method=) for itself


def _problems(given: Any) -> dict[str, Any]:
    items = catalogue.SUITE if isinstance(given, str) and given == "suite" else given
    found = [
        catalogue.get(p) if isinstance(p, str) else p for p in runner.listed("problems", items)
    ]
    if {type(p) for p in found} not in ({RegressionProblem}, {SequenceProblem}):
        raise ValueError(
            "problems must be names or entries of bnpzoo.problems, and either all regression or "
            "all sequence problems; give a truth of your own as truth="
        )
    if len({p.name for p in found}) < len(set(found)):
        raise ValueError("two different problems have the same name")
    return {p.name: p for p in found}


def _specs(kind: str, given: Any, allowed: Any, default: str) -> dict[str, Any]:
    """Methods or sets, as label -> a function, or options in which `kind` is a name."""
    if not isinstance(given, Mapping):
        items = runner.listed(f"{kind}s", default if given is None else given)
        given = {getattr(item, "__name__", item): item for item in items}
        if len(given) < len(items) or not all(isinstance(label, str) for label in given):
            raise ValueError(f"give these {kind}s as a dict, so that each has a label of its own")
    specs = {}
    for label in runner.listed(f"{kind}s", given):
        spec = given[label]
        if not callable(spec):
            spec = {kind: default} | (dict(spec) if isinstance(spec, Mapping) else {kind: spec})
            one_of(kind, spec[kind], allowed)
        specs[str(label)] = spec
    return specs


def _mean(values: Array) -> tuple[Array, Array]:
    """The mean over the replications that have a value, and its standard error."""
    count = np.isfinite(values).sum(axis=-1)
    mean = np.nansum(values, axis=-1) / count
    return mean, np.sqrt(np.nansum((values - mean[..., None]) ** 2, axis=-1) / (count - 1) / count)


def _rate(n: Array, mean: Array, se: Array) -> tuple[Array, Array]:
    """The least-squares slope of log(mean) on log(n), and its Monte Carlo standard error."""
    centred = np.log(n) - np.log(n).mean()
    weights = centred / (centred @ centred)
    slope = np.moveaxis(np.log(mean), 1, -1) @ weights
    return slope, np.sqrt(np.moveaxis((se / mean) ** 2, 1, -1) @ weights**2)


def summarise(settings: dict[str, Any], results: journal.Results) -> Any:
    import xarray as xr

    coords = dict(zip(DIMS, (settings[key] for key in ("problems", "n", "methods", "sets"))))
    shape = (*map(len, coords.values()), settings["replications"])
    measures, errors = np.full((3, *shape), np.nan), np.full((*shape[:3], shape[-1]), np.nan)
    failed, causes = np.zeros(shape, bool), {}
    for (*cell, number), (error, *sets) in results.items():
        at = tuple(coords[dim].index(label) for dim, label in zip(DIMS, cell))
        errors[*at, number] = error
        for k, found in enumerate(sets):
            if isinstance(found, str):
                failed[*at, k, number] = True
                causes[*at, k, number] = found
            else:
                measures[:, *at, k, number] = found
    covered, share, size = measures
    hits, built = np.nansum(covered, axis=-1), np.isfinite(covered).sum(axis=-1)
    count = built + failed.sum(axis=-1)  # a set that could not be built did not cover
    known = np.where(built > 0, 1.0, np.nan)
    with np.errstate(all="ignore"):
        # Clopper and Pearson's 95% interval.
        lower = np.where(hits > 0, special.betaincinv(hits, count - hits + 1, 0.025), 0)
        upper = np.where(hits < count, special.betaincinv(hits + 1, count - hits, 0.975), 1)
        data: dict[str, Any] = {
            "coverage": (DIMS, known * hits / count),
            "coverage_lower": (DIMS, known * lower),
            "coverage_upper": (DIMS, known * upper),
            "pointwise_coverage": (DIMS, _mean(share)[0]),
        }
        for name, values in ("size", size), ("error", errors):
            (mean, se), dims = _mean(values), DIMS[: values.ndim - 1]
            rate, rate_se = _rate(np.array(coords["n"], dtype=float), mean, se)
            rest = (dims[0], *dims[2:])
            data |= {name: (dims, mean), f"{name}_se": (dims, se)}
            data |= {f"{name}_rate": (rest, rate), f"{name}_rate_se": (rest, rate_se)}
    data |= {"replications": (DIMS, count), "failures": (DIMS, failed.sum(axis=-1))}
    attrs = {
        "bnpzoo_study_format": journal.FORMAT,
        "level": settings["level"],
        "settings": json.dumps(settings),
        "first_failure": causes[min(causes)] if causes else "",
    }
    return xr.Dataset(data, coords, attrs)


def coverage_study(
    problems: Any = None,
    n: Any = None,
    methods: Any = None,
    sets: Any = None,
    *,
    x: Any = None,
    truth: Any = None,
    noise: Any = None,
    at: Any = None,
    replications: int = 200,
    level: float = 0.95,
    deriv: int = 0,
    fresh_x: bool = False,
    seed: int = 0,
    path: runner.Path = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> Any:
    """Coverage, size and error by problem, n, method and set, as an xarray Dataset.

    `problems` are from `bnpzoo.problems`. For a design of your own, give instead `x`, `truth` (a
    function, or its values at x) and `noise` (an sd, one for each x, or a function of a Generator).

    `methods` and `sets` are names, or dicts from a label to options or to a function; see
    docs/studies.md. A problem's x is drawn once for each n, or with `fresh_x` for each replication.

    With `path`, each result is saved as it arrives, and the same call resumes the study. It runs
    on `workers` local processes (by default one for each core), or on a Dask `client`.
    """
    level, deriv, seed = check_level(level), whole("deriv", deriv, 0, 2), whole("seed", seed, 0)
    if any(value is not None for value in (x, truth, noise, at)):
        if problems is not None or n is not None or fresh_x:
            raise ValueError("x=, truth=, noise= and at= replace problems, n and fresh_x")
        design = designs.own(x, truth, noise, at, deriv)
        named, n, data = {"own": design}, len(design.x), design.fingerprint
    elif problems is None:
        raise ValueError('name some problems, such as "wahba2", or give x=, truth= and noise=')
    else:
        named = _problems(problems)
        listed = [name if catalogue.CATALOGUE.get(name) is p else p for name, p in named.items()]
        data = journal.fingerprint(listed)
    if isinstance(next(iter(named.values())), SequenceProblem):
        if deriv or fresh_x:
            raise ValueError("deriv= and fresh_x= apply only to regression problems")
        sizes = [positive("n", v) for v in runner.listed("n", (1e3, 1e4, 1e5) if n is None else n)]
        methods = _specs("method", methods, BAYES, "eb")
        sets = _specs("set", sets, SEQUENCE_SETS, "credible_ball")
    else:
        counts = [positive("n", v) for v in runner.listed("n", 200 if n is None else n)]
        sizes = [whole("n", v if v % 1 else int(v), 2) for v in counts]
        methods = _specs("method", methods, CURVE_METHODS, "smooth")
        usual = all(not callable(m) and m["method"] == "smooth" for m in methods.values())
        sets = _specs("set", sets, CURVE_SETS, "confidence_band" if usual else "credible_band")
    settings = {
        "problems": list(named),
        "n": sorted(sizes),
        "methods": list(methods),
        "sets": list(sets),
        "replications": whole("replications", replications, 1),
        "level": level,
        "deriv": deriv,
        "fresh_x": bool(fresh_x),
        "seed": seed,
        "data": data,
        "options": journal.fingerprint([methods, sets]),
    }
    cells = list(product(named, settings["n"], methods))  # type: ignore[call-overload]
    # In this order, a study that is cut short has about as many replications in every cell.
    tasks = [(*cell, number) for number in range(replications) for cell in cells]
    work = Replication(named, methods, sets, level, deriv, seed, bool(fresh_x))
    functions = any(map(callable, [*methods.values(), *sets.values()])) or any(
        catalogue.CATALOGUE.get(name) is not p for name, p in named.items()
    )
    where = runner.Where(path, workers, client, progress)
    results = runner.run(
        "coverage", settings, work, tasks, where, lambda t: functions and t[-1] < 2
    )
    result = summarise(settings, results)
    failures, cause = int(result["failures"].sum()), result.attrs["first_failure"]
    if failures == result["replications"].sum():
        raise ValueError(f"no set could be built: {cause}")
    if failures:
        message = f"{failures} sets could not be built, and count as misses. The first: {cause}"
        warnings.warn(message, stacklevel=2)
    return result


def plot_coverage(result: Any, figure: Any = None) -> Any:
    """Draw a coverage study: against n if it has several, and otherwise cell by cell."""
    if "coverage" not in getattr(result, "data_vars", ()):
        raise TypeError("plot_coverage takes the Dataset that coverage_study returns")
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(layout="constrained")
    full = result[["coverage", "coverage_lower", "coverage_upper", "size", "error"]]
    full = full.expand_dims([dim for dim in DIMS if dim not in full.dims])  # after a .sel()
    table = full.to_dataframe(DIMS).reset_index()
    keys = [dim for dim in DIMS if dim != "n" and full.sizes[dim] > 1] or ["set"]
    cells, by_n = list(table.groupby(keys, sort=False)), full.sizes["n"] > 1
    figure.set_size_inches(11, 4 + 0.2 * (len(cells) // 3) if by_n else 1.3 + 0.3 * len(cells))
    axes = figure.subplots(1, 3, sharey=not by_n)
    labels = (
        "coverage, with its 95% interval",
        "mean size of the set",
        "error of the posterior mean",
    )
    for k, (_, cell) in enumerate(cells):
        gaps = np.abs(
            cell[["coverage_lower", "coverage_upper"]].to_numpy().T - cell["coverage"].to_numpy()
        )
        for ax, name, bars in zip(axes, ("coverage", "size", "error"), (gaps, None, None)):
            if by_n:
                apart = 1 + 0.1 * (k / len(cells) - 0.5) * (bars is not None)
                style = {"color": f"C{k}", "marker": "os^Dv"[k // 10 % 5], "ms": 4}
                ax.errorbar(cell["n"] * apart, cell[name], bars, **style)
            else:
                ax.errorbar(cell[name], [k], xerr=bars, fmt="o", color=plots.BLUE)
    for ax, label in zip(axes, labels):
        plots.axes(ax, ("n", label) if by_n else (label, ""))
    level = {"color": plots.GREY, "ls": "--", "lw": 1}
    if by_n:
        axes[0].axhline(result.attrs["level"], **level)
        for ax in axes:
            ax.set(xscale="log", yscale="linear" if ax is axes[0] else "log")
        legend = figure.legend(
            axes[2].containers,
            [", ".join(key) for key, _ in cells],
            loc="outside lower center",
            ncols=3,
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    else:
        axes[0].axvline(result.attrs["level"], **level)
        axes[0].set_yticks(
            range(len(cells)), [", ".join(key) for key, _ in cells], parse_math=False
        )
        axes[0].set_ylim(len(cells) - 0.5, -0.5)
        for ax in axes[1:]:
            ax.set_xlim(0, 1.1 * ax.get_xlim()[1])
    return figure
