// Regression on features, the coefficients integrated out, then drawn given the hyperparameters.
//
//   coef_j ~ N(0, l_j),   beta flat
//   y      ~ N(X beta + Phi coef, sigma^2 / weight)
functions {
  #include functions/hyperprior.stan
  #include functions/markov.stan
  #include functions/spectrum.stan
}
data {
  vector[4] sigma_prior;
  #include functions/spectrum_data.stan
  #include functions/basis_data.stan
  real<lower=0> total_ss;  // y' W y, once X is projected out
  int<lower=0> dof;
}
parameters {
  vector[count_free(shape_prior)] shape_raw;
  vector[count_free(scale_prior)] scale_raw;
  vector[is_free(sigma_prior)] sigma_raw;
}
transformed parameters {
  vector[B] shape = hyperparameters(shape_raw, shape_prior);
  vector[B] scale = hyperparameters(scale_raw, scale_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
}
model {
  matrix[K, K] L;
  vector[K] v;
  (L, v) = whitening(sqrt(basis_variance(shape, scale, layout, omega, cell, span)), sigma,
                     gram, cross);
  shape ~ hyperpriors(shape_prior);
  scale ~ hyperpriors(scale_prior);
  sigma ~ hyperprior(sigma_prior);
  total_ss ~ residual(dof, sigma);
  target += dot_self(v) / 2 - sum(log(diagonal(L)));
}
generated quantities {
  vector[K] coef = sqrt(basis_variance(shape, scale, layout, omega, cell, span));
  vector[P] beta;
  {
    matrix[K, K] L;
    vector[K] v;
    (L, v) = whitening(coef, sigma, gram, cross);
    coef .*= mdivide_right_tri_low(to_row_vector(normal_rng(v, 1)), L)';
    if (P > 0) beta = beta0 - beta_slope * coef + root * to_vector(normal_rng(zeros_vector(P), sigma));
  }
}
