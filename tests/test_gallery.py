"""Every gallery figure shows what its caption claims, and the page shows what the scripts say."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
GALLERY = runpy.run_path(str(ROOT / "examples" / "gallery" / "__main__.py"))


def test_the_page_is_current():
    assert (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8") == GALLERY["page"]()


def numbers(texts):
    return [float(found) for text in texts for found in re.findall(r"(-?[\d.]+)%", text)]


def titles(axes):
    return [ax.get_title() for ax in axes]


def line(ax, k=0):
    return np.asarray(ax.lines[k].get_ydata())


def wahba_cox(axes):
    along, mean, least = numbers(titles(axes))
    return abs(along - 95) <= 2 and abs(mean - 95) <= 2 and least < 50


def bernstein_von_mises(axes):
    def overlap(ax):
        posterior, repeated = ax.containers
        return sum(
            b.get_width() * b.get_height() for b in repeated if b.get_x() > posterior[6].get_x()
        )

    return overlap(axes[0]) > 0.3 and overlap(axes[2]) < 0.05


def rates(axes):
    slopes = [re.findall(r"-0\.\d+", drawn.get_label()) for drawn in axes[0].lines]
    return len(slopes) == 5 and all(abs(float(a) - float(b)) < 0.04 for a, b in slopes)


def heat(axes):
    held = np.reshape(numbers(ax.texts[0].get_text() for ax in axes), (2, 4))
    return (held[:, 0] == 100).all() and (held[:, 2:] < 20).all()


def derivative(axes):
    held = numbers(titles(axes))
    return min(held[:5]) > max(held[5:])


def deceptive(axes):
    return all(line(ax).min() < 0.2 and line(ax, 1).min() > 0.55 for ax in axes[1:])


def weak_sets(axes):
    both = line(axes[2])
    return both[0] > 0.915 and abs(both[-1] - 0.95**2) < 0.004


def sniekers(axes):
    dark, light = np.reshape(numbers(titles(axes)), (3, 2)).T
    return dark.max() < 30 and light.min() > 85


def lepski(axes):
    fixed, chosen = axes[2].lines
    covered = int(re.findall(r"\d+", axes[2].get_title())[0])
    return (
        covered >= 13
        and min(chosen.get_xdata()) >= 9
        and line(axes[2], 1).max() < fixed.get_ydata()[1]
    )


def squared_exponential(axes):
    return line(axes[2])[-1] < 0.1 and line(axes[2], 1).min() > 0.9


def last_layer(axes):
    return "holds the truth" in axes[1].get_title()


def schrodinger(axes):
    gaps = [abs(float(drawn.get_label().split()[-1]) - 1) for drawn in axes[1].lines[:3]]
    return gaps[0] > gaps[1] > 0.1 > gaps[2]  # the ratio varies by 0.03 between data sets


@pytest.mark.parametrize("script", GALLERY["scripts"](), ids=lambda script: script.stem)
def test_each_figure_makes_its_point(script, tmp_path):
    axes = GALLERY["draw"](script, tmp_path / "new.png").axes
    assert (ROOT / "docs" / "figures" / "gallery" / f"{script.stem}.png").stat().st_size < 80_000
    assert globals()[script.stem](axes), titles(axes)
