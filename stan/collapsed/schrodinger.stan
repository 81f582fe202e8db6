// The Schrödinger model, on the unit interval or square.
//
//   coef_i ~ Uniform(-width_i, width_i), or N(0, width_i^2)
//   log f  = basis * coef
//   Laplacian(u) / 2 = f u inside, u = g on the boundary
//   obs_j  ~ N(u[node_j], sigma^2)
//
// The sampler moves z, from which `preconditioned_lp` makes coef.
functions {
  #include functions/hyperprior.stan
  #include functions/schrodinger_solve.stan
  #include functions/schrodinger_precondition.stan
}
data {
  vector[4] alpha_prior, scale_prior, sigma_prior;
  int<lower=1, upper=2> dims;
  int<lower=3> m;                          // interior nodes along each axis
  vector[dims == 1 ? m : m * m] source;    // the boundary values' part of Laplacian(u) / 2
  int<lower=1> N;
  array[N] int<lower=1, upper=size(source)> node;
  vector[N] obs;
  int<lower=2> K;
  matrix[size(source), K] basis;           // the constant, then the wavelets
  vector[K - 1] level;                     // of each wavelet
  real<lower=0> mean_width;                // of the constant
  int<lower=0, upper=1> bounded;           // 1 uniform, 0 normal
  array[K] vector[K] coupling;             // these three change the variables, not the posterior
  vector[K] shift;
  vector[size(source)] pool;
}
transformed data {
  matrix[dims == 2 ? m : 0, dims == 2 ? m : 0] sines, eigenvalues, sine_source;
  if (dims == 2) {
    sines = sine_transform(m);
    eigenvalues = laplacian_eigenvalues(m);
    sine_source = sines * to_matrix(source, m, m) * sines;
  }
}
parameters {
  vector[is_free(alpha_prior)] alpha_raw;
  vector[is_free(scale_prior)] scale_raw;
  vector[is_free(sigma_prior)] sigma_raw;
  vector[K] z;
}
transformed parameters {
  real alpha = hyperparameter(alpha_raw, alpha_prior);
  real scale = hyperparameter(scale_raw, scale_prior);
  real sigma = hyperparameter(sigma_raw, sigma_prior);
  vector[K] width = append_row(
      mean_width, scale * exp2(-(alpha + dims / 2.0) * level) ./ square(fmax(level, 1)));
  vector[K] coef = preconditioned_lp(z, width, coupling, shift, pool, basis, bounded);
}
model {
  vector[size(source)] f = exp(basis * coef);
  vector[size(source)] u = dims == 1 ? solve_interval(f, source)
      : to_vector(solve_square(to_matrix(f, m, m), sine_source, sines, eigenvalues));
  alpha ~ hyperprior(alpha_prior);
  scale ~ hyperprior(scale_prior);
  sigma ~ hyperprior(sigma_prior);
  if (bounded) {
    target += -sum(log(width));  // coef is within its bounds by construction
  } else {
    coef ~ normal(0, width);
  }
  obs ~ normal(u[node], sigma);
}
