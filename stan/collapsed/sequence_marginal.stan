// The sequence model with its coefficients integrated out, then drawn given the hyperparameters.
//
//   coef_i ~ N(0, l_i)
//   obs_i  ~ N(kappa_i coef_i, sigma^2 / n)
//
// With S > 0 the prior is a sieve: l_i = 0 beyond terms[s], and s is summed out.
functions {
  #include functions/hyperprior.stan
  #include functions/series.stan

  /** For each number of terms, the log likelihood that they gain over pure noise. */
  vector sieve_gain(data vector obs, vector signal, real noise, data array[] int terms) {
    vector[size(obs)] total = signal + noise;
    return cumulative_sum(square(obs) .* signal ./ total / noise - log(total / noise))[terms] / 2;
  }
}
data {
  vector[4] alpha_prior, scale_prior, sigma_prior;
  #include functions/sequence_data.stan
  int<lower=0> S;
  array[S] int<lower=1, upper=K> terms;
  vector[S] log_prob_terms;
}
transformed data {
  vector[K] i = linspaced_vector(K, 1, K);
  vector[K] log_i = log(i);
  vector[K] kappa2 = square(kappa);
}
parameters {
  vector[is_free(alpha_prior)] alpha_raw;
  vector[is_free(scale_prior)] scale_raw;
  vector[is_free(sigma_prior)] sigma_raw;
}
transformed parameters {
  real alpha = hyperparameter(alpha_raw, alpha_prior);
  real scale = hyperparameter(scale_raw, scale_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
}
model {
  vector[K] signal = kappa2 .* series_variance(kind, alpha, scale, i, log_i, level_variance);
  real noise = square(sigma) / n;
  alpha ~ hyperprior(alpha_prior);
  scale ~ hyperprior(scale_prior);
  sigma ~ hyperprior(sigma_prior);
  residual_ss ~ residual(residual_dof, sigma);
  if (S == 0) {
    obs ~ normal(0, sqrt(signal + noise));
  } else {
    obs ~ normal(0, sqrt(noise));
    target += log_sum_exp(log_prob_terms + sieve_gain(obs, signal, noise, terms));
  }
}
generated quantities {
  int n_terms = K;
  vector[K] coef = rep_vector(0, K);
  {
    vector[K] l = series_variance(kind, alpha, scale, i, log_i, level_variance);
    real noise = square(sigma) / n;
    vector[K] gain = l ./ (kappa2 .* l + noise);
    if (S > 0) {
      vector[S] lp = log_prob_terms + sieve_gain(obs, kappa2 .* l, noise, terms);
      n_terms = terms[categorical_rng(softmax(lp))];
    }
    for (k in 1:n_terms) {
      coef[k] = gain[k] * kappa[k] * obs[k] + sqrt(gain[k] * noise) * std_normal_rng();
    }
  }
}
