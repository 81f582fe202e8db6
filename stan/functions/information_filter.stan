/**
 * Sweep backwards through a state-space model with flat regression coefficients beta.
 *
 * What later data say about u = (state, beta) is held as independent pseudo-observations
 * U[j, :size] * u = U[j, size + 1] of precision D[j], with U unit upper triangular. Each innovation
 * is a sum of scalar shocks w g, and each shock is integrated out by a rank-one update.
 *
 * Returns the log likelihood; the final U and D; and, if `keep`, a row (gain, variance, g) for
 * each shock, where w given the state before it and the data is N(-gain * (u, -1), variance).
 */
tuple(real, array[,] real, array[] real, array[,] row_vector) sweep(
    data vector dt, data vector y, data vector weight, data matrix X, data int flat_start,
    vector dynamics, real sigma, data int keep) {
  int N = size(y);
  int d = size(dynamics) - 1;
  int n = d + cols(X);
  real rate = dynamics[d + 1];
  real tiny = 1e-140;  // the precision of knowing nothing
  array[d, d] vector[N] G = innovations(dt, dynamics);
  vector[N] precision = weight / square(sigma);
  vector[rate > 0 ? N : 0] decay;
  array[n, n + 1] real U = rep_array(0.0, n, n + 1);
  array[n] real D = rep_array(tiny, n);
  array[keep ? N : 0, d] row_vector[n + 2 + d] shocks;
  array[n + 1] real row;
  array[n + 1] real gain;
  real minus_2lp = 0;

  if (rate > 0) decay = exp(-rate * dt);
  // Factor Q = sum_c G[c, c] g_c g_c', where g_c = (G[1, c], ..., G[c - 1, c], 1, 0, ...).
  for (back in 1:(d - 1)) {
    int c = d + 1 - back;
    for (a in 1:(c - 1)) {
      vector[N] g = G[a, c] ./ (G[c, c] + 1e-300);
      for (b in a:(c - 1)) G[a, b] -= g .* G[b, c];
      G[a, c] = g;
    }
  }

  // Steps below 1 feed the state's rows back in as news about beta, once the state is known to be 0.
  for (step in 1:(N + (flat_start ? 0 : d))) {
    int i = N + 1 - step;
    if (i < 1 || weight[i] > 0) {
      real w = i < 1 ? D[1 - i] : precision[i];
      if (i < 1) {
        row = U[1 - i];
      } else {
        for (k in 1:d) row[k] = k == 1;
        for (k in (d + 1):n) row[k] = X[i, k - d];
        row[n + 1] = y[i];
      }
      for (j in (i < 1 ? d + 1 : 1):n) {  // a Givens rotation without square roots
        real weighted = w * row[j];
        real total = D[j] + weighted * row[j];
        real old_share = D[j] / total;
        real new_share = weighted / total;
        for (k in (j + 1):(n + 1)) {
          real old = U[j, k];
          U[j, k] = old_share * old + new_share * row[k];
          row[k] -= row[j] * old;
        }
        D[j] = total;
        w *= old_share;
      }
      minus_2lp += w * square(row[n + 1]);
    }
    if (i < 1 || dt[i] == 0) continue;

    for (c in 1:d) {
      real q = G[c, c, i];
      real before = q;
      for (back in 1:c) {
        int j = c + 1 - back;
        real v = j == c ? 1 : G[j, c, i] + U[j, c];
        for (k in (j + 1):(c - 1)) v += U[j, k] * G[k, c, i];
        real pull = q * D[j] * v;
        real growth = 1 + pull * v;
        real share = pull / growth;
        gain[j] = share;
        for (k in (j + 1):(n + 1)) {
          if (j < c) U[j, k] -= v * gain[k];
          gain[k] = j < c ? gain[k] + share * U[j, k] : share * U[j, k];
        }
        D[j] /= growth;
        q /= growth;
      }
      minus_2lp += log(before / q);
      if (keep) {
        shocks[i, c] = zeros_row_vector(n + 2 + d);
        shocks[i, c, :(n + 2)] = append_col(to_row_vector(gain), q);
        for (k in 1:c) shocks[i, c, n + 2 + k] = k == c ? 1 : G[k, c, i];
      }
    }
    if (i == 1) continue;

    for (j in 1:d) {  // U times the transition, brought back to a unit diagonal
      for (back in 1:(d - j)) {
        int b = d + 1 - back;
        real term = 1;
        for (lag in 1:(b - j)) {
          term *= dt[i] / lag;
          U[j, b] += lag < b - j ? term * U[j, b - lag] : term;
        }
      }
      if (rate > 0) {
        D[j] *= square(decay[i]);
        for (k in (d + 1):(n + 1)) U[j, k] = D[j] > tiny ? U[j, k] / decay[i] : 0;
        if (D[j] <= tiny) D[j] = tiny;
      }
    }
  }
  for (j in (flat_start ? 1 : d + 1):n) minus_2lp += log(D[j]);
  for (i in 1:N) minus_2lp -= weight[i] > 0 ? log(precision[i]) : 0;
  return (-minus_2lp / 2, U, D, shocks);
}

/** A posterior draw of state[1] + X beta at every time: `sweep` backwards, then sample forwards. */
vector smooth_rng(data vector dt, data vector y, data vector weight, data matrix X,
                  data int flat_start, data vector dynamics, data real sigma) {
  int N = size(y);
  int d = size(dynamics) - 1;
  int n = d + cols(X);
  real lp;
  array[n, n + 1] real U;
  array[n] real D;
  array[N, d] row_vector[n + 2 + d] shocks;
  vector[n + 1] u = append_row(zeros_vector(n), -1);
  vector[N] f;
  (lp, U, D, shocks) = sweep(dt, y, weight, X, flat_start, dynamics, sigma, 1);
  for (back in 1:(flat_start ? n : n - d)) {
    int j = n + 1 - back;
    u[j] = std_normal_rng() / sqrt(D[j]) - to_row_vector(U[j]) * u;
  }
  for (i in 1:N) {
    if (dt[i] > 0) {
      if (i > 1) u[:d] = transition(dt[i], dynamics[d + 1], d) * u[:d];
      for (back in 1:d) {
        row_vector[n + 2 + d] shock = shocks[i, d + 1 - back];
        real w = sqrt(shock[n + 2]) * std_normal_rng() - shock[:(n + 1)] * u;
        u[:d] += w * shock[(n + 3):]';
      }
    }
    f[i] = u[1] + X[i] * segment(u, d + 1, n - d);
  }
  return f;
}
