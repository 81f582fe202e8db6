// A Markov prior is the first of a chain of d damped integrators, in time t = x / span:
//   ds_j = (s_(j+1) - rate s_j) dt + sqrt(drive_j) dW_j.

/** (drive_1, ..., drive_d, rate). Each kind reads only the hyperparameters that it has. */
vector markov_dynamics(data int kind, data int d, real alpha, real length, real scale,
                       data real span) {
  real scale2 = square(scale);
  vector[d + 1] out = rep_vector(0, d + 1);
  if (kind == 1) {  // integrated Brownian motion
    out[d] = scale2 * span ^ (2 * d - 1);
  } else if (kind == 2) {  // Matern, nu = d - 1/2
    out[d + 1] = sqrt(2 * d - 1) * span / length;
    out[d] = scale2 * (2 * out[d + 1]) ^ (2 * d - 1) / choose(2 * d - 2, d - 1);
  } else if (kind >= 10) {  // local, from kind - 10 integrations upwards
    real rate = 1 / length;
    real total = 0;
    for (k in (kind - 10):3) {
      real seen = k > 0 ? square(rate) / (square(rate) + 4 * k - 2) : rate / (rate + 1);
      out[k + 1] = exp(-2 * square(k + 0.5 - fmin(alpha, 15))) * (50 + 10 * rate) ^ (2 * k);
      total += out[k + 1] * choose(2 * k, k) / (2 * rate) ^ (2 * k + 1) * seen;
    }
    out = append_row(out[:d] * scale2 / total, rate);
  } else {  // adaptive, from kind - 3 integrations upwards
    vector[6 - kind] k = linspaced_vector(6 - kind, kind - 3, 2);
    out[(kind - 2):3] = scale2 * 100 .^ (2 * k) .* softmax(-2 * square(k + 0.5 - fmin(alpha, 15)));
  }
  return out;
}

/** The integral of u^k exp(-2 rate u) over each gap dt, in column k + 1 for k = 0 .. top. */
matrix damped_moments(data vector dt, real rate, data int top) {
  matrix[size(dt), top + 1] out;
  vector[size(dt)] x = 2 * rate * dt;
  vector[size(dt)] edge = exp(-x);
  for (i in 1:size(dt)) {
    out[i, top + 1] = x[i] > 100 ? 1 : x[i] > 0 ? gamma_p(top + 1, x[i]) : 0;
  }
  out[:, top + 1] *= tgamma(top + 1) / (2 * rate) ^ (top + 1);
  for (k in reverse(linspaced_int_array(top, 1, max(top, 1)))) {
    out[:, k] = (2 * rate * out[:, k + 1] + dt .^ k .* edge) / k;
  }
  return out;
}

/** The innovation covariance Q(dt_i)[a, b] as Q[a, b][i], for a <= b. `added` has a column for
 * each drive, with more for it in each gap, or has no columns. */
array[,] vector innovations(data vector dt, vector dynamics, matrix added) {
  int d = size(dynamics) - 1;
  real rate = dynamics[d + 1];
  array[d, d] vector[size(dt)] Q = rep_array(zeros_vector(size(dt)), d, d);
  matrix[rate > 0 ? size(dt) : 0, 2 * d - 1] moments;
  if (rate > 0) moments = damped_moments(dt, rate, 2 * d - 2);
  for (k in 1:d) {
    if (dynamics[k] == 0) continue;
    for (b in 1:k) {
      for (a in 1:b) {
        int power = 2 * k - a - b + 1;
        real divisor = tgamma(k - a + 1) * tgamma(k - b + 1);
        real factor = dynamics[k] / divisor;
        Q[a, b] += rate > 0 ? factor * moments[:, power] : factor / power * dt .^ power;
        if (cols(added)) Q[a, b] += added[:, k] .* moments[:, power] / divisor;
      }
    }
  }
  return Q;
}

/** The transition over a gap dt. */
matrix transition(data real dt, real rate, data int d) {
  matrix[d, d] T = rep_matrix(0, d, d);
  for (b in 1:d) {
    for (a in 1:b) T[a, b] = dt ^ (b - a) / tgamma(b - a + 1);
  }
  return exp(-rate * dt) * T;
}

/** The gaps before each time in t. A flat first state (lead < 0) has none. */
vector gaps(data vector t, data real lead) {
  return append_row(fmax(lead, 0), t[2:] - t[:size(t) - 1]);
}
