// For InverseProblem. `model.export(folder)` writes it with its data.
// The first N coefficients of a curve, each scaled by kappa and seen in noise.
//     coef ~ normal(0, sobolev_sd(index, alpha, scale))
//     obs  ~ normal(kappa coef, sigma / sqrt(n))
//     f    = y_offset + Phi coef, on a grid of x
functions {
  /** Draws have any smoothness below alpha. */
  vector sobolev_sd(vector index, real alpha, real scale) {
    return scale * index .^ (-0.5 - alpha);
  }
  /** A multiplier for normal(0, sd) that samples well, given the data's precision about each entry. */
  vector unit(vector sd, vector precision) {
    return sd ./ sqrt(1 + precision .* square(sd));
  }
}
data {
  int<lower=1> N, K, M;
  vector[2] alpha_prior;
  real scale, sigma, n, y_offset;
  vector[K] index, precision;
  vector[N] kappa, obs;
  matrix[M, K] Phi;
}
parameters {
  real<lower=0> alpha;
  vector<multiplier=unit(sobolev_sd(index, alpha, scale), precision)>[K] coef;
}
transformed parameters {
  vector[N] mu = kappa .* coef[:N];
}
model {
  alpha ~ gamma(alpha_prior[1], alpha_prior[2]);
  coef ~ normal(0, sobolev_sd(index, alpha, scale));
  obs ~ normal(mu, sigma / sqrt(n));
}
generated quantities {
  vector[M] f = y_offset + Phi * coef;
  array[N] real obs_rep = normal_rng(mu, sigma / sqrt(n));
  vector[N] log_lik;
  for (i in 1:N) log_lik[i] = normal_lpdf(obs[i] | mu[i], sigma / sqrt(n));
}
// fit = cmdstanpy.CmdStanModel(stan_file="model.stan").sample("data.json", adapt_delta=0.95)
// A simultaneous 95% band is mean(f) +- q sd(f), for q the 95% point of max |f - mean(f)| / sd(f).
// With bnpzoo, and x from coords.json: bnpzoo.credible_band(fit, var_name="f", x=x).
