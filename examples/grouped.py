"""Sea temperature off Peru: each year is a curve over its months, in one of two eras."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import bnpzoo as bz

data = pd.read_csv(Path(__file__).parent / "data" / "elnino.csv")
era = (data["year"] >= 1980).map({False: "1950-79", True: "1980-2010"})
fit = bz.smooth(data["month"], data["temperature"], group=data["year"], by=era)
warming = bz.confidence_band(fit.curve(by="1980-2010") - fit.curve(by="1950-79"))
print(fit.summary(), "\nmonths in which the eras differ:", warming.excludes(0))

figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
fit.plot(axes[0])
fit.curve(group=1997).plot(axes[1])
warming.plot(axes[2]).axhline(0, color="grey", lw=0.8)
figure.savefig("grouped.png", dpi=90)
