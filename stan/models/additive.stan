// For several smooths. `model.export(folder)` writes it with its data.
// A regression. f is its own curve, on a grid of x.
//     y ~ normal(mu, sigma)
//     mu = X beta + smooth1_Phi smooth1_coef + smooth2_Phi smooth2_coef
//     beta ~ normal(beta_mean, beta_sd), which is wide
//     smooth1_coef ~ normal(0, smooth1_scale smooth1_decay)
//     smooth2_coef ~ normal(0, smooth2_scale smooth2_decay)
functions {
  /** A multiplier for normal(0, sd) that samples well, given the data's precision about each entry. */
  vector unit(vector sd, vector precision) {
    return sd ./ sqrt(1 + precision .* square(sd));
  }
}
data {
  int<lower=1> N, M, P, smooth1_K, smooth2_K;
  vector[2] smooth1_scale_prior, smooth2_scale_prior;
  vector[1] sigma_prior;
  vector[P] beta_mean, beta_sd, beta_precision;
  matrix[N, P] X;
  matrix[M, P] grid_X;
  matrix[N, smooth1_K] smooth1_Phi;
  vector[smooth1_K] smooth1_decay, smooth1_precision;
  matrix[M, smooth1_K] smooth1_grid;
  matrix[N, smooth2_K] smooth2_Phi;
  vector[smooth2_K] smooth2_decay, smooth2_precision;
  vector[N] y;
}
parameters {
  real<lower=0> smooth1_scale, smooth2_scale, sigma;
  vector<offset=beta_mean, multiplier=unit(beta_sd, beta_precision)>[P] beta;
  vector<multiplier=unit(smooth1_scale * smooth1_decay,
      smooth1_precision)>[smooth1_K] smooth1_coef;
  vector<multiplier=unit(smooth2_scale * smooth2_decay,
      smooth2_precision)>[smooth2_K] smooth2_coef;
}
transformed parameters {
  vector[N] mu = X * beta + smooth1_Phi * smooth1_coef + smooth2_Phi * smooth2_coef;
}
model {
  smooth1_scale ~ lognormal(smooth1_scale_prior[1], smooth1_scale_prior[2]);
  smooth2_scale ~ lognormal(smooth2_scale_prior[1], smooth2_scale_prior[2]);
  sigma ~ normal(0, sigma_prior[1]);
  beta ~ normal(beta_mean, beta_sd);
  smooth1_coef ~ normal(0, smooth1_scale * smooth1_decay);
  smooth2_coef ~ normal(0, smooth2_scale * smooth2_decay);
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[M] f = grid_X * beta + smooth1_grid * smooth1_coef;
  array[N] real y_rep = normal_rng(mu, sigma);
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = normal_lpdf(y[i] | mu[i], sigma);
}
// fit = cmdstanpy.CmdStanModel(stan_file="model.stan").sample("data.json", adapt_delta=0.95)
// A simultaneous 95% band is mean(f) +- q sd(f), for q the 95% point of max |f - mean(f)| / sd(f).
// With bnpzoo, and x from coords.json: bnpzoo.credible_band(fit, var_name="f", x=x).
