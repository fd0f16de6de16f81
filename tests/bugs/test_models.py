"""BUGS's idioms, each against a posterior that is worked out without the compiler."""

import itertools

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.frontend import parse
from ppl.frontend.printer import format_program

NA = None
DOUBLED = "data { z <- 2 * y } model { mu ~ dnorm(0, 1); for (i in 1:length(z)) { z[i] ~ dnorm(mu, 1) } }"


def run(text, data=None, **options):
    return ppl.compile(f"model {{ {text} }}", data).run(seed=1, **options)


def check(posterior, name, expected):
    row = posterior.to_dict()["variables"][name]
    assert abs(row["mean"] - expected) <= 4.5 * (row["mcse"] or 0) + 1e-6, row
    assert row["mcse"] <= 0.06 * row["sd"] or not row["sd"], row


def mean_on(grid, density):
    return np.trapezoid(grid * density, grid) / np.trapezoid(density, grid)


def test_results_keep_dotted_names_and_precisions():
    posterior = run(
        "for (i in 1:3) { y[i] ~ dnorm(mu.0, tau.c) } mu.0 <- 1; tau.c ~ dgamma(2, 3)",
        {"y": [0, 1, 3]},
        query="1 / tau.c",
    )
    check(posterior, "tau.c", 3.5 / 5.5)
    check(posterior, "1 / tau.c", 5.5 / 2.5)


LIFETIMES = {"t": [1.0, NA, 0.5, NA], "limit": [9, 2, 9, 3], "over": [0, 1, 0, 1], "low": [0, 2, 0, 3]}


@pytest.mark.parametrize(
    "statement",
    [
        "t[i] ~ dexp(rate); over[i] ~ dinterval(t[i], limit[i])",
        "t[i] ~ dweib(1, rate) I(low[i], )",
        "t[i] ~ dexp(rate)C(low[i], )",
    ],
)
def test_censoring(statement):
    posterior = run(f"for (i in 1:4) {{ {statement} }} rate ~ dgamma(3, 1)", LIFETIMES)
    check(posterior, "rate", 5 / 7.5)
    check(posterior, "t[4]", 3 + 7.5 / 4)
    assert {step["method"] for step in posterior.to_dict()["plan"] if "t" in step["variables"]} <= {
        "forward",
        "exact",
    }


def test_truncation_renormalises_where_censoring_does_not():
    grid = np.linspace(-8, 8, 4001)
    model = "mu ~ dnorm(0, 1); x ~ dnorm(mu, 1) {}(1, ); y ~ dnorm(x, 1)"
    x = np.linspace(1, 9, 2001)[:, None]
    joint = np.trapezoid(stats.norm.pdf(x, grid) * stats.norm.pdf(2, x), x, axis=0) * stats.norm.pdf(grid)
    check(run(model.format("I"), {"y": 2}), "mu", mean_on(grid, joint))
    check(run(model.format("T"), {"y": 2}), "mu", mean_on(grid, joint / stats.norm.sf(1, grid)))


def test_interval_with_latent_cuts_and_a_missing_class():
    posterior = run(
        """for (i in 1:5) { z[i] ~ dnorm(0, 1); y[i] ~ dinterval(z[i], cut[]) }
        cut[1] <- 0; cut[2] ~ dunif(0, 3)""",
        {"y": [0, 1, 2, 1, NA]},
    )
    grid = np.linspace(0, 3, 3001)
    density = (stats.norm.cdf(grid) - 0.5) ** 2 * stats.norm.sf(grid)
    check(posterior, "cut[2]", mean_on(grid, density))
    assert (posterior["y[5]"] == (posterior["z[5]"][..., None] > posterior["cut"]).sum(-1)).all()
    assert ((posterior["z[2]"] > 0) & (posterior["z[2]"] <= posterior["cut[2]"])).all()


def test_censored_counts_exclude_the_cut_itself():
    posterior = run("n ~ dpois(2); above ~ dinterval(n, 3)", {"above": 1})
    check(posterior, "n", stats.poisson(2).expect(lb=4, conditional=True))


def test_a_censored_value_with_a_child_of_its_own():
    posterior = run("t ~ dnorm(0, 1); c ~ dinterval(t, 1); y ~ dnorm(t, 1)", {"c": 1, "y": 0})
    check(posterior, "t", stats.truncnorm(2**0.5, np.inf, scale=0.5**0.5).mean())


