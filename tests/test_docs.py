"""Runs the examples in the README and in each page of the docs."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import ppl
from ppl.cli.main import app

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def squeezed(text):
    return " ".join(text.split())


def output_of(command):
    program, *arguments = shlex.split(command, comments=True)
    assert program == "ppl"
    result = CliRunner().invoke(app, arguments)
    if isinstance(result.exception, ppl.PplError):
        return result.output + str(result.exception), True
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return result.output, result.exit_code != 0


def check_console(text):
    for session in re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, *shown = session.splitlines()
        output, failed = output_of(command)
        assert failed == any("error[" in line for line in shown), f"{command}\n{output}"
        for line in shown:
            assert "…" in line or squeezed(line) in squeezed(output), f"{command}\n{output}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.stem)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for link in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", text)):
        assert (page.parent / link).exists(), link
    for language, name, body in BLOCK.findall(text):
        if saved := name or next(iter(re.findall(r"\A# (\S+\.ppl)\n", body)), None):
            Path(saved).write_text(body, encoding="utf-8")
        elif language == "ppl":
            ppl.compile(body)
        elif language == "python":
            exec(body, namespace)
        elif language == "console":
            check_console(body)
