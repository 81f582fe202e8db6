/**
 * All hyperparameters, from the logarithms of the free ones.
 * family[h] is 0 where theta[h] is fixed at args[h][1]; else it names the hyperprior.
 */
vector hyperparameters(vector log_free, data array[] int family, data array[] vector args) {
  vector[size(family)] theta;
  int k = 0;
  for (h in 1:size(family)) {
    k += family[h] > 0;
    theta[h] = family[h] > 0 ? exp(log_free[k]) : args[h][1];
  }
  return theta;
}

real hyperprior_lpdf(vector theta, data array[] int family, data array[] vector args) {
  real lp = 0;
  for (h in 1:size(family)) {
    if (family[h] == 1) lp += gamma_lpdf(theta[h] | args[h][1], args[h][2]);
    if (family[h] == 2) lp += inv_gamma_lpdf(theta[h] | args[h][1], args[h][2]);
    if (family[h] == 3) lp += lognormal_lpdf(theta[h] | args[h][1], args[h][2]);
    if (family[h] == 4) lp += normal_lpdf(theta[h] | 0, args[h][1]);
  }
  return lp;
}

/** The log likelihood of `dof` values of pure noise with sum of squares `ss`. */
real residual_lpdf(data real ss, data int dof, real sigma) {
  return -dof * log(sigma) - ss / (2 * square(sigma));
}
