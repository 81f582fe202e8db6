int<lower=1> K;                          // features
int<lower=1> B;                          // blocks of them
array[B, 5] int layout;
vector[K] omega;
vector[K] cell;
real<lower=0> span;
