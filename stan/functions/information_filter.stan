/**
 * Sweep backwards through a state-space model with flat regression coefficients beta.
 *
 * What later data say about u = (state, e, beta) is held as independent pseudo-observations
 * U[j, :size] * u = U[j, size + 1] of precision D[j], with U unit upper triangular. Each innovation
 * is a sum of scalar shocks w g, and each shock is integrated out by a rank-one update.
 *
 * Returns the log likelihood; the final U and D; and, if `keep`, a row (gain, variance, g) for
 * each shock, where w given the state before it and the data is N(-gain * (u, -1), variance).
 */
tuple(real, array[,] real, array[] real, array[,] row_vector) sweep(
    data vector dt, vector y, data vector weight, data matrix X, data vector load,
    data int flat_start, vector dynamics, matrix added, vector noise, data int keep) {
  int N = size(y);
  int d = size(dynamics) - 1;
  int m = d + (size(load) > 0);
  int n = m + cols(X);
  real rate = dynamics[d + 1];
  real tiny = 1e-140;  // the precision of knowing nothing
  array[m, m] vector[N] G = rep_array(zeros_vector(N), m, m);
  vector[N] precision = weight / square(noise[1]);
  int damped = rate > 0 || m > d;
  array[m] vector[damped ? N : 0] decay;
  array[n, n + 1] real U = rep_array(0.0, n, n + 1);
  array[n] real D = rep_array(tiny, n);
  array[keep ? N : 0, m] row_vector[n + 2 + m] shocks;
  array[n + 1] real row;
  array[n + 1] real gain;
  real minus_2lp = 0;

  G[:d, :d] = innovations(dt, dynamics, added);
  if (damped) decay = rep_array(exp(-rate * dt), m);
  if (m > d) {
    decay[m] = exp(-noise[2] * dt);
    G[m, m] = -square(noise[3]) * expm1(-2 * noise[2] * dt);
    minus_2lp = 2 * log(noise[3]);
  }
  // Factor Q = sum_c G[c, c] g_c g_c', where g_c = (G[1, c], ..., G[c - 1, c], 1, 0, ...).
  for (back in 1:(d - 1)) {
    int c = d + 1 - back;
    for (a in 1:(c - 1)) {
      vector[N] g = G[a, c] ./ (G[c, c] + 1e-300);
      for (b in a:(c - 1)) G[a, b] -= g .* G[b, c];
      G[a, c] = g;
    }
  }

  // Step 0 brings in e's stationary law. Steps below it feed the state's rows back in as news about
  // the rest, once the state is known to be 0.
  for (step in 1:(N + 1 + (flat_start ? 0 : d))) {
    int i = N + 1 - step;
    if (i < 0 || (i == 0 ? m > d : weight[i] > 0)) {
      real w = i < 0 ? D[-i] : i == 0 ? noise[3] ^ -2 : precision[i];
      if (i < 0) {
        row = U[-i];
      } else if (i == 0) {
        row = one_hot_array(n + 1, m);
      } else {
        for (k in 1:m) row[k] = k > d ? load[i] : k == 1;
        for (k in (m + 1):n) row[k] = X[i, k - m];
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

    for (c in 1:(i > 1 ? m : d)) {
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
        shocks[i, c] = zeros_row_vector(n + 2 + m);
        shocks[i, c, :(n + 2)] = append_col(to_row_vector(gain), q);
        for (k in 1:c) shocks[i, c, n + 2 + k] = k == c ? 1 : G[k, c, i];
      }
    }
    if (i == 1) continue;

    for (j in 1:m) {  // U times the transition, brought back to a unit diagonal
      for (back in 1:(d - j)) {
        int b = d + 1 - back;
        real term = 1;
        for (lag in 1:(b - j)) {
          term *= dt[i] / lag;
          U[j, b] += lag < b - j ? term * U[j, b - lag] : term;
        }
      }
      if (damped) {
        // A row that has all but forgotten the state still holds its share of the residual.
        int forgotten = D[j] * square(decay[j, i]) <= tiny;
        real kept = forgotten ? sqrt(tiny / D[j]) : decay[j, i];
        D[j] *= square(kept);
        for (k in ((forgotten ? j : max(j, d)) + 1):(n + 1)) {
          U[j, k] *= (k > m ? 1 : decay[k, i]) / kept;
        }
      }
    }
  }
  for (j in (flat_start ? 1 : d + 1):n) minus_2lp += log(D[j]);
  for (i in 1:N) minus_2lp -= weight[i] > 0 ? log(precision[i]) : 0;
  return (-minus_2lp / 2, U, D, shocks);
}

/** A posterior draw of state[1] + X beta at every time: `sweep` backwards, then sample forwards. */
vector smooth_rng(data vector dt, data vector y, data vector weight, data matrix X, data vector load,
                  data int flat_start, data vector dynamics, data matrix added, data vector noise) {
  int N = size(y);
  int d = size(dynamics) - 1;
  int m = d + (size(load) > 0);
  int n = m + cols(X);
  real lp;
  array[n, n + 1] real U;
  array[n] real D;
  array[N, m] row_vector[n + 2 + m] shocks;
  vector[n + 1] u = append_row(zeros_vector(n), -1);
  vector[N] f;
  (lp, U, D, shocks) = sweep(dt, y, weight, X, load, flat_start, dynamics, added, noise, 1);
  for (back in 1:(flat_start ? n : n - d)) {
    int j = n + 1 - back;
    u[j] = std_normal_rng() / sqrt(D[j]) - to_row_vector(U[j]) * u;
  }
  for (i in 1:N) {
    if (dt[i] > 0) {
      if (i > 1) u[:d] = transition(dt[i], dynamics[d + 1], d) * u[:d];
      if (i > 1 && m > d) u[m] *= exp(-noise[2] * dt[i]);
      for (back in (i > 1 ? 1 : 1 + m - d):m) {
        row_vector[n + 2 + m] shock = shocks[i, m + 1 - back];
        real w = sqrt(shock[n + 2]) * std_normal_rng() - shock[:(n + 1)] * u;
        u[:m] += w * shock[(n + 3):]';
      }
    }
    f[i] = u[1] + X[i] * segment(u, m + 1, n - m);
  }
  return f;
}
