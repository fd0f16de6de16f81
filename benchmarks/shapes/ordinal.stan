data { int N; int K; matrix[N, K] X; array[N] int y; }
parameters { vector[K] beta; ordered[4] cuts; }
model {
  beta ~ normal(0, 2);
  cuts ~ normal(0, 3);
  y ~ ordered_logistic_glm(X, beta, cuts);
}
