"""WinBUGS's rectangular format: headings such as `n[] y[,1] y[,2]`, then a row a line, then `END`."""

from __future__ import annotations

import math
import re

import numpy as np

from ppl.errors import PplError, Source, Span
from ppl.io.data.arrays import MAX_DIMENSIONS, column_from_value
from ppl.io.data.column import Dataset, in_table
from ppl.io.data.labels import canonical

_HEADING = re.compile(r"(?:\s|#[^\n]*+)*+(([\w.]++)\[ *+((?:, *+[0-9]{1,9} *+)*+)\])(?=[\s#])")
_WORD = re.compile(r"#[^\n]*|([^\s#]+)")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def looks_rectangular(text: str) -> bool:
    return bool(_HEADING.match(text))


def parse_rectangular(text: str, origin: str) -> Dataset:
    source, end = Source(origin, text), 0
    headings: dict[str, list[tuple[tuple[int, ...], int, Span]]] = {}
    width = 0
    while found := _HEADING.match(text, end):
        place = tuple(map(int, found[3].split(",")[1:]))
        headings.setdefault(canonical(found[2]), []).append((place, width, Span(source, *found.span(1))))
        width, end = width + 1, found.end()
    table, dataset = _rows(source, end, width), Dataset()
    for name, own in headings.items():
        places, columns, spans = zip(*sorted(own, key=lambda heading: heading[0]))
        shape = places[-1]
        fits = len(shape) < MAX_DIMENSIONS and math.prod(shape) == len(places)
        if not fits or [*places] != [tuple(at + 1 for at in place) for place in np.ndindex(shape)]:
            cause = f"The columns of `{name}` do not fill an array."
            raise PplError("bad-r-data", cause, spans[-1], "Give each column once, numbered from 1.")
        array = table[:, list(columns)].reshape(len(table), *shape)
        dataset[name] = column_from_value(array, name, origin, spans[0])
    return in_table(dataset, origin)


def _rows(source: Source, start: int, width: int) -> np.ndarray:
    rows: list[list[float]] = []
    ended = False
    for line in re.compile(r"[^\n]+").finditer(source.text, start):
        words = [word for word in _WORD.finditer(source.text, *line.span()) if word[1]]
        if not words:
            continue
        span = Span(source, words[0].start(), words[-1].end())
        if ended:
            raise PplError("bad-r-data", "This comes after `END`.", span, "Give it a file of its own.")
        if ended := span.text == "END":
            continue
        for word in words:
            if word[1] != "NA" and not _NUMBER.fullmatch(word[1]):
                cause = f"Data are numbers or `NA`, but here is `{word[1]}`."
                fix = "Write headings as `x[]` or `y[,1]`, and start a note with `#`."
                raise PplError("bad-r-data", cause, Span(source, *word.span()), fix)
        if len(words) != width:
            cause = f"This row should have a value for each of the {width} headings, but it has {len(words)}."
            raise PplError("bad-r-data", cause, span, "Write a row a line, with NA for each missing value.")
        rows.append([math.nan if word[1] == "NA" else float(word[1]) for word in words])
    if not rows:
        raise PplError("empty-table", f"{source.name} has headings but no rows.", fix="Add rows below them.")
    return np.array(rows)