def test_an_order_imposed_by_an_interval():
    posterior = run("a ~ dnorm(0, 1); b ~ dnorm(0, 1); one ~ dinterval(b - a, 0)", {"one": 1})
    check(posterior, "b", np.pi**-0.5)


def test_rounded():
    posterior = run(
        "for (i in 1:2) { x[i] ~ dnorm(mu, 16); y[i] ~ dround(x[i], 0) } mu ~ dnorm(0, 1)", {"y": [1, 1]}
    )
    grid = np.linspace(-3, 4, 2001)
    mass = stats.norm.cdf(1.5, grid, 0.25) - stats.norm.cdf(0.5, grid, 0.25)
    check(posterior, "mu", mean_on(grid, mass**2 * stats.norm.pdf(grid)))


def test_sums_of_counts():
    posterior = run(
        """for (i in 1:2) { a[i] ~ dbin(p, 5); b[i] ~ dbin(0.7, n[i]); y[i] ~ dsum(a[i], b[i]) } p ~ dbeta(1, 1)""",
        {"y": [6, 2], "n": [3, 4]},
    )
    grid, a = np.linspace(0, 1, 1001), np.arange(6)[:, None]
    rows = [stats.binom.pmf(a, 5, grid) * stats.binom.pmf(y - a, n, 0.7) for y, n in ((6, 3), (2, 4))]
    density = rows[0].sum(0) * rows[1].sum(0)
    check(posterior, "p", mean_on(grid, density))
    check(
        posterior, "b[1]", np.trapezoid(((6 - a) * rows[0]).sum(0) * rows[1].sum(0)) / np.trapezoid(density)
    )
    assert (posterior["a"] + posterior["b"] == [6, 2]).all()


@pytest.mark.parametrize("total", ["sum(x[])", "dsum(x[1], x[2], x[3])"])
def test_a_sum_of_continuous_elements_of_one_array(total):
    posterior = run(f"for (i in 1:3) {{ x[i] ~ dgamma(i, 1) }} y ~ {total}", {"y": 12})
    for i in (1, 2, 3):
        check(posterior, f"x[{i}]", 2 * i)
    np.testing.assert_allclose(posterior["x"].sum(-1), 12)


def test_a_sum_of_normals_is_exact_with_its_evidence():
    posterior = run("a ~ dnorm(0, 1); b ~ dnorm(1, 1 / 3); y ~ dsum(a, 2 * b)", {"y": 5})
    check(posterior, "a", 3 / 13)
    assert posterior.log_evidence == pytest.approx(stats.norm(2, 13**0.5).logpdf(5))


def test_an_unobserved_sum_is_a_function():
    posterior = run("a ~ dnorm(0, 1); s ~ dsum(a, 1); y ~ dnorm(s, 1)", {"y": 3})
    check(posterior, "a", 1)
    check(posterior, "s", 2)


@pytest.mark.parametrize(
    "text",
    [
        "data { for (i in 1:3) { zeros[i] <- 0 } } model { mu ~ dnorm(0, 1); for (i in 1:3) { ZEROS } }",
        "model { mu ~ dnorm(0, 1); for (i in 1:3) { zeros[i] <- 0; ZEROS } }",
        "model { mu ~ dnorm(0, 1); for (i in 1:3) { one[i] <- 1; one[i] ~ dbern(dnorm(y[i], mu, 1) / 10) } }",
        "model { mu ~ dnorm(0, 1); for (j in 1:3) { z[j] <- y[j] + s } s <- 2 "
        "for (i in 1:3) { z[i] ~ dnorm(mu + s, 1) } }",
    ],
)
def test_tricks_and_transformed_data(text):
    text = text.replace("ZEROS", "zeros[i] ~ dpois(0.5 * pow(y[i] - mu, 2) + 10000)")
    for source in (text, format_program(parse(text))):
        check(ppl.compile(source, {"y": [1, 2, 5]}).run(seed=1), "mu", 2)


@pytest.mark.parametrize("given", [[2, 5], [2, 4, 6]])
def test_data_may_not_contradict_the_data_block(given):
    with pytest.raises(ppl.PplError, match="`z` is computed here, but has other values"):
        ppl.compile(DOUBLED, {"y": [1, 2], "z": given})


@pytest.mark.parametrize("data", [{"y": [1, 2], "z": [2, 4]}, {"z": [2, 4]}])
def test_data_may_repeat_the_data_block_or_stand_in_for_its_inputs(data):
    check(ppl.compile(DOUBLED, data).run(seed=1), "mu", 2)


