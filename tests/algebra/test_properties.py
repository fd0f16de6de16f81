"""Random formulas, built once through the simplifying constructors and once in plain NumPy."""

import operator

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from ppl.ir import build
from ppl.ir.collect import affine, collect
from ppl.ir.evaluate import Evaluator
from ppl.ir.expr import Axis, Data, Interval, Op, Variable, const
from ppl.ir.gradient import derivative
from ppl.ir.interval import bounds, decide, is_integer

ROW, RNG, DRAWS = Axis(3), np.random.default_rng(0), 12
REAL = Variable("real")
POSITIVE = Variable("positive", (), Interval(0, np.inf, True, True))
CHANCE = Variable("chance", (), Interval(0, 1, True, True))
COUNT = Variable("count", (), Interval(0, 3), integer=True)
VALUES = {
    REAL: RNG.normal(size=DRAWS),
    POSITIVE: RNG.gamma(3, 0.5, DRAWS),
    CHANCE: RNG.beta(2, 2, DRAWS),
    COUNT: RNG.integers(0, 4, DRAWS).astype(float),
}
COLUMNS = {"signed": [-1.3, 0.0, 2.1], "flags": [0.0, 1.0, 1.0], "sizes": [0.4, 1.7, 2.6]}
LEAVES = {v.name: (v(), x[:, None]) for v, x in VALUES.items()}
LEAVES |= {name: (Data(x, name)(ROW.at), np.array(x)) for name, x in COLUMNS.items()}
LEAVES |= {x: (const(x), x) for x in (-1.0, 0.0, 0.5, 1.0, 2.0)}

PLAIN = {"exp": np.exp, "log": np.log, "log1p": np.log1p, "expm1": np.expm1, "abs": np.abs, "tanh": np.tanh}
PLAIN |= {"inv_logit": special.expit, "Phi": special.ndtr, "softplus": lambda x: np.log1p(np.exp(x))}
UNARY = {name: (lambda x, name=name: build.apply(name, x), plain) for name, plain in PLAIN.items()}
UNARY |= {f"^{e}": (lambda x, e=e: x**e,) * 2 for e in (-2.0, -1.0, -0.5, 0.5, 2.0, 3.0)}
UNARY |= {"1-": (lambda x: 1 - x,) * 2, "neg": (operator.neg,) * 2}
UNARY["sum"] = (lambda x: build.total(ROW, x), lambda x: x.sum(axis=1, keepdims=True))
UNARY["greatest"] = (lambda x: build.reduce(Op.GREATEST, ROW, x), lambda x: x.max(axis=1, keepdims=True))
BINARY = {name: (getattr(operator, name),) * 2 for name in ("add", "sub", "mul", "truediv", "pow")}
BINARY |= {"min": (lambda a, b: build.apply(Op.MIN, a, b), np.minimum), "xlogy": (build.xlogy, special.xlogy)}
BINARY["max"] = (lambda a, b: build.apply(Op.MAX, a, b), np.maximum)
for test in ("flags", "count"):
    BINARY[f"if {test}"] = (
        lambda a, b, test=test: build.where(LEAVES[test][0] > 0, a, b),
        lambda a, b, test=test: np.where(LEAVES[test][1] > 0, a, b),
    )

formulas = st.recursive(
    st.sampled_from(list(LEAVES)),
    lambda inner: (
        st.tuples(st.sampled_from(list(UNARY)), inner)
        | st.tuples(st.sampled_from(list(BINARY)), inner, inner)
    ),
    max_leaves=6,
)
quick = settings(max_examples=250, derandomize=True, deadline=None, database=None)


def built(formula):
    """The expression and its plain values, which are NaN wherever a step is undefined or extreme."""
    if not isinstance(formula, tuple):
        expr, plain = LEAVES[formula]
    else:
        symbolic, numeric = (UNARY | BINARY)[formula[0]]
        exprs, plains = zip(*map(built, formula[1:]))
        with np.errstate(all="ignore"):
            expr, plain = symbolic(*exprs), numeric(*plains)
        plain = np.where((abs(plain) < 30) & ((plain == 0) | (abs(plain) > 1e-4)), plain, np.nan)
        plain = plain if formula[0].startswith("if") else plain + 0 * sum(plains)
    return expr, np.broadcast_to(plain, (DRAWS, ROW.size))


