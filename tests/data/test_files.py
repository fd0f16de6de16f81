"""Files as people save them give the clean result, or a message with the cause and the row."""

import contextlib
import random

import pytest
from numpy import nan
from numpy.testing import assert_equal

from ppl.errors import PplError
from ppl.io.data import read_file


@pytest.fixture
def read(tmp_path):
    def read(text, name="d.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_file(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "g,on,y\nb,1,1.5\na,0,NA\nb,1,-2\n",
        "\ufeffg;on;y\r\nb;TRUE;1,5\r\na;FALSE;\r\nb;true;−2\r\n",
        "g\ton\ty\nb\t1\t1,5\na\t0\t#N/A\nb\t1\t-2",
        "g,on,y\n,-,-\nb,1,1.5\na,0,-\nb,1,-2",
        "sep=;\ng;on;y\nb;1;1.5\na;0;.\nb;1;-2",
        "Survey, 2024\n\ng,on,y\n\nb,1,1.5\n,,\na,0,n/a\nb,1,-2\n\n\n",
        "Survey,,,\n,,,\ng,on,y,\nb,1,1.5,\na,0,,\nb,1,-2,\n",
        ' g , on , y \n "b" , 1 , "1,5" \n a , 0 , \n b , 1 , -2 \n',
        '"","g","on","y"\n"1","b",1,1.5\n"2","a",0,NA\n"3","b",1,-2\n',
        '"g" "on" "y"\n"1" "b" TRUE 1.5\n"2" "a" FALSE NA\n"3" "b" TRUE -2\n',
        '"g" "on" "y"\n"Fiat 128" "b" 1 1,5\n"a \\"b\\"c" "a" 0 NA\n"Volvo" "b" 1 -2\n',
        '"g" "on" "y"\n"b" 1 1.5\n"a" 0 NA\n"b" 1 -2\n',
        "g on y\n4 b 1 1.5\n7 a 0 NA\n9 b 1 -2\n",
        "# A note, too\n  g  on     y\n  b   1   1.5\n  a   0    NA \n  b   1    -2\n",
        "g on y\nb 1 1,5\na 0 NA\nb 1 -2\n",
        "g\ton\ty\nr1\tb\t1\t1.5\nr2\ta\t0\t\nr3\tb\t1\t-2\n",
        '"g","on","y"\n"1","b",1,1.5\n"2","a",0,NA\n"3","b",1,-2\n',
        "g,on,y\n1,b,1,1.5\n2,a,0,NA\n3,b,1,-2\n",
        '"";"g";"on";"y"\n"1";"b";1;1,5\n"2";"a";0;NA\n"3";"b";1;-2\n',
        '{"g": ["b", "a", "b"], "on": [true, false, true], "y": [1.5, "NA", -2]}',
        '[{"g": "b", "on": 1, "y": 1.5}, {"g": "a", "on": 0}, {"g": "b", "on": 1, "y": -2}]',
    ],
)
def test_same_table(read, text):
    data = read(text)
    values = {name: column.values for name, column in data.items()}
    assert_equal(values, {"g": [2, 1, 2], "on": [1, 0, 1], "y": [1.5, nan, -2]})
    assert [column.labels for column in data.values()] == [("a", "b"), None, None]
    assert not any(column.stray for column in data.values())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n1\n\n3\n\n", [1, nan, 3]),
        ('y\n\n1\n""\n', [nan, 1, nan]),
        ("y\n1,5\n\n2,25\n3\n", [1.5, nan, 2.25, 3]),
        ("y\n\nNA\n1\n", [nan, nan, 1]),
        ("Title\n\ny\n1\n2\n", [1, 2]),
        ("x;y\n0,5;1,234\n", [1.234]),
        ("x;y\n0.5;1.234\n", [1.234]),
        ("x;y\n0,5;1.234\n", [1234]),
        ("x;y\n12,5;1.200\n3;950\n", [1200, 950]),
        ("id\tx\ty\n1.1\t0.412\t1.200\n1.2\t1.003\t2.517\n", [1.2, 2.517]),
        ('g,y\na,"$1,200"\nb,"$2,500"\n', [1200, 2500]),
        ("x,y\na,1.200\nb,950\n", [1.2, 950]),
        ("y\n1.234\n2.500\n", [1.234, 2.5]),
        ("x;y\na;1.200\nb;1.234.567\n", [1200, 1234567]),
        ("x;y\na;1.200\nb;-2.500,25\n", [1200, -2500.25]),
        ("x;y\na;1 200\nb;12\u202f345,5\nc;1\xa0000\n", [1200, 12345.5, 1000]),
        ("x;y\na;1'200.50\nb;2’000\n", [1200.5, 2000]),
        ("x\ty\na\t12,34,567\nb\t1,200\n", [1234567, 1200]),
        ("x;y\na;7,5 %\nb;-10%\nc;0\nd;\n", [0.075, -0.1, 0, nan]),
        ('x,y\na,"$1,200.50"\nb,-$3\nc,$-4\n', [1200.5, -3, -4]),
        ("x;y\na;1.200,50 €\nb;3 €\n", [1200.5, 3]),
        ("y\n1 200\n950\n", [1200, 950]),
        ('"y"\n"1" 200\n"2" 500\n', [200, 500]),
        ('"y"\n"1",5\n"2",7\n', [5, 7]),
        ("y\n1 0.5\n2 7\n", [0.5, 7]),
    ],
)
def test_values(read, text, expected):
    assert_equal(read(text)["y"].values, expected)


