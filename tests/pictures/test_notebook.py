"""The cell magic, rich display and the lexer."""

import importlib
import math
import tomllib
from pathlib import Path

import pytest
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, String, Text

import ppl
from ppl.notebook.magic import run_cell
from ppl.resources import models_folder
from ppl.syntax.highlight import PplLexer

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