def test_computed_data_take_new_rows():
    check(ppl.compile(DOUBLED, {"y": [1, 2]}).run(seed=1).update({"z": [6]}), "mu", 3)


def test_ragged_categories():
    posterior = run(
        """for (i in 1:2) { for (k in 1:n[i]) { w[i, k] <- pow(r, k) } y[i] ~ dcat(w[i, 1:n[i]]) } r ~ dunif(0, 2)""",
        {"n": [2, 4], "y": [2, 1]},
    )
    r = np.linspace(1e-9, 2, 2001)
    check(posterior, "r", mean_on(r, r / (1 + r) / (1 + r + r**2 + r**3)))


def test_ragged_vectors():
    posterior = run(
        "for (i in 1:3) { p[i, 1:n[i]] ~ ddirch(a[1:n[i]]); y[i, 1:n[i]] ~ dmulti(p[i, 1:n[i]], 4) }",
        {"n": [2, 3, 2], "a": [1, 2, 3], "y": [[1, 3, NA], [2, 0, 2], [4, 0, NA]]},
    )
    for name, expected in {"p[1,1]": 2 / 7, "p[2,3]": 0.5, "p[3,2]": 2 / 7}.items():
        check(posterior, name, expected)
    assert "p[1,3]" not in posterior.to_dict()["variables"]


def test_a_dirichlet_weight_of_zero_is_a_structural_zero():
    posterior = run(
        "for (i in 1:3) { p[i, ] ~ ddirch(a[i, ]); y[i] ~ dcat(p[i, ]) }",
        {"a": [[1, 0, 0], [2, 0, 1], [1, 1, 1]], "y": [1, 3, 2]},
    )
    assert (posterior["p"][..., 0, :] == [1, 0, 0]).all()
    assert (posterior["p[2,2]"] == 0).all()
    check(posterior, "p[2,3]", 0.5)
    check(posterior, "p[3,1]", 0.25)


def test_a_partly_observed_row():
    posterior = run("x[1:2] ~ dmnorm(m[], P[, ])", {"x": [2, NA], "m": [0, 1], "P": [[2, 1], [1, 4]]})
    check(posterior, "x[2]", 0.5)


def test_sorted_draws():
    posterior = run(
        "for (i in 1:3) { u[i] ~ dunif(0, 1) } s <- sort(u); y ~ dbern(s[3])", {"y": 1}, query="s"
    )
    check(posterior, "s[3]", 0.8)


def test_declarations_counters_and_vectors_of_one():
    text = """var p[K], i; model {
      p ~ ddirch(rep(1, K)); i ~ dbern(0.25)
      for (i in 1:1) { y[i] ~ dcat(p[]) } }"""
    posterior = ppl.compile(text, {"K": 3, "y": 2}).run(seed=1)
    check(posterior, "p[2]", 0.5)
    check(posterior, "i", 0.25)


def test_a_constraint_on_a_count_of_latent_classes():
    y, states = (
        np.array([-1, 0.5, 2]),
        np.array([s for s in itertools.product((0, 1), repeat=3) if sum(s) > 1]),
    )
    weights = stats.norm.pdf(y, states).prod(1)
    posterior = run(
        "for (i in 1:3) { z[i] ~ dbern(0.5); y[i] ~ dnorm(z[i], 1) } many ~ dinterval(sum(z[]), 1)",
        {"y": y, "many": 1},
    )
    check(posterior, "z[1]", weights @ states[:, 0] / weights.sum())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "y", "density"),
    [
        ("dnchisqr(3, x)", 4, lambda x: stats.ncx2.pdf(4, 3, x)),
        ("dnt(x, 1, 4)", 4, lambda x: stats.nct.pdf(4, 4, x)),
        ("dhyper(5, 9, 6, x)", 4, lambda x: stats.nchypergeom_fisher.pmf(4, 14, 5, 6, x)),
        ("df(3, x)", 4, lambda x: stats.f.pdf(4, 3, x)),
    ],
)
def test_noncentral_likelihoods_follow_gradients(call, y, density):
    grid = np.linspace(0.5, 6, 401)
    check(run(f"x ~ dunif(0.5, 6); y ~ {call}", {"y": y}, method="nuts"), "x", mean_on(grid, density(grid)))


