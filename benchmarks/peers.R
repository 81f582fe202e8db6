# Times mgcv on one data set. Usage: Rscript peers.R JOB DATA; prints seconds, then the fit on a grid.
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
data <- as.data.frame(matrix(readBin(args[2], "double", 3e7), ncol = 3, dimnames = list(NULL, c("x", "y", "g"))))
grid <- data.frame(x = seq(0.02, 0.98, length.out = 200))
band <- function(fit, X) {
  sd <- sqrt(rowSums((X %*% vcov(fit)) * X))
  used <- colSums(abs(X)) > 0
  sizes <- abs(tcrossprod(rmvn(10000, rep(0, sum(used)), vcov(fit)[used, used]), X[, used] / sd))
  quantile(sizes[cbind(seq_len(10000), max.col(sizes, "first"))], 0.95)
  X %*% coef(fit)
}
jobs <- list(
  smooth = function() {
    fit <- bam(y ~ s(x, k = 40, bs = "cr"), data = data, discrete = TRUE)
    band(fit, predict(fit, grid, type = "lpmatrix"))
  },
  reml = function() predict(gam(y ~ s(x, k = length(data$x), bs = "cr"), data = data, method = "REML"), grid),
  gam = function() grouped(gam(y ~ s(x, k = 20) + s(x, g, bs = "fs"), data = data, method = "REML")),
  bam = function() grouped(bam(y ~ s(x, k = 20) + s(x, g, bs = "fs"), data = data, discrete = TRUE))
)
grouped <- function(fit) {
  X <- predict(fit, cbind(grid, g = data$g[1]), type = "lpmatrix")
  band(fit, X)
  X[, grep("g)", names(coef(fit)), fixed = TRUE)] <- 0
  band(fit, X)
}
if (args[1] %in% c("gam", "bam")) data$g <- factor(data$g)
best <- Inf
for (k in seq_len(if (args[1] %in% c("gam", "reml")) 1 else 3)) {
  best <- min(best, sum(system.time(mean <- suppressWarnings(jobs[[args[1]]]()))[1:2]))
}
cat(best, format(mean, digits = 15), "\n")
