"""Two threads against one, on a logistic regression of 3,000 rows with the default four chains.

python benchmarks/threads.py
"""

import numpy as np

import ppl


def main():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4))
    data = {"X": x, "y": 1 * (rng.logistic(size=3000) < x @ [1, -0.5, 0.2, 0])}
    model = ppl.compile("a ~ Normal(0, 5); b[1:4] ~ Normal(0, 5); y ~ Bernoulli(inv_logit(a + X @ b))", data)
    runs = [
        [model.run(seed=seed, threads=n).to_dict()["seconds"]["sample"] for n in (1, 2)] for seed in range(15)
    ]
    one, two = np.median(runs, axis=0)
    print(f"one thread {one:.3f} s, two {two:.3f} s: {one / two:.2f} times faster")


if __name__ == "__main__":
    main()
