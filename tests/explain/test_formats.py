import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import ppl

MODELS = Path(__file__).parents[2] / "models"
LABEL = '<b>&"$_'
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@pytest.fixture(scope="module")
def awkward():
    text = "θ_größe[levels(g)] ~ Beta(1, 1); 数 ~ Bin(5, θ_größe[g])"
    return ppl.compile(text, {"g": [LABEL, "\\input{x}%|`\x1b[2J"], "数": [1, 2]}).explain()


def test_a_label_stays_text(awkward):
    assert f"θ_größe[{LABEL}]" in str(awkward) and "\x1b" not in str(awkward)
    assert r'&lt;b&gt;&amp;"\$\_' in awkward.markdown() and "<b>" not in awkward.markdown()
    page = ElementTree.fromstring(awkward.html())
    assert LABEL in "".join(page.itertext()) and page.find(".//b") is None
    assert page.find(".//math") is not None and page.find(".//script") is None
    assert r"\input" not in awkward.latex() and awkward.latex().isascii()


def compile_latex(source, folder):
    (folder / "working.tex").write_text(source)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "working.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]


@needs_latex
def test_the_latex_of_every_example_compiles(awkward, tmp_path):
    sources = [awkward.latex(), *(ppl.load(path).explain().latex() for path in sorted(MODELS.glob("*.ppl")))]
    opening, closing = r"\begin{document}", r"\end{document}"
    bodies = [source.partition(opening)[2].removesuffix(closing) for source in sources]
    compile_latex(sources[0].partition(opening)[0] + opening + r"\clearpage".join(bodies) + closing, tmp_path)


def explain(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "ppl", "explain", *map(str, arguments)], capture_output=True, text=True
    )


def test_the_command_line_takes_its_format_from_the_option_or_the_file(tmp_path):
    coin = MODELS / "coin.ppl"
    assert explain(coin, "--out", tmp_path / "coin.tex").stdout == ""
    assert (tmp_path / "coin.tex").read_text() == ppl.load(coin).explain().latex() + "\n"
    assert explain(coin, "--format", "markdown").stdout == ppl.load(coin).explain().markdown() + "\n"
    wrong = explain(coin, "--format", "word")
    assert wrong.returncode == 2 and "text, markdown, latex" in wrong.stderr
