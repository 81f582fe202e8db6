// For GroupLevels. `model.export(folder)` writes it with its data.
// A regression. f is its own curve, on a grid of x.
//     y ~ normal(mu, sigma)
//     mu = X beta + smooth_Phi smooth_coef + levels_coef[levels_group]
//     beta ~ normal(beta_mean, beta_sd), which is wide
//     smooth_coef ~ normal(0, smooth_scale smooth_decay)
//     levels_coef ~ normal(0, levels_scale), for each group
functions {
  /** A multiplier for normal(0, sd) that samples well, given the data's precision about each entry. */
  vector unit(vector sd, vector precision) {
    return sd ./ sqrt(1 + precision .* square(sd));
  }
}
data {
  int<lower=1> N, M, P, smooth_K, levels_G, levels_R;
  vector[2] levels_scale_prior, smooth_scale_prior;
  vector[1] sigma_prior;
  vector[P] beta_mean, beta_sd, beta_precision;
  matrix[N, P] X;
  matrix[M, P] grid_X;
  matrix[N, smooth_K] smooth_Phi;
  vector[smooth_K] smooth_decay, smooth_precision;
  matrix[M, smooth_K] smooth_grid;
  array[N] int levels_group;
  matrix[levels_G, levels_R] levels_mirror;
  vector[levels_G] levels_precision;
  vector[N] y;
}
parameters {
  real<lower=0> levels_scale, smooth_scale, sigma;
  vector<offset=beta_mean, multiplier=unit(beta_sd, beta_precision)>[P] beta;
  vector<multiplier=unit(smooth_scale * smooth_decay, smooth_precision)>[smooth_K] smooth_coef;
  vector<multiplier=unit(rep_vector(levels_scale, levels_G),
      levels_precision)>[levels_G] levels_raw;
}
transformed parameters {
  // This reflection keeps the prior, and gives the groups' mean an axis, which helps NUTS.
  vector[levels_G] levels_coef = levels_raw - levels_mirror * (levels_mirror' * levels_raw);
  vector[N] mu = X * beta + smooth_Phi * smooth_coef + levels_coef[levels_group];
}
model {
  levels_scale ~ lognormal(levels_scale_prior[1], levels_scale_prior[2]);
  smooth_scale ~ lognormal(smooth_scale_prior[1], smooth_scale_prior[2]);
  sigma ~ normal(0, sigma_prior[1]);
  beta ~ normal(beta_mean, beta_sd);
  smooth_coef ~ normal(0, smooth_scale * smooth_decay);
  levels_raw ~ normal(0, rep_vector(levels_scale, levels_G));
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[M] f = grid_X * beta + smooth_grid * smooth_coef;
  array[N] real y_rep = normal_rng(mu, sigma);
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = normal_lpdf(y[i] | mu[i], sigma);
}
// fit = cmdstanpy.CmdStanModel(stan_file="model.stan").sample("data.json", adapt_delta=0.95)
// A simultaneous 95% band is mean(f) +- q sd(f), for q the 95% point of max |f - mean(f)| / sd(f).
// With bnpzoo, and x from coords.json: bnpzoo.credible_band(fit, var_name="f", x=x).
