"""Replications a second: `coverage_study` against the same loop over mgcv's `gam`, on one core.

Both sides see the same x and truth, fit by REML, and judge a simultaneous 95% band at the same
150 points. Times are CPU seconds, without start-up. It needs Rscript with mgcv.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import bnpzoo as bz

LOOP = """
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
design <- read.table(args[1], col.names = c("x", "f"))
grid <- read.table(args[2], col.names = c("x", "f"))
k <- as.integer(args[3]); draws <- as.integer(args[4]); count <- as.integer(args[5])
once <- function() {
  design$y <- design$f + rnorm(nrow(design), 0, as.numeric(args[6]))
  fit <- gam(y ~ s(x, k = k, bs = "cr"), data = design, method = "REML")
  X <- predict(fit, grid, type = "lpmatrix")
  V <- vcov(fit, unconditional = TRUE)
  se <- sqrt(rowSums((X %*% V) * X))
  z <- abs(tcrossprod(rmvn(draws, rep(0, ncol(V)), V), X / se))
  q <- quantile(z[cbind(seq_len(draws), max.col(z, "first"))], 0.95)
  all(abs(X %*% coef(fit) - grid$f) <= q * se)
}
set.seed(1); invisible(once())
spent <- system.time(covered <- replicate(count, once()))
cat(count / sum(spent[1:2]), mean(covered))
"""


def mgcv(problem, x, k, draws, count):
    with tempfile.TemporaryDirectory() as folder:
        script, design, grid = (Path(folder, name) for name in ("loop.R", "design", "grid"))
        script.write_text(LOOP)
        for file, points in (design, x), (grid, problem.grid):
            np.savetxt(file, np.c_[points, problem.truth(points)])
        words = ["Rscript", *map(str, (script, design, grid, k, draws, count, problem.sigma))]
        return [float(v) for v in subprocess.check_output(words, text=True).split()]


def ours(problem, x, method, count):
    design = {"x": x, "truth": problem.truth, "noise": problem.sigma, "at": problem.grid}
    options = design | {"methods": method, "workers": 1, "progress": False}
    bz.coverage_study(replications=1, **options)  # loads the compiled kernels
    began = time.process_time()
    study = bz.coverage_study(replications=count, **options)
    return count / (time.process_time() - began), study.coverage.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, nargs="+", default=[200, 1000])
    parser.add_argument(
        "--replications", type=int, default=1000, help="the slower loops run a tenth"
    )
    args, problem = parser.parse_args(), bz.problems.wahba2
    few = max(1, args.replications // 10)
    print("| n | Loop | Replications | A second | Coverage | Against the first |")
    print("|---" * 6 + "|")
    for n in args.n:
        x = np.random.default_rng(0).random(n)
        rows = {
            "gam, k = 40, band from 10,000 draws": (few, *mgcv(problem, x, 40, 10_000, few)),
            "gam, k = 40, band from 2,000 draws": (few, *mgcv(problem, x, 40, 2000, few)),
            "gam, k = 10, band from 2,000 draws": (few, *mgcv(problem, x, 10, 2000, few)),
            "`eb`, `credible_band`": (
                args.replications,
                *ours(problem, x, "eb", args.replications),
            ),
            "`smooth`, `confidence_band`": (few, *ours(problem, x, "smooth", few)),
        }
        base = next(iter(rows.values()))[1]
        for name, (count, rate, coverage) in rows.items():
            figures = f"{count:,} | {rate:.1f} | {coverage:.2f} | {rate / base:.1f}"
            print(f"| {n:,} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
