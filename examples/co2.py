"""Mauna Loa's CO2: dates, gaps, a trend plus a season, and the trend's growth per year."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import bnpzoo as bz

weekly = pd.read_csv(Path(__file__).parent / "data" / "co2.csv", parse_dates=["date"])
data = weekly.resample("MS", on="date").mean().reset_index()
fit = bz.smooth(data["date"], data["co2"], period=1, time_unit="year")
print(fit.summary())

figure, axes = plt.subplots(3, figsize=(8, 9), layout="constrained")
fit.plot(axes[0])
fit.curve(component="season").plot(axes[1], at=pd.date_range("2000-01-01", "2000-12-31"))
trend = fit.curve(component="trend")
trend.plot(axes[2], deriv=1)
figure.savefig("co2.png", dpi=90)
