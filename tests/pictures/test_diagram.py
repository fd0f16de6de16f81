"""What a diagram shows, that nothing in it overlaps, and its files."""

import itertools
import random
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from PIL import Image
from typer.testing import CliRunner

import ppl
from ppl.cli.main import app
from ppl.report.diagram.paint import arranged
from ppl.resources import models_folder

GROWTH = """
for i in 1:N {
  a[i] ~ Normal(m, 1)
  for j in 1:T { mu[i, j] = a[i] + b[j] * x[j]; y[i, j] ~ Normal(mu[i, j], 1) }
}
m ~ Normal(0, 1)
b[1:T] ~ Normal(0, 1)
data { N = 2; T = 3; x = [1, 2, 3]; y = [[1, 2, 3], [4, NA, 6]] }
"""
GROUPS = "m ~ Normal(0, 1); a[levels(g)] ~ Normal(m, 1); y ~ Normal(a[g] + m * x, 1)"
GROUP_DATA = {"g": ["p", "q", "p"], "x": [1, 2, 3], "y": [1, 2, 3]}


def structure_of(text, data=None):
    return ppl.compile(text, data).diagram()._structure


def paths(plate, around=()):
    found = {node.name: around for node in plate.nodes}
    for inner in plate.plates:
        found |= paths(inner, (*around, inner.label))
    return found


def edges(structure):
    return {(edge.parent.name, edge.child.name): edge.label for edge in structure.edges}


def test_plates_nest_as_written_and_a_crossing_plate_is_drawn_twice():
    found = structure_of(GROWTH)
    rows, times = "i in 1:N (2)", "j in 1:T (3)"
    assert paths(found.page) == {
        "m": (),
        "a": (rows,),
        "mu": (rows, times),
        "y": (rows, times),
        "b": (times,),
        "x": (times,),
    }
    assert {node.name: node.kind for node in found.nodes} == {
        **dict.fromkeys("mab", "latent"),
        "mu": "deterministic",
        "y": "partly observed",
        "x": "input",
    }
    assert edges(found) == dict.fromkeys([("m", "a"), ("a", "mu"), ("b", "mu"), ("x", "mu"), ("mu", "y")], "")


@pytest.mark.parametrize(
    ("text", "data", "expected"),
    [
        (GROUPS, GROUP_DATA, {"m": (), "a": ("2 levels of g",), **dict.fromkeys("gxy", ("3 rows",))}),
        (  # equal lengths do not make one plate
            "m ~ Normal(0, 1); y ~ Normal(m, 1); w ~ Normal(m, s)",
            {"y": [1, 2], "w": [1, 2], "s": [1, 1]},
            {"m": (), "y": ("2 rows",), "w": ("2 rows",), "s": ("2 rows",)},
        ),
        (  # the elements of one draw are not a plate
            "for k in 1:2 { A[k, 1:2] ~ Dirichlet(c) }; m[1:2] ~ Ordered(Normal(0, 1))",
            {"c": [1, 1]},
            {"A": ("k in 1:2",), "c": (), "m": ()},
        ),
        (
            "b[1:2] ~ Normal(0, 1); y ~ Normal(X @ b, 1)",
            {"X": [[1, 2], [3, 4], [5, 7]], "y": [1, 2, 3]},
            {"b": ("1:2",), "X": ("3 rows", "1:2"), "y": ("3 rows",)},
        ),
        (  # the components of a mixture are not rows
            "m[1:3] ~ Normal(0, 1); y ~ Mixture([1, 1, 1], Normal(m, 1))",
            {"y": [1, 2, 3]},
            {"m": ("1:3",), "y": ("3 rows",)},
        ),
        (
            "for i in 1:2 { a[i] ~ Normal(0, 1); for j in 1:2 { y[i, j] ~ Normal(a[i] - a[j], 1) } }",
            {},
            {"a": ("i in 1:2",), "y": ("i in 1:2", "j in 1:2")},
        ),
        (
            "for i in 1:2 { for j in 1:n[i] { y[i, j] ~ Normal(0, 1) } }",
            {"n": [1, 2]},
            {"y": ("i in 1:2", "j in 1:n[i]")},
        ),
        ("m ~ Normal(0, 1); for i in 1:3 { factor -m^2 }", {}, {"m": (), "factor 1": ("i in 1:3",)}),
    ],
)
def test_plates(text, data, expected):
    found = structure_of(text, data)
    assert paths(found.page) == expected
    if "w" in expected:
        assert [[node.name for node in plate.nodes] for plate in found.page.plates] == [["y"], ["w", "s"]]


def test_an_edge_says_when_it_reads_other_elements():
    text = """s[1] = 1
    for t in 2:3 { s[t] = s[t - 1] + y[t - 1]^2 }
    y ~ Normal(0, s)
    w ~ Normal(sum(y) + s, 1)"""
    found = structure_of(text, {"y": [1, 2, 3]})
    assert edges(found) == {
        ("s", "s"): "[t - 1]",
        ("y", "s"): "[t - 1]",
        ("s", "y"): "",
        ("s", "w"): "",
        ("y", "w"): "all",
    }
    assert set(paths(found.page).values()) == {("t in 1:3",)}


def random_model(seed):
    rng, lines, ranks = random.Random(seed), [], {}
    for number in range(rng.randint(2, 12)):
        own = rng.choice(["", "", "i", "j", "ij"])
        usable = [f"{n}[{','.join(r)}]" if r else n for n, r in ranks.items() if set(r) <= set(own)]
        mean = " + ".join(rng.sample(usable, min(len(usable), rng.randint(0, 3)))) or "0"
        name = f"v{number}" + "x" * rng.randint(0, 9)
        line = f"{name}[{','.join(own)}] ~ Normal({mean}, 1)".replace("[]", "")
        for index in reversed(own):
            line = f"for {index} in 1:{2 + (index == 'j')} {{ {line} }}"
        lines.append(line)
        ranks[name] = own
    return ppl.compile("\n".join(lines))


