"""Rows that a spreadsheet adds to sum up the others, and that must not pass for observations."""

from __future__ import annotations

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from ppl.data.cells import Cells, is_numeral, read_number
from ppl.data.labels import quoted
from ppl.errors import PplError

_SUMMARY = re.compile(r"(?:(.*\S) +)?(?:(?:sub-?)?totals?|sum|(average|mean)) *:?")
_WORDS = ("total", "sum", "average", "mean")


def refuse_summary_rows(columns: list[Cells], rows: Sequence[int], origin: str) -> None:
    """Such a label occurs once in the first column. "Average" may be a rating, so its figure must be the mean too."""
    if not any(word in block for block in map(str.lower, columns[0].packed) for word in _WORDS):
        return
    labels = [cell.strip().lower() for cell in columns[0]]
    counts = Counter(labels)
    for place, label in enumerate(labels):
        found = _SUMMARY.fullmatch(label) if counts[label] == 1 else None
        if not found or not (found[1] in (None, "grand") or found[1] in counts):
            continue
        numeric = [column for column in columns[1:] if is_numeral(column[place])]
        if any(_is_mean(column, place) for column in numeric) if found[2] else numeric:
            kind, shown = "a mean" if found[2] else "a total", quoted(columns[0][place].strip())
            cause = f"Row {rows[place]} of {origin}, {shown}, looks like {kind} rather than an observation."
            raise PplError("total-row", cause, fix="Delete the row, or rename it if it is data.")


def _is_mean(column: Cells, place: int) -> bool:
    """Of the numbers above it, to within its own rounding."""
    *above, own = (read_number(cell.replace(",", ".")) for cell in islice(column, place + 1))
    numbers = [number for number in above if number is not None and math.isfinite(number)]
    decimals = len(column[place].strip().replace(",", ".").partition(".")[2])
    return (
        own is not None
        and len(numbers) > 1
        and abs(statistics.fmean(numbers) - own) <= 0.51 * 10 ** -min(decimals, 9)
    )
