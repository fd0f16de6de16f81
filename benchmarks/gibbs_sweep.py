"""One Gibbs sweep of a growth-curve hierarchy (30 animals, 5 times): generated code against NumPy.

python benchmarks/gibbs_sweep.py
"""

import timeit

import numpy as np

import ppl
from ppl.codegen.program import Workspace
from ppl.infer.mcmc.chains import Sampler, iterate
from ppl.infer.settings import Settings

MODEL = """
alpha_c ~ Normal(0, 1000); beta_c ~ Normal(0, 1000)
tau ~ Gamma(0.001, 0.001); tau_alpha ~ Gamma(0.001, 0.001); tau_beta ~ Gamma(0.001, 0.001)
for i in 1:30 {
  alpha[i] ~ Normal(alpha_c, prec = tau_alpha)
  beta[i] ~ Normal(beta_c, prec = tau_beta)
  Y[i, :] ~ Normal(alpha[i] + beta[i] * x, prec = tau)
}
"""


def numpy_sweeps(x, y, rng, count):
    n, times = y.shape
    beta, centres, precisions, tau = np.zeros(n), [0.0, 0.0], [1.0, 1.0], 1.0

    def normal(shift, precision, size=None):
        return shift / precision + rng.standard_normal(size) / np.sqrt(precision)

    def gamma(residuals):
        return rng.gamma(0.001 + residuals.size / 2) / (0.001 + np.vdot(residuals, residuals) / 2)

    for _ in range(count):
        shift = tau * (y - beta[:, None] * x).sum(axis=1) + precisions[0] * centres[0]
        alpha = normal(shift, times * tau + precisions[0], n)
        shift = tau * (y - alpha[:, None]) @ x + precisions[1] * centres[1]
        beta = normal(shift, x @ x * tau + precisions[1], n)
        tau = gamma(y - alpha[:, None] - beta[:, None] * x)
        for k, effects in enumerate((alpha, beta)):
            centres[k] = normal(precisions[k] * effects.sum(), n * precisions[k] + 1e-6)
            precisions[k] = gamma(effects - centres[k])


def main():
    rng, x = np.random.default_rng(0), np.arange(-14.0, 15, 7)
    y = rng.normal(rng.normal(240, 14, (30, 1)) + rng.normal(6, 0.5, (30, 1)) * x, 6)
    sampler = Sampler(ppl.compile(MODEL, {"x": x, "Y": y}).plan("gibbs", (), None), Settings())
    space, control = Workspace(sampler.program, rng), np.zeros(2)
    sampler.start(space)
    sampler.warm_up(space, control)
    ours = (
        min(timeit.repeat(lambda: space.run(iterate, sampler.sweep, 2000, control), number=1, repeat=30))
        / 2000
    )
    theirs = min(timeit.repeat(lambda: numpy_sweeps(x, y, rng, 100), number=1, repeat=30)) / 100
    print(f"native {ours * 1e6:.2f} µs, NumPy {theirs * 1e6:.1f} µs: {theirs / ours:.0f} times faster")


if __name__ == "__main__":
    main()
