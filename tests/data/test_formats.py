"""Encodings, workbooks, Parquet, archives, pipes and frames give the same table, or name the cause."""

import datetime
import decimal
import io
import json
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_equal
from typer.testing import CliRunner

import ppl
from ppl.cli.main import app
from ppl.errors import PplError
from ppl.io.data import load

TABLE = {"town": ["Åre", "Œuf", "Åre"], "on": [True, False, True], "body mass": [1.5, None, -2]}
ROWS = [list(TABLE), *map(list, zip(*TABLE.values()))]
TEXT = "town\ton\tbody mass\r\nÅre\tTRUE\t1,5\r\nŒuf\tFALSE\t\r\nÅre\tTRUE\t-2\r\n"
GROUPS = "a[levels(g)] ~ Normal(0, 1); y ~ Normal(a[g], 1)"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("d.xlsx")
    return "d.xlsx"


def rewrite_sheet(*replacements):
    with zipfile.ZipFile("d.xlsx") as old:
        parts = {name: old.read(name) for name in old.namelist()}
    for before, after in replacements:
        assert before in parts["xl/worksheets/sheet2.xml"]
        parts["xl/worksheets/sheet2.xml"] = parts["xl/worksheets/sheet2.xml"].replace(before, after)
    with zipfile.ZipFile("d.xlsx", "w") as new:
        for name, content in parts.items():
            new.writestr(name, content)


def assert_is_table(source):
    data = load(source)
    values = {name: column.values for name, column in data.items()}
    assert_equal(values, {"town": [1, 2, 1], "on": [1, 0, 1], "body mass": [1.5, nan, -2]})
    assert [column.labels for column in data.values()] == [("Åre", "Œuf"), None, None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_byte_order_mark(encoding):
    assert_is_table(write("d.txt", f"\ufeff{TEXT}".encode(encoding)))


def test_windows_1252_needs_no_option():
    assert_is_table(write("d.csv", TEXT.encode("cp1252")))


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("macintosh", "Zürich"),
        ("macintosh", "Genève"),
        ("utf-16le", "Åre"),
        ("windows-1251", "Москва"),
        ("windows-1250", "Wrocław"),
        ("shift_jis", "東京"),
        ("cp850", "Zürich"),
    ],
)
def test_other_encodings_are_named(encoding, label):
    write("d.csv", f"g,y\n{label},1\n".encode(encoding))
    assert load(f"d.csv:encoding={encoding}")["g"].labels == (label,)


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (b"g\nPie\x9a\x9dany\n", ""),
        (b"\xef\xbb\xbfg\nZ\xfcrich\n", ""),
        (b"g\n\xfc\n", ":encoding=utf8"),
    ],
)
def test_damaged_utf8_is_not_taken_for_windows_1252(content, option):
    with pytest.raises(PplError, match="not-utf8"):
        load(write("d.csv", content) + option)


def test_a_label_in_two_encodings_is_never_two_groups():
    with pytest.raises(PplError, match=r'ambiguous-label.*row 2 .*"Zürich" in another encoding'):
        ppl.compile(GROUPS, write("d.csv", b"g,y\nZ\xc3\xbcrich,1\nZ\xfcrich,2\n"))


def test_standard_input_serves_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-16"))))
    assert_is_table("-")
    assert_is_table("-")


def test_pipe_into_the_command_loads_no_optional_library():
    write("m.ppl", "p ~ Beta(1, 1); `is on` ~ Bernoulli(p)")
    command = [sys.executable, "-X", "importtime", "-m", "ppl", "run", "m.ppl", "--data", "-:encoding=cp1252"]
    done = subprocess.run(command, input=b"is on;caf\xe9\nTRUE;1\nTRUE;2\nFALSE;3\n", capture_output=True)
    assert b"Beta(3, 2)" in done.stdout
    assert not [
        name for name in (b"openpyxl", b"pyarrow", b"pandas", b"polars", b"bs4") if name in done.stderr
    ]


def test_workbook_with_a_title_a_margin_and_a_wrapped_heading():
    rows = [["town", "on", "body\nmass"], ROWS[1], [], *ROWS[2:]]
    assert_is_table(workbook(data=[["Survey, 2024"], [], *([None, *row] for row in rows)]))


