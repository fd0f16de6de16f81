"""A column of a table's cells to numbers or labels."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ppl.data.column import Column
from ppl.data.labels import canonical, encode, quoted
from ppl.errors import PplError

MISSING_ANYWHERE = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
# In a column of text these can be real labels: a treatment "None", a sign "-", the element "Na".
_MISSING_AMONG_NUMBERS = frozenset(
    {word.lower() for word in MISSING_ANYWHERE} | {"none", "missing", "n.a.", ".", "-", "--", "–", "—", "?"}
)
_TRUTH = {"true": 1.0, "false": 0.0}
_AS_NAN = dict.fromkeys(MISSING_ANYWHERE, "nan")
_LARGEST_EXACT_INTEGER = 2.0**53


def read_number(cell: str, decimal_mark: str = ".") -> float | None:
    """The number in a cell, NaN if it is missing, or None if it holds something else."""
    word = cell.strip().lower().replace("−", "-")
    if word in _MISSING_AMONG_NUMBERS:
        return math.nan
    if word in _TRUTH:
        return _TRUTH[word]
    # Python would read the label "1_2" as twelve.
    if "_" in word or (decimal_mark == "," and "." in word):
        return None
    try:
        return float(word.replace(decimal_mark, "."))
    except ValueError:
        return None


def is_numeral(cell: str) -> bool:
    """Whether a cell is digits with no letters, as in 12, 1.5e3, 1,234.5, $4 or 5%."""
    return re.fullmatch(r"\W*\d[\d\W]*([eE][+-]?\d+\s*)?", cell) is not None


def proven_decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark in the first number that can be read only one way: 0,5 or 12.25, but not 1,234."""
    text = "\n".join(cells)
    if "," not in text and "." not in text:
        return None
    proof = re.search(r"(?m)^ *[-+−]?(?![1-9]\d{0,2}[.,]\d{3} *$)\d*([.,])\d+([eE][-+]?\d+)? *$", text)
    return proof[1] if proof else None


def column_from_cells(
    cells: Sequence[str], name: str, origin: str, decimal_mark: str, row_of: Callable[[int], int]
) -> Column:
    def error(position: int, problem: str, fix: str) -> PplError:
        found = quoted(cells[position].strip())
        cause = f"In row {row_of(position)} of {origin}, `{name}` is {found}, {problem}."
        return PplError("not-a-number", cause, fix=fix)

    stray = None
    values = _plain_numbers(cells, decimal_mark)
    if values is None:
        number_of = {cell: read_number(cell, decimal_mark) for cell in dict.fromkeys(cells)}
        word = next((cell for cell, number in number_of.items() if number is None), None)
        if word is not None and any(map(is_numeral, number_of)):
            stray = error(cells.index(word), *_why_not_a_number(word, decimal_mark))
        elif word is None and not _only_labels(number_of):
            values = np.array([number_of[cell] for cell in cells], dtype=np.float64)
    if values is not None:
        position = _merged_identifier(cells, values)
        if position is None:
            return Column(values, origin)
        stray = error(position, "which has too many digits to tell it from another", "Use it as a label.")
    label_of = {cell: None if cell.strip() in MISSING_ANYWHERE else canonical(cell) for cell in set(cells)}
    codes, labels = encode(cells, label_of)
    return Column(codes, origin, labels, stray=stray)


def _only_labels(distinct: Iterable[str]) -> bool:
    """Whether a column has words such as "None" and no number that would make them mean missing."""
    words = {cell.strip() for cell in distinct} - MISSING_ANYWHERE
    return bool(words) and all(word.lower() in _MISSING_AMONG_NUMBERS for word in words)


def _plain_numbers(cells: Sequence[str], decimal_mark: str) -> NDArray[np.float64] | None:
    """The usual column, read with no Python-level work for each cell."""
    text = "".join(cells)
    if "_" in text or (decimal_mark == "," and "." in text):
        return None
    if decimal_mark == "," and "," in text:
        cells = "\0".join(cells).replace(",", ".").split("\0")
    for spelled in (cells, map(_AS_NAN.get, cells, cells)):
        try:
            return np.fromiter(map(float, spelled), np.float64, len(cells))
        except ValueError:
            continue
    return None


def _merged_identifier(cells: Sequence[str], values: NDArray[np.float64]) -> int | None:
    """The position of a long whole number that rounds to the same value as a different one."""
    spelling: dict[float, str] = {}
    for position in np.flatnonzero(np.abs(values) >= _LARGEST_EXACT_INTEGER).tolist():
        digits = cells[position].strip()
        if digits.isdigit() and spelling.setdefault(values[position], digits) != digits:
            return position
    return None


def _why_not_a_number(word: str, decimal_mark: str) -> tuple[str, str]:
    if re.fullmatch(r"[-+−]?\d[\d.,'’\s]*", word.strip()):
        problem = f"but the column's decimal mark is `{decimal_mark}`, and digits may not be grouped"
        return problem, "Save numbers with one kind of decimal mark and no thousands separator."
    if is_numeral(word):
        return "which is not a plain number", "Save the column as plain numbers, with no unit or symbol."
    return "which is not a number", "Correct it, or write NA if the value is missing."
