"""Save a fit of each kind in the current format, leaving existing files alone."""

import json
import sys
from pathlib import Path

import pandas as pd

import bnpzoo as bz
from bnpzoo.storage import FORMAT

sys.path.insert(0, str(Path(__file__).parent.parent))
from zoo import ZOO, curve_data

FEW = {"draws": 10, "chains": 2, "seed": 1}
FITS = {
    "smooth": lambda: bz.smooth(
        pd.date_range("2020", periods=30, tz="Asia/Tokyo"), curve_data(30)[1], **FEW
    ),
    "convolution": lambda: bz.fit(ZOO["convolution on a grid"](), "eb", **FEW),
    "grouped": lambda: bz.fit(ZOO["grouped"](), "eb", **FEW),
    "grouped-noise": lambda: bz.fit(
        bz.GroupedRegression(*curve_data(60), [0, 1, 2] * 20, noise_model="heteroscedastic"), **FEW
    ),
    "splines": lambda: bz.fit(ZOO["splines"](), **FEW),
    "deblurring": lambda: bz.fit(ZOO["deblurring"](), **FEW),
    "poisson": lambda: bz.fit(ZOO["Poisson"](), engine="stan", tune=100, **FEW),
    "schrodinger": lambda: bz.fit(ZOO["Schrodinger"](), "eb", "laplace", **FEW),
}

for name, make in FITS.items():
    path = Path(__file__).with_name(f"format{FORMAT}-{name}.nc")
    if not path.exists():
        fit = make()
        fit.save(path)
        at = fit.model.axis.decode(fit.model.grid[[3, 11]])
        moments = [fit.mean(at).tolist(), fit.sd(at).tolist()]
        path.with_suffix(".json").write_text(
            json.dumps({"hyper": fit.hyper, "moments": moments}) + "\n"
        )