def test_sheets():
    workbook(notes=[["Read me"]], data=ROWS)
    with pytest.raises(PplError, match=r'several sheets.*"notes", "data"'):
        load("d.xlsx")
    with pytest.raises(PplError, match='no sheet "dta"'):
        load("d.xlsx:sheet=dta")
    assert_is_table("d.xlsx:sheet=data")


def test_cells_of_a_workbook():
    day = datetime.date(2024, 1, 2)
    data = load(workbook(s=[["d", "x", "t", "e"], [day, 1.234, "0,5", 1], [], [day, 1 / 3, "2", "#DIV/0!"]]))
    assert data["d"].labels == ("2024-01-02",)
    assert_equal([data["x"].values, data["t"].values], [[1.234, 1 / 3], [0.5, 2]])
    assert 'row 4 of d.xlsx, sheet "s", `e` is "#DIV/0!"' in str(data["e"].stray)


def test_formulas_give_their_saved_results():
    workbook(s=[["y"], [1], ['=""'], ["=A2+1"]])
    with pytest.raises(PplError, match=r"Cell A3 .* never calculated"):
        load("d.xlsx")
    empty = b"<v></v>" if openpyxl.LXML else b"<v />"
    rewrite_sheet((b"+1</f>" + empty, b"+1</f><v>2</v>"), (b'r="A3"', b'r="A3" t="str"'))
    assert_equal(load("d.xlsx")["y"].values, [1, nan, 2])


def test_recorded_size_and_formatted_empty_rows_are_ignored():
    workbook(s=[["y"], [1], [2], [""], [""]])
    rewrite_sheet((b"A1:A5", b"A1:A2"))
    assert_equal(load("d.xlsx")["y"].values, [1, 2])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_frames(frame):
    assert_is_table(frame(TABLE))


def test_parquet_and_feather():
    pd.DataFrame(TABLE).astype({"town": "category"}).to_parquet("a.parquet")
    pl.DataFrame(TABLE).write_parquet("b.parquet")
    pl.DataFrame(TABLE).write_ipc("c.feather")
    for name in ("a.parquet", "b.parquet", "c.feather"):
        assert_is_table(name)


@pytest.mark.parametrize("convert", [pa.table, pl.from_arrow, pa.Table.to_pandas])
def test_column_types(convert):
    columns = {
        "n": pa.array([1, None]),
        "d": pa.array([decimal.Decimal("1.5"), None]),
        "c": pa.array([None, "b"]).dictionary_encode(),
        "t": pa.array([datetime.date(2024, 1, 2), None]),
        "b": pa.array([True, None]),
        "v": pa.array([[1, 2], [3, 4]]),
        "id": pa.array([2**53 + 1, 2**53]),
    }
    values = {name: column.values for name, column in load(convert(pa.table(columns))).items()}
    once = [1, nan]
    assert_equal(
        values,
        {
            "n": once,
            "d": [1.5, nan],
            "c": [nan, 1],
            "t": once,
            "b": once,
            "v": [[1, 2], [3, 4]],
            "id": [2, 1],
        },
    )


def test_odd_column_matters_only_if_it_is_used():
    frame = pa.table({"y": [1.0], "g": [{"a": 1}]})
    assert ppl.compile("m ~ Normal(0, 1); y ~ Normal(m, 1)", frame).run().distribution("m").mean() == 0.5
    with pytest.raises(PplError, match="`g` holds a value of type dict"):
        ppl.compile(GROUPS, frame)


def test_lazy_frame():
    with pytest.raises(PplError, match="collect"):
        load(pl.LazyFrame(TABLE))


def test_archive():
    np.savez_compressed("d.npz", N=2, X=np.asfortranarray([[1, 2], [3, 4]]), g=[b"b", b"a"])
    data = load("d.npz")
    assert_equal([column.values for column in data.values()], [2, [[1, 2], [3, 4]], [2, 1]])
    assert data["g"].labels == ("a", "b")


def test_archive_is_never_unpickled(tmp_path):
    class Writer:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.savez("d.npz", y=np.array([Writer()]))
    with pytest.raises(PplError, match="`y` holds pickled"):
        load("d.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((f"d.{suffix}", "damaged-file") for suffix in ("xlsx", "parquet", "feather", "npz")),
        ("d.csv:encoding=hex", "not a text encoding"),
        ("d.csv:sheet=1", "does not apply"),
        ("d.npz:labels=y", "does not apply"),
        ("d.csv:labels=z", "no such column"),
        ("d.csv:decimal=;", "not a decimal mark"),
    ],
)
def test_refused(name, words):
    write(name.partition(":")[0], "x,y\n1,2\n")
    with pytest.raises(PplError, match=words):
        load(name)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("d.xlsx", "openpyxl", "xlsx"), ("d.parquet", "pyarrow.parquet", "parquet")]
)
def test_missing_extra(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PplError, match=f"(?s)missing-extra.*`{extra}` extra"):
        load(write(name, ""))


