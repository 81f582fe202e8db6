// Regression with a Markov prior, the states sampled, in centred or non-centred form.
//
//   state_i ~ N(T(dt_i) state_(i-1), Q(dt_i))
//   y_i     ~ N(state_i[1] + X_i beta, sigma^2 / weight_i),   beta flat
functions {
  #include functions/hyperprior.stan
  #include functions/markov.stan
}
data {
  vector[4] alpha_prior, length_prior, scale_prior, sigma_prior;
  #include functions/statespace_data.stan
  int<lower=0, upper=1> centered;
  real<lower=0> unit;  // the size of y
}
transformed data {
  vector[N] dt = gaps(t, lead);
  int skip = lead <= 0;  // a flat or zero first state has no innovation
}
parameters {
  vector[is_free(alpha_prior)] alpha_raw;
  vector[is_free(length_prior)] length_raw;
  vector[is_free(scale_prior)] scale_raw;
  vector[is_free(sigma_prior)] sigma_raw;
  array[lead < 0] vector<multiplier=unit>[d] first;
  array[N - skip] vector[d] z;  // centred: the states over `unit`; else standardised innovations
  vector<multiplier=unit>[P] beta;
}
transformed parameters {
  real alpha = hyperparameter(alpha_raw, alpha_prior);
  real length = hyperparameter(length_raw, length_prior);
  real scale = hyperparameter(scale_raw, scale_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
  array[N] vector[d] state;
  real log_prior = 0;
  {
    vector[d + 1] dynamics = markov_dynamics(kind, d, alpha, length, scale, span);
    array[d, d] vector[N] Q = innovations(dt, dynamics, square(sigma) * added);
    if (skip) state[1] = lead < 0 ? first[1] : zeros_vector(d);
    for (i in (1 + skip):N) {
      vector[d] mu = i > 1 ? transition(dt[i], dynamics[d + 1], d) * state[i - 1] : zeros_vector(d);
      matrix[d, d] L;
      for (b in 1:d) {
        for (a in 1:d) L[a, b] = Q[min(a, b), max(a, b), i];
      }
      L = cholesky_decompose(L);
      if (centered) {
        state[i] = unit * z[i - skip];
        log_prior += multi_normal_cholesky_lpdf(state[i] | mu, L);
      } else {
        state[i] = mu + L * z[i - skip];
        log_prior += std_normal_lpdf(z[i - skip]);
      }
    }
  }
}
model {
  alpha ~ hyperprior(alpha_prior);
  length ~ hyperprior(length_prior);
  scale ~ hyperprior(scale_prior);
  sigma ~ hyperprior(sigma_prior);
  residual_ss ~ residual(residual_dof, sigma);
  target += log_prior;
  y ~ normal(to_vector(state[:, 1]) + X * beta, sigma / sqrt(weight));
}
