"""The syntax tree. Every node knows the text that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from ppl.errors import Source, Span


@dataclass(frozen=True, eq=False)
class Node:
    span: Span

    def children(self) -> tuple[Node, ...]:
        return ()

    def walk(self) -> Iterator[Node]:
        """This node and all below it, parents first."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children()))


@dataclass(frozen=True, eq=False)
class Number(Node):
    value: float


@dataclass(frozen=True, eq=False)
class Text(Node):
    """A quoted label."""

    value: str


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str


@dataclass(frozen=True, eq=False)
class Vector(Node):
    """`[a, b]`."""

    items: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.items


@dataclass(frozen=True, eq=False)
class Range(Node):
    """`first:last`, both ends included."""

    first: Node
    last: Node

    def children(self) -> tuple[Node, ...]:
        return self.first, self.last


@dataclass(frozen=True, eq=False)
class Whole(Node):
    """A bare `:` among indices."""


@dataclass(frozen=True, eq=False)
class Index(Node):
    base: Node
    indices: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.base, *self.indices


@dataclass(frozen=True, eq=False)
class Operation(Node):
    """One of `or and not < <= > >= == != + - * / @ ^`. `not`, and `-` as a sign, have one operand."""

    operator: str
    operands: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.operands


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function or a distribution, with its arguments by position and by name."""

    function: Name
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[Name, Node], ...] = ()

    def children(self) -> tuple[Node, ...]:
        return *self.arguments, *(value for _, value in self.keywords)


@dataclass(frozen=True, eq=False)
class Target:
    """The left side of a statement: `x` or `x[i, 1:K]`."""

    span: Span
    name: Name
    indices: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Draw:
    """`target ~ distribution`. The right side is any expression; the graph checks what it names."""

    span: Span
    target: Target
    distribution: Node


@dataclass(frozen=True, eq=False)
class Assign:
    """`target = value`, or `link(target) = value`."""

    span: Span
    target: Target
    value: Node
    link: Name | None = None


@dataclass(frozen=True, eq=False)
class Factor:
    span: Span
    value: Node


@dataclass(frozen=True, eq=False)
class Plate:
    """`for index in over { body }`."""

    span: Span
    index: Name
    over: Node
    body: tuple[Statement, ...]


Statement: TypeAlias = Draw | Assign | Factor | Plate

# A number, a label, `NA` (None), or a nested list of them.
Literal: TypeAlias = "float | str | list[Literal] | None"


@dataclass(frozen=True, eq=False)
class Datum:
    """One entry of a `data` block."""

    span: Span
    name: Name
    value: Literal


@dataclass(frozen=True, eq=False)
class Program:
    source: Source
    statements: tuple[Statement, ...]
    data: tuple[Datum, ...]
