"""A coverage study's results as a Dataset, and its picture."""

import json
from typing import Any

import numpy as np
from scipy import special

from .._common import Array
from ..sets import plots
from . import journal

DIMS = ("problem", "n", "fit_method", "set")  # xarray keeps sel(method=) for itself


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
        "settings": json.dumps(journal.plain(settings)),
        "first_failure": causes[min(causes)] if causes else "",
    }
    return xr.Dataset(data, coords, attrs)


def plot_coverage(result: Any, figure: Any = None) -> Any:
    """Draw a coverage study: against n if it has several, and otherwise cell by cell."""
    if "coverage" not in getattr(result, "data_vars", ()):
        raise TypeError("plot_coverage takes the Dataset that coverage_study returns")
    full = result[["coverage", "coverage_lower", "coverage_upper", "size", "error"]]
    full = full.expand_dims([dim for dim in DIMS if dim not in full.dims])  # after a .sel()
    table = full.to_dataframe(DIMS).reset_index()
    keys = [dim for dim in DIMS if dim != "n" and full.sizes[dim] > 1] or ["set"]
    cells, by_n = list(table.groupby(keys, sort=False)), full.sizes["n"] > 1
    names = [", ".join(key) for key, _ in cells]
    height = 4 + 0.2 * (len(cells) // 3) if by_n else 1.3 + 0.3 * len(cells)
    figure = plots.figure(figure, (11, height))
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
        where = {"loc": "outside lower center", "ncols": 3}
        legend = figure.legend(axes[2].containers, names, frameon=False, **where)
        for text in legend.get_texts():
            text.set_parse_math(False)
    else:
        axes[0].axvline(result.attrs["level"], **level)
        axes[0].set_yticks(range(len(cells)), names, parse_math=False)
        axes[0].set_ylim(len(cells) - 0.5, -0.5)
        for ax in axes[1:]:
            ax.set_xlim(0, 1.1 * ax.get_xlim()[1])
    return figure