def check_layout(model):
    structure = model.diagram()._structure
    layout = arranged(structure)
    for plate in structure.page.walk():
        outer = layout.plates[plate]
        inner = [*map(layout.nodes.get, plate.nodes), *map(layout.plates.get, plate.plates)]
        for box in inner:
            assert outer.left < box.left < box.right < outer.right
            assert outer.top < box.top < box.bottom < outer.bottom
        for a, b in itertools.combinations(inner, 2):
            assert a.right < b.left or b.right < a.left or a.bottom < b.top or b.bottom < a.top
    for edge in structure.edges:
        assert edge.label or layout.nodes[edge.parent].bottom < layout.nodes[edge.child].top


@pytest.mark.parametrize("seed", range(6))
def test_nothing_overlaps_in_generated_models(seed):
    check_layout(random_model(seed))


@pytest.mark.slow
def test_nothing_overlaps_in_the_examples():
    for path in models_folder().glob("*.ppl"):
        check_layout(ppl.load(path))


def test_files(tmp_path):
    diagram = ppl.compile(GROUPS, GROUP_DATA).diagram()
    for ending in ("svg", "PNG", "pdf", "dot", "mmd"):
        diagram.save(tmp_path / f"d.{ending}")
    svg = (tmp_path / "d.svg").read_text(encoding="utf-8")
    assert {"m", "a", "y", "g", "x", "3 rows"} <= set(ElementTree.fromstring(svg).itertext())
    assert svg.count("#a9cde8") == 1  # one shaded node
    assert svg == diagram._repr_svg_()
    assert Image.open(tmp_path / "d.PNG").format == "PNG"
    assert (tmp_path / "d.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "d.dot").read_text().count("->") == 5
    mermaid = (tmp_path / "d.mmd").read_text()
    assert mermaid.count("-->") == 5
    assert re.search(r'subgraph \w+ \["3 rows"\]\n +\w+\(\["y<br/>Normal"\]\):::observed', mermaid)
    with pytest.raises(ppl.PplError, match=r"ends in \.svg"):
        diagram.save(tmp_path / "d.jpg")


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_a_label_as_it_was_written():
    name = '<b>&"$_&amp;\\N\\'
    text = ppl.compile(f"for i in 1:2 {{ `{name}`[i] ~ Normal(0, 1) }}").diagram().dot()
    drawn = subprocess.run(["dot", "-Tsvg"], input=text, capture_output=True, text=True, check=True)
    assert {name, "i in 1:2"} <= set(ElementTree.fromstring(drawn.stdout).itertext())


def test_without_data_the_text_gives_the_diagram(tmp_path):
    (tmp_path / "m.ppl").write_text(GROUPS)
    result = CliRunner().invoke(app, ["graph", str(tmp_path / "m.ppl")])
    assert result.exit_code == 0
    assert "warning[no-data]" in result.stderr
    assert result.stdout.count("subgraph") == 2
    assert re.findall(r'label="(\w+)\\nNormal".*#a9cde8', result.stdout) == ["y"]
    mistaken = CliRunner().invoke(app, ["graph", str(tmp_path / "m.ppl"), "--set", "g=[1, 2]"])
    assert mistaken.exception.message.code == "unknown-name"


def test_a_shifted_range_is_named_on_its_edge():
    text = "r ~ Normal(0, 1); y[1] ~ Normal(0, 1); y[2:T] ~ Normal(r * y[1:(T - 1)] + x[2:T], 1)"
    found = structure_of(text, {"T": 3, "x": [1, 2, 3], "y": [1, 2, 3]})
    assert edges(found) == {("r", "y"): "", ("y", "y"): "[1:(T - 1)]", ("x", "y"): ""}


@pytest.mark.parametrize(
    ("text", "data", "plates"),
    [
        (GROUPS, GROUP_DATA, ["a", "gxy"]),
        (
            "m ~ Normal(0, 1); y ~ Normal(m * x, 1); w ~ Normal(m * u, 1)",
            dict.fromkeys("xyuw", (1, 2)),
            ["uw", "xy"],
        ),
        (
            "prepare { z = x - mean(x); w = log(y) }\nb ~ Normal(0, 1); w ~ Normal(b * z, 1)",
            {"x": [1, 2, 4], "y": [1, 2, 3]},
            ["wz"],
        ),
        (
            "w[1:K] ~ Dirichlet(1); m[1:K] ~ Normal(0, 1); y ~ Mixture(w, Normal(m, 1))",
            {"K": 2, "y": [1, 2]},
            ["m", "y"],
        ),
        (
            "model { for (i in 1:N) { y[i] ~ dnorm(a[g[i]], 1) }\n for (j in 1:J) { a[j] ~ dnorm(0, 1) } }",
            {"N": 2, "J": 2, "g": [2, 1], "y": [1, 2]},
            ["a", "gy"],
        ),
    ],
)
def test_data_change_only_the_labels_of_plates(text, data, plates):
    bound, bare = structure_of(text, data), structure_of(text)
    assert set(bound.nodes) == set(bare.nodes)
    assert edges(bound) == edges(bare)
    for found in (bound, bare):
        assert sorted("".join(sorted(n.name for n in own.nodes)) for own in found.page.plates) == plates


def test_an_outcome_that_is_bound_as_one_latent_number_has_no_plate():
    assert paths(structure_of("p ~ Beta(1, 1); y ~ Bernoulli(p)").page) == {"p": (), "y": ()}
