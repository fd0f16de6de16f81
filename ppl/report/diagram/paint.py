"""A plate diagram as a picture. One unit is one point."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Ellipse, FancyBboxPatch, Polygon
from matplotlib.textpath import text_to_path
from scipy.interpolate import PchipInterpolator

from ppl.ir.expr import Floats
from ppl.report.diagram.layout import Box, Layout, lay_out
from ppl.report.diagram.structure import Edge, Node, Structure
from ppl.report.diagram.text import FILLS
from ppl.report.plots import style

_NAME, _CAPTION, _LABEL = 13.0, 8.5, 10.0  # font sizes
_PLATE_FILLS = ("#f5f7fa", "#e9edf2")
_LINE = "#3e4c59"
_LOOP = 20.0  # how far an edge from a node to itself stands out
_LONGEST_SIDE = 6000.0  # past this, a drawing is made at a lower resolution
_ALONG = np.linspace(0, 1, 400)[:, None]


def _width(text: str, size: float) -> float:
    return float(text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0])


def _size(node: Node) -> tuple[float, float]:
    name = _width(node.name, _NAME)
    if not node.caption:
        return max(name + 18, 30 if node.kind == "input" else 44), 26 if node.kind == "input" else 30
    return max(1.12 * name + 22, 1.25 * _width(node.caption, _CAPTION) + 14, 58), 46


def _covers(node: Node, box: Box, points: Floats, margin: float) -> Floats:
    offsets = abs(points - box.centre) / (np.array([box.width, box.height]) / 2 + margin)
    return np.asarray((np.hypot(*offsets.T) if node.caption else offsets.max(axis=1)) < 1)


def _routes(edge: Edge, layout: Layout) -> Iterator[Floats]:
    """From centre to centre, the plainest first."""
    start, end = layout.nodes[edge.parent].centre, layout.nodes[edge.child].centre
    if edge.parent == edge.child:
        angle, half = 2 * np.pi * _ALONG, layout.nodes[edge.parent].width / 2
        yield start + np.hstack([half + 4 - (_LOOP - 4) * np.cos(angle), -12 * np.sin(angle)])
        return
    if edge in layout.passes:
        yield start + _ALONG * (end - start)
        if passes := layout.passes[edge]:
            x, y = np.array([start, *(box.centre for box in passes), end]).T
            down = y[0] + _ALONG * (y[-1] - y[0])
            yield np.hstack([PchipInterpolator(y, x)(down), down])
    across = (end - start)[::-1] * [1, -1] / np.hypot(*(end - start))
    for bend in (22, -22, 40, -40, 65, -65, 100, -100):
        yield start + _ALONG * (end - start) + 4 * bend * _ALONG * (1 - _ALONG) * across


def route(edge: Edge, layout: Layout) -> Floats:
    """The first route that is clear of other nodes, or the clearest; from border to border."""
    others = [node for node in layout.nodes if node not in (edge.parent, edge.child)]
    tried = []
    for points in _routes(edge, layout):
        low, high = points.min(axis=0), points.max(axis=0)
        near = (n for n in others if layout.nodes[n].bottom >= low[1] and layout.nodes[n].top <= high[1])
        tried.append((sum(int(_covers(node, layout.nodes[node], points, 3).sum()) for node in near), points))
        if not tried[-1][0]:
            break
    points = min(tried, key=lambda pair: pair[0])[1]
    hidden = [_covers(node, layout.nodes[node], points, 0.5) for node in (edge.parent, edge.child)]
    return np.asarray(points[~np.any(hidden, axis=0)])


def arranged(structure: Structure) -> Layout:
    loops = {e.parent: _LOOP + 4 + _width(e.label, _LABEL) for e in structure.edges if e.parent == e.child}
    labels = {plate: _width(plate.label, _LABEL) + 16 for plate in structure.page.walk()}
    return lay_out(structure, {node: _size(node) for node in structure.nodes}, loops, labels)


@style.styled
def paint(structure: Structure) -> style.Picture:
    layout = arranged(structure)
    routes = {edge: route(edge, layout) for edge in structure.edges}
    page = layout.plates[structure.page]
    corners = np.array([[page.left, page.top], [page.right, page.bottom]])
    everything = np.vstack([corners, *(points + pad for points in routes.values() for pad in (-8, 8))])
    low, high = everything.min(axis=0), everything.max(axis=0)
    width, height = high - low
    figure = style.Picture((width / 72, height / 72), dpi=min(200, 72 * _LONGEST_SIDE / max(width, height)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    axes.set_axis_off()
    depths = {structure.page: 0}
    for plate in structure.page.walk():
        depths |= dict.fromkeys(plate.plates, depths[plate] + 1)
        if plate is not structure.page:
            fill = _PLATE_FILLS[1 - depths[plate] % 2]
            _plate(axes, layout.plates[plate], plate.label, fill, everything[2:])
    for edge, points in routes.items():
        _edge(axes, edge, points)
    for node, box in layout.nodes.items():
        _node(axes, node, box.centre)
    return figure


def _rounded(left: float, top: float, width: float, height: float, radius: float) -> FancyBboxPatch:
    return FancyBboxPatch((left, top), width, height, f"round,pad=0,rounding_size={radius}")


def _plate(axes: Axes, box: Box, label: str, fill: str, edges: Floats) -> None:
    """The label takes the corner that edges cross less."""
    patch = _rounded(box.left, box.top, box.right - box.left, box.bottom - box.top, 7)
    axes.add_patch(patch).set(facecolor=fill, edgecolor="#9aa5b1", linewidth=1)
    width, (x, y) = _width(label, _LABEL), edges.T
    baseline = box.top + 16 if box.label_above else box.bottom - 8
    level = x[(y > baseline - 7) & (y < baseline)]
    left = min(
        (box.right - 8 - width, box.left + 8),
        key=lambda at: int(((level > at - 2) & (level < at + width + 2)).sum()),
    )
    backing = {"facecolor": fill, "edgecolor": "none", "pad": 1}
    axes.text(left + width / 2, baseline, label, size=_LABEL, ha="center", color=style.MUTED, bbox=backing)


def _edge(axes: Axes, edge: Edge, points: Floats) -> None:
    tip = points[-1]
    shaft = points[: np.flatnonzero(np.hypot(*(points - tip).T) >= 7).max(initial=0) + 1]
    forward = (tip - shaft[-1]) / np.hypot(*(tip - shaft[-1]))
    base, side = tip - 8.5 * forward, 3.2 * forward[::-1] * [1, -1]
    colour = "#8793a0" if edge.parent.kind == "input" else _LINE
    axes.plot(*shaft.T, color=colour, lw=1.2, ls=(0, (3, 1.5)) if edge.label else "-", zorder=2)
    axes.add_patch(Polygon([tip, base + side, base - side], facecolor=colour, lw=0, zorder=2))
    x, y = points[len(points) // 2]
    outward = x >= (points[0, 0] + tip[0]) / 2 - 1
    if edge.label:
        x, align = (x + 4, "left") if outward else (x - 4, "right")
        axes.text(x, y, edge.label, size=_LABEL, ha=align, va="center", color=_LINE)


def _node(axes: Axes, node: Node, centre: Floats) -> None:
    (width, height), (x, y) = _size(node), centre
    if node.caption:
        patch = axes.add_patch(Ellipse((x, y), width, height))
        axes.text(x, y + 12.5, node.caption, size=_CAPTION, ha="center", color=_LINE, zorder=5)
    else:
        outline = _rounded(x - width / 2, y - height / 2, width, height, 8 * (node.kind == "input"))
        patch = axes.add_patch(outline)
    is_input = node.kind == "input"
    patch.set(facecolor=FILLS[node.kind], edgecolor="#8793a0" if is_input else _LINE, zorder=4)
    patch.set(linewidth=0.8 if is_input else 1.4)
    if node.kind == "partly observed":
        angles = np.pi * (_ALONG + 0.5)
        half = centre + np.hstack([width * np.cos(angles), height * np.sin(angles)]) / 2
        axes.add_patch(Polygon(half, facecolor=FILLS["observed"], lw=0, zorder=3))
        patch.set(fill=False)
    colour = "white" if node.kind == "factor" else style.INK
    axes.text(x, y + (0 if node.caption else 4.5), node.name, size=_NAME, ha="center", color=colour, zorder=5)
