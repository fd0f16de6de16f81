data { int N; array[N] real x; vector[N] y; }
parameters { real<lower=0> scale; real<lower=0> reach; real<lower=0> noise; }
model {
  scale ~ normal(0, 2);
  reach ~ inv_gamma(5, 5);
  noise ~ std_normal();
  y ~ multi_normal_cholesky(rep_vector(0, N), cholesky_decompose(add_diag(gp_exp_quad_cov(x, scale, reach), square(noise))));
}
