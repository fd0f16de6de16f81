// The indicators are summed out, and the rows above zero are vectorised.
data { int N; vector[N] x; array[N] int y; }
transformed data {
  array[N] int order = sort_indices_asc(y);
  int Z = 0;
  for (i in 1:N) Z += y[i] == 0;
  vector[Z] x_zero = x[order[1:Z]];
  matrix[N - Z, 1] x_seen = to_matrix(x[order[Z + 1:N]]);
  array[N - Z] int y_seen = y[order[Z + 1:N]];
}
parameters { real<lower=0, upper=1> share; real a; real b; }
model {
  share ~ beta(2, 2);
  a ~ normal(0, 2);
  b ~ normal(0, 2);
  target += sum(log(1 - share + share * exp(-exp(a + b * x_zero)))) + (N - Z) * log(share);
  y_seen ~ poisson_log_glm(x_seen, a, [b]');
}
