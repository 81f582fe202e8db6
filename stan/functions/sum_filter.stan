// The covariance filter, for
//   state_i ~ N(T[step_i] state_(i-1), Q[step_i]),   state_0 = 0
//   y_i     ~ N(H_i state_i + X_i beta, white / weight_i),   beta flat,   Y = [X, y]

/** Each row's innovations for the columns of Y, over their sd; that sd; and the gain. Rows of weight 0
 * have no data. */
tuple(matrix, vector, matrix) filtered(array[] matrix T, array[] matrix Q, data array[] int step,
                                       data matrix H, matrix Y, data vector weight, real white) {
  matrix[cols(H), cols(Y)] a = rep_matrix(0, cols(H), cols(Y));
  matrix[cols(H), cols(H)] V = rep_matrix(0, cols(H), cols(H));
  matrix[rows(Y), cols(Y)] errors = rep_matrix(0, rows(Y), cols(Y));
  matrix[cols(H), rows(Y)] gain = rep_matrix(0, cols(H), rows(Y));
  vector[rows(Y)] spread = ones_vector(rows(Y));
  for (i in 1:rows(Y)) {
    a = T[step[i]] * a;
    V = symmetrize_from_lower_tri(T[step[i]] * V * T[step[i]]' + Q[step[i]]);
    if (weight[i] == 0) continue;
    vector[cols(H)] along = V * H[i]';
    spread[i] = sqrt(H[i] * along + white / weight[i]);
    gain[:, i] = along / spread[i];
    errors[i] = (Y[i] - H[i] * a) / spread[i];
    a += gain[:, i] * errors[i];
    V -= gain[:, i] * gain[:, i]';
  }
  return (errors, spread, gain);
}

/** The upper triangle R of the QR factors, by Gram-Schmidt. */
matrix triangle(matrix columns) {
  matrix[rows(columns), cols(columns)] rest = columns;
  matrix[cols(columns), cols(columns)] R = rep_matrix(0, cols(columns), cols(columns));
  for (j in 1:cols(columns)) {
    R[j, j] = norm2(rest[:, j]);
    if (j == cols(columns)) break;
    R[j, (j + 1):] = rest[:, j]' * rest[:, (j + 1):] / R[j, j];
    rest[:, (j + 1):] -= rest[:, j] / R[j, j] * R[j, (j + 1):];
  }
  return R;
}

/** The log likelihood, with beta integrated out. */
real sum_likelihood(array[] matrix T, array[] matrix Q, data array[] int step, data matrix H,
                    data matrix Y, data vector weight, real white) {
  tuple(matrix[rows(Y), cols(Y)], vector[rows(Y)], matrix[cols(H), rows(Y)]) found
    = filtered(T, Q, step, H, Y, weight, white);
  vector[cols(Y)] pivots = diagonal(triangle(found.1));
  return -sum(log(found.2)) - sum(log(head(pivots, cols(Y) - 1))) - square(pivots[cols(Y)]) / 2;
}

/** A posterior draw of H_i state_i + X_i beta: one from the prior, plus the smoothed remainder. */
vector sum_rng(array[] matrix T, array[] matrix Q, data array[] int step, data matrix H,
               data matrix Y, data vector weight, real white) {
  int N = rows(Y);
  int m = cols(H);
  int P = cols(Y) - 1;
  array[size(Q)] matrix[m, m] root;
  for (k in 1:size(Q)) {
    root[k] = cholesky_decompose(add_diag(symmetrize_from_lower_tri(Q[k]),
                1e-9 * abs(diagonal(Q[k])) + 1e-14 * diagonal(Q[1]) + 1e-200));
  }
  vector[N] f;
  vector[m] state = zeros_vector(m);
  matrix[N, P + 1] rest = Y;
  for (i in 1:N) {
    state = T[step[i]] * state + root[step[i]] * to_vector(normal_rng(zeros_vector(m), 1));
    f[i] = H[i] * state;
    if (weight[i] > 0) rest[i, P + 1] -= normal_rng(f[i], sqrt(white / weight[i]));
  }
  tuple(matrix[N, P + 1], vector[N], matrix[m, N]) found = filtered(T, Q, step, H, rest, weight, white);
  vector[N] errors = found.1[:, P + 1];
  if (P > 0) {
    matrix[P + 1, P + 1] R = triangle(found.1);
    vector[P] beta = R[:P, :P] \ R[:P, P + 1];
    errors -= found.1[:, :P] * beta;
    f += Y[:, :P] * beta;
  }
  array[N] vector[m] r;
  state = zeros_vector(m);
  for (i in reverse(linspaced_int_array(N, 1, N))) {
    r[i] = state + H[i]' * (errors[i] - dot_product(found.3[:, i], state)) / found.2[i] * (weight[i] > 0);
    state = T[step[i]]' * r[i];
  }
  state = zeros_vector(m);
  for (i in 1:N) {
    state = T[step[i]] * state + Q[step[i]] * r[i];
    f[i] += H[i] * state;
  }
  return f;
}
