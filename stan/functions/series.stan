/**
 * Prior variances l_i of the coefficients. For kinds 2 and 3, alpha is the prior's `a`.
 * A positive level_variance replaces l_1.
 */
vector series_variance(data int kind, real alpha, real scale, data vector i, data vector log_i,
                       data real level_variance) {
  real log_scale2 = 2 * log(scale);
  vector[size(i)] log_l;
  if (kind == 1) log_l = log_scale2 - (1 + 2 * alpha) * log_i;      // Sobolev
  if (kind == 2) log_l = log_scale2 - alpha * square(i);            // analytic
  if (kind == 3) log_l = (log_scale2 - log(alpha)) - i / alpha;     // squared-exponential type
  if (kind == 4) log_l = rep_vector(log_scale2, size(i));           // sieve, before it is cut
  if (kind == 5) log_l = log_scale2 - 2 * square(log_i);            // heavy-tailed
  if (log_l[size(i)] < -600) log_l = fmax(log_l, -600);             // keep l_i from underflow
  if (level_variance > 0) log_l[1] = log(level_variance);
  return exp(log_l);
}
