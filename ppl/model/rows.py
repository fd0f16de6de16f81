"""The rows of a bound model, and the same typed model over other rows.

**The rule for `prepare` and for statistics such as `mean(x)`.** Where the model is fitted to the new rows (`update`,
`with_data`, the bootstrap), it is bound to the given data alone, so all are computed again. Where a fit's draws carry
over (`predict`, `ppc`, `simulate`, folds), they keep their fitted values, and only a new row's own are computed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ppl.errors import PplError
from ppl.io.data import Dataset
from ppl.ir.expr import Ints
from ppl.model import typed
from ppl.model.check import TypedModel
from ppl.model.check.dimensions import Dimension, followed
from ppl.model.graph import Graph
from ppl.model.observations import observed_names
from ppl.model.typed import Apply, Constant, Name, Node, Site


@dataclass(frozen=True)
class Sample:
    """Observed names, and all that runs along their first dimension."""

    model: TypedModel
    dims: tuple[Dimension, ...]  # none for single draws; several only if the user says that they go together
    count: int
    observed: tuple[str, ...]
    arrays: dict[str, int]  # each name with a value a row, latent ones too, and the axis of its rows
    sizes: tuple[str, ...]  # numbers in the data that count the rows

    def take(self, data: Dataset, rows: Ints) -> Dataset:
        """These rows, counted from 0, which may repeat. A label that loses all its rows is still a level."""
        if not self.dims:
            cause = f"`{self.observed[0]}` is a single observation, so it has no rows to choose among"
            raise PplError("no-rows", cause, fix="give the data one row for each trial or measurement")
        taken = dict(data)
        for name, axis in (own for dim in self.dims for own in dim.axes):
            if name in data and data[name].values.shape[axis:][:1] == (self.count,):
                taken[name] = taken[name].with_values(taken[name].values.take(rows, axis))
        return self.resized(taken, len(rows))

    def resized(self, data: Dataset, count: int) -> Dataset:
        return data | {n: replace(data[n], values=np.array(float(count))) for n in self.sizes if n in data}


def samples(graph: Graph, observed: Collection[str] = (), model: TypedModel | None = None) -> list[Sample]:
    """Those that hold the `observed` names; by default, all. `model` is the graph's, with more expressions."""
    model, groups = model or graph.model, dict[object, list[str]]()
    ranks = {own.term.origin.name: len(own.distribution.event) for own in graph.observations}
    for name in observed_names(graph):
        shape = graph.data[name].values.shape
        key = (model.dims(name)[0], shape[0]) if len(shape) > ranks[name] else name
        groups.setdefault(key, []).append(name)
    wanted = set(observed_names(graph, observed))
    return [_sample(graph, model, own, key in own) for key, own in groups.items() if wanted & {*own}]


def one_sample(graph: Graph, observed: Collection[str] = (), model: TypedModel | None = None) -> Sample:
    """Names that are given as `observed` share their rows, if they have equally many."""
    found = samples(graph, observed, model)
    names = [name for own in found for name in own.observed]
    if len({(own.count, bool(own.dims)) for own in found}) > 1 or (len(found) > 1 and not observed):
        cause = f"{', '.join(f'`{name}`' for name in names)} are each observed on rows of their own, "
        fix = f"choose one, as in `--observed {names[0]}`"
        raise PplError("ambiguous-rows", cause + "so it is not clear what a row is", fix=fix)
    return _sample(graph, found[0].model, names, not found[0].dims)


def _sample(graph: Graph, model: TypedModel, observed: list[str], single: bool) -> Sample:
    shapes = {name: own.values.shape for name, own in graph.data.items()}
    if single:  # what `prepare` makes it from is a single value too
        above = {o for name in observed for o in computed_from(model, name) if shapes.get(o) == shapes[name]}
        return Sample(model, (), 1, tuple(observed), dict.fromkeys([*observed, *sorted(above)], 0), ())
    dims, count = tuple(dict.fromkeys(model.dims(name)[0] for name in observed)), shapes[observed[0]][0]
    shapes |= {name: own.value.shape for name, own in graph.quantities.items()}
    # What only broadcasts along the rows, or covers a part of them, does not grow with them.
    axes = sorted(
        (k, name) for dim in dims for name, k in dim.axes if shapes.get(name, ())[k:][:1] == (count,)
    )
    numbers = {name: graph.data[name].values for dim in dims for name in dim.sizes if name in graph.data}
    sizes = tuple(name for name, value in numbers.items() if not value.ndim and value == count)
    return Sample(model, dims, count, tuple(observed), {name: axis for axis, name in reversed(axes)}, sizes)


# What reads what.


def computed_from(model: TypedModel, name: str) -> set[str]:
    """All that `prepare` computes it from."""
    found = [name]
    for own in found:
        found += {n for site in model.preparing.get(own, ()) for n in site.right.parents()} - {*found}
    return set(found[1:])


def sources(graph: Graph, name: str) -> set[str]:
    """The given data that a name's values come from: itself, unless `prepare` computed it."""
    return {name} if name in graph.given else computed_from(graph.model, name) & graph.given.keys()


