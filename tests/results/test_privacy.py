"""What the model does not read goes into no file and to no worker, and can be supplied again later."""

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import ppl
from ppl.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore")

SHORT = {"chains": 2, "draws": 60, "warmup": 60, "seed": 1}
MODEL = """prepare { z = x - mean(x) }
a ~ Normal(0, 2); b ~ Laplace(0, 2)
for i in 1:length(id) { y[i] ~ Poisson(exp(a + b * z[i])) }
"""
COLUMNS = {
    "id": [f"SECRET-{n}" for n in range(6)],
    "secret_income": [987654.25, 1, 2, 3, 4, 5],
    "ward": [1, 1, 2, 2, 3, 3],
    "age": [30, 41, 52, 63, 74, 40],
    "x": [0, 1, 0, 1, 2, 2],
    "y": [1, 3, 1, 2, 6, 4],
}


def as_csv(columns, rows=range(6)):
    lines = [columns, *([str(own[row]) for own in columns.values()] for row in rows)]
    return "".join(",".join(line) + "\n" for line in lines)


def as_r(columns):
    return "".join(f"{name} <- c({json.dumps(own)[1:-1]})\n" for name, own in columns.items())


def assert_private(content):
    assert b"secret" not in content.lower() and np.float64(987654.25).tobytes() not in content


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "secret-study").mkdir()
    (folder / "m.ppl").write_text(MODEL)
    for name, write in (("d.csv", as_csv), ("d.json", json.dumps), ("d.R", as_r)):
        (folder / name).write_text(write(COLUMNS))
    return folder


@pytest.fixture
def result(folder):
    ppl.load(folder / "m.ppl", folder / "d.csv").run(**SHORT).save(folder / "r.nc", groups=[])
    return folder / "r.nc"


@pytest.mark.parametrize("name", ["d.csv", "d.json", "d.R"])
def test_no_file_holds_what_was_not_read(name, folder):
    (folder / "start.json").write_text('{"a": 0, "secret_start": 1}')
    model = ppl.load(folder / "m.ppl", [folder / name, {"secret_setting": 3}])
    posterior = model.run(**SHORT, checkpoint=folder / "checkpoint", init=folder / "start.json")
    posterior.save(folder / "r.nc")
    posterior.save(folder / "draws.csv")
    model.simulate(seed=1).save(folder / "fake.json")
    model.simulate(seed=1).save(folder / "fake.csv")
    for out in ("r.nc", "draws.csv", "checkpoint", "fake.json", "fake.csv"):
        assert_private((folder / out).read_bytes())
    again, new = ppl.load_result(folder / "r.nc"), {"x": [3], "id": ["new"]}
    assert again.summary().to_dict() == posterior.summary().to_dict()
    assert again.predict(new).summary().to_dict() == posterior.predict(new).summary().to_dict()
    assert len(ppl.load(folder / "m.ppl", folder / "fake.csv").simulate(seed=1)["y"]) == 6


@pytest.mark.parametrize("gap", ["; ", "\n"])
def test_nor_do_the_model_text_and_the_warnings(gap, folder):
    entries = ['who = ["SECRET",\n "b"]', "s = 1", "y = [987654.25]", "secret = 2"]
    text = f"m ~ Normal(0, 9); for i in 1:5 {{ y[i] ~ Normal(m, s) }}\ndata {{ {gap.join(entries)} }}"
    (folder / "m.ppl").write_text(text)
    posterior = ppl.load(folder / "m.ppl", folder / "d.R").run(**SHORT)
    posterior.save(folder / "r.nc")
    posterior.report(folder / "r.html")
    for out in ("r.nc", "r.html"):
        assert_private(content := (folder / out).read_bytes())
        assert b"987654" not in content and b"in d.R are used" in content
    assert ppl.load_result(folder / "r.nc").summary()["m"]["mean"] == pytest.approx(13 / (5 + 1 / 81))


def test_nor_does_arviz(folder):
    pytest.importorskip("arviz")
    assert_private(pickle.dumps(ppl.load(folder / "m.ppl", folder / "d.csv").run(**SHORT).to_arviz()))


class Pickling(ThreadPoolExecutor):
    """Hands over only what would reach another process."""

    sent = b""

    def submit(self, function, *arguments):
        self.sent += (task := pickle.dumps(arguments))
        return super().submit(function, *pickle.loads(task))


def flat(model):
    return ppl.compile("a ~ Laplace(0, 2); y ~ Poisson(exp(a))", model.bound.data)