def test_a_file_of_starting_values_may_serve_several_models(tmp_path):
    (tmp_path / "inits.txt").write_text("list(mu = c(NA, 40), other = 1)")
    model = ppl.compile("model { mu[1] <- 0; mu[2] ~ dt(0, 1, 3); y ~ dt(mu[2], 1, 3) }", {"y": 0})
    posterior = model.run("mh", init=tmp_path / "inits.txt", warmup=0, draws=4, step_size=0.01, seed=1)
    assert (abs(posterior["mu[2]"] - 40) < 1).all()
    assert "unused-init" in [warning.code for warning in posterior.warnings]


def test_a_covariate_in_the_thousands_under_a_log_link_needs_no_starting_values():
    x, y = np.array([0, 0, 500, 500, 2000, 2000]), np.array([4, 9, 12, 7, 30, 21])
    model = """for (i in 1:6) { y[i] ~ dpois(exp(a + b * (x[i] - 800))) } a ~ dnorm(0, 1.0E-4); b ~ dnorm(0, 1.0E-4)"""
    a, b = np.linspace(1, 4, 301)[:, None, None], np.linspace(-5e-4, 2e-3, 301)[:, None]
    density = np.exp(stats.poisson.logpmf(y, np.exp(a + b * (x - 800))).sum(-1))
    check(run(model, {"x": x, "y": y}, method="nuts"), "b", mean_on(b[:, 0], density.sum(0)))


def test_a_deviance_with_a_count_of_zero():
    model = "p ~ dbeta(1, 1); for (i in 1:2) { r[i] ~ dbin(p, 4); d[i] <- r[i] * (log(r[i]) - log(4 * p)) } D <- sum(d)"
    check(run(model, {"r": [0, 3]}), "D", stats.beta(4, 6).expect(lambda p: 3 * np.log(3 / (4 * p))))


def test_an_inner_product_with_a_count_of_zero():
    check(run("d <- inprod(r, log(r))", {"r": [0, 3]}), "d", 3 * np.log(3))


def test_a_latent_index_into_a_ragged_array():
    model = """for (i in 1:2) { z[i] ~ dcat(w[1:n[i]])
    for (k in 1:n[i]) { m[i, k] <- k } y[i] ~ dnorm(m[i, z[i]], 1) }"""
    posterior = run(model, {"y": [3, 3], "n": [2, 3], "w": [1, 1, 1]})
    check(posterior, "z[1]", np.average([1, 2], weights=stats.norm.pdf([2, 1])))
    assert not posterior.warnings
    reaches_a_gap = run(model.replace("w[1:n[i]]", "w"), {"y": [3, 3], "n": [2, 3], "w": [1, 1, 1]})
    assert [warning.code for warning in reaches_a_gap.warnings] == ["may-be-invalid"]


def test_a_slice_of_one_element_is_a_number():
    check(
        run("b[1] ~ dnorm(0, 1); m[1] <- 2 * b[1:K]; y ~ dnorm(b[1:K], 1)", {"y": 1, "K": 1}, query="m"),
        "m[1]",
        1,
    )


def test_the_ranks_of_winbugs():
    posterior = run("r <- rank(x[], 1); least <- ranked(x[], 1)", {"x": [5, 9, 2]})
    check(posterior, "r", 2)
    check(posterior, "least", 2)


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_sums_and_bounds_hold_when_nothing_is_set_aside(method):
    model = "a ~ dpois(2); b ~ dpois(6); y ~ dsum(a, b); t ~ dexp(1); c ~ dinterval(t, 2)"
    posterior = run(model, {"y": 8, "c": 1}, method=method, without="set-aside")
    check(posterior, "b", 6)
    check(posterior, "t", 3)


def test_an_observed_value_cannot_be_censored_too():
    with pytest.raises(ppl.PplError, match=r"outside the bounds .* row 2"):
        run("for (i in 1:2) { t[i] ~ dexp(1); c[i] ~ dinterval(t[i], 2) }", {"t": [NA, 1], "c": [1, 1]})


def test_latent_cuts_must_increase_as_in_jags():
    posterior = run("for (k in 1:2) { c[k] ~ dunif(0, 1) } y ~ dinterval(-1, c[])", {"y": 0})
    check(posterior, "c[1]", 1 / 3)


def test_a_single_cut_is_in_order():
    model = ppl.compile("y ~ OrderedLogistic(0, [1])", {"y": 1})
    assert model.run().log_evidence == pytest.approx(stats.logistic.logcdf(1))
