"""The speed of `smooth` on seasons and correlated noise, beside mgcv, which is told rho. It needs R.

python benchmarks/time_series.py [SEED]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal
from timing import Curve, header, row, timed

import bnpzoo as bz

# Points, period, rho, and mgcv's functions.
CASES = [
    (3000, 12, 0.0, ("gam", "discrete")),
    (3000, 150, 0.0, ("gam", "discrete")),
    (100_000, 0, 0.6, ("bam", "discrete")),
    (1_000_000, 0, 0.6, ("discrete",)),
    (1_000_000, 24, 0.0, ("discrete",)),
]


def mgcv(x, y, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"x": x, "y": y}).to_csv(file := Path(folder, "data.csv"), index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), file, *map(str, arguments)]
        return np.array(subprocess.check_output(command).split(), float)


def banded(x, y, period):
    return bz.confidence_band(bz.smooth(x, y, period=period))


if __name__ == "__main__":
    header("Points", "Period", "rho", "Fit", "With its band", "Peer", "Ratio", "With the band")
    for n, period, rho, peers in CASES:
        curve, x = Curve(int(sys.argv[1]) if sys.argv[1:] else 0, n), np.arange(float(n))
        y = curve(x / n) + signal.lfilter(
            [0.3 * (1 - rho**2) ** 0.5], [1, -rho], curve.rng.normal(size=n)
        )
        y += np.exp(np.sin(2 * np.pi * x / period)) if period else 0
        repeats = 1 if n * period > 1e6 else 3
        fit = timed(
            lambda *data: bz.smooth(*data[:2], period=data[2]),
            x,
            y,
            period or None,
            repeats=repeats,
        )
        own = np.array([fit[0], timed(banded, x, y, period or None, repeats=repeats)[0]])
        for peer in peers:
            row(
                f"{n:,}", str(period or ""), rho, *own, peer, *(mgcv(x, y, peer, period, rho) / own)
            )