JOBS = {
    "run": lambda m, **on: m.run(**SHORT, keep="a", query="b * mean(age)", **on).summary(),
    "fit": lambda m, **on: m.fit(seed=1, **on),
    "bootstrap": lambda m, **on: m.bootstrap(resamples=20, by="ward", seed=1, **on),
    "statistic": lambda m, **on: m.bootstrap(resamples=20, query="mean(y) / max(ward)", seed=1, **on),
    "compare": lambda m, **on: ppl.compare({"m": m, "flat": flat(m)}, refits=0, **SHORT, **on),
    "folds": lambda m, **on: ppl.compare(
        {"m": m, "flat": flat(m)}, loo="kfold", folds=2, clml=4, **SHORT, **on
    ),
    "calibrate": lambda m, **on: ppl.compile("r ~ Gamma(2, 1); y ~ Poisson(r)", m.bound.data).calibrate(
        simulations=20, seed=1, **on
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_worker_gets_only_what_it_reads(job, folder, monkeypatch):
    monkeypatch.chdir(folder)
    model = ppl.load("m.ppl", "d.R")
    with Pickling(1) as executor:
        there = JOBS[job](model, executor=executor)
    assert executor.sent
    assert_private(executor.sent)
    assert repr(there) == repr(JOBS[job](model))


def test_another_column_comes_from_the_data_a_query_or_an_option(result, folder):
    with pytest.raises(ppl.PplError, match=r"(?s)`age`.*--data"):
        ppl.load_result(result, query="a * mean(age)")
    with pytest.raises(ppl.PplError, match="only its size"):
        ppl.load_result(result)["a * mean(id)"]
    opened = ppl.load_result(result, folder / "d.json", query="a * mean(age)")
    assert opened["a * mean(age)"] == pytest.approx(50 * opened["a"])
    assert opened['sum(id == "SECRET-2")'].max() == 1
    opened.save(folder / "again.nc", groups=[], columns="ward")
    with h5py.File(folder / "again.nc") as file:
        assert set(json.loads(file["ppl/record"][()].tobytes())["data"]) == {
            "id",
            "ward",
            "age",
            "x",
            "y",
            "z",
        }
    assert_private((folder / "again.nc").read_bytes())
    assert ppl.load_result(folder / "again.nc")["sum(ward) + mean(age)"].max() == pytest.approx(62)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (as_csv(COLUMNS, [0, 1, 2, 3, 5, 4]), "`y` is `4` in row 5 of .*other.csv, but `6`"),
        (as_csv(COLUMNS, range(5)), "has the size 5 in"),
        (as_csv({name: COLUMNS[name] for name in ("age", "y")}), "has no `x`"),
        (as_csv({name: COLUMNS[name] for name in ("age", "ward")}), "cannot be checked"),
        (as_csv(COLUMNS | {"b": COLUMNS["x"]}), "`b` is in .* was not data"),
    ],
    ids=["reordered", "shorter", "a key short", "no key", "an unknown"],
)
def test_other_rows_are_refused(text, cause, result, folder):
    (folder / "other.csv").write_text(text)
    with pytest.raises(ppl.PplError, match=f"other-data.*{cause}"):
        ppl.load_result(result, folder / "other.csv")


def test_labels_are_compared_as_text(tmp_path):
    data = {"g": ["b", "a", None], "w": [1, 2, 3]}
    ppl.compile("p[levels(g)] ~ Dirichlet(1); g ~ Categorical(p)", data).run().save(
        tmp_path / "r.nc", groups=[]
    )
    assert ppl.load_result(tmp_path / "r.nc", data)["sum(w)"].max() == 6
    with pytest.raises(ppl.PplError, match="`c` in row 1"):  # which has the same code
        ppl.load_result(tmp_path / "r.nc", data | {"g": ["c", "a", None]})


def test_an_ordered_categorical_keeps_its_order(tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"g": pandas.Categorical(["low", "high"], ["low", "high"], True), "w": [1, 2]})
    model = ppl.compile("p[levels(g)] ~ Dirichlet(1); g ~ Categorical(p)", frame)
    model.run().save(tmp_path / "r.nc", groups=[])
    data = ppl.load_result(tmp_path / "r.nc", frame).result.plan.graph.data
    assert data["g"].ordered and data["g"].labels == ("low", "high") and data["g"].table == data["w"].table


def test_the_commands_take_the_data_again(result, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    for words in (
        "ppc r.nc --data d.csv --stat sum(y*age)",
        "summary r.nc --data d.csv --set k=2 --out more.nc --columns age,k",
        "summary more.nc --query k*mean(age) --json",
    ):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["ppl", *words.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        assert ending.value.code == 0
    assert json.loads(capsys.readouterr().out)["variables"]["k*mean(age)"]["mean"] == pytest.approx(100)
