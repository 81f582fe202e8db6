// For Local, with patches. `model.export(folder)` writes it with its data.
// A regression. f is its own curve, on a grid of x.
//     y ~ normal(mu, sigma / sqrt(weight))
//     mu = X beta + Phi coef + patch_Phi patch_coef
//     beta ~ normal(beta_mean, beta_sd), which is wide
//     coef ~ normal(0, scale decay)
//     patch_coef ~ normal(0, sigma patch_decay)
functions {
  /** A multiplier for normal(0, sd) that samples well, given the data's precision about each entry. */
  vector unit(vector sd, vector precision) {
    return sd ./ sqrt(1 + precision .* square(sd));
  }
}
data {
  int<lower=1> N, M, P, K, patch_K;
  vector[1] scale_prior;
  vector[2] sigma_prior;
  vector[P] beta_mean, beta_sd, beta_precision;
  matrix[N, P] X;
  matrix[M, P] grid_X;
  matrix[N, K] Phi;
  vector[K] decay, precision;
  matrix[M, K] grid;
  matrix[N, patch_K] patch_Phi;
  vector[patch_K] patch_decay, patch_precision;
  matrix[M, patch_K] patch_grid;
  vector[N] y, weight;
}
parameters {
  real<lower=0> scale, sigma;
  vector<offset=beta_mean, multiplier=unit(beta_sd, beta_precision)>[P] beta;
  vector<multiplier=unit(scale * decay, precision)>[K] coef;
  vector<multiplier=unit(sigma * patch_decay, patch_precision)>[patch_K] patch_coef;
}
transformed parameters {
  vector[N] mu = X * beta + Phi * coef + patch_Phi * patch_coef;
}
model {
  scale ~ normal(0, scale_prior[1]);
  sigma ~ gamma(sigma_prior[1], sigma_prior[2]);
  beta ~ normal(beta_mean, beta_sd);
  coef ~ normal(0, scale * decay);
  patch_coef ~ normal(0, sigma * patch_decay);
  y ~ normal(mu, sigma / sqrt(weight));
}
generated quantities {
  vector[M] f = grid_X * beta + grid * coef + patch_grid * patch_coef;
  array[N] real y_rep = normal_rng(mu, sigma / sqrt(weight));
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = normal_lpdf(y[i] | mu[i], sigma / sqrt(weight[i]));
}
// fit = cmdstanpy.CmdStanModel(stan_file="model.stan").sample("data.json", adapt_delta=0.95)
// A simultaneous 95% band is mean(f) +- q sd(f), for q the 95% point of max |f - mean(f)| / sd(f).
// With bnpzoo, and x from coords.json: bnpzoo.credible_band(fit, var_name="f", x=x).
