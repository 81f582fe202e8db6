"""Drawing. Everything here takes plain arrays, and shows users' text as it is."""

import textwrap
from typing import Any

import numpy as np

from .._common import Array
from ..data.inputs import numbers

BLUE, GREY, RED = "#1f5fa8", "#555555", "#c0392b"
MAX_DOTS = 20_000


def figure(given: Any, size: tuple[float, float]) -> Any:
    """The figure given or else a new one, at this size in inches."""
    if given is None:
        import matplotlib.pyplot as plt

        given = plt.figure(layout="constrained")
    given.set_size_inches(size)
    return given


def axes(ax: Any, labels: tuple[str, str], title: str = "") -> Any:
    if ax is None:
        ax = figure(None, (8, 4.5)).subplots()
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    if title:
        ax.set_title(title, parse_math=False, fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def spread_axis(ax: Any, x: Array) -> None:
    """Where most distinct x would crowd into a sliver of the axis, make it logarithmic."""
    x = np.unique(x[:: len(x) // MAX_DOTS + 1])
    low, middle, high = np.quantile(x, [0.25, 0.5, 0.75])
    if len(x) < 6 or high - low > 0.1 * np.ptp(x) or abs(middle) > 3 * (high - low):
        return
    if x[0] > 0 and np.log(high / low) > 0.15 * np.log(x[-1] / x[0]):
        ax.set_xscale("log")
    else:  # linear near zero
        near = 10 ** np.round(np.log10(np.quantile(np.abs(x[x != 0]), 0.25)))
        ax.set_xscale(
            "symlog",
            linthresh=near if x[0] <= 0 else 10 ** np.round(np.log10(high)),
            linscale=1 if x[0] <= 0 else 3,
        )
        ax.autoscale(axis="x")


def legend(ax: Any) -> None:
    for text in ax.legend(fontsize="small", framealpha=0.4, edgecolor="none").get_texts():
        text.set_parse_math(False)
        text.set_text("\n".join(textwrap.fill(line, 50) for line in text.get_text().splitlines()))


def _true_values(truth: Any, x: Any) -> Array:
    values = numbers("truth", np.broadcast_to(truth(x), len(x)) if callable(truth) else truth, True)
    if len(values) != len(x):
        raise ValueError(
            f"truth has {len(values)} values, but the plot has {len(x)} points; pass a function"
        )
    return values


def curve(
    ax: Any,
    x: Any,
    mean: Array,
    labels: tuple[str, str],
    *,
    band: tuple[Array, Array, str] | None = None,
    draws: Array | None = None,
    truth: Any = None,
    data: tuple | None = None,
    title: str = "",
    among: tuple[int, str] | None = None,
) -> Any:
    """`data` is x, y and perhaps their name.

    `among` gives the curve's number and name, when several share the Axes.
    """
    ax = axes(ax, labels, title)
    fill, line, dot = (f"C{among[0]}",) * 3 if among else (BLUE, "#0b2e59", GREY)
    keyed = not among or among[0] == 0  # the legend explains bands and dots once
    order = np.argsort(x)
    if data is not None:
        step = -(-len(data[1]) // MAX_DOTS)
        dots, values = data[0][::step], data[1][::step]
        size = np.clip(400 / len(values) ** 0.7, 1, 14)
        name = data[2] if len(data) > 2 else "data"
        label = (f"{name} (1 in {step})" if step > 1 else name) if keyed else None
        ax.scatter(dots, values, s=size, color=dot, alpha=0.5, linewidths=0, label=label)
    if band is not None:
        edges, label = (band[0][order], band[1][order]), band[2] if keyed else None
        ax.fill_between(x[order], *edges, color=fill, alpha=0.25, lw=0, label=label)
    if draws is not None and len(draws):
        faint = float(np.clip(4 / len(draws) ** 0.7, 0.04, 0.5))
        ax.plot(x[order], draws[:, order].T, color=BLUE, alpha=faint, lw=0.6)
        ax.plot([], [], color=BLUE, alpha=0.5, lw=0.6, label="posterior draws")
    label = f" {among[1]}" if among else "posterior mean"
    ax.plot(x[order], mean[order], color=line, lw=1.6, label=label)
    if truth is not None:
        values = _true_values(truth, x)[order]
        ax.plot(x[order], values, color=RED, lw=1.3, ls="--", label="truth" if keyed else None)
    legend(ax)
    return ax


def surface(
    ax: Any,
    x: Array,
    mean: Array,
    lower: Array,
    upper: Array,
    name: str,
    data: Any = None,
    truth: Any = None,
) -> Any:
    """The mean over the plane, half the band's width, and given a truth the mean's error.

    `ax` is an Axes for each of these. With no truth, a single one shows the mean alone.
    """
    half = (upper - lower) / 2
    top = 2 * np.quantile(half, 0.75) - half.min()  # so that corners do not set the scale
    capped = {"levels": np.linspace(half.min(), top, 21), "extend": "max"}
    scale = capped if half.min() < top < half.max() else {"levels": 20}
    panels: list[tuple[str, Array, dict[str, Any]]] = [
        ("posterior mean", mean, {"cmap": "viridis", "levels": 20}),
        (f"half-width of the {name}", half, {"cmap": "magma"} | scale),
    ]
    if truth is not None:
        if ax is not None and np.size(ax) < 3:
            raise ValueError("a surface with truth= needs three Axes, or ax=None")
        error = mean - _true_values(truth, x)
        levels = np.linspace(-1, 1, 21) * (np.abs(error).max() or 1)
        panels += [("posterior mean less the truth", error, {"cmap": "RdBu_r", "levels": levels})]
    if ax is None:
        ax = figure(None, (5 * len(panels), 4.3)).subplots(1, len(panels))
    from matplotlib.tri import Triangulation

    square = (x - x.min(axis=0)) / np.ptp(x, axis=0)  # so that the columns' units do not matter
    mesh = Triangulation(x[:, 0], x[:, 1], Triangulation(square[:, 0], square[:, 1]).triangles)
    for panel, (title, values, style) in zip(np.ravel(ax), panels):
        axes(panel, ("x1", "x2"), title)
        panel.figure.colorbar(panel.tricontourf(mesh, values, **style), ax=panel, format="%.3g")
        if data is not None:
            panel.scatter(*data[0][:MAX_DOTS].T, s=3, color="white", alpha=0.6, linewidths=0)
    return np.ravel(ax)[0]
