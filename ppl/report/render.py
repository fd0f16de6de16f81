"""A document as terminal text, Markdown, LaTeX or HTML."""

from __future__ import annotations

import html
import itertools
import re
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ppl.errors import printable
from ppl.ir import formula as f
from ppl.report import markup
from ppl.report.columns import padded, text_width
from ppl.report.document import Block, Equations, Heading, Inline, InlineCode, Line, Paragraph, Prose, inlines

_WIDTH = 100  # of the terminal's text
_FORMULA_WIDTH, _LONGEST_LEFT = 72, 36


class Renderer(ABC):
    def __call__(self, blocks: Sequence[Block]) -> str:
        return "\n\n".join(map(self.block, blocks))

    def block(self, block: Block) -> str:
        if isinstance(block, Heading):
            return self.heading(self.prose(block.title), block.level)
        if isinstance(block, Paragraph):
            return self.paragraph(self.prose(block.prose))
        if isinstance(block, Equations):
            return self.equations([piece for line in block.lines for piece in _broken(line)])
        return self.table([[self.prose(cell) for cell in cells] for cells in (block.header, *block.rows)])

    def prose(self, prose: Prose) -> str:
        return "".join(self.inline(_printable(item)) for item in inlines(prose))

    @abstractmethod
    def inline(self, item: Inline) -> str: ...

    @abstractmethod
    def heading(self, title: str, level: int) -> str: ...

    def paragraph(self, text: str) -> str:
        return text

    @abstractmethod
    def equations(self, lines: list[Line]) -> str: ...

    @abstractmethod
    def table(self, rows: list[list[str]]) -> str:
        """The first row is the header."""


def _printable(item: Inline) -> Inline:
    if isinstance(item, InlineCode):
        return InlineCode(printable(item.text))
    return printable(item) if isinstance(item, str) else item


def _broken(line: Line) -> Iterator[Line]:
    first, *rest = line.right.lines(_FORMULA_WIDTH)
    if line.left and len(line.left.text) > _LONGEST_LEFT:
        yield Line(None, "", line.left)
        line = replace(line, left=None)
    yield replace(line, right=first)
    yield from (Line(None, "", f.row(f.INDENT, piece)) for piece in rest)


class PlainText(Renderer):
    def inline(self, item: Inline) -> str:
        # A formula's spaces do not break, so that it stays on one line.
        return item if isinstance(item, str) else item.text.replace(" ", "\xa0")

    def __call__(self, blocks: Sequence[Block]) -> str:
        return super().__call__(blocks).replace("\xa0", " ")

    def heading(self, title: str, level: int) -> str:
        return f"{title}\n{'=-'[level > 1] * len(title)}"

    def paragraph(self, text: str) -> str:
        return "\n".join(_wrapped(text, _WIDTH))

    def equations(self, lines: list[Line]) -> str:
        lefts = [line.left.text if line.left else "" for line in lines]
        texts = [
            f"    {left:>{max(map(len, lefts))}} {line.relation:1} {line.right.text}"
            for left, line in zip(lefts, lines)
        ]
        noted = (len(t) for t, line in zip(texts, lines) if line.note and len(t) < _WIDTH - 20)
        margin = max(noted, default=0)
        annotated = (f"{t:<{margin}}    {self.prose(line.note)}".rstrip() for t, line in zip(texts, lines))
        return "\n".join(annotated)

    def table(self, rows: list[list[str]]) -> str:
        widths = _fitted([max(map(len, column)) for column in zip(*rows)], _WIDTH - 2 - 2 * len(rows[0]))
        cells = [[_wrapped(cell, width) for cell, width in zip(row, widths)] for row in rows]
        widths = [max(text_width(line) for cell in column for line in cell) for column in zip(*cells)]
        cells.insert(1, [["-" * width] for width in widths])
        lines = (line for row in cells for line in itertools.zip_longest(*row, fillvalue=""))
        return "\n".join(f"    {padded(line, widths, range(len(widths)))}".rstrip() for line in lines)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def _fitted(widths: list[int], room: int) -> list[int]:
    """The widest columns give way."""
    cap = next((cap for cap in range(room, 1, -1) if sum(min(w, cap) for w in widths) <= room), 1)
    return [max(min(width, cap), 1) for width in widths]


def _aligned(lines: list[Line]) -> str:
    def written(line: Line) -> str:
        relation = f.sign(line.relation).latex
        note = f" && {_note(line).latex}" if line.note else ""
        return f"{line.left.latex if line.left else ''} &{relation} {line.right.latex}{note}".strip()

    return "\\begin{aligned}\n{}" + " \\\\\n{}".join(map(written, lines)) + "\n\\end{aligned}"


def _note(line: Line) -> f.Formula:
    items = inlines(line.note)
    return f.row(
        *(i if isinstance(i, f.Formula) else f.phrase(i if isinstance(i, str) else i.text) for i in items)
    )