@pytest.mark.parametrize("text", ['y\n"1,234"\n"2,500"\n', "y\n1,234\n2,500\n", "x\ty\n1\t1,234\n2\t2,500\n"])
def test_comma_that_may_group_digits_needs_a_decision(text):
    assert ":decimal=," in str(load(write("d.csv", text))["y"].stray)
    assert_equal(load("d.csv:decimal=,")["y"].values, [1.234, 2.5])
    assert_equal(load("d.csv:decimal=.")["y"].values, [1234, 2500])


@pytest.mark.parametrize(("one", "other"), [("1.1", "1.10"), ("01", "1"), ("1e3", "1000")])
def test_numbers_spelled_in_two_ways_are_never_one_group(one, other):
    write("d.csv", f"g,y\n{one},2\n{other},6\n")
    for model in (
        GROUPS,
        "a[1:1000] ~ Normal(0, 1); y ~ Normal(a[g], 1)",
        "m ~ Flat(); y ~ Normal(m * (g == 1), 1)",
    ):
        with pytest.raises(PplError, match=rf'(?s)ambiguous-label.*row 3 .*"{other}".*"{one}".*:labels=g'):
            ppl.compile(model, "d.csv")
    assert ppl.compile(GROUPS, "d.csv:labels=g").run().summary()[f"a[{other}]"]["mean"] == pytest.approx(3)
    slope = ppl.compile("b ~ Flat(); y ~ Normal(b * g, 1)", "d.csv").run().distribution("b")
    assert slope.mean() == pytest.approx(4 / float(one))


@pytest.mark.parametrize(
    "model",
    [GROUPS, "for k in levels(g) { a[k] ~ Normal(0, 1) }", 'm ~ Normal(0, 1); y ~ Normal(m * (g == "1"), 1)'],
)
def test_stray_word_never_makes_labels(model):
    write("d.csv", "g,y\n1,1\n2,1\noops,1\n2,1\n")
    with pytest.raises(PplError, match=r'(?s)row 4 .* "oops".*:labels=g'):
        ppl.compile(model, "d.csv")
    with pytest.raises(PplError, match=r"g\[3\]"):
        ppl.compile(model, {"g": [1, 2, "oops", 2], "y": [1, 1, 1, 1]})
    ppl.compile(model, "d.csv:labels=g")


def test_stray_word_in_new_rows():
    posterior = ppl.compile(GROUPS, write("d.csv", "g,y\n0,1\n5,1\n5,1\ncontrol,1\ncontrol,2\n")).run(seed=1)
    posterior.predict(write("new.csv", "g\n0\n5\ncontrol\n"))
    with pytest.raises(PplError, match=r'row 4 .* "oops"'):
        posterior.predict(write("new.csv", "g\n0\n5\noops\n"))


def test_new_rows_that_look_like_numbers_keep_their_labels():
    posterior = ppl.compile(GROUPS, write("d.csv", "g,y\n01,6\n2,0\n02,0\nx,0\nx,0\n")).run(seed=1)
    # Given y = 6 the effect of "01" is Normal(3, variance 1/2); a second 6 makes its mean 4.
    assert posterior.predict(write("new.csv", "g\n01\n")).summary()["y[1]"]["mean"] == pytest.approx(3)
    assert posterior.update(write("new.csv", "g,y\n01,6\n")).summary()["a[01]"]["mean"] == pytest.approx(4)
    with pytest.raises(PplError, match="may be '02' or '2'"):
        posterior.predict(write("new.csv", "g\n02\n"))
    with pytest.raises(PplError, match="oops"):
        posterior.update(write("new.csv", "g,y\n01,1\n2,1\noops,1\n"))