def evaluated(expr, values=VALUES):
    return np.broadcast_to(Evaluator(values)(expr, [ROW]), (DRAWS, ROW.size))


def assert_same(expr, plain):
    defined = ~np.isnan(plain)
    assert_allclose(evaluated(expr)[defined], plain[defined], rtol=1e-7, atol=1e-7)


@quick
@given(formulas)
@example(("log", ("mul", ("^2.0", "real"), "positive")))
@example(("^0.5", ("^2.0", "real")))
@example(("log", ("1-", ("inv_logit", ("neg", "real")))))
def test_simplification_keeps_values(formula):
    assert_same(*built(formula))


@quick
@given(formulas)
def test_bounds_hold(formula):
    expr, plain = built(formula)
    found, seen = bounds(expr), plain[~np.isnan(plain)]
    assert ((seen >= found.lower - 1e-7) & (seen <= found.upper + 1e-7)).all()
    if is_integer(expr):
        assert_allclose(seen, seen.round(), atol=1e-7)


@quick
@given(formulas, formulas, st.sampled_from([operator.lt, operator.le]))
def test_decisions_are_right(first, second, compare):
    (a, x), (b, y) = built(first), built(second)
    assert_same(decide(compare(a, b)), np.where(abs(x - y) > 1e-7, compare(x, y), np.nan))


@quick
@given(formulas, st.sampled_from(list(VALUES)))
@example(("xlogy", "flags", ("sub", "sizes", ("mul", "sizes", "chance"))), CHANCE)
@example(("log", ("if flags", "chance", ("1-", "chance"))), CHANCE)
def test_collecting_keeps_values(formula, variable):
    expr, plain = built(formula)
    monomials = collect(expr, [variable])
    assert not any(variable in m.weight.variables for m in monomials)
    assert_same(build.add(*(build.total_over(m.axes, m.body) for m in monomials)), plain)
    if line := affine(expr, [variable]):
        assert_same(build.add(line.offset, *(build.total_over(m.axes, m.body) for m in line.entries)), plain)


@quick
@given(formulas, st.sampled_from([REAL, POSITIVE, CHANCE]))
@example(("pow", "flags", "positive"), POSITIVE)
@example(("^0.5", ("max", ("mul", "signed", "positive"), 0.0)), POSITIVE)
@example(("if flags", ("log", ("mul", "flags", "positive")), "real"), POSITIVE)
def test_derivatives_match_differences(formula, variable):
    expr, plain = built(formula)
    with np.errstate(all="ignore"):
        below, above = (evaluated(expr, VALUES | {variable: VALUES[variable] + h}) for h in (-1e-7, 1e-7))
        slopes = (above - below) / 2e-7
    defined = np.isfinite(plain + slopes)
    assert_allclose(evaluated(derivative(expr, variable()))[defined], slopes[defined], rtol=1e-3, atol=1e-5)


def test_spellings_of_one_expression_meet():
    x, p = POSITIVE(), build.apply(Op.INV_LOGIT, REAL())
    assert (x**0.5) ** 2 is x
    assert ((1 / x) ** -0.5) ** 2 is x
    assert build.log(build.exp(REAL())) is REAL()
    assert 1 - (1 - p) is p
    assert (REAL() ** 2) ** 0.5 is not REAL()


def test_a_limit_that_the_data_reach_is_not_taken_for_open():
    dose = LEAVES["flags"][0]
    assert bounds(build.apply(Op.INV_LOGIT, REAL())).lower_open
    assert not bounds(build.apply(Op.INV_LOGIT, REAL() + POSITIVE() * build.log(dose))).lower_open
