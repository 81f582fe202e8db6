"""Finding seasons that nobody declared: lines in the spectrum, at the multiples of one frequency."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from .._common import Array

LEAST_CYCLES, LEAST_SLOW_CYCLES, SLOW = (
    3.8,
    4.5,
    24,
)  # steps, over which any smoother follows a cycle
MOST_SEASONS, HARMONICS = 3, 8
NEIGHBOURS = 7  # on each side of a frequency, whose median power is the noise's there
OVERWHELMING = 9.0  # minus the log of the chance of so good a period, anywhere, in noise
STRETCH, FINER = 2**14, 8  # values that are looked at, and frequencies to each Fourier frequency


def lattice_step(x: Array) -> float | None:
    """The spacing of sorted, distinct x that are even but for gaps. Months count as even."""
    gaps = np.diff(x[:4096])
    if len(gaps) < 3:
        return None
    steps = gaps / np.median(gaps)
    if np.mean((np.abs(steps - steps.round()) < 0.11) & (steps > 0.5)) < 0.95:
        return None
    step = gaps.sum() / steps.round().sum()
    return float(step) if (x[-1] - x[0]) / step < 3 * len(x) else None


class _Spectrum:
    """Of values one step apart. Frequencies are in cycles a step."""

    def __init__(self, values: Array) -> None:
        self.count = count = len(values)
        # Differences keep a trend from leaking into the other frequencies, and outliers are brought in.
        steps = np.diff(values, prepend=values[0])
        steps -= np.median(steps)
        limit = 3 * np.quantile(np.abs(steps), 0.97)
        self.size = 2 * fft.next_fast_len(FINER * count // 2, True)
        self.power = np.abs(fft.rfft(steps.clip(-limit, limit), self.size)) ** 2 + 1e-300

    def at(self, frequency: Array) -> Array:
        places = np.abs(np.rint(frequency * self.size)).astype(int)
        return self.power[np.minimum(places, self.size - places).clip(0)]

    def surprise(self, frequency: Array) -> Array:
        """Minus the log of the chance that noise would stand out so far from its neighbours."""
        apart = np.r_[-NEIGHBOURS - 1 : -1, 0, 2 : NEIGHBOURS + 2] / self.count
        power = self.at(frequency[..., None] + apart)
        around = np.sort(np.delete(power, NEIGHBOURS, axis=-1), axis=-1)[..., NEIGHBOURS]
        ratio = power[..., NEIGHBOURS] / around
        # The law of an exponential over an order statistic of others.
        return np.log1p(ratio[..., None] / np.arange(NEIGHBOURS, 2 * NEIGHBOURS + 1)).sum(axis=-1)

    def lines(self) -> Array:
        """The frequencies of the peaks that stand out most."""
        first = int((LEAST_CYCLES - 0.3) * self.size / self.count)
        tops = sliding_window_view(np.pad(self.power, FINER // 2), FINER + 1).max(axis=1)
        peaks = first + np.flatnonzero(self.power[first:] == tops[first:])
        surprise = self.surprise(peaks / self.size)
        best = np.argsort(-surprise)[:12]
        return peaks[best[surprise[best] > 6]] / self.size


def _snapped(period: float, count: int, usual: Array, whole: float) -> float:
    """A usual period, or a whole number of steps, if over the record it slips by so few cycles."""
    for options, allowed in (usual, 0.25), (np.array([round(period)]), whole):
        slip = np.abs(count / options - count / period)
        if len(slip) and slip.min() < allowed:
            return float(options[slip.argmin()])
    return period


def _refined(values: Array, period: float) -> float:
    """The nearby period whose first harmonics explain most of the values, less their running mean."""
    count, t = len(values), np.arange(len(values))
    rest = values - ndimage.uniform_filter1d(values, round(period), mode="reflect")
    slips, power = np.fft.fftfreq(4096) * 64, np.zeros(4096)
    for k in range(1, int(np.clip(period / 2, 1, 3)) + 1):
        # Within each of 64 runs, frequencies this close stay in step.
        turned, run = rest * np.exp(-2j * np.pi * k * t / period), t * 64 // count
        sums = np.bincount(run, turned.real, 64) + 1j * np.bincount(run, turned.imag, 64)
        power += np.abs(fft.fft(sums, 4096))[k * np.arange(4096) % 4096] ** 2
    return 1 / (1 / period + slips[np.where(np.abs(slips) < 0.4, power, 0).argmax()] / count)


def _inner(spectrum: _Spectrum, period: float) -> list[float]:
    """A shorter season, such as a day in a week, if its harmonics tower over this one's others."""
    for parts in range(3, min(25, int(period / 5) + 1)):
        power = spectrum.at((parts * np.array([[1], [2]]) + np.arange(-1, 2)) / period)
        if (power[:, 1] > np.array([10, 3]) * power[:, ::2].max(axis=1)).all():
            return [period / parts] if spectrum.surprise(np.array(parts / period)) > 10 else []
    return []


