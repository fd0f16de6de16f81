"""Which plates each name lies in, whether a `for` states them or a vectorised statement implies them.

Dimensions that run together in some statement are joined into one. This reads the syntax, so that
it also works without data: then a name is an array only where the text shows it to be.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ppl.distributions import FAMILIES
from ppl.frontend import tree
from ppl.model.elaborate import is_levels
from ppl.model.functions import REDUCTIONS
from ppl.model.site import Site


def written(node: tree.Node) -> str:
    return " ".join(node.span.text.split())


@dataclass(eq=False)
class Dimension:
    serial: int
    size: int | None = None
    users: set[str] = field(default_factory=set)
    ranges: list[tuple[str | None, tree.Node]] = field(default_factory=list)  # each with its loop's index
    ragged: bool = False
    depth: int = 0  # the latest that it comes, among any name's indices or any statement's loops
    joined_to: Dimension | None = None

    @property
    def root(self) -> Dimension:
        return self.joined_to.root if self.joined_to else self

    def join(self, other: Dimension, always: bool = False) -> None:
        """Two dimensions of one name stay apart, and so do two of different sizes."""
        first, second = sorted((self.root, other.root), key=lambda own: own.serial)
        differ = first.users & second.users or (first.size and second.size and first.size != second.size)
        if first is not second and (always or not differ):
            second.joined_to, first.size = first, first.size or second.size
            first.users, first.ranges = first.users | second.users, first.ranges + second.ranges
            first.ragged |= second.ragged

    @property
    def label(self) -> str:
        size = f"{self.size:,}" if self.size and not self.ragged else ""
        if not self.ranges:
            return size and f"{size} {'column' if self.depth else 'row'}{'s' * (self.size != 1)}"
        index = next((f"{name} in " for name, _ in self.ranges if name), "")
        if not index and is_levels(first := self.ranges[0][1]) and size:
            return f"{size} level{'s' * (self.size != 1)} of {', '.join(map(written, first.children()))}"
        spans = [over for _, over in self.ranges if isinstance(over, tree.Range)]
        texts = list(dict.fromkeys(written(over) for _, over in self.ranges))
        if len(spans) < len(self.ranges) or self.ragged:
            over = texts[0]
        elif len(ends := {written(span.last) for span in spans}) == 1:
            over = f"1:{ends.pop()}"  # the plate holds the whole array, and so also its first elements
            if self.size and over.startswith("1:length(") and isinstance(spans[0].last, tree.Call):
                over = f"1:{self.size}"
        else:
            over = f"1:{self.size}" if self.size else ", ".join(texts)
        return index + over + (f" ({size})" if size and over != f"1:{self.size}" else "")


@dataclass(frozen=True)
class Read:
    """A name on the right of a statement. An index is None where the dimension is taken whole."""

    name: str
    reader: str
    indices: tuple[tree.Node | None, ...]
    loops: Mapping[str, Dimension]
    merged: list[Dimension] = field(default_factory=list)  # those that a sum or the like takes in whole


def _loop_followed(index: tree.Node, loops: Mapping[str, Dimension]) -> Dimension | None:
    """The loop of `i` or of `i - 1`."""
    if isinstance(index, tree.Operation) and index.operator in "+-" and len(index.operands) == 2:
        return (
            _loop_followed(index.operands[0], loops) if isinstance(index.operands[1], tree.Number) else None
        )
    return loops.get(index.name) if isinstance(index, tree.Name) else None


def _mentions(node: tree.Node, names: Mapping[str, Dimension]) -> bool:
    return any(isinstance(part, tree.Name) and part.name in names for part in node.walk())


def event_rank(law: tree.Node) -> int:
    """How many dimensions one draw has."""
    if isinstance(law, tree.Call) and law.function.name in FAMILIES:
        return FAMILIES[law.function.name].rank
    if isinstance(law, tree.Call) and law.function.name == "Ordered":
        return 1
    return max(map(event_rank, law.children()), default=0)


class Plates:
    def __init__(self, sites: Mapping[Site, str], shapes: Mapping[str, tuple[int, ...]]) -> None:
        """`sites` gives the node that each statement belongs to, parents first as far as may be."""
        self._serials, self._shapes = itertools.count(), shapes
        self._by_text: dict[tuple[str, int], Dimension] = {}
        self.dims: dict[str, list[Dimension]] = {}
        self.reads: list[Read] = []
        self._own: dict[str, list[Dimension]] = {name: [] for name in sites.values()}
        loops = {site: self._left(site, name) for site, name in sites.items()}
        for site, name in sites.items():
            self._reader, self._loops = name, loops[site]
            self._right(site, name)
        for dims in (*self.dims.values(), *(own.values() for own in loops.values())):
            for depth, dim in enumerate(dims):
                dim.root.depth = max(dim.root.depth, depth)

    def path(self, name: str) -> tuple[Dimension, ...]:
        """Outermost first. An input lies only in plates that some statement has."""
        own = {dim.root for dim in self._own.get(name, ())}
        if name not in self._own:
            stated = {dim.root for dims in self._own.values() for dim in dims}
            own = stated & {dim.root for dim in self.dims.get(name, ())}
        return tuple(sorted(own, key=lambda dim: (dim.depth, dim.serial)))

    def _dims(self, name: str, rank: int) -> list[Dimension]:
        """`rank` is what the text suggests, for a name whose shape is not known."""
        if name not in self.dims or (name not in self._shapes and not self.dims[name]):
            sizes = self._shapes.get(name, (None,) * rank)
            self.dims[name] = [Dimension(next(self._serials), size, {name}) for size in sizes]
        return self.dims[name]

    def _left(self, site: Site, name: str) -> dict[str, Dimension]:
        loops, seen = dict[str, Dimension](), list[str]()

        def running_over(over: tree.Node, index: str | None) -> Dimension:
            text = "".join(over.span.text.split())
            dim = self._by_text.setdefault((text, seen.count(text)), Dimension(next(self._serials))).root
            dim.ranges.append((index, over))
            dim.ragged |= _mentions(over, loops)
            dim.users.add(name)
            seen.append(text)
            return dim

        for plate in site.plates:
            loops[plate.index.name] = running_over(plate.over, plate.index.name)
        self._own[name] += loops.values()
        if not isinstance(site.node, tree.Factor) and (indices := site.target.indices):
            for dim, index in zip(self._dims(name, len(indices)), indices):
                if isinstance(index, tree.Range) or is_levels(index):
                    dim.join(running_over(index, None), always=True)
                elif loop := _loop_followed(index, loops):
                    dim.join(loop, always=True)
        return loops

    def _right(self, site: Site, name: str) -> None:
        drawn = isinstance(site.node, tree.Draw)
        right, event = (self._law(site.right), event_rank(site.right)) if drawn else (self._of(site.right), 0)
        left = right
        if not isinstance(site.node, tree.Factor):
            dims, indices = self._dims(name, len(right) + event), site.target.indices
            left = self._select(dims, indices, sliced_in_place=True) if indices else dims
            left = left[: len(left) - event]
            self._broadcast([left, right])
        self._own[name] += left

    def _broadcast(self, parts: Sequence[list[Dimension]]) -> list[Dimension]:
        longest = max(parts, key=len, default=[])
        widest = list(longest)
        for part in parts:
            for back, dim in enumerate(reversed(part[-len(widest) :]), 1):
                widest[-back].join(dim)
                widest[-back] = dim if widest[-back].root.size == 1 else widest[-back]
        return widest

    def _select(
        self, dims: list[Dimension], indices: Sequence[tree.Node], sliced_in_place: bool = False
    ) -> list[Dimension]:
        crossed, paired, place = list[Dimension](), list[list[Dimension]](), None
        for dim, index in zip(dims, indices):
            if loop := _loop_followed(index, self._loops):
                dim.join(loop)
            elif isinstance(index, tree.Whole | tree.Range) or is_levels(index):
                crossed.append(dim)
            elif not (sliced_in_place and _mentions(index, self._loops)):
                paired.append(self._of(index, rank=isinstance(index, tree.Name)))
                place = len(crossed) if place is None else place
        return crossed[:place] + self._broadcast(paired) + crossed[place:] if paired else crossed

    def _of(self, node: tree.Node, rank: int = 0) -> list[Dimension]:
        """The dimensions of an expression. It notes the names that it reads."""
        base, indices = (node.base, node.indices) if isinstance(node, tree.Index) else (node, ())
        if isinstance(base, tree.Name):
            if base.name in self._loops:
                return []
            dims = self._dims(base.name, len(indices) or rank * (base.name not in self._own))
            whole = [None if isinstance(i, tree.Whole | tree.Range) else i for i in indices]
            read = Read(base.name, self._reader, tuple(whole or [None] * len(dims)), self._loops)
            self.reads.append(read)
            return self._select(dims, indices) if indices else dims
        if indices:
            return self._select(self._of(base), indices)
        function = node.function.name if isinstance(node, tree.Call) else getattr(node, "operator", None)
        if function in ("length", "levels", "identity") or isinstance(node, tree.Range):
            return []
        reduces = function in (*REDUCTIONS, "logdet") and len(node.children()) == 1
        earlier = len(self.reads)
        parts = [self._of(child, reduces or function in ("@", "dot")) for child in node.children()]
        if function in ("@", "dot") and len(parts) == 2 and all(parts):
            parts[0][-1].join(parts[1][0])
            self._merge(earlier, parts[1][:1])
            return parts[0][:-1] + parts[1][1:]
        dims = self._broadcast(parts)
        if reduces or function in ("softmax", "cumsum", "inverse", "cholesky"):
            self._merge(earlier, dims[-1:] if function == "softmax" else dims)
        if isinstance(node, tree.Vector):
            return [Dimension(next(self._serials), len(parts)), *dims]
        return [] if reduces or function == "diag" else dims[::-1] if function == "transpose" else dims

    def _merge(self, earlier: int, dims: list[Dimension]) -> None:
        """Note that the reads after the first `earlier` take these dimensions in whole."""
        for read in self.reads[earlier:]:
            read.merged.extend(dims)

    def _law(self, node: tree.Node) -> list[Dimension]:
        """The dimensions over which a distribution makes separate draws."""
        if isinstance(node, tree.Vector) and all(isinstance(item, tree.Call) for item in node.items):
            return [
                *self._broadcast([self._law(item) for item in node.items]),
                Dimension(next(self._serials)),
            ]
        if not isinstance(node, tree.Call):
            return self._of(node)
        name = node.function.name
        if family := FAMILIES.get(name):
            ranks = [parameter.rank for parameter in family.parameters][: len(node.arguments)]
            ranks += [
                next((p.rank for p in family.parameters if word.name in (p.name, *p.alternatives)), 0)
                for word, _ in node.keywords
            ]
            parts = []
            for child, rank in zip(node.children(), ranks):
                earlier, dims = len(self.reads), self._of(child, rank)
                parts.append(dims[: max(len(dims) - rank, 0)])
                self._merge(earlier, dims[len(parts[-1]) :])
            return self._broadcast(parts)
        if name in ("Mixture", "Ordered"):
            return self._broadcast([self._law(child)[:-1] for child in node.children()])
        if name in ("Truncated", "Censored"):
            return self._broadcast([self._law(child) for child in node.children()])
        return self._of(node)
