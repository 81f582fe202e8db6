"""Every gallery script draws, and the page shows what the scripts say."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
GALLERY = runpy.run_path(str(ROOT / "examples" / "gallery" / "__main__.py"))


def test_the_page_is_current():
    assert (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8") == GALLERY["page"]()


@pytest.mark.parametrize("script", GALLERY["scripts"](), ids=lambda script: script.stem)
def test_each_script_draws_its_figure(script, tmp_path):
    shown = ROOT / "docs" / "figures" / "gallery" / f"{script.stem}.png"
    GALLERY["draw"](script, tmp_path / "new.png")
    new, old = (np.asarray(Image.open(file).convert("L")) for file in (tmp_path / "new.png", shown))
    assert shown.stat().st_size < 80_000 and new.shape == old.shape
    assert (255 - new).mean() == pytest.approx((255 - old).mean(), rel=0.15)  # as much ink