def _reduced(period: float, gain: Array) -> float:
    """The shortest whole fraction of a period whose harmonics leave out nothing that shows."""
    k = np.arange(1, len(gain) + 1)
    return next(period / d for d in k[::-1] if gain[k % d > 0].clip(0).sum() < OVERWHELMING)


def _periods(values: Array, usual: Array) -> list[float]:
    spectrum, count, found = _Spectrum(values), len(values), list[float]()
    wholes = (k / line for line in spectrum.lines() for k in range(1, HARMONICS + 1))
    options = np.unique([_snapped(period, count, usual, 0.2) for period in wholes])
    cycles = np.where((options <= SLOW) | np.isin(options, usual), LEAST_CYCLES, LEAST_SLOW_CYCLES)
    options = options[options * cycles <= count]
    frequency = np.arange(1, HARMONICS + 1) / options[:, None]
    gain = np.where(
        frequency < 0.5 + 0.5 / count, spectrum.surprise(frequency.clip(max=0.5)) - 2.5, 0
    )
    while len(options) and len(found) < MOST_SEASONS:
        totals = gain.cumsum(axis=1).max(axis=1) + 2.5 + 3 * np.isin(options, usual)
        if totals.max() < OVERWHELMING + np.log(count):
            break
        period = _reduced(options[totals.argmax()], gain[totals.argmax()])
        period = _snapped(_refined(values, period), count, usual, 0.12)
        # In a record of a few years, holidays show better in the year's later harmonics.
        years = (
            usual[-1] if len(usual) > 1 and usual[-1] * 2.5 < count and period > SLOW else period
        )
        slip = abs(count / period - count / years * round(years / period))
        found.append(years if slip < 0.3 and years < 13 * period else period)
        multiple = frequency * found[-1]
        taken = np.abs(multiple - multiple.round()) < 2.5 * found[-1] / count
        gain = np.where(taken, np.minimum(gain, 0), gain)
    inner = [own for period in found for own in _inner(spectrum, period)]
    return found + [p for p in inner if not np.isclose(p, found, 0.01).any()]


def find(x: Array, y: Array, usual: Array) -> list[float]:
    """Periods, shortest first, for sorted, distinct x. `usual` ones are favoured, such as a year."""
    if len(x) < 20 or not (step := lattice_step(x)):
        return []
    count = round((x[-1] - x[0]) / step) + 1
    step = (x[-1] - x[0]) / (count - 1)
    values = y if count == len(x) else np.interp(np.arange(count), np.rint((x - x[0]) / step), y)
    found = [step * p for p in _periods(values[-STRETCH:], usual / step)]
    if count > STRETCH:  # longer periods show in the means of runs
        run = -(-count // STRETCH)
        means = values[: count // run * run].reshape(-1, run).mean(axis=1)
        longer = (step * run * p for p in _periods(means, usual / (step * run)))
        found += [p for p in longer if p * LEAST_SLOW_CYCLES > STRETCH * step]
    return sorted({float(f"{period:.10g}") for period in found})[:MOST_SEASONS]