class Markdown(Renderer):
    def inline(self, item: Inline) -> str:
        if isinstance(item, f.Formula):
            return f"${item.latex.strip()}$"
        if isinstance(item, InlineCode) and not re.search(r"[`|$<]", item.text):
            return f"`{item.text}`"
        text = html.escape(item if isinstance(item, str) else item.text, quote=False)
        return re.sub(r"([\\`*_\[\]|$#~])", r"\\\1", text)

    def heading(self, title: str, level: int) -> str:
        return f"{'#' * (level + 1)} {title}"

    def equations(self, lines: list[Line]) -> str:
        return f"$$\n{_aligned(lines)}\n$$"

    def table(self, rows: list[list[str]]) -> str:
        return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{amsmath,graphicx,longtable,array}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.6em}
\setlength{\emergencystretch}{3em}
\renewcommand{\arraystretch}{1.3}
% A display that shrinks if it is wider than the line.
\newsavebox{\fitbox}
\newcommand{\fit}[1]{\sbox{\fitbox}{$\displaystyle #1$}%
  \[\ifdim\wd\fitbox>\linewidth\resizebox{\linewidth}{!}{\usebox{\fitbox}}\else\usebox{\fitbox}\fi\]}
\begin{document}"""
_TEXT_SIGNS = {
    **{sign: f"\\ensuremath{{{latex}}}" for sign, latex in f.SIGNS.items() if sign != " "},
    **{sign: f"\\{sign}" for sign in "&$_%#{}"},
    "[": "{[}",
    "]": "{]}",
    '"': r"\texttt{\char34}",
    "′": r"\ensuremath{'}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327", "`'^~=u.\"rvc"))
_LETTERS = dict(zip("ßøØæÆłŁ", ("ss", "o", "O", "ae", "AE", "l", "L")))
_TALLEST = 20  # lines in one display, which cannot break across pages


class Latex(Renderer):
    """A whole document, in ASCII, which needs only the packages that every LaTeX has."""

    def __call__(self, blocks: Sequence[Block]) -> str:
        body = re.sub(r"[^\x00-\x7f]", lambda found: _spelt(found[0]), super().__call__(blocks))
        return f"{_PREAMBLE}\n\n{body}\n\n\\end{{document}}"

    def inline(self, item: Inline) -> str:
        if isinstance(item, f.Formula):
            return f"${item.latex}$"
        if isinstance(item, InlineCode):
            return f"\\texttt{{{self.inline(item.text)}}}"
        return "".join(_TEXT_SIGNS.get(c, c) for c in item)

    def heading(self, title: str, level: int) -> str:
        return f"\\{'sub' * (level - 1)}section*{{\\boldmath {title}}}"

    def equations(self, lines: list[Line]) -> str:
        groups = (lines[first : first + _TALLEST] for first in range(0, len(lines), _TALLEST))
        return "\n".join(f"\\fit{{{_aligned(group)}}}" for group in groups)

    def table(self, rows: list[list[str]]) -> str:
        seen = [[len(re.sub(r"\\[a-zA-Z]+|[{}$]", "", cell)) + 1 for cell in row] for row in rows]
        natural = list(map(max, zip(*seen)))
        columns = "".join(
            "l" if width == wanted else f">{{\\raggedright\\arraybackslash}}p{{{width / 100}\\linewidth}}"
            for width, wanted in zip(_fitted(natural, 96 - 3 * len(natural)), natural)
        )
        header, *body = (" & ".join(row) + r" \\" for row in rows)
        opening = f"\\begin{{longtable}}{{{columns}}}"
        return "\n".join([opening, header + r" \hline", *body, r"\end{longtable}"])


def _spelt(character: str) -> str:
    """An accented letter by its command, and what the standard fonts lack by its code point."""
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{\\{_LETTERS[character]}}}" if character in _LETTERS else f"{{[U+{ord(character):04X}]}}"


class Html(Renderer):
    """A fragment with MathML, which needs no script and no style sheet."""

    def __call__(self, blocks: Sequence[Block]) -> str:
        return f'<div class="ppl-explanation">\n{super().__call__(blocks)}\n</div>'

    def inline(self, item: Inline) -> str:
        if isinstance(item, f.Formula):
            return f"<math>{item.mathml}</math>"
        return f"<code>{html.escape(item.text)}</code>" if isinstance(item, InlineCode) else html.escape(item)

    def heading(self, title: str, level: int) -> str:
        return f"<h{level + 2}>{title}</h{level + 2}>"

    def paragraph(self, text: str) -> str:
        return f"<p>{text}</p>"

    def equations(self, lines: list[Line]) -> str:
        def cell(side: str, content: str) -> str:
            style = f"text-align:{side};text-align:-webkit-{side};padding:0.25em 0.1em"
            return f'<mtd columnalign="{side}" style="{style}">{content}</mtd>'

        rows = (
            cell("right", line.left.mathml if line.left else "")
            + cell("left", f.sign(line.relation).mathml + line.right.mathml)
            + cell("left", f'<mspace width="2em"></mspace>{_note(line).mathml}' if line.note else "")
            for line in lines
        )
        table = f'<mtable displaystyle="true">{"".join(f"<mtr>{row}</mtr>" for row in rows)}</mtable>'
        return f'<div style="overflow-x:auto;padding:0.3em 0"><math display="block">{table}</math></div>'

    def table(self, rows: list[list[str]]) -> str:
        return markup.table(rows, range(len(rows[0])), ";padding-right:1em")


RENDERERS = {"text": PlainText(), "markdown": Markdown(), "latex": Latex(), "html": Html()}
