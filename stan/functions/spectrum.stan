/**
 * Prior variances of the features' coefficients: cell_j S(omega_j), block by block.
 * layout[b] is (kind, d, first and last of its hyperparameters in theta, number of features).
 */
vector basis_variance(vector theta, data array[,] int layout, data vector omega, data vector cell,
                      data real span) {
  vector[size(omega)] S;
  int done = 0;
  for (b in 1:size(layout)) {
    int kind = layout[b, 1];
    int d = layout[b, 2];
    int count = layout[b, 5];
    real shape = theta[layout[b, 3]];
    real scale2 = square(theta[layout[b, 4]]);
    vector[count] w = segment(omega, done + 1, count);
    vector[count] own = zeros_vector(count);
    if (kind <= 5) {  // Markov priors
      vector[d + 1] dynamics = markov_dynamics(kind, d, theta[layout[b, 3]:layout[b, 4]], span);
      for (k in 1:d) own += dynamics[k] * (square(dynamics[d + 1]) + square(w)) .^ -k;
    } else if (kind == 6) {  // squared exponential
      own = scale2 * sqrt(2 * pi()) * shape / span * exp(-square(shape / span * w) / 2);
    } else if (kind == 7) {  // periodic: w counts harmonics
      own = scale2 * exp(log_modified_bessel_first_kind(w, shape ^ -2) - shape ^ -2);
    } else {  // given features
      own += scale2;
    }
    S[(done + 1):(done + count)] = own;
    done += count;
  }
  return cell .* S + 1e-260;
}

/** (L, v) such that, given Gaussian data with this Gram matrix, L' (coef ./ sd) ~ N(v, I). */
tuple(matrix, vector) whitening(vector prior_sd, real sigma, data matrix gram, data vector cross) {
  vector[size(cross)] s = prior_sd / sigma;
  matrix[size(cross), size(cross)] L = cholesky_decompose(add_diag(s * s' .* gram, 1));
  return (L, mdivide_left_tri_low(L, s .* cross / sigma));
}
