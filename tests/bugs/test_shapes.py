"""Shapes on which JAGS and NumPy differ. The expected values are those that JAGS 4.3.1 gives."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.frontend import parse
from ppl.frontend.printer import format_program

ARRAYS = {"v": [1, 2], "col": [[1], [3]], "row": [[2, 5]], "A": [[1, 2], [3, 4]], "down": [2, 1]}


def check(text, data, name, expected):
    """In the model as written, and as converted."""
    for source in (text, format_program(parse(text))):
        row = ppl.compile(source, data).run(seed=1).to_dict()["variables"][name]
        assert abs(row["mean"] - expected) <= 4.5 * (row["mcse"] or 0) + 1e-6, row


@pytest.mark.parametrize(
    ("likelihood", "data"),
    [
        ("y ~ dmnorm(m, 2)", {"y": 3}),
        ("y ~ dmnorm.vcov(m, s)", {"y": [3], "s": 0.5}),
        ("y[1:1] ~ dmnorm(m, P[, ])", {"y": 3, "P": [[2]]}),
        ("for (i in 1:2) { y[i] ~ dmnorm(m, P) }", {"y": [2, 4], "P": [[1]]}),
        ("for (i in 1:2) { y[i, ] ~ dmnorm(m, P[]) }", {"y": [[2], [4]], "P": [1]}),
    ],
)
def test_a_dmnorm_of_one_element_is_a_dnorm(likelihood, data):
    check(f"model {{ m ~ dmnorm(0, 1); {likelihood} }}", data, "m", 2)


def test_one_number_is_no_matrix_for_a_longer_draw():
    with pytest.raises(ppl.PplError, match="must be a matrix"):
        ppl.compile("model { y[1:3] ~ dmnorm(0, 4) }")


@pytest.mark.parametrize(
    ("statement", "name", "expected"),
    [
        ("z ~ dcat(A)", "z", 2.9),
        ("z ~ dcat(A[, ])", "z", 2.9),
        ("z ~ dcat(col)", "z", 1.75),
        ("z ~ dcat(A[1:2, 2:2])", "z", 10 / 6),
        ("z ~ ddirch(A)", "z[2]", 0.3),
        ("z ~ ddirch(col - 1)", "z[2]", 1),
        ("z ~ dmulti(col, 8)", "z[2]", 6),
        ("z ~ dinterval(2, col)", "z", 1),
    ],
)
def test_an_array_of_weights_is_read_by_columns(statement, name, expected):
    check(f"model {{ {statement} }}", ARRAYS, name, expected)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("z <- sum(v + col)", "`col` is a 2 × 1 matrix"),
        ("z <- sum(A * v)", "`A` is a 2 × 2 matrix"),
        ("z <- ifelse(v > 1, col, 0)", "`col` is a 2 × 1 matrix"),
        ("z[1:2, 1:2] <- v", "gives a vector of 2"),
        ("z <- A + v %*% t(v)", "no outer product"),
        ("z <- col %*% row", "no outer product"),
        ("z <- inprod(2, v)", "sizes of this product differ"),
        ("z <- inprod(A, v)", "sizes of this product differ"),
        ("z <- interp.lin(1.5, down, v)", "`down` must be in increasing order"),
    ],
)
def test_what_jags_reads_otherwise_or_refuses_is_refused(statement, words):
    with pytest.raises(ppl.PplError) as caught:
        ppl.compile(f"model {{ {statement} }}", ARRAYS)
    assert words in caught.value.message.cause


def test_a_declaration_gives_the_size_of_an_array_that_is_partly_defined():
    check("var a[3, 2]; model { a[1, 1] <- 1; z <- length(a) + sum(dim(a[, ])) }", {}, "z", 11)


def test_a_range_that_is_no_index_is_made_before_the_subtraction():
    check("model { for (i in 1:3-1) { a[i + 1] <- i + 1 } z <- sum(a) + sum(a[1:3-1]) }", {}, "z", 9)


@pytest.mark.parametrize(("seen", "counts"), [(2, [3, 4, 5]), (3, [6])])
def test_an_observed_half_was_rounded_to_even(seen, counts):
    expected = np.average(counts, weights=stats.poisson.pmf(counts, 3))
    check("model { n ~ dpois(3); y ~ dround(n / 2, 0) }", {"y": seen}, "n", expected)


def test_equals_forgives_rounding():
    check("model { n ~ dbin(0.5, 4); z <- equals(n * 0.1, 0.3) }", {}, "z", 0.25)


@pytest.mark.parametrize(
    ("statements", "data", "shown"),
    [
        ("m ~ dmnorm(0, 1); y ~ dmnorm.vcov(m, 4)", {"y": 1}, "Normal(mean = m, var = 4)"),
        ("m ~ dnorm(0, 1); y ~ dmt(m, 4, 3)", {"y": 1}, "StudentT("),
        ("p ~ ddirch(a[]); y ~ dcat(p[])", {"a": [1, 2], "y": 1}, "Dirichlet(alpha = a)"),
        ("p ~ ddirch(rep(1, K)); y ~ dcat(p[])", {"K": 3, "y": 1}, "Dirichlet(alpha = repeat(1, K))"),
        ("p ~ ddirch(a); y ~ dcat(p[])", {"a": [[1, 2], [3, 4]], "y": 1}, "Dirichlet(alpha = concat(a))"),
    ],
)
def test_the_working_follows_the_shapes(statements, data, shown):
    assert shown in str(ppl.compile(f"model {{ {statements} }}", data).explain())
