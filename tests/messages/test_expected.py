"""Each model in cases/ gives exactly the text beside it. PPL_UPDATE_EXPECTED=1 writes the texts anew.

A case is named `code.ppl` or `code--variant.ppl`. It is given to `ppl check`, unless its first line is a comment
with another command. Of a run, only the message with that code is kept, and figures that come from draws are masked.
"""

import os
import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

import ppl
from ppl.api.guard import holding_warnings
from ppl.cli.main import main
from ppl.compiler.planner import make_plan
from ppl.io.saved import record, restore
from ppl.model.rows import one_sample
from ppl.notebook.magic import run_cell

CASES = Path(__file__).parent / "cases"
HEADLINE = re.compile(r"^(?:\S+: )?(error|warning|note)\[([a-z0-9-]+)\]", re.MULTILINE)

# Messages that `ppl check` and `ppl run` do not give.
FROM_PYTHON = {
    "bad-source": lambda name: ppl.load(name, 3),
    "bad-value": lambda name: ppl.load(name, {"y": 1j}),
    "different-indexes": lambda name: ppl.load(name, {"x": pd.Series([1, 2]), "y": pd.Series([1, 2])[::-1]}),
    "bad-update": lambda name: ppl.load(name).run(draws=10, warmup=10).update({"w": 1}),
    "not-exponential-family": lambda name: ppl.load(name).exponential_family("mu"),
    "ambiguous-rows": lambda name: one_sample(ppl.load(name).bound),
    "not-observed": lambda name: one_sample(ppl.load(name).bound, ["mu"]),
    "unclear-variable": lambda name: run_cell(
        "fit", Path(name).read_text("utf-8"), {"x": [1, None], "y": [2, 3]}
    ),
    "not-exact": lambda name: ppl.load(name).run("mh", draws=10, warmup=10).distribution("b"),
    "unwritable-file": lambda name: ppl.load(name).run().save(f"{name}/draws.csv"),
    "no-rows": lambda name: one_sample(ppl.load(name).bound, ["y"]).take({}, [0]),
}


def saved(model, **options):
    """Runs the model, and gives what was said as it was saved to fit.nc."""
    posterior = model.run(draws=10, warmup=10, seed=1, **options)
    with holding_warnings() as said:
        posterior.save("fit.nc")
    return said


def missing_extra(model, patch):
    patch.setitem(sys.modules, "openpyxl", None)
    Path("book.xlsx").touch()
    ppl.io.data.load("book.xlsx")


def newer_result(model, patch):
    patch.setattr(record, "FORMAT", 99)
    saved(model)
    ppl.load_result("fit.nc")


def damaged_result(model, patch):
    saved(model)
    os.truncate("fit.nc", 1000)
    ppl.load_result("fit.nc")


def not_kept(model, patch):
    saved(model, keep="mu")
    ppl.load_result("fit.nc")["sigma"]


def other_data(model, patch):
    saved(model)
    ppl.load_result("fit.nc", {"y": [1, 3, 2], "age": [30, 40, 50]})


def no_longer_exact(model, patch):
    saved(model)
    patch.setattr(restore, "make_plan", lambda graph, *_: make_plan(graph, "mh"))
    return ppl.load_result("fit.nc").warnings[:1]


# Messages about files that must first be written. Each raises its error or returns its warnings.
FROM_FILES = {
    "missing-extra": missing_extra,
    "newer-result": newer_result,
    "damaged-result": damaged_result,
    "not-kept": not_kept,
    "other-data": other_data,
    "no-longer-exact": no_longer_exact,
    "left-out": lambda model, patch: saved(model, keep="theta"),
}


@pytest.fixture
def ppl_command(monkeypatch, capsys):
    monkeypatch.chdir(CASES)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ppl", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return run


def command_of(path):
    first = path.read_text(encoding="utf-8").partition("\n")[0]
    command, *options = shlex.split(first.removeprefix("# ppl ")) if first.startswith("# ppl ") else ["check"]
    return command, [path.name, *options]


def messages_in(text):
    starts = [match.start() for match in HEADLINE.finditer(text)]
    return [text[start:end].strip() for start, end in zip(starts, [*starts[1:], None])]


def masked(message):
    head, severity, rest = message.partition("warning[")
    if not severity:
        return message
    lines = rest.split("\n")
    figures = r"(?<![\w\[,.-])-?\d+([,.]\d+)*(e[-+]\d+)?(?![\w\]])|(?<=\()(bulk|tail)(?= ESS)"
    return (
        head + severity + "\n".join(line if " | " in line else re.sub(figures, "#", line) for line in lines)
    )


@pytest.mark.parametrize(
    "path", sorted([*CASES.glob("*.ppl"), *CASES.glob("*.bug")]), ids=lambda path: path.stem
)
def test_message(path, ppl_command, monkeypatch, request):
    code = path.stem.partition("--")[0]
    if path.stem in FROM_PYTHON:
        with pytest.raises(ppl.PplError) as caught:
            FROM_PYTHON[code](path.name)
        messages = [str(caught.value)]
    elif path.stem in FROM_FILES:
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
        try:
            messages = [own.render("warning") for own in FROM_FILES[code](ppl.load(path), monkeypatch)]
        except ppl.PplError as error:
            messages = [str(error)]
    else:
        messages = from_command(path, code, ppl_command)
    actual, expected = "\n\n".join(messages) + "\n", path.with_suffix(".txt")
    assert code in [HEADLINE.match(message)[2] for message in messages], actual
    if os.environ.get("PPL_UPDATE_EXPECTED"):
        expected.write_text(actual, encoding="utf-8")
    assert actual == expected.read_text(encoding="utf-8")


def from_command(path, code, ppl_command):
    command, arguments = command_of(path)
    status, text = ppl_command(command, *arguments, *(["--seed", "1"] if command == "run" else []))
    messages = messages_in(text)
    assert status == ("error[" in text)
    assert all("\n  fix: " in message or "note[" in message for message in messages), text
    if command == "run":
        return [masked(message) for message in messages if f"[{code}]" in message] or messages
    if command != "summary" and code != "no-data":
        assert messages_in(ppl_command("run", *arguments)[1])[: len(messages)] == messages
    return messages
