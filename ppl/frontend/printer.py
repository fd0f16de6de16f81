"""A tree as text in the language, which parses back to the same tree."""

from __future__ import annotations

import inspect
import re
from collections import deque
from collections.abc import Sequence

from ppl.errors import Span
from ppl.frontend import tree
from ppl.frontend.tree import Node, Statement

# The grammar's levels, from the loosest.
_LEVELS = {
    operator: level
    for level, operators in enumerate(
        ("or", "and", "not", "< <= > >= == !=", ":", "+ -", "* / @", "sign", "^", "atom")
    )
    for operator in operators.split()
}
_PLAIN_NAME = re.compile(r"(?!(for|in|and|or|not)$)[^\W\d]\w*(\.\w+)*")
_INDENT = "  "
_WIDTH = 100


def format_expression(node: Node, least: int = 0) -> str:
    """In brackets if its operator is looser than the level `least`."""
    text, operator = _spell(node)
    return f"({text})" if _LEVELS[operator] < least else text


def _spell(node: Node) -> tuple[str, str]:
    """The text, and its outermost operator."""
    match node:
        case tree.Operation(_, operator, (operand,)):
            kind = "not" if operator == "not" else "sign"
            return ("not " if kind == "not" else "-") + format_expression(operand, _LEVELS[kind] + 1), kind
        case tree.Operation(_, operator, (left, right)):
            level = _LEVELS[operator]
            chains = operator != "^" and level != _LEVELS["<"]
            sides = format_expression(left, level + (not chains)), format_expression(right, level + 1)
            return ("^" if operator == "^" else f" {operator} ").join(sides), operator
        case tree.Range():
            return ":".join(format_expression(end, _LEVELS["sign"]) for end in node.children()), ":"
        case tree.Number():
            return re.sub(r"\.0$|(?<=e)\+|(?<=e-)0", "", repr(node.value)), "atom"
        case tree.Text():
            return f"'{node.value}'" if '"' in node.value else f'"{node.value}"', "atom"
        case tree.Name():
            return node.name if _PLAIN_NAME.fullmatch(node.name) else f"`{node.name}`", "atom"
        case tree.Vector():
            return f"[{_listed(node.items)}]", "atom"
        case tree.Index():
            return f"{format_expression(node.base, _LEVELS['atom'])}[{_listed(node.indices)}]", "atom"
        case tree.Call():
            named = (f"{word.name} = {format_expression(value)}" for word, value in node.keywords)
            arguments = ", ".join((*map(format_expression, node.arguments), *named))
            return f"{node.function.name}({arguments})", "atom"
    return ":", "atom"


def _listed(nodes: Sequence[Node]) -> str:
    return ", ".join(map(format_expression, nodes))


def _left(target: tree.Target) -> str:
    return format_expression(target.name) + (f"[{_listed(target.indices)}]" if target.indices else "")


def _head(statement: Statement) -> str:
    match statement:
        case tree.Plate():
            return f"for {format_expression(statement.index)} in {format_expression(statement.over)} {{"
        case tree.Draw():
            return f"{_left(statement.target)} ~ {format_expression(statement.distribution)}"
        case tree.Assign(link=link):
            left = f"{link.name}({_left(statement.target)})" if link else _left(statement.target)
            return f"{left} = {format_expression(statement.value)}"
    return f"factor {format_expression(statement.value)}"


def format_program(program: tree.Program, comments: Sequence[Span] = ()) -> str:
    """Each comment goes beside or above the statement that it stood by, and blank lines are kept."""
    writer = _Printer(program.source.text, deque(comments))
    start = program.statements[0].span.start if program.statements else 0
    if program.prepared:
        # Statements that were moved here out of the model leave their comments behind.
        writer.limit = start
        writer.comments_before(writer.text.rfind("{", 0, program.prepared[0].span.start), "")
        writer.lines.append("prepare {")
        writer.block(program.prepared, _INDENT)
        writer.lines += ["}", ""]
    writer.limit = len(program.source.text)
    writer.block(program.statements, "")
    writer.comments_before(writer.limit, "")
    return "\n".join(writer.lines).strip("\n") + "\n"


class _Printer:
    def __init__(self, text: str, comments: deque[Span]) -> None:
        self.text, self.comments = text, comments
        self.lines: list[str] = []
        self.reached = self.limit = 0  # in the text: the end of what is written, and of the comments to take

    def block(self, statements: Sequence[Statement], indent: str) -> None:
        for statement in statements:
            head = statement.over.span if isinstance(statement, tree.Plate) else statement.span
            self.comments_before(head.end, indent)
            self._keep_gap(statement.span.start)
            self.lines += _folded(_head(statement), indent)
            self.reached = head.end
            if isinstance(statement, tree.Plate):
                self._comment_beside()
                self.block(statement.body, indent + _INDENT)
                self.comments_before(statement.span.end, indent + _INDENT)
                self.lines.append(indent + "}")
                self.reached = statement.span.end
            self._comment_beside()

    def _comment_beside(self) -> None:
        following = self.comments[0] if self.comments else None
        if not following or not self.reached <= following.start < self.limit or "\n" in following.text:
            return
        if not self.text[self.reached : following.start].strip(" \t;){"):
            self.lines[-1] += "  " + _comment_lines(self.comments.popleft())[0]
            self.reached = following.end

    def comments_before(self, position: int, indent: str) -> None:
        while self.comments and self.comments[0].start < min(position, self.limit):
            comment = self.comments.popleft()
            self._keep_gap(comment.start)
            self.lines += [indent + line for line in _comment_lines(comment)]
            self.reached = comment.end

    def _keep_gap(self, position: int) -> None:
        follows = self.lines and self.lines[-1] and not self.lines[-1].endswith("{")
        if follows and re.search(r"\n[ \t]*\n", self.text[self.reached : position]):
            self.lines.append("")


def _comment_lines(comment: Span) -> list[str]:
    if comment.text.startswith("#"):
        # A declaration is not written out, so its comment says what it was about.
        line = comment.source.text[comment.start - comment.column + 1 : comment.start]
        declared = re.fullmatch(r"\s*(?:var\s+)?(\w[^~<={}()]*?)[,;]\s*", line)
        return [(f"# {declared[1]}: {comment.text.lstrip('# ')}" if declared else comment.text).rstrip()]
    lines = inspect.cleandoc(re.sub(r"(?m)^[ \t]*\*+", "", comment.text[2:-2])).split("\n")
    return [f"# {line}".rstrip() for line in lines]


def _folded(statement: str, indent: str) -> list[str]:
    """A statement goes on after an operator, so a long sum is broken there."""
    lines = [indent]
    for piece in re.split(r"(?<= [-+] )", statement):
        if len(lines[-1] + piece) > _WIDTH and lines[-1].strip():
            lines.append(indent + 2 * _INDENT)
        lines[-1] += piece
    return [line.rstrip() for line in lines]
