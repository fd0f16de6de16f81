"""Rows of figures as aligned text."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ppl.errors import printable

MAX_ROWS = 10


def cell(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else printable(str(value))
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞" if value > 0 else "-∞"
    return f"{value:.{5 if abs(value) < 1e5 else 12}g}"


def _plate(name: str) -> str:
    """The array of which this is an element. A query such as `m["a"] - m["b"]` stands alone."""
    element = re.fullmatch(r'(\(.*\)|[^\[]*)\[[^"\]]*\]', name)
    return element[1] if element else name


def columns(
    rows: Mapping[str, Mapping[str, Any]], headings: Mapping[str, str], most: int | None = MAX_ROWS
) -> str:
    """The figures under `headings`' keys, for at most `most` elements of each plate. Empty columns are left out."""
    from rich.cells import cell_len

    keys = [key for key in headings if any(cell(row.get(key)) for row in rows.values())]
    lines: list[Sequence[str]] = [["", *(headings[key] for key in keys)]]
    sizes, seen = Counter(map(_plate, rows)), Counter[str]()
    for name, row in rows.items():
        seen[plate := _plate(name)] += 1
        if most is None or seen[plate] <= most:
            lines.append([printable(name), *(cell(row.get(key)) for key in keys)])
        elif seen[plate] == most + 1:
            lines.append([f"… {sizes[plate] - most:,} more", *[""] * len(keys)])
    widths = [max(map(cell_len, column)) for column in zip(*lines)]
    gaps = [[" " * (width - cell_len(text)) for text, width in zip(line, widths)] for line in lines]
    return "\n".join(
        "  ".join([line[0] + gap[0], *map(str.__add__, gap[1:], line[1:])]).rstrip()
        for line, gap in zip(lines, gaps)
    )


def matrix(names: Sequence[str], values: Sequence[Sequence[float]]) -> str:
    shown = {name: printable(name) for name in names[:MAX_ROWS]}
    rows = {name: dict(zip(shown, row)) for name, row in zip(shown, values)}
    return columns(rows, shown, None) + f"\n… and {len(names) - MAX_ROWS:,} more" * (len(names) > MAX_ROWS)


def chains_text(figures: dict[str, dict[str, Any]], most: int | None) -> str:
    rows = {
        name: {f"z {chain}": z and f"{z:.2f}" for chain, z in enumerate(own["geweke"], 1)}
        | {f"lag {lag}": value and f"{value:.2f}" for lag, value in own["autocorrelation"].items()}
        for name, own in figures.items()
    }
    title = "Geweke's z for each chain (its first 10% against its last 50%), and autocorrelations"
    return f"{title}\n" + columns(rows, {key: key for row in rows.values() for key in row}, most)
