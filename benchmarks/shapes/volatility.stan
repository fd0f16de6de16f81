// Non-centred.
data { int T; vector[T] y; }
parameters { real mu; real<lower=0, upper=1> phi; real<lower=0> sigma; vector[T] shock; }
transformed parameters {
  vector[T] h = sigma * shock;
  h[1] /= sqrt(1 - square(phi));
  for (t in 2:T) h[t] += phi * h[t - 1];
  h += mu;
}
model {
  mu ~ normal(0, 2);
  phi ~ beta(20, 1.5);
  sigma ~ normal(0, 0.5);
  shock ~ std_normal();
  y ~ normal(0, exp(h / 2));
}
