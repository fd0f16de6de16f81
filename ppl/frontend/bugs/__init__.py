"""BUGS and JAGS models, read into the same tree as the language's own."""

from __future__ import annotations

import re

from ppl.errors import Source, Span
from ppl.frontend.tree import Program

_SUFFIXES = (".bug", ".bugs", ".jags")
_COMMENT = re.compile(r"#[^\n]*|/\*.*?\*/", re.DOTALL)
_MODEL_BLOCK = re.compile(r"(^|[;}])[ \t]*model(\s+[\w.]+)?\s*(;\s*)?\{", re.MULTILINE | re.IGNORECASE)
_STAN_BLOCK = re.compile(r"\bparameters\s*\{")


def is_bugs(source: Source) -> bool:
    code = _COMMENT.sub("", source.text)
    named = source.name.lower().endswith(_SUFFIXES)
    return named or bool(_MODEL_BLOCK.search(code) and not _STAN_BLOCK.search(code))


def parse_bugs(source: Source) -> Program:
    from ppl.frontend.bugs.reader import read
    from ppl.frontend.bugs.translate import translate

    return translate(read(source))


def comments(source: Source) -> list[Span]:
    return [Span(source, *found.span()) for found in _COMMENT.finditer(source.text)]
