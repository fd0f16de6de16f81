"""Each pass must change the plan, and leave the posterior as it was."""

import numpy as np
import pytest

import ppl
from ppl.algebra.expr import count
from ppl.compiler.plan import PASSES

rng = np.random.default_rng(0)
GROUP, X = rng.integers(1, 7, 60), rng.integers(0, 3, 60)
ROWS = {
    "g": GROUP,
    "h": rng.integers(1, 4, 60),
    "x": X,
    "y": rng.normal(GROUP / 2 + X, 1),
    "k": rng.binomial(4, 0.1 + GROUP / 10),
}
SERIES = {"y": np.concatenate([rng.normal(0, 1, 12), rng.normal(3, 1, 10), rng.normal(0, 1, 8)])}

CROSSED = """mu ~ N(0, 5); b ~ N(0, 5); s ~ Gamma(4, 4); t ~ Gamma(4, 8); sigma ~ HalfNormal(2)
    u[1:6] ~ N(mu, s); v[1:3] ~ N(0, t); y ~ N(u[g] + v[h] + b * x, sigma)"""
LOGISTIC = "m ~ N(0, 2); s ~ Gamma(4, 4); u[1:6] ~ N(m, s); k ~ Bin(4, inv_logit(u[g]))"
SLOPES = """m ~ MvNormal([0, 0], [[9, 0], [0, 9]]); S ~ IW(8, [[4, 0], [0, 2]]); v ~ IG(3, 3)
    for j in 1:6 { b[j, 1:2] ~ MvNormal(m, S) }; y ~ N(b[g, 1] + b[g, 2] * x, var = v)"""
LEVEL = "s ~ Gamma(8, 8); x[1] ~ N(0, 3); for t in 2:30 { x[t] ~ N(x[t - 1], s) }; y ~ %s"
MIXTURE = "w ~ Beta(3, 3); m[1:2] ~ N([0, 3], 0.5); z[1:30] ~ Cat([w, 1 - w]); y ~ N(m[z], 1)"
HIDDEN = """for k in 1:2 { A[k, 1:2] ~ Dir([1, 1]) }; m[1:2] ~ N([0, 3], 0.5); z[1] ~ Cat([1, 1])
    for t in 2:30 { z[t] ~ Cat(A[z[t - 1], :]) }; y ~ N(m[z], 1)"""

CASES = {
    "crossed effects": ("gaussian", CROSSED, ROWS),
    "correlated slopes": ("gaussian", SLOPES, ROWS),
    "state space": ("gaussian", LEVEL % "N(x, 1)", SERIES),
    "beta-binomial": (
        "conjugate",
        "a ~ Gamma(3, 1); b ~ Gamma(3, 1); p[1:6] ~ Beta(a, b); k ~ Bin(4, p[g])",
        ROWS,
    ),
    "gamma-poisson": (
        "conjugate",
        "a ~ Gamma(3, 1); r[1:6] ~ Gamma(a, 2); k ~ Poisson(r[g] * (x + 1))",
        ROWS,
    ),
    "mixture": ("sum-out", MIXTURE, SERIES),
    "hidden chain": ("sum-out", HIDDEN, SERIES),
    "equal rows": ("compress", LOGISTIC, ROWS),
    "squares": (
        "compress",
        "a ~ StudentT(5, 0, 3); b ~ Laplace(0, 2); s ~ HalfNormal(2); y ~ N(a + b * x, s)",
        ROWS,
    ),
    "hierarchy": ("recentre", LOGISTIC, ROWS),
    "heavy tails": (
        "recentre",
        "s ~ Gamma(4, 4); u[1:6] ~ StudentT(5, 0, s); k ~ Bin(4, inv_logit(u[g]))",
        ROWS,
    ),
    "log scale": ("recentre", "s ~ Gamma(4, 4); u[1:6] ~ LogNormal(0, s); k ~ Poisson(u[g])", ROWS),
    "vectors": ("recentre", SLOPES.replace("y ~ N(", "y ~ StudentT(5, ").replace("var = v", "v"), ROWS),
    "chain": ("recentre", LEVEL % "StudentT(8, x, 1)", SERIES),
    "few dimensions": ("elliptical", "a ~ N(0, 2); b ~ N(0, 2); k ~ Bin(4, inv_logit(a + b * g))", ROWS),
    "regression": (
        "exact",
        "t ~ Gamma(3, 2); b[1:2] ~ N(0, prec = t / 4); y ~ N(b[1] + b[2] * x, prec = t)",
        ROWS,
    ),
    "prediction": (
        "set-aside",
        "m ~ Logistic(0, 1); y ~ N(m, 2); new ~ Laplace(m, 1); more ~ N(new, 1)",
        ROWS,
    ),
}


def outline(posterior):
    plan = posterior._result.plan
    rows = sum(count(term.axes) for problem in plan.problems for term in problem.terms)
    return rows, [(step.method, step.names, len(step.recentred)) for step in plan.steps]


def test_every_pass_has_a_case():
    assert {name for name, _, _ in CASES.values()} == set(PASSES)


@pytest.mark.parametrize("case", CASES)
def test_the_posterior_is_the_same_without_the_pass(case):
    name, text, data = CASES[case]
    model = ppl.compile(text, data)
    names = [node for node, kind in model.graph.nodes(data="kind") if kind == "latent"]
    squares = [f"{name}^2" for name in names]
    on, off = (model.run(seed=1, draws=4000, without=without, query=squares) for without in ((), name))
    assert outline(on) != outline(off)
    on, off = on.summary(), off.summary()
    # An indicator that seldom changes has no reliable error of its own.
    error = np.fmax(np.hypot(on.mcse, off.mcse), 2e-3 * np.isfinite(on.mode))
    assert (abs(on.mean - off.mean) < 4.5 * error).all()


def test_a_regression_keeps_as_many_rows_however_many_it_is_given():
    def rows(n):
        x = rng.normal(size=(n, 3))
        text = "b[1:3] ~ Laplace(0, 1); s ~ HalfNormal(1); y ~ Normal(X @ b, s)"
        return outline(ppl.compile(text, {"X": x, "y": rng.normal(x.sum(axis=1))}).run(draws=10, warmup=10))[
            0
        ]

    assert rows(100) == rows(10_000)
