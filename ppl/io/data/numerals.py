"""Numbers as a table spells them: decimal marks, grouped digits, percentages and currency signs."""

from __future__ import annotations

import math
import re

MISSING_ANYWHERE = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
# In a column of text these can be real labels: a treatment "None", a sign "-", the element "Na".
MISSING_AMONG_NUMBERS = frozenset(
    {word.lower() for word in MISSING_ANYWHERE} | {"none", "missing", "n.a.", ".", "-", "--", "–", "—", "?"}
)
_TRUTH = {"true": 1.0, "false": 0.0}
_CURRENCY = r"[a-z]{0,2}\$|[¢-¥฿₠-₿]"
_WITH_UNIT = re.compile(rf"([-+]?)(?:({_CURRENCY}|%)\s*)?([-+]?[\d.,][\d.,'’\s]*?)\s*({_CURRENCY}|%)?")
# In threes, or as in India: 12,34,567.
_GROUPED = re.compile(r"[-+]?(?:[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})")


def read_number(cell: str, decimal_mark: str = ".") -> float | None:
    """The number in a cell, NaN if it is missing, or None if it holds something else."""
    return read_quantity(cell, decimal_mark)[0]


def read_quantity(cell: str, decimal_mark: str) -> tuple[float | None, str]:
    """The number in a cell, and its currency sign or `%`. 5% is 0.05."""
    word, unit = cell.strip().lower().replace("−", "-"), ""
    if word in MISSING_AMONG_NUMBERS:
        return math.nan, unit
    if word in _TRUTH:
        return _TRUTH[word], unit
    if (parts := _WITH_UNIT.fullmatch(word)) and not (parts[2] and parts[4]):
        unit = parts[2] or parts[4] or ""
        whole, mark, fraction = (parts[1] + parts[3]).partition(decimal_mark)
        if _GROUPED.fullmatch(whole):
            whole = re.sub(r"[^-+\d]", "", whole)
        word = whole + mark + fraction + "e-2" * (unit == "%")
    # Python would read the label "1_2" as twelve.
    if "_" in word or (decimal_mark == "," and "." in word):
        return None, unit
    try:
        return float(word.replace(decimal_mark, ".")), unit
    except ValueError:
        return None, unit


def is_numeral(cell: str) -> bool:
    """Whether a cell is digits with no letters, as in 12, 1.5e3, 1,234.5, $4 or 5%."""
    return re.fullmatch(r"\W*\d[\d\W]*([eE][+-]?\d+\s*)?", cell) is not None


def has_two_readings(cell: str) -> bool:
    """As 1.200 has: twelve hundred, or one and a fifth."""
    point, comma = read_number(cell, "."), read_number(cell, ",")
    return point is not None and comma is not None and abs(point - comma) > 0
