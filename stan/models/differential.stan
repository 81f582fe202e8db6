// For Differential. `model.export(folder)` writes it with its data.
// A regression. f is its own curve, on a grid of x.
//     y ~ normal(mu, sigma)
//     mu = X beta + Phi coef
//     beta ~ normal(beta_mean, beta_sd), which is wide
//     coef ~ normal(0, scale decay)
functions {
  /** A multiplier for normal(0, sd) that samples well, given the data's precision about each entry. */
  vector unit(vector sd, vector precision) {
    return sd ./ sqrt(1 + precision .* square(sd));
  }
}
data {
  int<lower=1> N, M, P, K;
  vector[2] scale_prior;
  vector[1] sigma_prior;
  vector[P] beta_mean, beta_sd, beta_precision;
  matrix[N, P] X;
  matrix[M, P] grid_X;
  matrix[N, K] Phi;
  vector[K] decay, precision;
  matrix[M, K] grid;
  vector[N] y;
}
parameters {
  real<lower=0> scale, sigma;
  vector<offset=beta_mean, multiplier=unit(beta_sd, beta_precision)>[P] beta;
  vector<multiplier=unit(scale * decay, precision)>[K] coef;
}
transformed parameters {
  vector[N] mu = X * beta + Phi * coef;
}
model {
  scale ~ lognormal(scale_prior[1], scale_prior[2]);
  sigma ~ normal(0, sigma_prior[1]);
  beta ~ normal(beta_mean, beta_sd);
  coef ~ normal(0, scale * decay);
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[M] f = grid_X * beta + grid * coef;
  array[N] real y_rep = normal_rng(mu, sigma);
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = normal_lpdf(y[i] | mu[i], sigma);
}
// fit = cmdstanpy.CmdStanModel(stan_file="model.stan").sample("data.json", adapt_delta=0.95)
// A simultaneous 95% band is mean(f) +- q sd(f), for q the 95% point of max |f - mean(f)| / sd(f).
// With bnpzoo, and x from coords.json: bnpzoo.credible_band(fit, var_name="f", x=x).
