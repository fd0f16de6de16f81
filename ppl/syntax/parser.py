"""Parse a model, an expression or a data value."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from typing import Any, cast

import lark

from ppl.errors import Source
from ppl.resources import grammar_folder
from ppl.syntax.builder import DataBlock, TreeBuilder
from ppl.syntax.files import read_text
from ppl.syntax.mistakes import Failure, explain
from ppl.syntax.tokens import MAX_DEPTH, tokenize, too_deep
from ppl.syntax.tree import Assign, Draw, Factor, Literal, Node, Plate, Program, Statement


def parse(text: str, name: str = "<model>") -> Program:
    source = _source(text, name)
    parts = _parse(source, "model")
    statements = tuple(part for part in parts if not isinstance(part, DataBlock))
    data = tuple(entry for part in parts if isinstance(part, DataBlock) for entry in part.entries)
    _check_depth(statements)
    return Program(source, statements, data)


def parse_expression(text: str, name: str = "<expression>") -> Node:
    node: Node = _parse(_source(text, name), "expression")
    _check_depth([node])
    return node


def parse_literal(text: str, name: str = "<value>") -> Literal:
    value: Literal = _parse(_source(text, name), "literal").value
    return value


def read_model(path: str | os.PathLike[str]) -> Program:
    return parse(read_text(path), os.fspath(path))


def _source(text: str, name: str) -> Source:
    return Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


@cache
def _grammar() -> lark.Lark:
    return lark.Lark(
        (grammar_folder() / "ppl.lark").read_text(encoding="utf-8"),
        parser="lalr",
        lexer="basic",
        start=["model", "expression", "literal"],
        keep_all_tokens=True,
        maybe_placeholders=False,
        # Building nodes during the parse needs no recursion, however deep the text is.
        transformer=TreeBuilder(),
    )


def _parse(source: Source, goal: str) -> Any:
    grammar = _grammar()
    tokens = tokenize(grammar, source, statements=goal == "model")
    parser = grammar.parse_interactive("", start=goal)
    result = None
    for position, token in enumerate(tokens):
        try:
            # The parser reads only a token's `type`, and hands the token on to the builder.
            result = parser.feed_token(cast(lark.Token, token))
        except lark.UnexpectedToken as error:
            raise explain(Failure(tokens, position, error.expected, goal)) from None
    return result


def _check_depth(roots: Iterable[Node | Statement]) -> None:
    level = list(roots)
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in _below(parent)]
        if not level:
            return
    raise too_deep(level[0].span)


def _below(parent: Node | Statement) -> tuple[Node | Statement, ...]:
    match parent:
        case Draw():
            return *parent.target.indices, parent.distribution
        case Assign():
            return *parent.target.indices, parent.value
        case Factor():
            return (parent.value,)
        case Plate():
            return parent.over, *parent.body
    return parent.children()
