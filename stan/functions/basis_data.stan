int<lower=0> P;                          // flat coefficients
matrix[K, K] gram;                       // Phi' W Phi and Phi' W y, once X is projected out
vector[K] cross;
vector[P] beta0;                         // beta | coef ~ N(beta0 - beta_slope coef, sigma^2 root root')
matrix[P, K] beta_slope;
matrix[P, P] root;
