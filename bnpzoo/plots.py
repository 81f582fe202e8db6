"""Drawing. Everything here takes plain arrays, and shows users' text as it is."""

from typing import Any

import numpy as np

from ._common import Array

BLUE, GREY, RED = "#1f5fa8", "#555555", "#c0392b"
MAX_DOTS = 20_000


def axes(
    ax: Any, labels: tuple[str, str], title: str = "", size: tuple[float, float] = (8, 4.5)
) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    if title:
        ax.set_title(title, parse_math=False, fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Any) -> None:
    for text in ax.legend(fontsize="small", framealpha=0.4, edgecolor="none").get_texts():
        text.set_parse_math(False)


def curve(
    ax: Any,
    x: Any,
    mean: Array,
    labels: tuple[str, str],
    *,
    band: tuple[Array, Array, str] | None = None,
    draws: Array | None = None,
    truth: Any = None,
    data: tuple[Any, Array] | None = None,
    title: str = "",
    among: tuple[int, str] | None = None,
) -> Any:
    """`among` gives the curve's number and name, when several share the Axes."""
    ax = axes(ax, labels, title)
    fill, line, dot = (f"C{among[0]}",) * 3 if among else (BLUE, "#0b2e59", GREY)
    keyed = not among or among[0] == 0  # the legend explains bands and dots once
    order = np.argsort(x)
    if data is not None:
        step = -(-len(data[1]) // MAX_DOTS)
        dots, values = data[0][::step], data[1][::step]
        size, name = (
            np.clip(400 / len(values) ** 0.7, 1, 14),
            "data" + f" (1 in {step})" * (step > 1),
        )
        ax.scatter(
            dots, values, s=size, color=dot, alpha=0.5, linewidths=0, label=name if keyed else None
        )
    if band is not None:
        lower, upper, name = band
        ax.fill_between(
            x[order],
            lower[order],
            upper[order],
            color=fill,
            alpha=0.25,
            lw=0,
            label=name if keyed else None,
        )
    if draws is not None and len(draws):
        faint = float(np.clip(4 / len(draws) ** 0.7, 0.04, 0.5))
        ax.plot(x[order], draws[:, order].T, color=BLUE, alpha=faint, lw=0.6)
        ax.plot([], [], color=BLUE, alpha=0.5, lw=0.6, label="posterior draws")
    ax.plot(
        x[order],
        mean[order],
        color=line,
        lw=1.6,
        label=f" {among[1]}" if among else "posterior mean",
    )
    if truth is not None:
        values = np.asarray(truth(x) if callable(truth) else truth)
        ax.plot(x[order], values[order], color=RED, lw=1.3, ls="--", label="truth")
    legend(ax)
    return ax


def surface(
    ax: Any, x: Array, mean: Array, lower: Array, upper: Array, name: str, data: Any = None
) -> Any:
    """The mean over the plane, and beside it half the band's width. `ax` is one Axes or two."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(1, 2, figsize=(10, 4.3), layout="constrained")[1]
    panels = (
        ("posterior mean", mean, "viridis"),
        (f"half-width of the {name}", (upper - lower) / 2, "magma"),
    )
    for panel, (title, values, colours) in zip(np.atleast_1d(ax), panels):
        axes(panel, ("x1", "x2"), title)
        top = 2 * np.quantile(values, 0.75) - values.min()  # so that corners do not set the scale
        capped = {"levels": np.linspace(values.min(), top, 21), "extend": "max"}
        style = (
            capped if values is not mean and values.min() < top < values.max() else {"levels": 20}
        )
        filled = panel.tricontourf(*x.T, values, cmap=colours, **style)
        panel.figure.colorbar(filled, ax=panel, format="%.3g")
        if data is not None:
            panel.scatter(*data[0][:MAX_DOTS].T, s=3, color="white", alpha=0.6, linewidths=0)
    return np.atleast_1d(ax)[0]
