// A curve as f = Phi * coef, with coef ~ normal(0, sd). `bnpzoo.blocks.stan_data` gives Phi, and the
// constants that these functions take. `omega` holds frequencies, and `cell` the width of each.
// No sd may be zero, so those that could underflow have 1e-100 added.

/** A multiplier for normal(0, sd) that samples well, given the data's precision about each entry. */
vector unit(vector sd, vector precision) {
  return sd ./ sqrt(1 + precision .* square(sd));
}

/** As `unit`, with a row for each group. */
matrix group_unit(vector sd, matrix precision) {
  return rep_matrix(sd', rows(precision)) ./ sqrt(1 + diag_post_multiply(precision, square(sd)));
}

/** The root of the Matern spectrum. */
vector matern_sd(vector omega, vector cell, real nu, real length, real scale) {
  real height = sqrt(2 * pi() / nu) * tgamma(nu + 0.5) / tgamma(nu) * length;
  return scale * sqrt(height * cell .* (1 + square(omega * length) / (2 * nu)) .^ (-nu - 0.5));
}

/** The root of the spectrum of exp(-lag^2 / (2 length^2)). */
vector squared_exponential_sd(vector omega, vector cell, real length, real scale) {
  return scale * (sqrt(sqrt(2 * pi()) * length * cell) .* exp(-square(omega * length) / 4) + 1e-100);
}

/** The harmonics of exp(-2 sin(pi lag / period)^2 / length^2). */
vector periodic_sd(vector harmonic, vector cell, real length, real scale) {
  vector[size(cell)] log_share = log_modified_bessel_first_kind(harmonic, length ^ -2) - length ^ -2;
  return scale * (sqrt(cell) .* exp(log_share / 2) + 1e-100);
}

/** Brownian motion integrated k = least .. 2 times, in shares that make alpha the smoothness. */
vector adaptive_sd(vector omega, vector cell, real least, real alpha, real scale) {
  vector[3] share = exp(-2 * square([0.5, 1.5, 2.5]' - alpha)) .* [least < 1, least < 2, 1]';
  vector[size(cell)] step = 1e4 ./ square(omega);
  return scale * sqrt(cell .* (share[1] + step .* (share[2] + step * share[3])) / sum(share)) ./ omega;
}

/** A surface. `share` is the first column's part of each function's roughness. */
vector surface_sd(vector share, vector cell, real scale1, real scale2) {
  return sqrt(cell ./ (share / square(scale1) + (1 - share) / square(scale2)));
}

/** A group's own curve: variances that follow the Matern-3/2 spectrum, and sum to scale^2. */
vector group_sd(vector omega, vector cell, real length, real scale) {
  vector[size(cell)] share = cell ./ square(1 + square(omega * length) / 3);
  return scale * sqrt(share / sum(share));
}

/** Draws have any smoothness below alpha. */
vector sobolev_sd(vector index, real alpha, real scale) {
  return scale * index .^ (-0.5 - alpha);
}

/** Draws are analytic. */
vector analytic_sd(vector index, real a, real scale) {
  return scale * (exp(-a * square(index) / 2) + 1e-100);
}

/** The spectrum of a rescaled squared-exponential process. */
vector exponential_sd(vector index, real a, real scale) {
  return scale * (exp(-index / a / 2) / sqrt(a) + 1e-100);
}

/** The first `terms` coefficients are alike, and the rest vanish. */
vector sieve_sd(vector index, real terms, real scale) {
  return scale * (fmin(fmax(terms + 1 - index, 0), 1) + 1e-100);
}

/** The scales of Student t coefficients. */
vector heavy_tailed_sd(vector index, real scale) {
  return scale * exp(-square(log(index)));
}

/** The widths of wavelet coefficients, after that of the constant. */
vector wavelet_width(vector level, real dims, real mean_width, real alpha, real scale) {
  return append_row(mean_width, scale * exp2(-(alpha + dims / 2) * level) ./ square(fmax(level, 1)));
}
