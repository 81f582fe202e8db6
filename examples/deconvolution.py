"""Undo a running mean: recover monthly sea temperatures from five-month averages.

The averages are made here from the real monthly record, and rounded to a tenth of a degree as a
report might print them, so the answer can be checked.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import bnpzoo as bz

data = pd.read_csv(Path(__file__).parent / "data" / "elnino.csv").query("1995 <= year <= 2000")
when = (data["year"] + (data["month"] - 0.5) / 12).to_numpy()
monthly = data["temperature"].to_numpy()
forward = (np.abs(when[2:-2, None] - when) < 2.5 / 12) / 5
averages = (forward @ monthly).round(1)

fit = bz.fit(bz.LinearInverse(averages, forward, grid=when, sigma=0.1 / np.sqrt(12)))
band = bz.credible_band(fit)
print(fit.summary(), "\nthe band holds every month:", band.contains(monthly))
errors = np.std(band.center - monthly), np.std(averages - monthly[2:-2])
print("error: {:.2f} C, against {:.2f} C for the averages".format(*errors))

ax = band.plot(truth=monthly, data=(when[2:-2], averages))
ax.set(xlabel="year", ylabel="temperature (C)")
ax.figure.savefig("deconvolution.png", dpi=90)