def upstream(model: TypedModel, name: str, stop: Collection[str] = ()) -> set[str]:
    """The name and all that its statements read, in turn. `prepare` is not followed past the names in `stop`."""
    found = [name]
    for own in found:
        sites = [*model.defining.get(own, ()), *(() if own in stop else model.preparing.get(own, ()))]
        found += {other for site in sites for other in site.names()} - {*found}
    return set(found)


def spread(sample: Sample, name: str) -> set[str]:
    """The name, and those that read it, as far as the first that have rows or are random."""
    network, found = sample.model.whole_network, [name]
    for own in found:
        if own in network and own not in sample.arrays and (own == name or own not in sample.model.random):
            found += [child for child in network.successors(own) if child not in found]
    return set(found)


def in_layouts(model: TypedModel) -> set[str]:
    """The names that say which elements the statements define."""
    return {
        name for site in (*model.prepared, *model.sites) for root in site.layout for name in root.parents()
    }


# Statistics.


def _is_statistic(sample: Sample, node: Node, site: Site) -> bool:
    """Whether it counts the rows, or is a function that takes them all in and so gives one value for them all."""
    model = sample.model
    if not isinstance(node, Apply) or node.function in ("levels", "concat"):
        return isinstance(node, Name) and node.name in sample.sizes
    plates = (followed(own, site.plates) for own in node.walk() if isinstance(own, typed.PlateIndex))
    if any(plate and model.dims(plate)[0] in sample.dims for plate in plates):
        return False
    has_rows = [not {*sample.dims}.isdisjoint(model.dims(own)) for own in (node, *node.parts)]
    return any(has_rows[1:]) and not has_rows[0]


def reading(sample: Sample, sites: Iterable[Site]) -> set[Literal["statistics", "rows"]]:
    """What of the sample these statements read, through any that compute: its statistics, its rows singly, or both."""
    model, pending = sample.model, [(site.right, site) for site in sites]
    found, seen = set[Literal["statistics", "rows"]](), set[str]()
    for node, site in pending:
        if _is_statistic(sample, node, site):
            found.add("statistics")
        elif isinstance(node, Name) and node.name not in seen:
            seen.add(node.name)
            found.update(["rows"] if node.name in sample.arrays else [])
            above = (*model.preparing.get(node.name, ()), *model.defining.get(node.name, ()))
            pending += [(own.right, own) for own in above if own.kind == "="]
        elif not isinstance(node, typed.Sequence):
            pending += [(part, site) for part in node.parts]
    return found


def longer(
    sample: Sample, count: int, statistics: range, needed: Collection[str], varied: Collection[str] = ()
) -> TypedModel:
    """The `needed` statements over `count` rows, with each statistic taken over some of them alone.

    The `varied` inputs, which were single numbers, now have a value a row.
    """
    model, plates = sample.model, dict[typed.Loop, typed.Loop]()
    sizing = {other for name in in_layouts(model) - {*sample.arrays} for other in upstream(model, name)}
    by_row = {name for own in varied for name in spread(sample, own)} - {*sample.arrays}
    ends = {own.parts[1] for dim in sample.dims for own in dim.ranges if isinstance(own, typed.Sequence)}

    def grown(node: Node) -> Node | None:
        """The 6 of `for i in 1:6` counts the rows."""
        counts = node in ends and getattr(node, "value", None) == sample.count
        return Constant(node.span, float(count)) if counts else None

    def within(node: Node) -> Node | None:
        span = node.span
        own = typed.Sequence(
            span, parts=tuple(Constant(span, k + 0.0) for k in (statistics.start + 1, statistics.stop))
        )
        if node in ends or (isinstance(node, Name) and node.name in sample.sizes):
            counts = not isinstance(node, Constant) or grown(node)
            return Constant(span, float(len(statistics))) if counts and not node.parts else None
        if isinstance(node, Name) and node.name in sample.arrays:
            along = (dim in sample.dims for dim in model.dims(node.name))
            return typed.selection(node, *(own if has_rows else typed.Whole(span) for has_rows in along))
        return None

    def rewritten(site: Site) -> Site:
        plate = next(filter(None, (model.along(site, dim) for dim in sample.dims)), None)

        def rule(node: Node) -> Node | None:
            if isinstance(node, typed.Sequence):
                return node.rewritten(grown)
            if sample.dims and site.name not in sizing and _is_statistic(sample, node, site):
                return node.rewritten(within)
            is_varied = isinstance(node, Name) and node.name in by_row
            return typed.selection(node, plate.index) if plate and is_varied else None

        own = tuple(plates.setdefault(p, replace(p, over=p.over.rewritten(grown))) for p in site.plates)
        return replace(
            site, target=site.target.rewritten(grown), right=site.right.rewritten(rule), plates=own
        )

    sites, prepared = (
        tuple(rewritten(s) for s in own if s.name in needed) for own in (model.sites, model.prepared)
    )
    return replace(model, sites=sites, prepared=prepared)
