// y ~ normal(mu + f(x), sigma), with the curve f integrated out in O(n). x may be unsorted, and tied.
// f has a flat level, so mu needs no intercept. Under the cubic spline it has a flat slope too.
#include functions/markov.stan
#include functions/information_filter.stan

real span_of(vector x) {
  return max(x) - min(x);
}

/** The filter's steps. A `spline` starts from a flat state, and a Matern process long ago. */
vector steps(data vector x, data real span, data int spline) {
  return gaps(sort_asc(x) / span, spline ? -1 : 1e30);
}

real filter_lpdf(vector residual, data vector x, data int spline, vector dynamics, real sigma) {
  int N = size(x);
  return sweep(steps(x, span_of(x), spline), residual[sort_indices_asc(x)], ones_vector(N),
               rep_matrix(1, N, !spline), zeros_vector(0), spline, dynamics, rep_matrix(0, N, 0),
               [sigma, 1, 1]', 0).1;
}

/** `times` is x, followed by the points at which f is wanted. */
vector filter_rng(data vector residual, data vector times, data int spline, data vector dynamics,
                  data real sigma) {
  int N = size(residual);
  int T = size(times);
  array[T] int order = sort_indices_asc(times);
  vector[T] f;
  f[order] = smooth_rng(steps(times, span_of(times[:N]), spline),
                        append_row(residual, zeros_vector(T - N))[order],
                        append_row(ones_vector(N), zeros_vector(T - N))[order],
                        rep_matrix(1, T, !spline), zeros_vector(0), spline, dynamics,
                        rep_matrix(0, T, 0), [sigma, 1, 1]');
  return f[(N + 1):];
}

vector matern_dynamics(data vector x, data real nu, real length, real scale) {
  if (nu != 0.5 && nu != 1.5 && nu != 2.5) fatal_error("nu must be 0.5, 1.5 or 2.5, not ", nu);
  return markov_dynamics(2, to_int(nu + 0.5), 1, length, scale, span_of(x));
}

/** f is a Matern process of smoothness nu, with sd `scale`. */
real matern_marginal_lpdf(vector y, vector mu, data vector x, data real nu, real length, real scale,
                          real sigma) {
  return filter_lpdf(y - mu | x, 0, matern_dynamics(x, nu, length, scale), sigma);
}

/** A posterior draw of that f on a grid. */
vector matern_curve_rng(data vector grid, data vector y, data vector mu, data vector x, data real nu,
                        data real length, data real scale, data real sigma) {
  return filter_rng(y - mu, append_row(x, grid), 0, matern_dynamics(x, nu, length, scale), sigma);
}

/** f is the cubic spline: `scale` times integrated Brownian motion. */
real spline_marginal_lpdf(vector y, vector mu, data vector x, real scale, real sigma) {
  return filter_lpdf(y - mu | x, 1, markov_dynamics(1, 2, 1, 1, scale, span_of(x)), sigma);
}

/** A posterior draw of that f on a grid. */
vector spline_curve_rng(data vector grid, data vector y, data vector mu, data vector x,
                        data real scale, data real sigma) {
  return filter_rng(y - mu, append_row(x, grid), 1, markov_dynamics(1, 2, 1, 1, scale, span_of(x)),
                    sigma);
}
