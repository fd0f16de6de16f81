// Centred, since each effect has many rows.
data { int N; int J; int K; array[N] int subject; array[N] int item; vector[N] x; vector[N] y; }
transformed data { matrix[N, 1] X = to_matrix(x); }
parameters {
  real mu; real slope; real<lower=0> s_subject; real<lower=0> s_item; real<lower=0> sigma;
  vector[J] level; vector[K] v;
}
transformed parameters { vector[J] u = level - mu; }
model {
  mu ~ normal(0, 5);
  slope ~ normal(0, 2);
  [s_subject, s_item, sigma] ~ std_normal();
  level ~ normal(mu, s_subject);
  v ~ normal(0, s_item);
  y ~ normal_id_glm(X, level[subject] + v[item], [slope]', sigma);
}
