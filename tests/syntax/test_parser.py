"""What the parser accepts, and the tree that it gives."""

import math

import pytest

from ppl.frontend import parse, parse_expression, parse_literal, read_model, tree
from ppl.resources import grammar_folder, models_folder


def shown(node):
    """An expression with every grouping made explicit."""
    parts = [shown(child) for child in node.children()]
    match node:
        case tree.Operation():
            return f"({node.operator} {' '.join(parts)})"
        case tree.Range():
            return f"(: {' '.join(parts)})"
        case tree.Index():
            return f"{parts[0]}[{' '.join(parts[1:])}]"
        case tree.Vector():
            return f"[{' '.join(parts)}]"
        case tree.Call():
            keys = [""] * len(node.arguments) + [f"{key.name}=" for key, _ in node.keywords]
            return f"{node.function.name}({' '.join(key + part for key, part in zip(keys, parts))})"
        case tree.Name():
            return node.name
        case tree.Number():
            return f"{node.value:g}"
        case tree.Text():
            return repr(node.value)
    return ":"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a or b and not c < d", "(or a (and b (not (< c d))))"),
        ("a - b - c * d @ e", "(- (- a b) (@ (* c d) e))"),
        ("-x^2", "(- (^ x 2))"),
        ("2^-1", "(^ 2 (- 1))"),
        ("a ** b ^ c", "(^ a (^ b c))"),
        ("x<-1", "(< x (- 1))"),
        ("2:T - 1", "(: 2 (- T 1))"),
        ("X[i, :][1:2]", "X[i :][(: 1 2)]"),
        ("[1, 2,][k] + f(x,)[i,]", "(+ [1 2][k] f(x)[i])"),
        ("Normal(0, var = +.5e1)", "Normal(0 var=5)"),
        ("g == 'a # b'", "(== g 'a # b')"),
        ("g != “1–2”", "(!= g '1–2')"),
        ("θ − 2 × σ ≤ 1", "(<= (- θ (* 2 σ)) 1)"),
        ("`body mass` / `a.b`", "(/ body mass a.b)"),
        ("data + factor + format + order", "(+ (+ (+ data factor) format) order)"),
        ("e\u0301", "é"),
    ],
)
def test_expression(text, expected):
    assert shown(parse_expression(text)) == expected


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("", ""),
        ("\n# only a comment\n;;", ""),
        ("a ∼ B(1); c <- 2\nfactor -a^4", "Draw Assign Factor"),
        ("a ~\n B(1,\n 2) # note\nc =\n\n 1 + # note\n 2", "Draw Assign"),
        ("for i in 1:N\n\n{\n for j in 1:i { x[i, j] = 1 } } y = 2", "Plate Assign"),
        ("data ~ B(factor); factor[1] <- data; factor = 1; data[2] = 3", "Draw Assign Assign Assign"),
        ("factor (a); factor [1, 2] @ b; factor x<-1; factor factor", "Factor Factor Factor Factor"),
        ("for i in data { factor[i] ~ B(1) }", "Plate"),
    ],
)
def test_statements(text, kinds):
    assert [type(statement).__name__ for statement in parse(text).statements] == kinds.split()


def test_link_and_arrow():
    (statement,) = parse("logit(p[i])<-x<-1").statements
    assert (statement.link.name, statement.target.span.text) == ("logit", "p[i]")
    assert shown(statement.value) == "(< x (- 1))"


def test_spans_cover_their_text():
    statement = parse("a = 1\n  y ~ N((a + b) * c, 1) # note", "m.ppl").statements[1]
    assert (str(statement.span), statement.span.text) == ("m.ppl:2:3", "y ~ N((a + b) * c, 1)")
    assert statement.distribution.arguments[0].span.text == "(a + b) * c"


def test_data_blocks():
    program = parse('data\n{ N <- 2; data = [[1, NA,],\n [-Inf, +2]]\n factor = "a" }\ndata { e = [] }')
    assert {entry.name.name: entry.value for entry in program.data} == {
        "N": 2,
        "data": [[1, None], [-math.inf, 2]],
        "factor": "a",
        "e": [],
    }


def test_literal():
    assert parse_literal("[−1e−3, TRUE, 'a']") == [-0.001, 1, "a"]


def test_file_from_windows(tmp_path):
    path = tmp_path / "m.ppl"
    path.write_bytes("\ufeffa = 1\r\nθ ~ B(a)\r\n".encode())
    assert str(read_model(path).statements[1].span) == f"{path}:2:1"


def test_long_sum_and_long_list():
    parse("y ~ N(" + " + ".join(["b * x[1]"] * 150) + ", 1)")
    assert parse_literal(str(list(range(10_000)))) == list(range(10_000))


def test_shipped_folders():
    assert (grammar_folder() / "ppl.lark").is_file()
    assert models_folder().is_dir()
