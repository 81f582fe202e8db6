/**
 * Coefficients from z, adding the log Jacobian, such that z is close to standard normal under
 * the posterior. Given the later coefficients, coef[i] has about the log likelihood
 *   coef[i] * (shift[i] - sum_(j > i) coupling[i, j] coef[j]) - coupling[i, i] coef[i]^2 / 2.
 * With the prior that makes a normal law, or one like a logistic cut to +- width[i], and z[i]
 * picks the quantile. The constant comes last, and is tied to a mean of f itself, weighted by
 * `pool`: the data fix that tightly, and it is curved in the coefficients of log f.
 */
vector preconditioned_lp(vector z, vector width, data array[] vector coupling, data vector shift,
                         data vector pool, data matrix basis, data int bounded) {
  int K = size(z);
  vector[K] coef = zeros_vector(K);
  for (k in 1:K) {
    int i = K + 1 - k;
    real variance = inv(coupling[i, i] + inv_square(width[i]));
    real others = i > 1 ? dot_product(tail(coupling[i], k - 1), tail(coef, k - 1))
                        : coupling[1, 1] * log(dot_product(pool, exp(basis * coef)));
    real center = variance * (shift[i] - others);
    real s = sqrt(variance);
    real y = z[i];
    if (bounded) {
      real e = 1.7 * z[i];  // close to a standard logistic
      real a = 1.7 * (-width[i] - center) / s;
      real b = 1.7 * (width[i] - center) / s;
      real left = log_sum_exp(log_inv_logit(a), log_inv_logit(b) + e);
      real right = log_sum_exp(log_inv_logit(-a), log_inv_logit(-b) + e);
      y = (left - right) / 1.7;
      target += log_inv_logit(b) + log_inv_logit(-a) + log1m_exp(a - b) + e - left - right;
    }
    coef[i] = center + s * y;
    target += log(s);
  }
  return coef;
}
