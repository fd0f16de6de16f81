"""What a file that may be handed on says of a run's inputs: what was read, and no folder's name."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from ppl.errors import Message, PplError, Span
from ppl.io.data import Column
from ppl.model.check.model import from_text
from ppl.model.reads import data_read
from ppl.results.result import Result


class Shared:
    """`source` and `data` build the result's graph again. `columns` are wanted though nothing reads them."""

    def __init__(self, result: Result, columns: Collection[str] = ()) -> None:
        graph, settings = result.plan.graph, result.settings
        queries, proposal = settings.get("query", []), settings.get("proposal") or ""
        proposed = from_text(proposal, "proposal") if "~" in proposal else None
        read = data_read(graph, queries, proposed, columns)
        self._model, self._other_texts = graph.model.source, {*queries, proposal}
        origins = {own.origin.partition(" and the new rows")[0] for own in graph.data.values()}
        paths = sorted({self._model.name, *origins}, key=len, reverse=True)
        self._replacements = {path: os.path.basename(path) for path in paths}
        self._replacements |= {f"`{name}`": "another column" for name in graph.data if name not in read}
        text = self._model.text
        for name, entry in graph.model.defaults.items():
            if entry.span and not (name in read and read[name].origin.startswith("the data block")):
                text = _blanked(text, entry.span)
        self.source = replace(self._model, name=os.path.basename(self._model.name), text=text)
        # They are paths, or hashes of an index.
        tables = dict.fromkeys(own.table for own in read.values() if own.table)
        self._tables = {table: f"table {number}" for number, table in enumerate(tables, 1)}
        self.data = {name: self._column(column) for name, column in read.items()}

    def _text(self, text: str) -> str:
        for private, public in self._replacements.items():
            text = text.replace(private, public)
        return text

    def _span(self, span: Span | None) -> Span | None:
        if span and span.source == self._model:
            return replace(span, source=self.source)
        if span and span.source.text in self._other_texts:
            return replace(span, source=replace(span.source, name=os.path.basename(span.source.name)))
        return None

    def _column(self, column: Column) -> Column:
        stray = column.stray and PplError.of(self.messages([column.stray.message]))
        origin, table = self._text(column.origin), column.table and self._tables[column.table]
        return replace(column, origin=origin, span=self._span(column.span), stray=stray, table=table)

    def messages(self, messages: Iterable[Message]) -> list[Message]:
        """`unused-init` is left out, since all that it does is to list what was not read."""
        return [
            Message(own.code, self._text(own.cause), self._span(own.span), own.fix and self._text(own.fix))
            for own in messages
            if own.code != "unused-init"
        ]


def _blanked(text: str, entry: Span) -> str:
    """Without an entry of the data block, or the separator after it. All else keeps its line and column."""
    end = entry.end + len(found[0] if (found := re.match(r"[ \t]*[;,]", text[entry.end :])) else "")
    return text[: entry.start] + re.sub(r"[^\r\n]", " ", text[entry.start : end]) + text[end:]
