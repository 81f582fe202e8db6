// Regression on features, the coefficients integrated out, then drawn given theta.
//
//   coef_j ~ N(0, l_j),   beta flat
//   y      ~ N(X beta + Phi coef, sigma^2 / weight)
functions {
  #include functions/hyperprior.stan
  #include functions/markov.stan
  #include functions/spectrum.stan
}
data {
  #include functions/hyperprior_data.stan
  #include functions/spectrum_data.stan
  #include functions/basis_data.stan
  real<lower=0> total_ss;  // y' W y, once X is projected out
  int<lower=0> dof;
}
parameters {
  vector<offset=log_center>[F] log_free;
}
transformed parameters {
  vector[H] theta = hyperparameters(log_free, family, args);
}
model {
  matrix[K, K] L;
  vector[K] v;
  (L, v) = whitening(sqrt(basis_variance(theta, layout, omega, cell, span)), theta[H], gram, cross);
  theta ~ hyperprior(family, args);
  target += sum(log_free);  // Jacobian
  total_ss ~ residual(dof, theta[H]);
  target += dot_self(v) / 2 - sum(log(diagonal(L)));
}
generated quantities {
  vector[K] coef = sqrt(basis_variance(theta, layout, omega, cell, span));
  vector[P] beta;
  {
    matrix[K, K] L;
    vector[K] v;
    (L, v) = whitening(coef, theta[H], gram, cross);
    coef .*= mdivide_right_tri_low(to_row_vector(normal_rng(v, 1)), L)';
    if (P > 0) beta = beta0 - beta_slope * coef + root * to_vector(normal_rng(zeros_vector(P), theta[H]));
  }
}
