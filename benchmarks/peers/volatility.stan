functions {
  vector path(real mu, real phi, real sigma, vector eta) {
    vector[rows(eta)] h = sigma * eta;
    h[1] /= sqrt(1 - square(phi));
    for (t in 2 : rows(eta)) {
      h[t] += phi * h[t - 1];
    }
    return mu + h;
  }
}
data {
  int T;
  vector[T] z;
}
transformed data {
  vector[T] squares = square(z);
}
parameters {
  real mu;
  real<lower=-1, upper=1> phi;
  real<lower=0> sigma;
  vector[T] eta;
}
model {
  vector[T] h = path(mu, phi, sigma, eta);
  target += -0.5 * (dot_self(eta) + sum(h) + dot_product(squares, exp(-h)));
}
generated quantities {
  vector[T] h = path(mu, phi, sigma, eta);
}
