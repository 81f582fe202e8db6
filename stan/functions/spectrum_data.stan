int<lower=0> K;                          // features
int<lower=0> B;                          // terms that have them
int<lower=0> W;                          // features, counting each factor's first level only
array[B, 4] int layout;
array[B] vector[4] shape_prior, scale_prior;
vector[W] omega;
vector[W] cell;
vector<lower=0>[B] span;
