int<lower=2> N;
vector[N] t;                             // sorted times
vector[N] y;
vector<lower=0>[N] weight;
int<lower=0> P;
matrix[N, P] X;
real lead;                               // the state was 0 this long before t[1]; < 0 if it is flat
int<lower=1, upper=12> kind;             // of prior: see markov_dynamics
int<lower=1> d;
int<lower=0, upper=d> A;
matrix<lower=0>[N, A] added;             // to each drive on the way to each time, over sigma^2
real<lower=0> span;
real<lower=0> residual_ss;
int<lower=0> residual_dof;
