"""Reading BUGS, its errors, and writing it out again."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl
from ppl.errors import Source, Span
from ppl.frontend import bugs, parse, parse_expression, tree
from ppl.frontend.printer import format_expression, format_program


def converted(text):
    program = parse(text, "m.bug")
    return format_program(program, bugs.comments(program.source))


@pytest.mark.parametrize(
    ("text", "code", "place", "word"),
    [
        ("model {\n  y ~ dnrom(0, 1)\n}", "unknown-distribution", "2:7", "dnorm"),
        ("model { y ~ Normal(0, 1) }", "unknown-distribution", "1:13", "leave the block out"),
        ("model { y ~ dnorm(0) }", "wrong-arguments", "1:13", "dnorm(mu, tau)"),
        ("model { y ~ dnorm(0, -1) }", "invalid-argument", "1:22", "positive"),
        ("model { y <- cut(2) }", "unsupported", "1:14", "`cut`"),
        ("model { y[1:2] ~ car.normal(a, w, n, 1) }", "unsupported", "1:18", "car.normal"),
        ("model { y <- 5 %% 2 }", "unsupported", "1:16", "%%"),
        ("model { y <- qpois(0.5, 2) }", "unsupported", "1:14", "quantile"),
        ("model { y <- sine(1) }", "unknown-function", "1:14", "sin"),
        ("model { y <- x.bar }", "unknown-name", "1:14", "x.bar"),
        ("MODEL Rats { y <- mean(x[]) }", "unknown-name", "1:24", "`x ~ …`"),
        ("model { y ~ dbin(10, .5) }", "swapped-arguments", "1:22", "`dbin(.5, 10)`"),
        ("model { y ~ dloglik(1) }", "unsupported", "1:13", "zeros trick"),
        ("model { y ~ dnorm(0, 1", "unexpected-end", "1:22", "`)`"),
        ("model { y ~ dnorm(0, 1)", "unexpected-end", "1:23", "`}`"),
        ("", "unexpected-end", "1:1", "model {"),
        ("model { if (a > 1) { y <- 1 } }", "unexpected-token", "1:15", "ifelse"),
        ("model { y <- 1 }\nlist(N = 3)", "unexpected-token", "2:1", "--data"),
        ("model { y <- 1 $ }", "unexpected-token", "1:16", "`$`"),
        ("model { y ~ dnorm(0, tau = 1) }", "unexpected-token", "1:26", "position"),
        ("data { y ~ dnorm(0, 1) } model { y ~ dnorm(0, 1) }", "unsupported", "1:8", "`~`"),
        ("model { a ~ dnorm(0, 1); y <- a; y ~ dnorm(0, 1) }", "not-fixed", "1:26", "`a`"),
        ("model { a ~ dnorm(0, 1); y <- 1; y ~ dsum(exp(a)) }", "unsolved-constraint", "1:34", "sum"),
        ("model { y <- " + "-" * 500 + "1 }", "too-deep", "1:213", "nested"),
    ],
)
def test_an_error_points_into_the_file(text, code, place, word, tmp_path):
    (tmp_path / "m.bug").write_text(text)
    with pytest.raises(ppl.PplError) as caught:
        ppl.load(tmp_path / "m.bug")
    message = caught.value.message
    assert (message.code, f"{message.span.line}:{message.span.column}") == (code, place)
    assert word in f"{message.cause} {message.fix}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# notes\nmodel\n{ y <- 1 }", True),
        ("model;\n{ y <- 1 }", True),
        ("MODEL Rats { y <- 1 }", True),
        ("data { x <- 1 } model { y <- 1 }", True),
        ("# model { }\ny = 1", False),
        ("for m in model { y[m] = 1 }", False),
        ("parameters { real y; }\nmodel { y ~ normal(0, 1); }", False),
    ],
)
def test_the_front_end_is_chosen_by_the_text(text, expected):
    assert bugs.is_bugs(Source("m.txt", text)) is expected


@pytest.mark.parametrize(
    ("written", "meant", "warns"),
    [
        ("2:N-1", "(2:N) - 1", True),
        ("1:N-1-1", "1:(N - 1 - 1)", True),
        ("1:N-1", "1:(N - 1)", True),
        ("2:(N-1)", "2:(N - 1)", False),
    ],
)
def test_a_range_that_the_dialects_read_differently_is_pointed_out(written, meant, warns):
    text = f"model {{ for (i in {written}) {{ x[i] ~ dnorm(0, 1) }} }}"
    assert converted(text).startswith(f"for i in {meant} {{")
    assert ("ambiguous-range" in [w.code for w in ppl.compile(text, {"N": 4}).run().warnings]) is warns


def test_convert_keeps_comments_and_layout():
    text = """/* Two
 * lines */
var z[N],  # the logs
    x[N];
data {
  # transform
  for (i in 1:N) { z[i] <- log(y[i]) }
}
model {
  for (i in 1:N) {  # rows
    z[i] ~ dt(mu.a, tau, 4) T(0, )  # likelihood

    logit(x[i]) <- inprod(b[], X[i, ]);
    # last
  }
  or <- exp(mu.a); mu.a ~ dflat()
}
"""
    assert converted(text) == (
        """# Two
# lines
# z[N]: the logs
prepare {
  # transform
  for i in 1:N {
    z[i] = log(y[i])
  }
}

for i in 1:N {  # rows
  z[i] ~ Truncated(StudentT(4, mu.a, 1 / sqrt(tau)), lower = 0)  # likelihood

  logit(x[i]) = concat(b) @ X[i, :]
  # last
}
`or` = exp(mu.a)
mu.a ~ Flat()
"""
    )


@pytest.mark.slow
def test_the_command_converts_and_runs(tmp_path):
    def command(*words):
        return subprocess.run([sys.executable, "-m", "ppl", *words], capture_output=True, text=True)

    model, data, out = (tmp_path / name for name in ("m.txt", "d.txt", "m.ppl"))
    model.write_text("model { p.1 ~ dbeta(2, 3); y ~ dbin(p.1, n) }")
    data.write_text("list(n = 10, y = 7)")
    assert command("convert", model, "--out", out).returncode == 0
    assert "Beta(9, 6)" in command("run", out, "--data", data).stdout
    assert command("convert", model, "--out", model).returncode == 2
    assert model.read_text().startswith("model")


HERE = Span(Source("", ""), 0, 0)
BINARY = ["or", "and", "<", "<=", ">", ">=", "==", "!=", "+", "-", "*", "/", "@", "^"]
TREES = st.recursive(
    st.floats(0, 1e300).map(lambda x: tree.Number(HERE, abs(x)))
    | st.sampled_from(["x", "a.b", "a.", "or", "data"]).map(lambda name: tree.Name(HERE, name)),
    lambda inner: (
        st.builds(tree.Operation, st.just(HERE), st.sampled_from(BINARY), st.tuples(inner, inner))
        | st.builds(tree.Operation, st.just(HERE), st.sampled_from(["-", "not"]), st.tuples(inner))
        | st.builds(tree.Range, st.just(HERE), inner, inner)
        | st.builds(tree.Index, st.just(HERE), inner, st.tuples(inner))
    ),
    max_leaves=8,
)


def outline(node):
    own = [getattr(node, field, None) for field in ("operator", "name", "value")]
    return type(node), own, [outline(child) for child in node.children()]


@given(TREES)
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
def test_what_is_printed_parses_back(node):
    assert outline(parse_expression(format_expression(node))) == outline(node)
