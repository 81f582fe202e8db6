// Regression on features, the coefficients sampled, with any of four likelihoods.
//
//   coef_j ~ N(0, l_j),   beta flat
//   y      ~ likelihood(X beta + Phi coef)
//
// The Gaussian summary (gram, cross, beta0, ...) only shapes the sampler's coordinates.
functions {
  #include functions/hyperprior.stan
  #include functions/markov.stan
  #include functions/spectrum.stan
}
data {
  vector[4] sigma_prior;             // fixed at 1 for counts
  #include functions/spectrum_data.stan
  #include functions/basis_data.stan
  int<lower=1, upper=3> form;        // centred, non-centred, preconditioned
  real<lower=0> unit;                // the size of y
  int<lower=1> N;
  matrix[N, P] X;
  matrix[N, K] Phi_;
  int<lower=1, upper=4> likelihood;  // normal, Poisson, binomial, Student t
  vector[N] y;
  vector<lower=0>[N] amount;         // weights, exposures or trials
  real<lower=0> df;
  real<lower=0> residual_ss;
  int<lower=0> residual_dof;
}
transformed data {
  int counted = likelihood == 2 || likelihood == 3;
  array[N] int count = to_int(to_array_1d(counted * y));
  array[N] int trials = to_int(to_array_1d((likelihood == 3) * amount));
}
parameters {
  vector[count_free(shape_prior)] shape_raw;
  vector[count_free(scale_prior)] scale_raw;
  vector[is_free(sigma_prior)] sigma_raw;
  vector[K] z;
  vector[P] beta_std;
}
transformed parameters {
  vector[B] shape = hyperparameters(shape_raw, shape_prior);
  vector[B] scale = hyperparameters(scale_raw, scale_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
  vector[K] coef;
  vector[P] beta;
  real log_prior;
  {
    vector[K] prior_sd = sqrt(basis_variance(shape, scale, layout, omega, cell, span));
    vector[K] standard = z;
    log_prior = 0;  // first the Jacobian of z -> standard
    if (form == 1) {
      standard = unit * z ./ prior_sd;
      log_prior = -sum(log(prior_sd));
    } else if (form == 3) {
      tuple(matrix[K, K], vector[K]) w = whitening(prior_sd, sigma, gram, cross);
      standard = mdivide_right_tri_low((w.2 + z)', w.1)';
      log_prior = -sum(log(diagonal(w.1)));
    }
    log_prior += std_normal_lpdf(standard);
    coef = prior_sd .* standard;
    if (P > 0) beta = beta0 - beta_slope * coef + unit * root * beta_std;
  }
}
model {
  vector[N] eta = Phi_ * coef + X * beta;
  shape ~ hyperpriors(shape_prior);
  scale ~ hyperpriors(scale_prior);
  sigma ~ hyperprior(sigma_prior);
  target += log_prior;
  residual_ss ~ residual(residual_dof, sigma);
  if (likelihood == 1) y ~ normal(eta, sigma / sqrt(amount));
  if (likelihood == 2) count ~ poisson_log(eta + log(amount));
  if (likelihood == 3) count ~ binomial_logit(trials, eta);
  if (likelihood == 4) y ~ student_t(df, eta, sigma / sqrt(amount));
}
