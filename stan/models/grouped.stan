// For GroupedRegression, or GroupCurves. `model.export(folder)` writes it with its data.
// A regression. f is its own curve, on a grid of x.
//     y ~ normal(mu, sigma)
//     mu = X beta + smooth_Phi smooth_coef + curves_Phi curves_coef[curves_group]
//     beta ~ normal(beta_mean, beta_sd), which is wide
//     smooth_coef ~ normal(0, smooth_scale smooth_decay)
//     curves_coef ~ normal(0, group_sd(curves_length, curves_scale)), for each group
functions {
  /** A multiplier for normal(0, sd) that samples well, given the data's precision about each entry. */
  vector unit(vector sd, vector precision) {
    return sd ./ sqrt(1 + precision .* square(sd));
  }
  /** A group's own curve: variances that follow the Matern-3/2 spectrum, and sum to scale^2. */
  vector group_sd(vector omega, vector cell, real length, real scale) {
    vector[size(cell)] share = cell ./ square(1 + square(omega * length) / 3);
    return scale * sqrt(share / sum(share));
  }
  /** As `unit`, with a row for each group. */
  matrix group_unit(vector sd, matrix precision) {
    return rep_matrix(sd', rows(precision)) ./ sqrt(1 + diag_post_multiply(precision, square(sd)));
  }
}
data {
  int<lower=1> N, M, P, smooth_K, curves_G, curves_K, curves_R;
  vector[2] curves_length_prior, curves_scale_prior, smooth_scale_prior;
  vector[1] sigma_prior;
  vector[P] beta_mean, beta_sd, beta_precision;
  matrix[N, P] X;
  matrix[M, P] grid_X;
  matrix[N, smooth_K] smooth_Phi;
  vector[smooth_K] smooth_decay, smooth_precision;
  matrix[M, smooth_K] smooth_grid;
  array[N] int curves_group;
  matrix[N, curves_K] curves_Phi;
  vector[curves_K] curves_omega, curves_cell;
  matrix[curves_G, curves_R] curves_mirror;
  matrix[curves_G, curves_K] curves_precision;
  vector[N] y;
}
parameters {
  real<lower=0> curves_length, curves_scale, smooth_scale, sigma;
  vector<offset=beta_mean, multiplier=unit(beta_sd, beta_precision)>[P] beta;
  vector<multiplier=unit(smooth_scale * smooth_decay, smooth_precision)>[smooth_K] smooth_coef;
  matrix<multiplier=group_unit(group_sd(curves_omega, curves_cell, curves_length, curves_scale),
      curves_precision)>[curves_G, curves_K] curves_raw;
}
transformed parameters {
  // This reflection keeps the prior, and gives the groups' mean an axis, which helps NUTS.
  matrix[curves_G, curves_K] curves_coef = curves_raw - curves_mirror * (curves_mirror' * curves_raw);
  vector[N] mu = (X * beta
                  + smooth_Phi * smooth_coef
                  + rows_dot_product(curves_Phi, curves_coef[curves_group]));
}
model {
  curves_length ~ lognormal(curves_length_prior[1], curves_length_prior[2]);
  curves_scale ~ lognormal(curves_scale_prior[1], curves_scale_prior[2]);
  smooth_scale ~ lognormal(smooth_scale_prior[1], smooth_scale_prior[2]);
  sigma ~ normal(0, sigma_prior[1]);
  beta ~ normal(beta_mean, beta_sd);
  smooth_coef ~ normal(0, smooth_scale * smooth_decay);
  to_vector(curves_raw) ~ normal(0, to_vector(
      rep_matrix(group_sd(curves_omega, curves_cell, curves_length, curves_scale)', curves_G)));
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
