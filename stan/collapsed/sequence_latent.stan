// The sequence model with its coefficients sampled, in centred or non-centred form.
//
//   coef_i ~ N(0, l_i), or Student t with `df` degrees of freedom and scale sqrt(l_i)
//   obs_i  ~ N(kappa_i coef_i, sigma^2 / n)
functions {
  #include functions/hyperprior.stan
  #include functions/series.stan
}
data {
  vector[4] alpha_prior, scale_prior, sigma_prior;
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
  vector[is_free(alpha_prior)] alpha_raw;
  vector[is_free(scale_prior)] scale_raw;
  vector[is_free(sigma_prior)] sigma_raw;
  vector<multiplier=(centered ? rep_vector(unit, K) : sqrt(series_variance(
      kind, hyperparameter(alpha_raw, alpha_prior), hyperparameter(scale_raw, scale_prior),
      i, log_i, level_variance)))>[K] coef;
}
transformed parameters {
  real alpha = hyperparameter(alpha_raw, alpha_prior);
  real scale = hyperparameter(scale_raw, scale_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
}
model {
  vector[K] prior_sd = sqrt(series_variance(kind, alpha, scale, i, log_i, level_variance));
  alpha ~ hyperprior(alpha_prior);
  scale ~ hyperprior(scale_prior);
  sigma ~ hyperprior(sigma_prior);
  residual_ss ~ residual(residual_dof, sigma);
  if (df > 0) {
    coef ~ student_t(df, 0, prior_sd);
  } else {
    coef ~ normal(0, prior_sd);
  }
  obs ~ normal(kappa .* coef, sigma / sqrt(n));
}
