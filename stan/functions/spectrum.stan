/**
 * Prior variances of the features' coefficients: cell_j S(omega_j), term by term. layout[b] is
 * (kind, d, number of features, number of levels). shapes[b] is the term's length or alpha, or a
 * surface's first scale.
 */
vector basis_variance(vector shapes, vector scales, data array[,] int layout, data vector omega,
                      data vector cell, data vector span) {
  int total = 0;
  for (b in 1:size(layout)) total += layout[b, 3] * layout[b, 4];
  vector[total] variance;
  int done = 0;
  int filled = 0;
  for (b in 1:size(layout)) {
    int kind = layout[b, 1];
    int d = layout[b, 2];
    int count = layout[b, 3];
    real shape = shapes[b];
    real scale2 = square(scales[b]);
    vector[count] w = segment(omega, done + 1, count);
    vector[count] width = segment(cell, done + 1, count);
    vector[count] own = zeros_vector(count);
    if (kind <= 5) {  // Markov priors
      vector[d + 1] dynamics = markov_dynamics(kind, d, shape, shape, scales[b], span[b]);
      for (k in 1:d) own += dynamics[k] * (square(dynamics[d + 1]) + square(w)) .^ -k;
    } else if (kind == 6) {  // squared exponential
      own = scale2 * sqrt(2 * pi()) * shape / span[b] * exp(-square(shape / span[b] * w) / 2);
    } else if (kind == 7) {  // periodic: w counts harmonics
      own = scale2 * exp(log_modified_bessel_first_kind(w, shape ^ -2) - shape ^ -2);
    } else if (kind == 8) {  // given features
      own += scale2;
    } else if (kind == 9) {  // tensor spline: w is the first column's share of the penalty
      own = inv(w / square(shape) + (1 - w) / scale2);
    } else {  // a group's curve: Matern-3/2 shares of scale^2
      own = (3 + square(shape / span[b] * w)) .^ -2;
      own *= scale2 / dot_product(own, width);
    }
    for (level in 1:layout[b, 4]) {
      variance[(filled + 1):(filled + count)] = width .* own + 1e-260;
      filled += count;
    }
    done += count;
  }
  return variance;
}

/** (L, v) such that, given Gaussian data with this Gram matrix, L' (coef ./ sd) ~ N(v, I). */
tuple(matrix, vector) whitening(vector prior_sd, real sigma, data matrix gram, data vector cross) {
  vector[size(cross)] s = prior_sd / sigma;
  matrix[size(cross), size(cross)] L = cholesky_decompose(add_diag(s * s' .* gram, 1));
  return (L, mdivide_left_tri_low(L, s .* cross / sigma));
}
