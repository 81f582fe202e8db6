# Fits each data set in a CSV (set, x, y) with mgcv, and writes its 95% simultaneous band on a grid.
# Usage: Rscript mgcv.R DATA GRID OUT DERIV BASIS
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
data <- read.csv(args[1])
grid <- read.csv(args[2])
set.seed(1)
bands <- lapply(split(data, data$set), function(d) {
  fit <- gam(y ~ s(x, k = min(40, length(unique(d$x)) - 1), bs = args[5]), data = d, method = "REML")
  rows <- function(shift) predict(fit, grid + shift, type = "lpmatrix")
  X <- if (args[4] == "1") (rows(1e-5) - rows(-1e-5)) / 2e-5 else rows(0)
  V <- vcov(fit, unconditional = TRUE)
  sd <- sqrt(rowSums((X %*% V) * X))
  q <- quantile(apply(abs(X %*% t(rmvn(2000, rep(0, ncol(X)), V))) / sd, 2, max), 0.95)
  data.frame(mean = X %*% coef(fit), half = q * sd)
})
write.csv(do.call(rbind, bands), args[3], row.names = FALSE)
