"""The plates of a diagram: the model's named dimensions along which some statement repeats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ppl.model import typed
from ppl.model.check import TypedModel
from ppl.model.check.dimensions import Dimension


class Extent(NamedTuple):
    """A square array runs along one dimension twice, and so lies in two plates."""

    dim: Dimension
    turn: int


def extents(dims: Sequence[Dimension]) -> list[Extent]:
    return [Extent(dim, dims[:place].count(dim)) for place, dim in enumerate(dims)]


def written(node: typed.Node) -> str:
    return " ".join(node.span.text.split())


def loops(model: TypedModel, site: typed.Site) -> list[Dimension]:
    return [model.dims(loop)[0] for loop in site.plates]


def vectorised(model: TypedModel, site: typed.Site) -> tuple[Dimension, ...]:
    """The dimensions along which a statement repeats with no `for`. Those of one draw are not among them."""
    dims = model.dims(site.right if site.kind == "factor" else site.target)
    return dims[: -site.right.rank or None] if isinstance(site.right, typed.Law) else dims


def label(model: TypedModel, plate: Extent, shapes: Mapping[str, tuple[int, ...]], outermost: bool) -> str:
    """The range that the statements give it, and its size if the data give one."""
    ranges: list[tuple[str, typed.Node]] = []
    for site in model.sites:
        own = [(f"{loop.index.name} in ", loop.over) for loop in site.plates]
        own += [("", i) for i in site.indices if isinstance(i, typed.Sequence) or typed.applies(i, "levels")]
        dims = [*loops(model, site), *(model.dims(over)[0] for _, over in own[len(site.plates) :])]
        ranges += [found for found, extent in zip(own, extents(dims)) if extent == plate]
    # An input may be longer than the plate that reads it.
    axes = [(n in model.defining, shapes[n][axis]) for n, axis in plate.dim.axes if shapes.get(n, ())[axis:]]
    ragged = any(isinstance(part, typed.PlateIndex) for _, over in ranges for part in over.walk())
    size = 0 if ragged or not axes else max(axes)[1]
    if not ranges:
        return f"{size:,} {'row' if outermost else 'column'}{'s' * (size != 1)}" if size else ""
    index, first = next((index for index, _ in ranges if index), ""), ranges[0][1]
    if size and not index and typed.applies(first, "levels"):
        return f"{size:,} level{'s' * (size != 1)} of {written(first.parts[0])}"
    text = written(first)
    if not ragged and all(isinstance(over, typed.Sequence) for _, over in ranges):
        # The plate holds the whole array, and so also its first elements.
        end, *others = dict.fromkeys(written(over.parts[1]) for _, over in ranges)
        text = ", ".join(dict.fromkeys(written(over) for _, over in ranges)) if others else f"1:{end}"
        text = f"1:{size}" if size and (others or typed.applies(first.parts[1], "length")) else text
    return index + text + (f" ({size:,})" if size and text != f"1:{size}" else "")
