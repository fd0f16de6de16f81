"""CSV and TSV, as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from array import array

from ppl.data.cells import column_from_cells, is_numeral, proven_decimal_mark
from ppl.data.column import Dataset
from ppl.data.labels import distinct_names, quoted
from ppl.data.layout import Layout, find_layout
from ppl.errors import PplError

_TOTALS = ("total", "totals", "grand total", "sum")


def parse_table(text: str, origin: str) -> Dataset:
    layout = find_layout(text, origin)
    cells, rows = _read_cells(text, layout, origin)
    if not rows:
        raise PplError(
            "empty-table",
            f"{origin} has a header (row {layout.header_row}) but no rows of data.",
            fix="Add rows below it.",
        )
    width = len(layout.header)
    columns = [cells[position::width] for position in range(width)]
    _refuse_totals(columns, rows[-1], origin)
    named = []
    for position, (name, column) in enumerate(zip(layout.header, columns)):
        if name:
            named.append(column)
        # R and pandas write their row numbers in a first column with no name.
        elif position and any(map(str.strip, column)):
            cause = f"Column {position + 1} of {origin} has values, but no name in row {layout.header_row}."
            raise PplError("no-header", cause, fix="Name it or delete it.")
    names = distinct_names(filter(None, layout.header), f"the header of {origin} (row {layout.header_row})")
    marks = _decimal_marks(named, layout.separator)
    return {
        name: column_from_cells(column, name, origin, mark, rows.__getitem__)
        for name, column, mark in zip(names, named, marks)
    }


def _read_cells(text: str, layout: Layout, origin: str) -> tuple[list[str], array[int]]:
    """All cells below the header in one flat list, and the number of each row kept."""
    width = len(layout.header)
    # A blank line between the values of one column is an empty cell. Those after the last are not.
    text = text.rstrip(" \n")
    # The strict reader catches a quote left open, but would also refuse spaces after a closed one.
    text = re.sub(f'" +(?=[{layout.separator}\n])', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=layout.separator, skipinitialspace=True, strict=True)
    cells: list[str] = []
    rows = array("q")
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            if number <= layout.header_row:
                continue
            # Dashes straight under the header are a rule or a row of units.
            if not rows and width > 1 and not "".join(row).strip(" -–—"):
                continue
            if len(row) != width or not row[0].strip():
                if not "".join(row).strip():
                    if width > 1:
                        continue
                    row = [""]
                elif len(row) < width or "".join(row[width:]).strip():
                    raise _ragged(row, number, layout, origin)
                del row[width:]
            cells += row
            rows.append(number)
    except csv.Error as error:
        cause = f"Row {number + 1} of {origin} has a quote that is left open or out of place ({error})."
        fix = 'Put quotes round the whole cell, and write a quote inside it twice: "5"" nail".'
        raise PplError("bad-table", cause, fix=fix) from None
    return cells, rows


def _ragged(row: list[str], number: int, layout: Layout, origin: str) -> PplError:
    cause = (
        f"Row {number} of {origin} has {len(row)} {'cell' if len(row) == 1 else 'cells'}, but the header "
        f"(row {layout.header_row}) has {len(layout.header)}: {quoted(layout.separator.join(row))}."
    )
    if len(row) < len(layout.header):
        fix = "Write NA for each missing value, or delete the row if it is a note."
    else:
        fix = "Name every column, and put quotes round a cell that has the separator in it."
    return PplError("ragged-row", cause, fix=fix)


def _refuse_totals(columns: list[list[str]], last_row: int, origin: str) -> None:
    label = columns[0][-1].strip()
    is_total = label.lower().rstrip(":") in _TOTALS and columns[0].count(columns[0][-1]) == 1
    if is_total and any(is_numeral(column[-1]) for column in columns):
        cause = f"Row {last_row} of {origin}, {quoted(label)}, looks like a total rather than an observation."
        raise PplError("total-row", cause, fix="Delete the row, or rename it if it is data.")


def _decimal_marks(columns: list[list[str]], separator: str) -> list[str]:
    """A column's own numbers decide; failing that the other columns do; failing that the separator."""
    proven = [proven_decimal_mark(column) for column in columns]
    in_file = {mark for mark in proven if mark}
    usual = "," if separator == ";" else "."
    # A cell such as "1,2" in a comma-separated file says nothing of the other columns.
    if len(in_file) == 1 and separator != ",":
        usual = in_file.pop()
    return [mark or usual for mark in proven]
