// A population curve plus a deviation for each group, both as cosine series on t in [0, 1].
//
//   b_k     ~ N(0, scale / (k + 1)^2)             for k = 0 .. K - 1
//   d[g]_k  ~ N(0, group_scale / (k + 1)^2)       for k = 0 .. J - 1
//   y_i     ~ N(level + sum_k (b_k + d[g_i]_k) cos(pi k t_i), sigma)
data {
  int<lower=1> N, G, K, J, M;
  matrix[N, K] basis;
  matrix[M, K] grid_basis;
  array[N] int<lower=1, upper=G> group;
  vector[N] y;
  real level;
  real<lower=0> spread;  // the rough size of y about its level
}
transformed data {
  vector[K] decay = linspaced_vector(K, 1, K) .^ -2;
}
parameters {
  real<lower=0> scale, group_scale, sigma;
  vector[K] b;
  matrix[G, J] z;  // non-centred, as each group has little data
}
model {
  matrix[G, J] d = diag_post_multiply(z, group_scale * decay[:J]);
  vector[N] mu = level + basis * b + rows_dot_product(basis[:, :J], d[group]);
  scale ~ lognormal(log(5 * spread), 1);
  group_scale ~ normal(0, spread);
  sigma ~ normal(0, spread);
  b ~ normal(0, scale * decay);
  to_vector(z) ~ std_normal();
  y ~ normal(mu, sigma);  // the likelihood: change this line
}
generated quantities {
  vector[M] f = level + grid_basis * b;
}
