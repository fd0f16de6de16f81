"""The cell magic, rich display and the lexer."""

import importlib
import math
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, String, Text

import ppl
from ppl.frontend.highlight import PplLexer
from ppl.notebook.magic import run_cell
from ppl.resources import models_folder

ROOT = Path(__file__).parents[2]
COIN = "theta ~ Beta(a, b)\ny ~ Bin(N, theta)"


def test_a_notebook_runs():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    sources = [
        "%load_ext ppl\na, b, N, y = 2, 3, 10, 7",
        f"%%ppl coin --query 'theta > 0.5'\n{COIN}",
        "coin.plot()",
        f"%%ppl model --no-run\n{COIN}",
        "model.diagram()",
        "model.explain()",
        "%%ppl\nx ~ Normal(0, 1)\nw ~ Normal(xx, 1)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.NotebookClient(
        notebook, allow_errors=True, resources={"metadata": {"path": str(ROOT)}}
    ).execute()
    loading, coin, plot, model, diagram, explanation, mistake = (cell.outputs for cell in notebook.cells)
    assert loading == []
    assert coin[0].text == "From the notebook: y (observed), a, b, N\n"
    for form in ("text/html", "text/plain"):
        assert "Beta(9, 6)" in coin[-1].data[form] and "0.788" in coin[-1].data[form]
    assert [output.output_type for output in plot] == ["execute_result"] and "image/png" in plot[0].data
    assert "plate diagram" in model[-1].data["text/html"]
    assert "theta" in diagram[0].data["image/svg+xml"]
    assert "text/html" in explanation[0].data
    assert mistake[0].traceback[0].startswith("<cell>:3:12: error[unknown-name]")


def test_only_names_that_data_could_supply_are_taken(capsys):
    variables = {
        "beta": math.gamma,
        "gamma": math,
        "i": 9,
        "mu": 5.0,
        "n": 2,
        "y": [1, 2],
        "s": 3,
        "other": object(),
    }
    cell = "beta ~ Normal(0, 1); gamma ~ Normal(0, 1); s ~ Normal(0, 1); mu = beta"
    cell += "\nfor i in 1:n { y[i] ~ Normal(mu, 1) }"
    posterior = run_cell("fit --latent s", cell, variables)
    assert capsys.readouterr().out == "From the notebook: y (observed), n\n"
    assert variables["fit"] is posterior
    assert list(posterior.summary()) == ["beta", "gamma", "s", "mu"]
    assert posterior.summary()["beta"]["mean"] == pytest.approx(1)


Y = [2.0, 4.0, 3.0, 5.0]
MEAN = "mu ~ Normal(0, 10)\ny ~ Normal(mu, 1)\n"
COVARIATE = "m ~ Normal(0, 1); b ~ Normal(0, 1); x ~ Normal(m, 1); y ~ Normal(b * x, 1)"
WALK = "s ~ HalfNormal(1); y[1] ~ Normal(0, 1); for t in 2:4 { y[t] ~ Normal(y[t - 1], s) }\n"


def data_of(cell, line="", **variables):
    return {
        name: own.values.tolist()
        for name, own in run_cell(f"--no-run {line}", cell, variables).bound.data.items()
    }


def test_the_truth_of_a_simulation_is_not_taken_for_data(capsys):
    posterior = run_cell("", MEAN, {"mu": 3, "y": Y})
    assert posterior.summary()["mu"]["mean"] == pytest.approx(14 / 4.01)
    assert "Left unknown: mu." in capsys.readouterr().out
    assert data_of(MEAN, "--observed mu", mu=3, y=Y) == {"mu": 3, "y": Y}


@pytest.mark.parametrize(
    ("cell", "left_over"),
    [
        ("mu ~ Normal(0, 9); s ~ HalfNormal(1); y ~ Normal(mu, s)", {"mu": 3, "s": 2}),
        (
            "b[1:2] ~ Normal(0, 9); m = b[1] + b[2]; y ~ Normal(m, 1); r = y - m",
            {"b": [1, 2], "m": 3, "r": Y},
        ),
        ("mu ~ Normal(0, 9); for i in 1:length(y) { factor -(y[i] - mu)^2 }", {"mu": 3, "i": 0}),
        (WALK, {"s": 1, "t": 3}),
        (MEAN, {"mu": np.zeros((2, 50))}),
        (MEAN + "z ~ Normal(mu, 1)", {"z": ppl.compile("z ~ Beta(1, 1)").run().summary()}),
    ],
)
def test_only_the_outcome_is_taken(cell, left_over):
    assert data_of(cell, y=Y, **left_over) == {"y": Y}


