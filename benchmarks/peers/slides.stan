data {
  int T;
  vector[T] z;
}
parameters {
  real<lower=-1, upper=1> a;
  vector[T + 1] x; // from t = 0
}
model {
  real spread = sqrt(1 - square(a));
  x[2 : ] ~ normal(a * x[ : T], spread);
  z ~ normal(a * x[2 : ], spread);
}
