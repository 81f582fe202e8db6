# Fits mgcv's default REML smooth to each CSV in a folder (x, y, train), and adds its 95% prediction
# interval for the other rows. Usage: Rscript real_pairs.R FOLDER
suppressMessages(library(mgcv))
for (file in list.files(commandArgs(TRUE)[1], "csv$", full.names = TRUE)) {
  data <- read.csv(file)
  train <- data[data$train == 1, ]
  k <- min(10, length(unique(train$x)))
  form <- if (k < 3) y ~ x else y ~ s(x, k = k)
  found <- try(silent = TRUE, {
    fit <- suppressWarnings(gam(form, data = train, method = "REML"))
    new <- predict(fit, data[data$train == 0, ], se.fit = TRUE)
    data.frame(mean = new$fit, half = qt(0.975, fit$df.residual) * sqrt(new$se.fit^2 + fit$sig2))
  })
  if (is.data.frame(found)) write.csv(found, paste0(file, ".out"), row.names = FALSE)
}