def test_several_outcomes_are_taken():
    assert set(data_of("m ~ Normal(0, 1); y1 ~ Normal(m, 1); y2 ~ Normal(m, 2)", y1=Y, y2=1, m=0)) == {
        "y1",
        "y2",
    }


def test_prepare_reads_the_notebook_and_is_not_overruled_by_it():
    cell = "prepare { z = 2 * x }\nb ~ Normal(0, 1); y ~ Normal(b * z, 1)"
    assert data_of(cell, x=[1, 2, 3, 4], y=Y, z=[0, 0, 0, 0])["z"] == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("cell", "name", "value"),
    [
        (COVARIATE, "x", [1, math.nan, 2, 0]),
        ("x[1:4] ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Normal(b * x, 1)", "x", [1, 3, 2, 0]),
        ("r ~ Gamma(9, 1); n ~ Poisson(r); y ~ Binomial(n, 0.5)", "n", 8),
        (MEAN + "y_new ~ Normal(mu, 1)", "y_new", 2.5),
        (MEAN + "u ~ Normal(0, 1)", "u", 2.5),
    ],
)
def test_what_is_unclear_is_asked_with_lines_that_work(cell, name, value):
    with pytest.raises(ppl.PplError, match="unclear-variable") as caught:
        run_cell("fit --no-run  # try", cell, {"y": Y, name: value})
    lines = re.findall("`%%ppl (.*?)`", caught.value.message.fix)
    models = [run_cell(line, cell, {"y": Y, name: value}) for line in lines]
    assert [set(model.bound.data) for model in models] == [{"y", name}, {"y"}]


def test_a_prediction_kept_under_its_own_name_does_not_become_data():
    cell, variables = MEAN + "future ~ Normal(mu, 1)", {"y": Y}
    variables["future"] = run_cell("fit", cell, variables)["future"].mean()
    with pytest.raises(ppl.PplError, match=r"unclear-variable.*`future`"):
        run_cell("fit", cell, variables)


@pytest.mark.parametrize("line", ["y", "--observed mu", "--latent nu", "--observed y --latent y"])
def test_a_line_that_cannot_be_followed_is_refused(line):
    with pytest.raises(ppl.PplError, match="bad-option"):
        run_cell(line, MEAN, {"y": Y})


def test_named_data_win_over_variables_and_those_over_the_data_block(tmp_path):
    (tmp_path / "more.json").write_text('{"y": 7}')
    variables = {"b": 3, "N": 99, "y": 0, "table": {"N": 10}}
    line = f"--data table --data '{tmp_path / 'more.json'}'"
    posterior = run_cell(line, COIN + "\ndata { a = 2; b = 50 }", variables)
    assert posterior.summary()["theta"]["distribution"] == "Beta(9, 6)"


@pytest.mark.parametrize("line", ["--draws many", "--colour", "2fit", "--query 'theta", "--method guess"])
def test_a_bad_line_is_an_option_error(line):
    with pytest.raises(ppl.PplError, match="bad-option"):
        run_cell(line, "theta ~ Beta(1, 1)", {})


def test_the_lexer_tells_names_by_their_form():
    text = (
        "for θ in 1:2 { factor floor(data) * 1e-3 }; factor ~ Beta(`a b`, 'x#') # note\ndata { floor = NA }"
    )
    tokens = [(word, kind) for kind, word in PplLexer().get_tokens(text) if word.strip(" \n{}(),;")]
    assert tokens == [
        *[("for", Keyword), ("θ", Name), ("in", Keyword), ("1", Number), (":", Operator), ("2", Number)],
        *[("factor", Keyword), ("floor", Name.Builtin), ("data", Name), ("*", Operator), ("1e-3", Number)],
        *[("factor", Name), ("~", Operator), ("Beta", Name.Class), ("`a b`", Name), ("'x#'", String)],
        *[
            ("# note", Comment.Single),
            ("data", Keyword),
            ("floor", Name),
            ("=", Operator),
            ("NA", Keyword.Constant),
        ],
    ]


def test_the_lexer_knows_every_token_of_the_examples():
    for path in models_folder().glob("*.ppl"):
        text = path.read_text(encoding="utf-8")
        kinds, words = zip(*PplLexer().get_tokens(text))
        assert "".join(words) == text and not {Error, Text} & set(kinds)


def test_the_lexer_is_registered():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    module, name = project["entry-points"]["pygments.lexers"]["ppl"].split(":")
    assert getattr(importlib.import_module(module), name) is PplLexer
