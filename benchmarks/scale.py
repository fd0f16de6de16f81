"""Time and memory against the number of rows. Each line is a fresh process with an empty cache.

    python benchmarks/scale.py

`data` is the time spent on the rows: checking, compressing and laying them out. `code` is the rest of
compiling: the algebra, and LLVM. `step` is one density with its gradient. `allowed` is 300 MB, plus five
times the data, plus the draws kept.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
import timeit
from functools import partial

import numpy as np

import ppl
from ppl.codegen.memory import Memory
from ppl.codegen.program import Workspace
from ppl.compiler.conditionals import gaussian
from ppl.compiler.passes import compress
from ppl.infer.mcmc.chains import Sampler, iterate
from ppl.infer.settings import Settings
from ppl.ir.evaluate import Evaluator


def hierarchy(rng, n):
    group = rng.integers(n // 100, size=n)
    text = """mu ~ Normal(0, 5); tau ~ HalfNormal(2); sigma ~ HalfNormal(2)
        a[1:J] ~ Normal(mu, tau); y ~ Normal(a[g], sigma)"""
    return text, {"J": n // 100, "g": group + 1.0, "y": rng.normal(rng.normal(size=n // 100)[group], 1)}


def logistic(rng, n):
    x = rng.normal(size=(n, 10))
    y = 1.0 * (rng.logistic(size=n) < x @ np.linspace(-1, 1, 10))
    return "a ~ Normal(0, 2); b[1:10] ~ Normal(0, 2); y ~ Bernoulli(inv_logit(a + X @ b))", {"X": x, "y": y}


def mixture(rng, n):
    text = """w ~ Beta(2, 2); m[1:2] ~ Ordered(Normal(0, 5)); s[1:2] ~ HalfNormal(2)
        y ~ Mixture([w, 1 - w], Normal(m, s))"""
    return text, {"y": rng.normal(3.0 * (rng.random(n) < 0.4), 1)}


class RowClock:
    """Adds up the time spent in the functions that go through the rows."""

    def __init__(self, *methods):
        self.seconds, self.inside = 0.0, False
        for owner, name in methods:
            setattr(owner, name, self.timed(getattr(owner, name)))

    def timed(self, function):
        def call(*arguments, **keywords):
            if self.inside:
                return function(*arguments, **keywords)
            self.inside, started = True, time.process_time()
            try:
                return function(*arguments, **keywords)
            finally:
                self.inside, self.seconds = False, self.seconds + time.process_time() - started

        return call


def measure(simulate, n):
    text, data = simulate(np.random.default_rng(0), n)
    started = time.process_time()
    model = ppl.compile(text, data)
    bound = time.process_time()
    rows = RowClock(
        (compress, "compress"),
        (gaussian, "compress"),
        (gaussian.GaussianBlock, "_lay_out"),
        (Memory, "table"),
        (Evaluator, "__call__"),
    )
    sampler = Sampler(model.plan("auto", ["quadrature"]), Settings())
    on_data, on_code = bound - started + rows.seconds, time.process_time() - bound - rows.seconds
    space = Workspace(sampler.program, np.random.default_rng(0))
    sampler.start(space)
    count, code = max(1, 200_000 // n), sampler.moves[0].evaluate
    step = (
        min(timeit.repeat(partial(space.run, iterate, code, count, np.zeros(2)), number=1, repeat=20)) / count
    )
    del sampler, space
    summary = model.run(seed=1, chains=2, warmup=20, draws=20, without="quadrature").summary()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    allowed = (
        300 + (5 * sum(np.asarray(value).nbytes for value in data.values()) + 8 * 40 * len(summary)) / 1e6
    )
    print(
        f"{simulate.__name__:10}{n:10,}{on_data:8.2f}{on_code:8.2f}{step * 1e6:10.1f}{peak:9.0f}{allowed:9.0f}"
    )


def main():
    print(f"{'model':10}{'rows':>10}{'data s':>8}{'code s':>8}{'step µs':>10}{'peak MB':>9}{'allowed':>9}")
    for simulate in (hierarchy, logistic, mixture):
        for n in (1_000, 100_000, 1_000_000):
            with tempfile.TemporaryDirectory() as os.environ["PPL_CACHE_DIR"]:
                process = multiprocessing.get_context("spawn").Process(target=measure, args=(simulate, n))
                process.start()
                process.join()


if __name__ == "__main__":
    main()
