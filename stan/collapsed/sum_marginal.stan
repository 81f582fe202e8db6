// Regression on a sum of Markov terms, which are integrated out, then drawn given the hyperparameters.
//
//   y_i ~ N(H_i state_i + X_i beta, white / weight_i),   beta flat
//
// The state joins each copy of each of B terms, and then each arm's correlated noise. layout[b] is
// (kind, d, copies), where the kinds are markov_dynamics', 7 for a season, whose copies are its harmonics'
// coefficients, and 8 for Cox's prior. f is the curve at the M rows of weight 0.
functions {
  #include functions/hyperprior.stan
  #include functions/markov.stan
  #include functions/sum_filter.stan

  /** T or Q, with a copy of a block for each of `sizes`, from the entry after `done` on. */
  matrix with_blocks(matrix whole, int done, matrix own, vector sizes) {
    matrix[rows(whole), rows(whole)] out = whole;
    for (c in 1:size(sizes)) {
      int start = done + (c - 1) * rows(own);
      out[(start + 1):(start + rows(own)), (start + 1):(start + rows(own))] = sizes[c] * own;
    }
    return out;
  }

  /** T of the noise e or, for the second order, of (e, e' times its length), over a lag in lengths. */
  matrix noise_transition(data int order, real lag, real damping) {
    if (order == 1) return [[exp(-lag)]];
    return matrix_exp(lag * [[0, 1], [-1, -2 * damping]]);
  }
}
data {
  int<lower=1> N, M, m, L, B, depth, arms;
  int<lower=0> P, K, residual_dof;
  matrix[N, m] H;
  matrix[N, P + 1] Y;                     // X, then y
  vector<lower=0>[N] weight;
  real y_offset, residual_ss, span;
  array[2] vector[L] lag;                 // in spans, on the curve's clock and on the noise's
  array[N] int<lower=1, upper=L> step;    // the lag before each row. The first stands for the start
  array[N - M] int<lower=1, upper=L> data_step;  // the same, among the rows that have data
  array[B, 3] int layout;
  vector[K] harmonic, cell;
  vector[B] cycles;                       // of a drifting season, in the span
  array[B, 2, L] matrix[depth, depth] given;  // T, and Q at scale 1, of Cox's prior
  int<lower=0, upper=2> noise_order;
  int<lower=0, upper=1> has_nugget;
  real noise_unit;                        // of noise_length
  array[B] vector[4] shape_prior, drift_prior, scale_prior;
  vector[4] noise_length_prior, noise_damping_prior, nugget_prior, sigma_prior;
}
transformed data {
  array[N] int is_asked;
  for (i in 1:N) is_asked[i] = weight[i] == 0;
  array[M] int asked = sort_asc(sort_indices_desc(is_asked)[:M]);
  array[N - M] int seen = sort_asc(sort_indices_asc(is_asked)[:(N - M)]);
}
parameters {
  vector[count_free(shape_prior)] shape_raw;
  vector[count_free(drift_prior)] drift_raw;
  vector[count_free(scale_prior)] scale_raw;
  vector[is_free(noise_length_prior)] noise_length_raw;
  vector[is_free(noise_damping_prior)] noise_damping_raw;
  vector[is_free(nugget_prior)] nugget_raw;
  vector[is_free(sigma_prior)] sigma_raw;
}
transformed parameters {
  vector[B] shape = hyperparameters(shape_raw, shape_prior);
  vector[B] drift = hyperparameters(drift_raw, drift_prior);
  vector[B] scale = hyperparameters(scale_raw, scale_prior);
  real noise_length = hyperparameter(noise_length_raw, noise_length_prior);
  real noise_damping = hyperparameter(noise_damping_raw, noise_damping_prior);
  real nugget = hyperparameter(nugget_raw, nugget_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
  real white = square(noise_order == 0 ? sigma : has_nugget ? nugget : 1e-4 * sigma);
}
model {
  int used = max(data_step);
  #include functions/sum_system.stan
  shape ~ hyperpriors(shape_prior);
  drift ~ hyperpriors(drift_prior);
  scale ~ hyperpriors(scale_prior);
  noise_length ~ hyperprior(noise_length_prior);
  noise_damping ~ hyperprior(noise_damping_prior);
  nugget ~ hyperprior(nugget_prior);
  sigma ~ hyperprior(sigma_prior);
  residual_ss ~ residual(residual_dof, sqrt(white));
  target += sum_likelihood(T, Q, data_step, H[seen], Y[seen], weight[seen], white);
}
generated quantities {
  vector[M] f;
  {
    int used = L;
    #include functions/sum_system.stan
    f = y_offset + sum_rng(T, Q, step, H, Y, weight, white)[asked];
  }
}
