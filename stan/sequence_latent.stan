// The sequence model with its coefficients sampled, in centred or non-centred form.
//
//   coef_i ~ N(0, l_i), or Student t with `df` degrees of freedom and scale sqrt(l_i)
//   obs_i  ~ N(kappa_i coef_i, sigma^2 / n)
functions {
  #include functions/hyperprior.stan
  #include functions/series.stan
}
data {
  #include functions/hyperprior_data.stan
  #include functions/sequence_data.stan
  int<lower=0, upper=1> centered;
  real<lower=0> df;  // 0 for a normal prior
  real<lower=0> unit;  // a typical size of coef
}
transformed data {
  vector[K] i = linspaced_vector(K, 1, K);
  vector[K] log_i = log(i);
}
parameters {
  vector<offset=log_center>[F] log_free;
  vector<multiplier=(centered ? rep_vector(unit, K) : sqrt(series_variance(
      kind, hyperparameters(log_free, family, args), i, log_i, level_variance)))>[K] coef;
}
transformed parameters {
  vector[H] theta = hyperparameters(log_free, family, args);
}
model {
  vector[K] prior_sd = sqrt(series_variance(kind, theta, i, log_i, level_variance));
  theta ~ hyperprior(family, args);
  target += sum(log_free);  // Jacobian
  residual_ss ~ residual(residual_dof, theta[H]);
  if (df > 0) {
    coef ~ student_t(df, 0, prior_sd);
  } else {
    coef ~ normal(0, prior_sd);
  }
  obs ~ normal(kappa .* coef, theta[H] / sqrt(n));
}