@pytest.mark.parametrize(
    "text",
    [
        "rating,y\nPoor,3\nGood,5\nAverage,9\n",
        "dish,y\nsoup,3\nrice,5\ndim sum,9\n",
        "# Weights, in kg\nx,y\n1,3\n2,5\n3,9\n",
        "#,y\n1,3\n2,5\n3,9\n",
    ],
)
def test_rows_that_only_look_like_notes_or_totals(read, text):
    assert read(text)["y"].values.tolist() == [3, 5, 9]


@pytest.mark.parametrize(
    "text", ["dose\n5 mg\n10 mg\n", "home town\nNew York\nSan Jose\n", "plot\nA 1\nB 2\n"]
)
def test_spaces_inside_one_column(read, text):
    name, *labels = text.splitlines()
    assert read(text)[name].labels == tuple(sorted(labels))


def test_labels_that_resemble_something_else(read):
    data = read("a,b,c\nNone,1_2,9007199254740993\nNA,12,9007199254740992\nNa,12,1\n")
    assert data["a"].labels == ("Na", "None")
    assert data["b"].labels == ("12", "1_2")
    assert len(data["c"].labels) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y\n1,2\n\n3,oops\n", 'row 4 .* "oops"'),
        ('x,y\n1,"1,234"\n', "(?s)row 2 .* thousands or decimals.*:decimal="),
        ("g;y\na;950\nb;1.200\n", "row 3 .* thousands or decimals"),
        ("item;y\n1.1;1.200\n1.2;2.500\n2.1;950\n", "row 2 .* thousands or decimals"),
        ("day\ty\n24.12\t1.200\n01.01\t2.500\n", "row 2 .* thousands or decimals"),
        ("month;y\n11.2020;1.200\n", "row 2 .* thousands or decimals"),
        ("answers;y\n1,2;1,200\n", "row 2 .* thousands or decimals"),
        ("x;y\n0.5;1.200\n0.7;950\n", "row 2 .* thousands or decimals"),
        ('g,y\na,"1,799 €"\n', "row 2 .* thousands or decimals"),
        ("g;y\na;1,200\nb;950\n", "row 2 .* thousands or decimals"),
        ("g\ty\na\t$1.200\n", "row 2 .* thousands or decimals"),
        ("y\n1.200\n950\n", "row 2 .* thousands or decimals"),
        ("x;y\n1;0,5\n2;12.34\n", "row 3 .* decimal mark"),
        ("x;y\n1;1,5\n2;12 34\n", "row 3 .* decimal mark"),
        ("x,y\n1,5%\n2,5\n", 'row 3 .* unit is not that of "5%"'),
        ("x,y\n1,€5\n2,$5\n", 'row 3 .* unit is not that of "€5"'),
        ("x,y\n1,(5)\n", "row 2 .* plain number"),
    ],
)
def test_stray_text_names_its_row(read, text, words):
    with pytest.raises(PplError, match=words):
        raise read(text)["y"].stray


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("d.csv", "x,y\n1,2\n3\n4,5\n", "ragged-row.*Row 3"),
        ("d.csv", "x,y\n1,2,5\n3,4,5\n", "ragged-row.*Row 2"),
        ("d.csv", "x,y, x\n1,2,3\n", "duplicate-name.*`x`"),
        ("d.csv", "1,2\n3,4\n", "no-header.*Row 1"),
        ("d.csv", 'x,y\n1,"a\n2,b\n', "bad-table.*Row 2"),
        ("d.csv", "y\n1 200\n2 500\n", "bad-table.*one number"),
        ("d.csv", "x,y\n1,2,5\n2,4,5\n", "ragged-row.*Row 2"),
        ("d.csv", "g,y\na,2,5\nb,4,5\n", "ragged-row.*Row 2"),
        ("d.csv", "g,y\na,1\nb,2\nTotal,3\n", "total-row.*Row 4"),
        ("d.csv", "g,y\na,1\nb,2\nTotal,3\nSource: a survey,\n", "total-row.*Row 4"),
        ("d.csv", "g,y\na,1\na,2\na Total,3\nb,4\n", "total-row.*Row 4"),
        ("d.csv", "g,y\n1,1\n2,2\n3,2\n\nAverage,1.67\nSD,0.58\n", "total-row.*Row 6.*a mean"),
        ("d.csv", "x,y\n", "empty-table"),
        ("d.csv", "\n", "empty-table"),
        ("d.json", '{"a": 1,\n}', "d.json:.*bad-json"),
        ("d.json", '{"a": 1, "a": 2}', "duplicate-name"),
        ("d.json", '{"a": [[1, 2], [3]]}', r"ragged-list.*`a\[2\]`"),
        ("d.json", '{"a": {"b": 1}}', "bad-value"),
        ("d.json", "[1, 2]", "bad-json"),
        pytest.param("d.json", "[" * 100_000, "too-deep", id="deep"),
        ("d.xls", "", "unsupported-format.*xls file"),
    ],
)
def test_refused(read, name, text, words):
    with pytest.raises(PplError, match=words):
        read(text, name)


def test_random_text_gives_data_or_our_error(read):
    generator = random.Random(1)
    pieces = [*',,;\t\n\n\n" .-', "a", "b", "1", "25", "NA"]
    for _ in range(1500):
        with contextlib.suppress(PplError):
            read("".join(generator.choices(pieces, k=generator.randrange(20))))
