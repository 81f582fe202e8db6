int<lower=1> H;                          // hyperparameters; sigma, if there is one, is the last
array[H] int<lower=0, upper=4> family;   // 0 fixed, 1 gamma, 2 inverse gamma, 3 lognormal, 4 half-normal
array[H] vector[2] args;
int<lower=0, upper=H> F;                 // how many are free
vector[F] log_center;                    // their prior medians, so that units do not upset the start
