int<lower=1> K;
vector[K] obs;
vector[K] kappa;
real<lower=0> n;
int<lower=1, upper=5> kind;              // of prior: see series_variance
real<lower=0> level_variance;
real<lower=0> residual_ss;
int<lower=0> residual_dof;
