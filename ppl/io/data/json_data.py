"""JSON: an object with one array a key, or a list of records."""

from __future__ import annotations

import json
from typing import Any

from ppl.errors import PplError, Source, Span
from ppl.io.data.arrays import column_from_value
from ppl.io.data.column import Dataset, in_table
from ppl.io.data.labels import distinct_names

_JSON_RULES = (
    "JSON has double quotes round names and text, `null` for a missing value, "
    "no comments, and no comma after the last item."
)


def _whole_number(digits: str) -> float:
    """An identifier keeps every digit."""
    return int(digits) if 15 < len(digits) < 300 else float(digits)


def parse_json(text: str, origin: str) -> Dataset:
    def checked_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(zip(distinct_names((key for key, _ in pairs), origin), (value for _, value in pairs)))

    try:
        document = json.loads(text, object_pairs_hook=checked_object, parse_int=_whole_number)
    except json.JSONDecodeError as error:
        span = Span(Source(origin, text), error.pos, error.pos + 1)
        raise PplError("bad-json", f"This is not valid JSON: {error.msg}.", span, _JSON_RULES) from None
    except RecursionError:
        raise PplError("too-deep", f"The brackets in {origin} are nested too deeply.") from None
    if isinstance(document, list) and document and all(isinstance(row, dict) for row in document):
        # A record that leaves a key out has a missing value there.
        names = dict.fromkeys(name for row in document for name in row)
        columns = {
            name: column_from_value([row.get(name) for row in document], name, origin) for name in names
        }
        return in_table(columns, origin)
    if not isinstance(document, dict):
        fix = 'Write an object, such as {"N": 3, "y": [1, 0, 1]}.'
        raise PplError("bad-json", f"The values in {origin} have no names.", fix=fix)
    return {name: column_from_value(value, name, origin) for name, value in document.items()}
