"""A plate diagram as DOT or as Mermaid. Nodes are numbered, so a user's text appears only in quoted labels."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ppl.report.diagram.structure import Kind, Node, Plate, Structure

FILLS: dict[Kind, str] = {
    "latent": "#ffffff",
    "observed": "#a9cde8",
    "partly observed": "#d9eaf6",
    "deterministic": "#ffffff",
    "input": "#dde2e8",
    "factor": "#3e4c59",
}


def _ids(structure: Structure) -> dict[Node | Plate, str]:
    nodes: dict[Node | Plate, str] = {node: f"n{k}" for k, node in enumerate(structure.nodes, 1)}
    return nodes | {plate: f"cluster{k}" for k, plate in enumerate(structure.page.walk())}


def _dot_label(*lines: str) -> str:
    """Graphviz reads backslash escapes and HTML entities in a label."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines if line)
    return 'label="' + "\\n".join(escaped) + '"'


def dot(structure: Structure) -> str:
    ids = _ids(structure)

    def within(plate: Plate) -> Iterator[str]:
        for node in plate.nodes:
            look = f'shape={"ellipse" if node.caption else "box"}, fillcolor="{FILLS[node.kind]}"'
            look += {"input": ', style="filled,rounded"', "factor": ", fontcolor=white"}.get(node.kind, "")
            yield f"{ids[node]} [{_dot_label(node.name, node.caption)}, {look}]"
        for inner in plate.plates:
            yield f"subgraph {ids[inner]} {{"
            yield f"  graph [{_dot_label(inner.label)}, labelloc=b, labeljust=r, style=rounded]"
            yield from (f"  {line}" for line in within(inner))
            yield "}"

    lines = [f'{part} [fontname="Helvetica"]' for part in ("graph", "edge")]
    lines += ['node [fontname="Helvetica", style=filled]', *within(structure.page)]
    for edge in structure.edges:
        look = f" [{_dot_label(edge.label)}, style=dashed]" if edge.label else ""
        lines.append(f"{ids[edge.parent]} -> {ids[edge.child]}{look}")
    return "\n".join(["digraph model {", *(f"  {line}" for line in lines), "}\n"])


def _mermaid_label(*lines: str) -> str:
    """Mermaid reads HTML, Markdown and TeX in a label, so ASCII punctuation goes as numbered entities."""
    escaped = (
        re.sub(r"[!-'*+\-./;-@\[-`{-~]|(?<=fa):", lambda m: f"#{ord(m[0])};", line) for line in lines if line
    )
    return '"' + ("<br/>".join(escaped) or " ") + '"'


def mermaid(structure: Structure) -> str:
    ids = _ids(structure)

    def within(plate: Plate) -> Iterator[str]:
        for node in plate.nodes:
            outline = "([{}])" if node.caption else "({})" if node.kind == "input" else "[{}]"
            label = _mermaid_label(node.name, node.caption)
            yield f"{ids[node]}{outline.format(label)}:::{node.kind.split()[0]}"
        for inner in plate.plates:
            yield f"subgraph {ids[inner]} [{_mermaid_label(inner.label)}]"
            yield from (f"  {line}" for line in within(inner))
            yield "end"
            yield f"style {ids[inner]} fill:#f5f7fa,stroke:#9aa5b1,color:#1f2933"

    lines = list(within(structure.page))
    for edge in structure.edges:
        arrow = f"-.->|{_mermaid_label(edge.label)}|" if edge.label else "-->"
        lines.append(f"{ids[edge.parent]} {arrow} {ids[edge.child]}")
    for kind in dict.fromkeys(node.kind for node in structure.nodes):
        ink = "#ffffff" if kind == "factor" else "#1f2933"
        lines.append(f"classDef {kind.split()[0]} fill:{FILLS[kind]},stroke:#3e4c59,color:{ink}")
    return "\n".join(["flowchart TD", *(f"  {line}" for line in lines), ""])
