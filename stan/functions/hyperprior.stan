// A hyperprior is data, so that changing one compiles nothing: (family, a, b, median).
// Family 0 fixes the value at the median; 1 is gamma, 2 inverse gamma, 3 lognormal, 4 half-normal.
// The sampler moves raw = log(value / median), so that units do not upset its start.

int is_free(data vector prior) {
  return prior[1] > 0;
}

int count_free(data array[] vector priors) {
  int count = 0;
  for (h in 1:size(priors)) count += is_free(priors[h]);
  return count;
}

/** `raw` is empty if the value is fixed. */
real hyperparameter(vector raw, data vector prior) {
  return prior[4] * exp(sum(raw));
}

vector hyperparameters(vector raw, data array[] vector priors) {
  vector[size(priors)] value;
  int k = 0;
  for (h in 1:size(priors)) {
    value[h] = hyperparameter(raw[(k + 1):(k + is_free(priors[h]))], priors[h]);
    k += is_free(priors[h]);
  }
  return value;
}

/** With the Jacobian from `raw`. */
real hyperprior_lpdf(real value, data vector prior) {
  if (prior[1] == 1) return log(value) + gamma_lpdf(value | prior[2], prior[3]);
  if (prior[1] == 2) return log(value) + inv_gamma_lpdf(value | prior[2], prior[3]);
  if (prior[1] == 3) return log(value) + lognormal_lpdf(value | prior[2], prior[3]);
  if (prior[1] == 4) return log(value) + normal_lpdf(value | 0, prior[2]);
  return 0;
}

real hyperpriors_lpdf(vector value, data array[] vector priors) {
  real lp = 0;
  for (h in 1:size(priors)) lp += hyperprior_lpdf(value[h] | priors[h]);
  return lp;
}

/** The log likelihood of `dof` values of pure noise with sum of squares `ss`. */
real residual_lpdf(data real ss, data int dof, real sigma) {
  return -dof * log(sigma) - ss / (2 * square(sigma));
}
