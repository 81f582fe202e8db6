int<lower=0> K;                          // features
int<lower=0> B;                          // terms that have them
int<lower=0> W;                          // features, counting each factor's first level only
array[B, 6] int layout;
vector[W] omega;
vector[W] cell;
vector<lower=0>[B] span;
