// For Schrodinger. `model.export(folder)` writes it with its data.
// A potential f, from noisy values of the solution u of a Schrodinger equation.
//     coef ~ uniform(-width, width)
//     f    = exp(Phi coef), a wavelet series
//     Laplacian(u) / 2 = f u, on J interior nodes; `source` holds the boundary values
//     obs  ~ normal(u[node], sigma)
functions {
  /** The widths of wavelet coefficients, after that of the constant. */
  vector wavelet_width(vector level, real dims, real mean_width, real alpha, real scale) {
    return append_row(mean_width, scale * exp2(-(alpha + dims / 2) * level) ./ square(fmax(level, 1)));
  }
}
data {
  int<lower=1> N, K, M, J;
  vector[2] alpha_prior, scale_prior;
  real sigma, dims, mean_width;
  vector[K - 1] level;
  matrix[J, J] half_laplacian;
  vector[J] source;
  matrix[J, K] Phi;
  matrix[M, K] grid_Phi;
  array[N] int node;
  vector[N] obs;
}
parameters {
  real<lower=0> alpha, scale;
  vector<lower=-1, upper=1>[K] z;  // uniform
}
transformed parameters {
  vector[K] coef = wavelet_width(level, dims, mean_width, alpha, scale) .* z;
  vector[N] mu = mdivide_left_spd(add_diag(-half_laplacian, exp(Phi * coef)), source)[node];
}
model {
  alpha ~ gamma(alpha_prior[1], alpha_prior[2]);
  scale ~ inv_gamma(scale_prior[1], scale_prior[2]);
  obs ~ normal(mu, sigma);
}
generated quantities {
  vector[M] f = exp(grid_Phi * coef);
  array[N] real obs_rep = normal_rng(mu, sigma);
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = normal_lpdf(obs[i] | mu[i], sigma);
}
// fit = cmdstanpy.CmdStanModel(stan_file="model.stan").sample("data.json", adapt_delta=0.95)
// A simultaneous 95% band is mean(f) +- q sd(f), for q the 95% point of max |f - mean(f)| / sd(f).
// With bnpzoo, and x from coords.json: bnpzoo.credible_band(fit, var_name="f", x=x).
