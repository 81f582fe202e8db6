// T and Q over the first `used` lags, for collapsed/sum_marginal.stan. Q[1] is the first state's.
array[used] matrix[m, m] T = rep_array(rep_matrix(0, m, m), used);
array[used] matrix[m, m] Q = T;
int done = 0;
int harmonics = 0;
for (b in 1:B) {
  int kind = layout[b, 1];
  int d = layout[b, 2];
  vector[layout[b, 3]] copies = ones_vector(layout[b, 3]);
  vector[layout[b, 3]] variances = square(scale[b]) * copies;
  array[used] matrix[d, d] own_T = given[b, 1, :used, :d, :d];
  array[used] matrix[d, d] own_Q = given[b, 2, :used, :d, :d];
  if (kind == 7) {
    variances .*= segment(cell, harmonics + 1, size(copies)) .* exp(
      log_modified_bessel_first_kind(segment(harmonic, harmonics + 1, size(copies)), shape[b] ^ -2)
      - shape[b] ^ -2);
    harmonics += size(copies);
    for (k in 1:used) {
      own_T[k, 1, 1] = k == 1 ? 0 : exp(-square(drift[b]) * cycles[b] / 2 * lag[1, k]);
      own_Q[k, 1, 1] = 1 - square(own_T[k, 1, 1]);
    }
  } else if (kind != 8) {
    vector[d + 1] dynamics = markov_dynamics(kind, d, shape[b], shape[b], 1, span);
    array[d, d] vector[used] entries = innovations(append_row(1e30 * (kind == 2), lag[1, 2:used]), dynamics,
                                                rep_matrix(0, used, 0));
    for (k in 1:used) {
      own_T[k] = transition(lag[1, k], dynamics[d + 1], d);
      for (i in 1:d) {
        for (j in 1:d) own_Q[k, i, j] = entries[min(i, j), max(i, j), k];
      }
    }
  }
  for (k in 1:used) {
    T[k] = with_blocks(T[k], done, own_T[k], copies);
    Q[k] = with_blocks(Q[k], done, own_Q[k], variances);
  }
  done += d * size(copies);
}
for (k in 1:(noise_order ? used : 0)) {
  matrix[noise_order, noise_order] kept = (k > 1) * noise_transition(
    noise_order, lag[2, k] * span / (noise_unit * noise_length), noise_damping);
  T[k] = with_blocks(T[k], done, kept, ones_vector(arms));
  Q[k] = with_blocks(Q[k], done, add_diag(-tcrossprod(kept), 1), rep_vector(square(sigma), arms));
}
