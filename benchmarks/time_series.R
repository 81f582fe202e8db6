# Prints the least CPU seconds that mgcv takes to fit a CSV (x, y), and to add a simultaneous band.
# Usage: Rscript time_series.R DATA gam|bam|discrete PERIOD RHO
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
data <- read.csv(args[1])
period <- as.numeric(args[3])
grid <- data.frame(x = seq(min(data$x), max(data$x), length.out = 200))
formula <- y ~ s(x, k = 40, bs = "cr")
knots <- NULL
if (period > 0) {
  data$phase <- data$x %% period
  grid$phase <- grid$x %% period
  formula <- y ~ s(x, k = 40, bs = "cr") + s(phase, k = min(period, 20), bs = "cc")
  knots <- list(phase = c(0, period))
}
fit <- function() switch(args[2],
  gam = gam(formula, data = data, knots = knots, method = "REML"),
  bam = bam(formula, data = data, knots = knots, rho = as.numeric(args[4])),
  discrete = bam(formula, data = data, knots = knots, rho = as.numeric(args[4]), discrete = TRUE))
band <- function(model) {
  X <- predict(model, grid, type = "lpmatrix")
  V <- vcov(model)
  quantile(apply(abs(X %*% t(rmvn(2000, rep(0, ncol(X)), V))) / sqrt(rowSums((X %*% V) * X)), 2, max), 0.95)
}
least <- function(job) min(replicate(3, sum(system.time(job())[1:2])))
model <- fit()
cat(least(fit) + c(0, least(function() band(model))))
