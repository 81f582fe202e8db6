// Regression on features whose coefficients share one variance, in the axes that make the terms
// independent. There is a design j for each number of terms, which is summed out.
//
//   coef = V[j] c,   c_k ~ N(0, scale^2),   z[j, k] ~ N(s[j, k] c_k, sigma^2)
functions {
  #include functions/hyperprior.stan

  /** The log likelihood of each design. `rest` is the sum of squares that it cannot explain. */
  vector designs(data array[] vector s, data array[] vector z, data vector rest, data int dof,
                 real scale, real sigma) {
    vector[size(s)] lp;
    for (j in 1:size(s)) {
      vector[size(s[j])] ratio = square(scale / sigma) * square(s[j]);
      lp[j] = -(sum(log1p(ratio)) + (sum(square(z[j]) ./ (1 + ratio)) + rest[j]) / square(sigma)) / 2;
    }
    return lp - dof * log(sigma);
  }
}
data {
  vector[4] scale_prior, sigma_prior;
  int<lower=1> K;
  int<lower=0> P;
  int<lower=1> J;
  array[J] int sizes;
  array[J] vector[K] s;
  array[J] vector[K] z;
  array[J] matrix[K, K] V;
  vector[J] rest;
  int<lower=0> dof;
  vector[P] beta0;  // beta | coef ~ N(beta0 - beta_slope[j] coef, sigma^2 root root')
  array[J] matrix[P, K] beta_slope;
  matrix[P, P] root;
  int<lower=1> S;   // the sizes that the prior allows
  array[S] int terms;
  vector[S] log_prob_terms;
}
transformed data {
  array[S] int used;
  for (k in 1:S) {
    for (j in 1:J) if (sizes[j] == terms[k]) used[k] = j;
  }
}
parameters {
  vector[is_free(scale_prior)] scale_raw;
  vector[is_free(sigma_prior)] sigma_raw;
}
transformed parameters {
  real scale = hyperparameter(scale_raw, scale_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
}
model {
  scale ~ hyperprior(scale_prior);
  sigma ~ hyperprior(sigma_prior);
  target += log_sum_exp(log_prob_terms + designs(s[used], z[used], rest[used], dof, scale, sigma));
}
generated quantities {
  int n_terms;
  vector[K] coef;
  vector[P] beta;
  {
    vector[S] lp = log_prob_terms + designs(s[used], z[used], rest[used], dof, scale, sigma);
    int j = used[categorical_rng(softmax(lp))];
    vector[K] spread = 1 ./ (scale ^ -2 + square(s[j] / sigma));
    n_terms = sizes[j];
    coef = V[j] * to_vector(normal_rng(spread .* s[j] .* z[j] / square(sigma), sqrt(spread)));
    if (P > 0) beta = beta0 - beta_slope[j] * coef + root * to_vector(normal_rng(zeros_vector(P), sigma));
  }
}
