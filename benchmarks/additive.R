# Fits additive models with mgcv. Usage: Rscript additive.R JOB FORMULA DATA OUT
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
formula <- as.formula(args[2])
data <- read.csv(args[3], stringsAsFactors = TRUE)
grid <- as.data.frame(sapply(setdiff(names(data), c("set", "y", "truth")), simplify = FALSE, function(name) {
  if (startsWith(name, "x")) seq(0.02, 0.98, length.out = 150) else data[[name]][1]
}))
bands <- function(fit) {
  X <- predict(fit, grid, type = "lpmatrix")
  V <- vcov(fit)
  for (term in fit$smooth) {
    own <- term$first.para:term$last.para
    B <- X[, own] / sqrt(rowSums((X[, own] %*% V[own, own]) * X[, own]))
    sizes <- abs(rmvn(2000, rep(0, length(own)), V[own, own]) %*% t(B))
    quantile(sizes[cbind(1:2000, max.col(sizes, "first"))], 0.95)
  }
}
least <- function(job) min(replicate(if (nrow(data) > 1e5) 1 else 5, sum(system.time(job())[1:2])))
jobs <- list(
  curves = function() {
    do.call(rbind, lapply(split(data, data$set), function(d) {
      predict(gam(formula, data = d, method = "REML"), grid, type = "terms")
    }))
  },
  coefficients = function() summary(gam(formula, data = data, method = "REML"))$p.table[, 1:2],
  times = function() {
    fits <- list(bam = function() bam(formula, data = data, discrete = TRUE))
    if (nrow(data) <= 1e5) fits$gam <- function() gam(formula, data = data, method = "REML")
    error <- sqrt(mean((fitted(fits$bam()) - data$truth)^2))
    t(sapply(fits, function(fit) c(least(fit), least(function() bands(fit())), error)))
  }
)
write.csv(jobs[[args[1]]](), args[4])
