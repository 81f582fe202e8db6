// Regression with a Markov prior, the curve integrated out, then drawn given theta.
//
//   state_i ~ N(T(dt_i) state_(i-1), Q(dt_i))
//   y_i     ~ N(state_i[1] + load_i e_i + X_i beta, sigma^2 / weight_i),   beta flat
//
// With AR(1) noise (L > 0), e is an Ornstein-Uhlenbeck process with sd sigma, theta goes on with
// noise_length and perhaps a nugget, and the nugget takes sigma's place above.
// Times of weight 0 have no data. f is the curve at the times numbered `asked`, after the first C.
// Those repeat f's first with one covariate raised by 1, which gives its coefficient gamma.
functions {
  #include functions/hyperprior.stan
  #include functions/markov.stan
  #include functions/information_filter.stan
}
data {
  #include functions/hyperprior_data.stan
  #include functions/statespace_data.stan
  int<lower=1> M;
  array[M] int<lower=1, upper=N> asked;
  int<lower=0> C;
  real y_offset;
  int<lower=0, upper=N> L;
  vector[L] load;
}
transformed data {
  array[N] int has_data;
  for (i in 1:N) has_data[i] = weight[i] > 0;
  array[sum(has_data)] int seen = sort_asc(sort_indices_desc(has_data)[:sum(has_data)]);
  vector[size(seen)] dt = gaps(t[seen], lead < 0 ? lead : lead + t[seen[1]] - t[1]);
}
parameters {
  vector<offset=log_center>[F] log_free;
}
transformed parameters {
  vector[H] theta = hyperparameters(log_free, family, args);
  // the sd of the independent noise; the rate at which e forgets; the sd of e
  vector[3] noise = [theta[H], span / theta[H_prior + 1], theta[H]]';
  if (L > 0) noise[1] = H > H_prior + 2 ? theta[H - 1] : 1e-4 * theta[H];
}
model {
  theta ~ hyperprior(family, args);
  target += sum(log_free);  // Jacobian
  residual_ss ~ residual(residual_dof, noise[1]);
  target += sweep(dt, y[seen], weight[seen], X[seen], load[seen[:(L ? size(seen) : 0)]], lead < 0,
                  markov_dynamics(kind, d, theta[:H_prior], span), square(theta[H]) * added[seen],
                  noise, 0).1;
}
generated quantities {
  vector[M - C] f;
  vector[C] gamma;
  {
    vector[M] drawn = smooth_rng(gaps(t, lead), y, weight, X, load, lead < 0,
                                 markov_dynamics(kind, d, theta[:H_prior], span),
                                 square(theta[H]) * added, noise)[asked];
    f = y_offset + drawn[(C + 1):];
    gamma = drawn[:C] - drawn[C + 1];
  }
}
