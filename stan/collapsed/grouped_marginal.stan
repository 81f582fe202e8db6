// Partially pooled curves, all integrated out; the populations are then drawn given the hyperparameters.
//
//   coef_a: flat on X, N(0, l_j) on Phi, for each arm a
//   d_gk ~ N(0, m_k) for each group g
//   y    ~ N([X, Phi] coef_a + Psi d_g, sigma^2 / weight)
//
// Each group's weighted rows are rotated so that Psi becomes R[g], and [X, Phi, y] becomes Z[g]
// plus rows free of d_g, whose Gram matrices add up to `rest`.
functions {
  #include functions/hyperprior.stan
  #include functions/markov.stan
  #include functions/spectrum.stan

  /** The groups' log determinant over 2, and the Cholesky factor of each arm's ridge problem. */
  tuple(real, array[] matrix) arms(vector ratio, vector s, data int P,
                                   data array[] int arm, data array[] matrix R,
                                   data array[] matrix Z, data array[] matrix rest) {
    int C = size(s);
    int M = rows(R[1]);
    matrix[size(R) * M, C] W;
    array[size(rest)] matrix[C, C] L;
    real half_logdet = 0;
    int first = 1;
    for (g in 1:size(R)) {
      matrix[M, M] V = cholesky_decompose(add_diag(tcrossprod(diag_post_multiply(R[g], ratio)), 1));
      half_logdet += sum(log(diagonal(V)));
      W[((g - 1) * M + 1):(g * M)] = mdivide_left_tri_low(V, Z[g]);
      if (g == size(R) || arm[g + 1] != arm[g]) {
        vector[C] prior = append_row(append_row(zeros_vector(P), ones_vector(C - P - 1)), 0);
        L[arm[g]] = cholesky_decompose(add_diag(s * s' .* (rest[arm[g]] + crossprod(W[first:(g * M)])), prior));
        first = g * M + 1;
      }
    }
    return (half_logdet, L);
  }
}
data {
  vector[4] sigma_prior;
  #include functions/spectrum_data.stan
  int<lower=0> P;  // flat coefficients in each arm
  int<lower=1> A;
  int<lower=1> G;
  int<lower=1> M;
  int<lower=1> J;
  int<lower=0> dof;
  array[G] int<lower=1, upper=A> arm;  // sorted
  array[G] matrix[M, J] R;
  array[G] matrix[M, P + K + 1] Z;
  array[A] matrix[P + K + 1, P + K + 1] rest;
  int<lower=0> group_B;  // the groups' terms, as for the shared ones
  int<lower=0> group_W;
  array[group_B, 4] int group_layout;
  array[group_B] vector[4] group_shape_prior, group_scale_prior;
  vector[group_W] group_omega;
  vector[group_W] group_cell;
  vector<lower=0>[group_B] group_span;
}
parameters {
  vector[count_free(shape_prior)] shape_raw;
  vector[count_free(scale_prior)] scale_raw;
  vector[count_free(group_shape_prior)] group_shape_raw;
  vector[count_free(group_scale_prior)] group_scale_raw;
  vector[is_free(sigma_prior)] sigma_raw;
}
transformed parameters {
  vector[B] shape = hyperparameters(shape_raw, shape_prior);
  vector[B] scale = hyperparameters(scale_raw, scale_prior);
  vector[group_B] group_shape = hyperparameters(group_shape_raw, group_shape_prior);
  vector[group_B] group_scale = hyperparameters(group_scale_raw, group_scale_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
  vector[P + K + 1] s = ones_vector(P + K + 1);  // prior sds over sigma
  s[(P + 1):(P + K)] = sqrt(basis_variance(shape, scale, layout, omega, cell, span)) / sigma;
  vector[J] ratio = zeros_vector(J);             // the same for a group's coefficients
  ratio[:group_W] = sqrt(basis_variance(group_shape, group_scale, group_layout, group_omega,
                                        group_cell, group_span)) / sigma;
}
model {
  real half_logdet;
  array[A] matrix[P + K + 1, P + K + 1] L;
  (half_logdet, L) = arms(ratio, s, P, arm, R, Z, rest);
  shape ~ hyperpriors(shape_prior);
  scale ~ hyperpriors(scale_prior);
  group_shape ~ hyperpriors(group_shape_prior);
  group_scale ~ hyperpriors(group_scale_prior);
  sigma ~ hyperprior(sigma_prior);
  target += -half_logdet - dof * log(sigma);
  for (a in 1:A) {
    vector[P + K + 1] pivot = diagonal(L[a]);
    target += -sum(log(pivot[:(P + K)])) - square(pivot[P + K + 1] / sigma) / 2;
  }
}
generated quantities {
  array[A] vector[P + K] coef;
  {
    int C = P + K;
    array[A] matrix[C + 1, C + 1] L = arms(ratio, s, P, arm, R, Z, rest).2;
    for (a in 1:A) {
      row_vector[C] v = to_row_vector(normal_rng(L[a, C + 1, :C], sigma));
      coef[a] = s[:C] .* mdivide_right_tri_low(v, L[a, :C, :C])';
    }
  }
}
