"""EM's iterations against scikit-learn's, and empirical Bayes on a text's bigrams. Times are CPU, on one thread.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/estimation.py
"""

import statistics
import time
import warnings

import numpy as np
from sklearn.mixture import GaussianMixture

import ppl
from ppl.infer.estimate.em import Em
from ppl.infer.estimate.roles import assign_roles

POINTS, ROUNDS, ITERATIONS = 100_000, 5, 20
WORDS, TOKENS = 2_000, 200_000
MIXTURE = """
w[1:3] ~ Dirichlet(1)
for k in 1:3 { mu[k, 1:2] ~ MvNormal(0, 100 * identity(2)); S[k, 1:2, 1:2] ~ InverseWishart(4, identity(2)) }
for i in 1:N { z[i] ~ Categorical(w); y[i, :] ~ MvNormal(mu[z[i], :], S[z[i], :, :]) }
"""
BIGRAMS = """
strength ~ HalfFlat()
m[1:V] ~ Dirichlet(1)
for j in 1:V { A[j, 1:V] ~ Dirichlet(strength * m) }
for t in 2:length(word) { word[t] ~ Categorical(A[word[t - 1], :]) }
"""


def timed(function):
    started = time.process_time()
    result = function()
    return time.process_time() - started, result


def mixture(rng):
    """Both start from the same values. The peer's set-up is taken off by timing a run of one iteration too."""
    y = np.array([[0, 0], [3, 1], [-1, 3]])[rng.integers(3, size=POINTS)] + rng.normal(size=(POINTS, 2))
    start = {"w": np.full(3, 1 / 3), "mu": y[:3], "S": np.tile(np.eye(2), (3, 1, 1))}
    graph = ppl.compile(MIXTURE, {"y": y, "N": POINTS}).bound
    compiling, em = timed(lambda: Em(graph, assign_roles(graph, start, prior=False)))

    def ours():
        em.set({unknown.variable: start[unknown.name][None] for unknown in em.parameters})
        return em.run(ITERATIONS)

    def theirs(iterations):
        given = {"weights_init": start["w"], "means_init": start["mu"], "precisions_init": start["S"]}
        with warnings.catch_warnings(action="ignore"):
            return GaussianMixture(3, tol=0, reg_covar=0, max_iter=iterations, **given).fit(y)

    times = [
        [timed(f)[0] for f in (ours, lambda: theirs(ITERATIONS + 1), lambda: theirs(1))]
        for _ in range(ROUNDS)
    ]
    own, long, short = map(statistics.median, zip(*times))
    attempt = ours()
    own, peer = own / (len(attempt.trace) - 1), (long - short) / ITERATIONS
    print(f"EM on {POINTS:,} points, an iteration: ppl {1e3 * own:.1f} ms, scikit-learn {1e3 * peer:.1f} ms")
    print(f"  ratio {own / peer:.2f}, after {compiling:.1f} s of compiling")
    print(f"  log likelihoods: {attempt.log_density:.4f} and {theirs(ITERATIONS).score(y) * POINTS:.4f}")


def bigrams(rng):
    """The text is drawn from the model itself, with Zipf's law for m and a strength of 30."""
    m = 1 / np.arange(1, WORDS + 1)
    rows, word = rng.dirichlet(30 * m / m.sum(), WORDS).cumsum(axis=1), [0]
    for level in rng.random(TOKENS - 1):
        word.append(min(np.searchsorted(rows[word[-1]], level), WORDS - 1))
    data = {"V": WORDS, "word": np.array(word) + 1}
    for approximate in (None, "contexts"):
        seconds, result = timed(
            lambda how=approximate: ppl.compile(BIGRAMS, data).fit("eb", approximate=how, seed=1).to_dict()
        )
        strength = result["variables"]["strength"]["estimate"]
        print(f"{WORDS:,} words, {TOKENS:,} tokens, by {approximate or 'likelihood'}: {seconds:.1f} s")
        print(f"  strength {strength:.2f}; perplexities {result['smoothing']['perplexity']}")


if __name__ == "__main__":
    mixture(np.random.default_rng(1))
    bigrams(np.random.default_rng(2))
