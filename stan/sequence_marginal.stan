// The sequence model with its coefficients integrated out, then drawn given theta.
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
  #include functions/hyperprior_data.stan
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
  vector<offset=log_center>[F] log_free;
}
transformed parameters {
  vector[H] theta = hyperparameters(log_free, family, args);
}
model {
  vector[K] signal = kappa2 .* series_variance(kind, theta, i, log_i, level_variance);
  real noise = square(theta[H]) / n;
  theta ~ hyperprior(family, args);
  target += sum(log_free);  // Jacobian
  residual_ss ~ residual(residual_dof, theta[H]);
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
    vector[K] l = series_variance(kind, theta, i, log_i, level_variance);
    real noise = square(theta[H]) / n;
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
