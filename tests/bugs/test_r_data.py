import numpy as np
import pytest

from ppl import PplError
from ppl.io import data

ROWS = [[1, 2, 3], [4, np.nan, 6]]


def read(tmp_path, text, name="d.txt"):
    (tmp_path / name).write_text(text)
    return data.load(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        '"Y" <-\nstructure(c(1, 4, 2, NA, 3, 6), .Dim = as.integer(c(2, 3)))',
        "# a note\n`Y` <- structure(c(1L, 4L, 2L, NA_integer_, 3L, 6L), dim = 2:3, dimnames = list(1:2, NULL))",
        "list(N = 2, Y = structure(.Data = c(1, 2, 3, 4, NA, 6), .Dim = c(2, 3)))",
        "list(Y = structure(.Data = c(1.0E+00, 2., .3e1, # a note\n 4, NA, +6), .Dim = c(2, 3)))",
        "Y = structure(c(1, 4, 2, NA, 3, 6), .Dim = c(2, 3))",
        "Y[,1] Y[,2] Y[,3]\n1 2 3\n4 NA 6\nEND\n",
        "# trials\nY[, 3]\tn[]\tY[,1]\nY[,2] # study\n3\t9\t1\t2 # Oslo 1987\n\n6.0E+00 9 4 NA\nEND",
        "list(Y = structure(c(1, 4, 2, NA, 3, 6), dim = c(2, 3)))",
        "list(Y = structure(c(1, 4, 2, NA, 3, 6), .Dim = c(2L, 3L)))",
        "list(Y = structure(c(1, 4, 2, NA, 3, 6), .Dim = as.integer(c(2, 3))))",
        "d <- structure(list(structure(c(1, 4, 2, NA, 3, 6), .Dim = c(2, 3))), .Names = 'Y')",
    ],
)
def test_r_fills_by_column_and_winbugs_by_row(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text)["Y"].values, ROWS)


def test_three_dimensions(tmp_path):
    numbers = ", ".join(map(str, range(24)))
    winbugs = read(tmp_path, f"list(A = structure(.Data = c({numbers}), .Dim = c(2, 3, 4)))")["A"].values
    dump = read(tmp_path, "A <- structure(0:23, .Dim = c(2, 3, 4))")["A"].values
    assert (winbugs[1, 0, 0], winbugs[0, 0, 1], dump[1, 0, 0], dump[0, 0, 1]) == (12, 1, 1, 6)


def test_rectangular_columns_of_three_dimensions(tmp_path):
    found = read(tmp_path, "A[,1,1] A[,2,1] n[] A[,1,2] A[,2,2]\n1 2 9 3 4\nEND\n")
    assert (found["A"].values.tolist(), found["n"].values.tolist()) == ([[[1, 3], [2, 4]]], [9])


def test_values(tmp_path):
    found = read(
        tmp_path,
        """tau.c = -1e-3; down <- 3:1; flags <- c(a = TRUE, b = F); none <- integer(0); far <- -Inf
        g <- structure(c(2L, 1L), levels = c("x", "y"), class = "factor"); words <- c("b", "a")
        ".RNG.name" <- "base::Super-Duper" """,
        "d.R",
    )
    assert {name: column.values.tolist() for name, column in found.items()} == {
        "tau.c": -0.001,
        "down": [3, 2, 1],
        "flags": [1, 0],
        "none": [],
        "far": -np.inf,
        "g": [2, 1],
        "words": [2, 1],
    }
    assert found["words"].labels == ("a", "b")


@pytest.mark.parametrize(
    ("text", "column", "word"),
    [
        ('x <- readLines("notes.txt")', 6, "evaluated"),
        ("x <- 1 * 2", 8, "arithmetic"),
        ("x <- y", 6, "`y`"),
        ("x <- c(1, 2", 11, "ends"),
        ("x <- c(1, , 2)", 11, "format"),
        ("x <- structure(c(1, 2, 3), .Dim = c(2, 2))", 28, "3 values"),
        ("x <- structure(.Dim = 2)", 6, "no values"),
        ("list(x = 1, x = 2)", 13, "twice"),
        ("list(1)", 6, "no name"),
        ("x <- 1:1e12", 6, "at most"),
        ("list(y = 1)\n# inits\n list(mu = 0)", 2, "--init"),
        ("Data\nlist(y = 1)", 1, "heading"),
        ("x[] y[]\n1 2\n 3\nEND", 2, "2 headings"),
        ("x[] y[]\n1 2,5\nEND", 3, "`2,5`"),
        ("x[] y\n1 2\nEND", 5, "`y`"),
        ("y[,1] y[,3]\n1 2\nEND", 7, "fill"),
        ("y[] y[]\n1 2\nEND", 5, "once"),
        ("y[]\n1\nEND\n2", 1, "after"),
    ],
)
def test_mistakes(tmp_path, text, column, word):
    with pytest.raises(PplError) as caught:
        read(tmp_path, text)
    assert caught.value.message.span.column == column
    assert word in str(caught.value)
