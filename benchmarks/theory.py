"""Coverage of the sequence model's sets: python benchmarks/theory.py [REPLICATIONS]"""

import sys

import numpy as np
from tqdm import trange

import bnpzoo as bz
from bnpzoo import problems

count = int(sys.argv[1]) if sys.argv[1:] else 2000
truth = problems.standard.coefficients(50_000)
print("n | method | weak set | adaptive set")
for n in 1e4, 1e6:
    for method in "eb", "hb":
        fits = (
            bz.fit(problems.standard.simulate(n, seed, 1000), method)
            for seed in trange(count, leave=False)
        )
        hits = [
            [build(fit).contains(truth) for build in (bz.weak_set, bz.adaptive_set)] for fit in fits
        ]
        print(
            f"{n:.0e} | {method} | "
            + " | ".join(f"{share:.3f}" for share in np.mean(hits, axis=0)),
            flush=True,
        )

sizes = 10.0 ** np.arange(4, 11)
for method in "eb", "hb":
    logs = [
        [
            np.log(bz.adaptive_set(bz.fit(problems.standard.simulate(n, s), method)).diameter)
            for s in range(5)
        ]
        for n in sizes
    ]
    print(
        f"slope of the adaptive set's log diameter, {method}: {np.polyfit(np.log(sizes), np.mean(logs, axis=1), 1)[0]:.3f}"
    )

for n in 1e3, 1e5, 1e6:
    balls = (
        bz.credible_ball(bz.fit(problems.deceptive.simulate(n, seed, 200), "eb"))
        for seed in range(count // 4)
    )
    print(
        f"deceptive truth, n = {n:.0e}: {np.mean([b.contains(problems.deceptive.coefficients(200)) for b in balls]):.3f}"
    )

for n in 128, 32:
    x, rng, shares = np.linspace(0, 1, n), np.random.default_rng(0), []
    for k in range(count // 4):
        f = problems.get(f"wahba{k % 3 + 1}").truth(x)
        y = f + rng.normal(0, (0.0125, 0.05, 0.1, 0.2)[k % 4] / 0.7, n)
        fits = bz.fit(bz.GPRegression(x, y), "gcv"), bz.smooth(x, y)
        shares.append([np.mean(np.abs(fit.mean() - f) <= 1.96 * fit.sd()) for fit in fits])
    for name, share in zip(("GCV", "default"), np.transpose(shares)):
        print(
            f"share of design points covered, n = {n}, {name}: mean {share.mean():.3f}, below a half in {np.mean(share < 0.5):.1%}"
        )