def test_a_name_with_options_is_still_a_file():
    write("m.ppl", GROUPS)
    name = write("d.csv", "g,y\n01,6\n") + ":labels=g"
    predicted = CliRunner().invoke(app, ["predict", "m.ppl", "--data", name, "--new", name, "--json"])
    assert json.loads(predicted.stdout)["variables"]["y[1]"]["mean"] == pytest.approx(3)
    refused = CliRunner().invoke(app, ["run", "m.ppl", "--data", name, "--out", "d.csv"])
    assert "would replace d.csv" in str(refused.exception)


IDS = [1234567890123456789, 1234567890123456788, None]


@pytest.mark.parametrize(
    "source",
    [
        lambda: {"id": IDS},
        lambda: write("d.json", json.dumps({"id": IDS})),
        lambda: pd.DataFrame({"id": pd.array(IDS, "Int64")}),
        lambda: pl.DataFrame({"id": IDS}),
        lambda: pa.table({"id": IDS}),
    ],
)
def test_long_identifiers_stay_apart(source):
    column = load(source())["id"]
    assert column.labels == (str(IDS[1]), str(IDS[0]))
    assert_equal(column.values, [2, 1, nan])


def test_declared_labels_keep_their_spelling():
    data = load(write("d.csv", "a,b\n007,NA\n7,ZA\n,ZA\n") + ":labels=a,b")
    assert (data["a"].labels, data["b"].labels) == (("007", "7"), ("NA", "ZA"))
    assert_equal(data["a"].values, [1, 2, nan])


def test_long_table_across_blocks():
    rows = [
        f'{i},"a\n{i % 2}",{"." if i == 20_000 else i},{"x" if i == 29_000 else i}' for i in range(30_000)
    ]
    data = load(write("d.csv", "\n".join(["i,g,gap,late", *rows])))
    count = np.arange(30_000)
    assert_equal([data["i"].values, data["g"].values], [count, count % 2 + 1])
    assert_equal(data["gap"].values, np.where(count == 20_000, nan, count))
    assert "row 29002" in str(data["late"].stray)


def test_memory_is_a_small_multiple_of_the_file(tmp_path):
    row = ",".join(["-0.123456789012345"] * 11)
    write("d.csv", "\n".join([",".join("abcdefghijk"), *[row] * 50_000]))
    tracemalloc.start()
    load("d.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * (tmp_path / "d.csv").stat().st_size


def test_columns_know_their_table():
    frame = pd.DataFrame({"x": [1, 2], "y": [3, 4]}, index=["a", "b"])
    frame.to_parquet("d.parquet")
    sources = [write("d.csv", "x,y\n1,2\n"), write("d.json", '[{"x": 1, "y": 2}]'), workbook(s=ROWS)]
    sources += ["d.parquet", pl.DataFrame(TABLE), pa.table(TABLE), pd.DataFrame(TABLE), frame]
    tables = [{column.table for column in load(source).values()} for source in sources]
    assert all(len(own) == 1 for own in tables) and len(set.union(*tables) - {None}) == len(sources)
    data = load({"x": frame.x.copy(), "y": frame.y[::-1], "z": [1, 2]})
    assert {data["x"].table} == tables[-1] != {data["y"].table}
    assert data["z"].table is load(write("d.json", '{"z": [1, 2]}'))["z"].table is None


def test_ordered_categories_keep_their_order():
    order, given = ["low", "mid", "high"], ["high", None, "low"]
    frame = pd.DataFrame({"g": pd.Categorical(given, order, ordered=True), "y": [4, 0, 2]})
    frame.to_parquet("d.parquet")
    frame.to_feather("d.feather")
    enum = pl.DataFrame({"g": pl.Series(given, dtype=pl.Enum(order))})
    for source in (frame, {"g": frame.g.array}, pa.table(frame), enum, "d.parquet", "d.feather"):
        column = load(source)["g"]
        assert (column.labels, column.ordered) == (tuple(order), True)
        assert_equal(column.values, [3, nan, 1])
    numbers = load({"g": pd.Categorical([1, 5], [5, 3, 1], ordered=True)})["g"]
    assert_equal([numbers.values, numbers.levels, numbers.ordered], [[1, 5], [5, 3, 1], True])
    assert not load({"g": pd.Categorical(given, order)})["g"].ordered
    posterior = ppl.compile(GROUPS, frame.dropna()).run(seed=1)
    assert posterior.summary()["a[high]"]["mean"] == pytest.approx(2)
    assert posterior.predict({"g": ["low"]}).summary()["y[1]"]["mean"] == pytest.approx(1)
