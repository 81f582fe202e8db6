int<lower=0> P;                          // flat coefficients
matrix[K, K] gram;                       // Phi' W Phi and Phi' W y, once X is projected out
vector[K] cross;
vector[P] beta0;                         // beta | coef ~ N(beta0 - shear coef, sigma^2 root root')
matrix[P, K] shear;
matrix[P, P] root;
