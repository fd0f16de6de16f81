"""Data from blocks, settings and Python objects."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_equal

from ppl.errors import PplError
from ppl.io.data import from_setting, load
from ppl.model.check import from_text


@pytest.mark.parametrize(
    ("value", "values", "labels"),
    [
        (3, 3, None),
        (None, nan, None),
        (np.True_, 1, None),
        ("a", 1, ("a",)),
        ([], [], None),
        ([[1, None], (True, np.float32(2))], [[1, nan], [1, 2]], None),
        ([np.arange(2), range(2)], [[0, 1], [0, 1]], None),
        (np.ma.masked_equal([1, 9], 9), [1, nan], None),
        (np.ma.masked_equal(["b", "x"], "x"), [1, nan], ("b",)),
        (np.array([["b"], ["a"]]), [[2], [1]], ("a", "b")),
        (["NA", "1"], [2, 1], ("1", "NA")),
        (pd.Series([1, None], dtype="Int64"), [1, nan], None),
        (pd.Series([True, None], dtype="boolean"), [1, nan], None),
        (pd.Series(["b", None, "a"], dtype="category"), [2, nan, 1], ("a", "b")),
        (np.array(["2024-01-02", "NaT"], dtype="datetime64[D]"), [1, nan], ("2024-01-02",)),
    ],
)
def test_value(value, values, labels):
    column = load({"x": value})["x"]
    assert_equal(column.values, values)
    assert (column.values.shape, column.values.dtype, column.labels) == (np.shape(values), float, labels)


def test_arrays_are_copied():
    given = np.zeros(2)
    assert not np.shares_memory(load({"x": given})["x"].values, given)


def test_text_among_numbers():
    assert '`x[2]` is the text "oops"' in str(load({"x": [1, "oops"]})["x"].stray)


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ({"x": [1, [2]]}, "ragged-list"),
        ({"x": {1, 2}}, "bad-value"),
        ({"x": np.array([1j])}, "bad-value"),
        ({"x": 10**400}, "number-too-large"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "duplicate-name"),
        (np.zeros(3), "bad-source"),
    ],
)
def test_refused(source, code):
    with pytest.raises(PplError, match=code):
        load(source)


def test_later_sources_win(tmp_path):
    (tmp_path / "d.csv").write_text("a,b,c\n1,1,1\n")
    data = load([tmp_path / "d.csv", pd.DataFrame({"b": [2], "c": [2]}), from_setting("c=3")])
    assert_equal([column.values for column in data.values()], [[1], [2], 3])


def test_block():
    assert from_text("data { y = [1, NA] }").defaults["y"].span.text == "y = [1, NA]"
    with pytest.raises(PplError, match=r"1:15: error\[duplicate-name"):
        from_text("data { y = 1; y = 2 }")


def test_settings():
    assert_equal(from_setting("y=[1, NA]")["y"].values, [1, nan])
    assert from_setting("g=ST LOUIS")["g"].labels == ("ST LOUIS",)
    for setting, words in [("y=1,2,3", r"y=\[1,2,3\]"), ("y", "NAME=VALUE"), ("y=1O", "the name `O`")]:
        with pytest.raises(PplError, match=words):
            from_setting(setting)
