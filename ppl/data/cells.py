"""A column of a table's cells to numbers or labels."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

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
LARGEST_EXACT_INTEGER = 2.0**53
_RARE = 0.05


class Cells:
    """A column's cells, packed in blocks: a Python string for each would take eight times the memory."""

    def __init__(self) -> None:
        self.packed: list[str] = []

    def extend(self, cells: Sequence[str]) -> None:
        self.packed.append("\0".join(cells))

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(block.split("\0") for block in self.packed)

    def __getitem__(self, position: int) -> str:
        return next(islice(self, position, None))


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


def proven_decimal_mark(cells: Cells) -> str | None:
    """The mark in the first number that can be read only one way: 0,5 or 12.25, but not 1,234."""
    number = re.compile(r"(?m)^ *[-+−]?(?![1-9]\d{0,2}[.,]\d{3} *$)\d*([.,])\d+([eE][-+]?\d+)? *$")
    for block in cells.packed:
        if ("," in block or "." in block) and (proof := number.search(block.replace("\0", "\n"))):
            return proof[1]
    return None


def has_stray_words(counts: Mapping[str, int], decimal_mark: str = ".") -> bool:
    """Whether the words among these cells look like slips (1, 2, oops) and not a category (0, 5, control)."""
    read = [(read_number(cell, decimal_mark), count) for cell, count in counts.items()]
    words = sum(count for number, count in read if number is None)
    numbers = sum(count for number, count in read if number is not None and not math.isnan(number))
    return 0 < words < numbers and (words == 1 or words < _RARE * (words + numbers))


def labels_from_cells(cells: Cells, origin: str) -> Column:
    """For a column that the user declares to be labels. `NA` and `007` stay as they are."""
    codes, labels = encode(cells, {cell: canonical(cell) or None for cell in set(cells)})
    return Column(codes, origin, labels)


def column_from_cells(
    cells: Cells, name: str, origin: str, decimal_mark: str, row_of: Callable[[int], int]
) -> Column:
    def error(position: int, problem: str, fix: str) -> PplError:
        found = quoted(cells[position].strip())
        cause = f"In row {row_of(position)} of {origin}, `{name}` is {found}, {problem}."
        return PplError("not-a-number", cause, fix=fix)

    stray, spoiled = None, False
    values = _numbers(cells, decimal_mark)
    if values is not None and not (np.isnan(values).all() and _only_labels(set(cells))):
        position = _merged_identifier(cells, values)
        if position is None:
            return Column(values, origin)
        stray = error(position, "which has too many digits to tell it from another", "Use it as a label.")
    counts = Counter(cells)
    if values is None and any(map(is_numeral, counts)):
        word = next(cell for cell in counts if read_number(cell, decimal_mark) is None)
        problem, fix = _why_not_a_number(word, decimal_mark)
        if spoiled := has_stray_words(counts, decimal_mark):
            fix += f" If the column holds labels, add `:labels={name}` to the file's name."
        stray = error(next(at for at, cell in enumerate(cells) if cell == word), problem, fix)
    label_of = {cell: None if cell.strip() in MISSING_ANYWHERE else canonical(cell) for cell in counts}
    codes, labels = encode(cells, label_of)
    return Column(codes, origin, labels, stray=stray, spoiled=spoiled)


def _only_labels(distinct: Iterable[str]) -> bool:
    """Whether a column has words such as "None" and no number that would make them mean missing."""
    words = {cell.strip() for cell in distinct} - MISSING_ANYWHERE
    return bool(words) and all(word.lower() in _MISSING_AMONG_NUMBERS for word in words)


def _numbers(cells: Cells, decimal_mark: str) -> NDArray[np.float64] | None:
    """None if a cell is neither a number nor missing."""
    parts = []
    for block in cells.packed:
        part = _plain_numbers(block, decimal_mark)
        if part is None:
            spelled = block.split("\0")
            number_of = {cell: read_number(cell, decimal_mark) for cell in set(spelled)}
            if None in number_of.values():
                return None
            part = np.array([number_of[cell] for cell in spelled], dtype=np.float64)
        parts.append(part)
    return np.concatenate(parts)


def _plain_numbers(block: str, decimal_mark: str) -> NDArray[np.float64] | None:
    """The usual block, read with no Python-level work for each cell."""
    if "_" in block or (decimal_mark == "," and "." in block):
        return None
    cells = block.replace(decimal_mark, ".").split("\0")
    for spelled in (cells, map(_AS_NAN.get, cells, cells)):
        try:
            return np.fromiter(map(float, spelled), np.float64, len(cells))
        except ValueError:
            continue
    return None


def _merged_identifier(cells: Cells, values: NDArray[np.float64]) -> int | None:
    """The position of a long whole number that rounds to the same value as a different one."""
    positions = np.flatnonzero(np.abs(values) >= LARGEST_EXACT_INTEGER).tolist()
    spelled = list(cells) if positions else []
    spelling: dict[float, str] = {}
    for position in positions:
        digits = spelled[position].strip()
        if digits.isdigit() and spelling.setdefault(values[position], digits) != digits:
            return position
    return None


def _why_not_a_number(word: str, decimal_mark: str) -> tuple[str, str]:
    if re.fullmatch(r"[-+−]?\d[\d.,'’\s]*", word.strip()):
        problem = f"but the column's decimal mark is `{decimal_mark}`, and digits may not be grouped"
        other = "," if decimal_mark == "." else "."
        fix = "Save numbers with one kind of decimal mark and no thousands separator."
        if read_number(word, other) is not None:
            fix += f" If the mark is `{other}`, add `:decimal={other}` to the file's name."
        return problem, fix
    if is_numeral(word):
        return "which is not a plain number", "Save the column as plain numbers, with no unit or symbol."
    return "which is not a number", "Correct it, or write NA if the value is missing."
