"""Inputs and clocks that the speed benchmarks share."""

import numpy as np

from bnpzoo.engines.run import clock

GRID = np.linspace(0.02, 0.98, 200)


class Curve:
    """A random truth: a fading wave and a peak. A new seed gives inputs that nobody has tuned on."""

    def __init__(self, *seed):
        self.rng = np.random.default_rng(seed)
        self.rate, self.place, self.width = self.rng.uniform([5, 0.2, 0.04], [15, 0.8, 0.15])

    def __call__(self, x):
        return np.sin(self.rate * x) * np.exp(-x) + 1 / (1 + ((x - self.place) / self.width) ** 2)

    def data(self, n):
        x = self.rng.random(int(n))
        return x, self(x) + self.rng.normal(0, 0.3, int(n))

    def grouped(self, groups, each):
        (x, y), group = self.data(groups * each), np.arange(groups * each) % groups
        own = self.rng.normal(0, 0.3, (groups, 3))[group] * np.cos(np.outer(x, [0, 3, 7]))
        return x, y + own.sum(axis=1), group

    def error(self, fitted):
        return np.sqrt(np.mean((fitted - self(GRID)) ** 2))


def timed(job, *arguments, repeats=3):
    """The least CPU seconds, child processes included, and the result."""
    best = np.inf
    for _ in range(repeats):
        began, result = clock(), job(*arguments)
        best = min(best, (clock() - began)[1])
    return best, result


def row(*cells):
    print(
        "|", " | ".join(f"{c:.3g}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def header(*names):
    print(f"\n| {' | '.join(names)} |\n" + "|---" * len(names) + "|")
