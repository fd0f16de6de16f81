"""A model's data with more rows: what `posterior.update` fits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.errors import PplError
from ppl.frontend import tree
from ppl.io.data import Column, Dataset
from ppl.io.data.labels import encode
from ppl.ir.expr import Floats
from ppl.model.model import Graph
from ppl.model.order import names_read
from ppl.model.site import sites_in
from ppl.model.table import as_labels


def _refusal(cause: str, fix: str | None = None) -> PplError:
    return PplError("bad-update", cause, fix=fix)


def _texts(column: Column) -> list[str]:
    codes = np.nan_to_num(column.values).astype(int).ravel().tolist()
    return [("", *(column.labels or ()))[code] for code in codes]


def _same(old: Column, new: Column) -> bool:
    if old.labels or new.labels:
        return bool(old.labels and new.labels) and _texts(old) == _texts(new)
    return np.array_equal(old.values, new.values, equal_nan=True)


def _stacked(name: str, old: Column, new: Column, first: Floats, second: Floats) -> Column:
    """`first` and `second` are the two columns' values, each with its rows on the first axis."""
    if first.shape[1:] != second.shape[1:]:
        raise _refusal(
            f"a row of `{name}` has the shape {first.shape[1:]}, but a new one has {second.shape[1:]}"
        )
    values, origin = np.concatenate([first, second]), f"{old.origin} and the new rows"
    if not old.labels and not new.labels:
        return Column(values, origin, stray=old.stray or new.stray, table=new.table)
    added = as_labels(name, replace(new, values=second), old.labels or ())
    is_known = set(added.labels or ()) <= set(old.labels or ())
    if not (old.labels or np.isnan(old.values).all()) or not (new.labels or is_known):
        raise new.stray or _refusal(f"`{name}` is text in one set of data and numbers in the other")
    cells = _texts(replace(old, values=first)) + _texts(added)
    codes, labels = encode(cells, {cell: cell or None for cell in cells})
    return Column(codes.reshape(values.shape), origin, labels, stray=old.stray or new.stray, table=new.table)


def _uses(graph: Graph, observed: set[str]) -> tuple[set[str], set[str]]:
    """The names that the observations read, directly or through definitions; and those that end a range."""
    sites, inputs, ends = list(sites_in(graph.program.statements)), set(observed), set[str]()
    for site in sites:
        indices = () if isinstance(site.node, tree.Factor) else site.target.indices
        for root in (site.right, *indices, *(plate.over for plate in site.plates)):
            ends.update(*(names_read(node.last) for node in root.walk() if isinstance(node, tree.Range)))
    for _ in sites:
        for site in sites:
            if site.name in (inputs if isinstance(site.node, tree.Assign) else observed):
                inputs.update(names_read(site.right))
    return inputs, ends


def appended(graph: Graph, more: Dataset) -> Dataset:
    """Rows are added to the observed variables and to the inputs that go with them.

    One number, or one draw, counts as one row. A size such as the N of `1:N` grows with the rows.
    Anything else may be given again, but not changed.
    """
    data, written = dict(graph.data), list(sites_in(graph.program.statements))
    ranks = {o.term.origin.name: len(o.distribution.event) for o in graph.observations}
    drawn = [site.name for site in written if isinstance(site.node, tree.Draw)]
    given = [name for name in dict.fromkeys(drawn) if name in more]
    if not given:
        names = ", ".join(f"`{name}`" for name in ranks or dict.fromkeys(drawn))
        raise _refusal("the new data have no random variable of the model", f"give new values of {names}")
    inputs, ends = _uses(graph, set(given))
    growth: dict[float, set[int]] = {}  # the old numbers of rows, each with how many are added
    for name in (name for name in given if name in data):
        old, new = data[name], more[name]
        first = old.values[None] if old.values.ndim == ranks.get(name, 0) else old.values
        second = new.values[None] if new.values.ndim < first.ndim else new.values
        data[name] = _stacked(name, old, new, first, second)
        growth.setdefault(len(first), set()).add(len(second))
    for name in (name for name in graph.data if name not in given):
        old, new = data[name], more.get(name, data[name])
        if name in ends and not old.values.ndim and len(added := growth.get(old.values.item(), ())) == 1:
            data[name] = replace(old, values=old.values + min(added))
        elif name in more and name in inputs:
            data[name] = _input(name, old, new, growth)
        elif name in graph.network and not _same(old, new):
            fix = "to change it, compile the model again with all of the data"
            raise _refusal(f"`{name}` does not belong to the new rows, and it differs from before", fix)
    return more | data


def _input(name: str, old: Column, new: Column, growth: dict[float, set[int]]) -> Column:
    pairs = [(int(before), added) for before, some in growth.items() for added in sorted(some)]
    for before, added in pairs:
        if old.values.shape[:1] == (before,) and new.values.shape == (added, *old.values.shape[1:]):
            return _stacked(name, old, new, old.values, new.values)
        if old.values.shape == (before, *new.values.shape) and (added == 1 or not new.values.ndim):
            return _stacked(
                name, old, new, old.values, np.broadcast_to(new.values, (added, *new.values.shape))
            )
    if _same(old, new):
        return old
    if not old.values.ndim and len(pairs) == 1 and new.values.shape in ((), pairs[0][1:]):
        return _stacked(name, old, new, *map(np.broadcast_to, (old.values, new.values), pairs[0]))
    raise _refusal(f"`{name}` does not have one value for each new row, and it differs from before")


def check_used(before: Graph, after: Graph) -> None:
    """A plate of fixed length would drop the new rows."""
    known = {warning.cause for warning in before.warnings}
    for warning in after.warnings:
        if warning.code == "unused-data" and warning.cause not in known:
            raise PplError(
                "bad-update", warning.cause, warning.span, "end the plate at `length(…)`, or at a name"
            )
