/** Solve (f - Laplacian / 2) u = source on the interval, by tridiagonal elimination. */
vector solve_interval(vector f, data vector source) {
  int m = size(f);
  real link = square(m + 1) / 2;
  vector[m] pivot = 2 + f / link;
  vector[m] u = source / link;
  for (j in 2:m) {
    pivot[j] -= inv(pivot[j - 1]);
    u[j] += u[j - 1] / pivot[j - 1];
  }
  u[m] /= pivot[m];
  for (k in 1:(m - 1)) u[m - k] = (u[m - k] + u[m - k + 1]) / pivot[m - k];
  return u;
}

/** The discrete sine transform, which is its own inverse. */
matrix sine_transform(int m) {
  vector[m] j = linspaced_vector(m, 1, m);
  return sqrt(2.0 / (m + 1)) * sin(pi() / (m + 1) * j * j');
}

/** Of -Laplacian / 2 on the square, for each pair of sines. */
matrix laplacian_eigenvalues(int m) {
  vector[m] own = 2 * square((m + 1) * sin(pi() / (2 * (m + 1)) * linspaced_vector(m, 1, m)));
  return rep_matrix(own, m) + rep_matrix(own', m);
}

/**
 * Solve (f - Laplacian / 2) u = source on the square, by conjugate gradients on u's sine
 * coefficients. The preconditioner is the exact solver for a constant f, so the count of steps
 * does not grow with the grid. A solve that stops short is rejected, and counts as a divergence.
 */
matrix solve_square(matrix f, data matrix sine_source, data matrix sines, data matrix eigenvalues) {
  int m = rows(f);
  // The constant is f's mean under the lowest mode, which is the one that f affects most.
  matrix[m, m] gain = inv(eigenvalues + square(sines[1]) * f * square(sines[ : , 1]));
  matrix[m, m] u = rep_matrix(0, m, m);
  matrix[m, m] residual = sine_source;
  matrix[m, m] step = gain .* residual;
  matrix[m, m] direction = step;
  real error2 = dot_product(to_vector(residual), to_vector(step));
  real enough = 1e-22 * error2;
  for (k in 1:500) {
    matrix[m, m] image = eigenvalues .* direction
                         + sines * (f .* (sines * direction * sines)) * sines;
    real stride = error2 / dot_product(to_vector(direction), to_vector(image));
    real last = error2;
    u += stride * direction;
    residual -= stride * image;
    step = gain .* residual;
    error2 = dot_product(to_vector(residual), to_vector(step));
    // Adding the last step makes the gradient right too, even when a constant f ends this at once.
    if (error2 <= enough) return sines * (u + step) * sines;
    if (is_nan(error2)) break;
    direction = step + error2 / last * direction;
  }
  reject("the Schrodinger solver did not converge; f ranges from ", min(f), " to ", max(f));
}
