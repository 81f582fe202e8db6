// For a trend and a Season. `model.export(folder)` writes it with its data.
// A regression. f is its own curve, on a grid of x.
//     y ~ normal(mu, sigma)
//     mu = X beta + smooth_Phi smooth_coef + season_Phi season_coef
//     beta ~ normal(beta_mean, beta_sd), which is wide
//     smooth_coef ~ normal(0, smooth_scale smooth_decay)
//     season_coef ~ normal(0, periodic_sd(season_length, season_scale))
functions {
  /** A multiplier for normal(0, sd) that samples well, given the data's precision about each entry. */
  vector unit(vector sd, vector precision) {
    return sd ./ sqrt(1 + precision .* square(sd));
  }
  /** The harmonics of exp(-2 sin(pi lag / period)^2 / length^2). */
  vector periodic_sd(vector harmonic, vector cell, real length, real scale) {
    vector[size(cell)] log_share = log_modified_bessel_first_kind(harmonic, length ^ -2) - length ^ -2;
    return scale * (sqrt(cell) .* exp(log_share / 2) + 1e-100);
  }
}
data {
  int<lower=1> N, M, P, smooth_K, season_K;
  vector[2] smooth_scale_prior, season_length_prior, season_scale_prior;
  vector[1] sigma_prior;
  vector[P] beta_mean, beta_sd, beta_precision;
  matrix[N, P] X;
  matrix[M, P] grid_X;
  matrix[N, smooth_K] smooth_Phi;
  vector[smooth_K] smooth_decay, smooth_precision;
  matrix[M, smooth_K] smooth_grid;
  matrix[N, season_K] season_Phi;
  vector[season_K] season_harmonic, season_cell, season_precision;
  matrix[M, season_K] season_grid;
  vector[N] y;
}
parameters {
  real<lower=0> smooth_scale, season_length, season_scale, sigma;
  vector<offset=beta_mean, multiplier=unit(beta_sd, beta_precision)>[P] beta;
  vector<multiplier=unit(smooth_scale * smooth_decay, smooth_precision)>[smooth_K] smooth_coef;
  vector<multiplier=unit(periodic_sd(season_harmonic, season_cell, season_length, season_scale),
      season_precision)>[season_K] season_coef;
}
transformed parameters {
  vector[N] mu = X * beta + smooth_Phi * smooth_coef + season_Phi * season_coef;
}
model {
  smooth_scale ~ lognormal(smooth_scale_prior[1], smooth_scale_prior[2]);
  season_length ~ lognormal(season_length_prior[1], season_length_prior[2]);
  season_scale ~ lognormal(season_scale_prior[1], season_scale_prior[2]);
  sigma ~ normal(0, sigma_prior[1]);
  beta ~ normal(beta_mean, beta_sd);
  smooth_coef ~ normal(0, smooth_scale * smooth_decay);
  season_coef ~ normal(0, periodic_sd(season_harmonic, season_cell, season_length, season_scale));
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[M] f = grid_X * beta + smooth_grid * smooth_coef + season_grid * season_coef;
  array[N] real y_rep = normal_rng(mu, sigma);
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = normal_lpdf(y[i] | mu[i], sigma);
}
// fit = cmdstanpy.CmdStanModel(stan_file="model.stan").sample("data.json", adapt_delta=0.95)
// A simultaneous 95% band is mean(f) +- q sd(f), for q the 95% point of max |f - mean(f)| / sd(f).
// With bnpzoo, and x from coords.json: bnpzoo.credible_band(fit, var_name="f", x=x).
