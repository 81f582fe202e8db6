// Regression with a Markov prior, the curve integrated out, then drawn given the hyperparameters.
//
//   state_i ~ N(T(dt_i) state_(i-1), Q(dt_i))
//   y_i     ~ N(state_i[1] + load_i e_i + X_i beta, sigma^2 / weight_i),   beta flat
//
// With AR(1) noise (L > 0), e is an Ornstein-Uhlenbeck process with sd sigma and length noise_length,
// and the nugget takes sigma's place above.
// Times of weight 0 have no data. f is the curve at the times numbered `asked`, after the first C.
// Those repeat f's first with one covariate raised by 1, which gives its coefficient gamma.
functions {
  #include functions/hyperprior.stan
  #include functions/markov.stan
  #include functions/information_filter.stan
}
data {
  vector[4] alpha_prior, length_prior, scale_prior, noise_length_prior, nugget_prior, sigma_prior;
  #include functions/statespace_data.stan
  int<lower=1> M;
  array[M] int<lower=1, upper=N> asked;
  int<lower=0> C;
  real y_offset;
  int<lower=0, upper=N> L;
  vector[L] load;
  int<lower=0, upper=1> has_nugget;
}
transformed data {
  array[N] int has_data;
  for (i in 1:N) has_data[i] = weight[i] > 0;
  array[sum(has_data)] int seen = sort_asc(sort_indices_desc(has_data)[:sum(has_data)]);
  vector[size(seen)] dt = gaps(t[seen], lead < 0 ? lead : lead + t[seen[1]] - t[1]);
}
parameters {
  vector[is_free(alpha_prior)] alpha_raw;
  vector[is_free(length_prior)] length_raw;
  vector[is_free(scale_prior)] scale_raw;
  vector[is_free(noise_length_prior)] noise_length_raw;
  vector[is_free(nugget_prior)] nugget_raw;
  vector[is_free(sigma_prior)] sigma_raw;
}
transformed parameters {
  real alpha = hyperparameter(alpha_raw, alpha_prior);
  real length = hyperparameter(length_raw, length_prior);
  real scale = hyperparameter(scale_raw, scale_prior);
  real noise_length = hyperparameter(noise_length_raw, noise_length_prior);
  real nugget = hyperparameter(nugget_raw, nugget_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
  // the sd of the independent noise; the rate at which e forgets; the sd of e
  vector[3] noise = [L == 0 ? sigma : has_nugget ? nugget : 1e-4 * sigma, span / noise_length, sigma]';
}
model {
  alpha ~ hyperprior(alpha_prior);
  length ~ hyperprior(length_prior);
  scale ~ hyperprior(scale_prior);
  noise_length ~ hyperprior(noise_length_prior);
  nugget ~ hyperprior(nugget_prior);
  sigma ~ hyperprior(sigma_prior);
  residual_ss ~ residual(residual_dof, noise[1]);
  target += sweep(dt, y[seen], weight[seen], X[seen], load[seen[:(L ? size(seen) : 0)]], lead < 0,
                  markov_dynamics(kind, d, alpha, length, scale, span), square(sigma) * added[seen],
                  noise, 0).1;
}
generated quantities {
  vector[M - C] f;
  vector[C] gamma;
  {
    vector[M] drawn = smooth_rng(gaps(t, lead), y, weight, X, load, lead < 0,
                                 markov_dynamics(kind, d, alpha, length, scale, span),
                                 square(sigma) * added, noise)[asked];
    f = y_offset + drawn[(C + 1):];
    gamma = drawn[:C] - drawn[C + 1];
  }
}
