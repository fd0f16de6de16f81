"""What a plate diagram shows, apart from where."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import networkx as nx
import numpy as np

from ppl.distributions import FAMILIES
from ppl.errors import printable
from ppl.frontend import tree
from ppl.io.data import Dataset
from ppl.model.model import Graph
from ppl.model.order import name_graph
from ppl.model.site import Site, sites_in
from ppl.report.diagram.plates import Dimension, Plates, Read, written

Kind: TypeAlias = Literal["latent", "observed", "partly observed", "deterministic", "input", "factor"]


@dataclass(frozen=True)
class Node:
    name: str
    kind: Kind
    caption: str  # the family of a random variable


@dataclass(frozen=True)
class Edge:
    """Within a plate an edge joins like elements. `label` says which elements are read, where that is not so."""

    parent: Node
    child: Node
    label: str


@dataclass(eq=False)
class Plate:
    """Plates form a tree. Where two would cross, the inner one is drawn once inside the outer and once outside."""

    label: str
    nodes: list[Node]
    plates: list[Plate]

    def walk(self) -> Iterator[Plate]:
        yield self
        for plate in self.plates:
            yield from plate.walk()


@dataclass(frozen=True)
class Structure:
    page: Plate  # holds everything, and is not drawn
    edges: list[Edge]

    @property
    def nodes(self) -> list[Node]:
        return [node for plate in self.page.walk() for node in plate.nodes]


def structure(program: tree.Program, data: Dataset, graph: Graph | None) -> Structure:
    """With no graph some data are lacking, so the random variables that nothing depends on are taken as observed."""
    sites = list(sites_in(program.statements))
    factors = [site for site in sites if isinstance(site.node, tree.Factor)]
    owners = {site: site.name for site in sites}
    owners |= {site: f"factor {number}" for number, site in enumerate(factors, 1)}
    stages = nx.condensation(name_graph(sites))
    order = {
        name: k for k, c in enumerate(nx.topological_sort(stages)) for name in stages.nodes[c]["members"]
    }
    shapes = {name: column.values.shape for name, column in data.items()}
    shapes |= {name: quantity.value.shape for name, quantity in (graph.quantities if graph else {}).items()}
    parents_first = sorted(sites, key=lambda site: order.get(owners[site], len(order)))
    plates = Plates({site: owners[site] for site in parents_first}, shapes)

    parents = {read.name for read in plates.reads if read.name != read.reader}
    page, nodes = Plate("", [], []), dict[str, Node]()
    by_path: dict[tuple[Dimension, ...], Plate] = {(): page}
    for name in dict.fromkeys([*owners.values(), *(read.name for read in plates.reads)]):
        own = [site for site in sites if owners[site] == name]
        nodes[name] = _node(name, own, data, assumed=graph is None and name not in parents)
        path = plates.path(name)
        for depth, dim in enumerate(path, 1):
            if path[:depth] not in by_path:
                by_path[path[:depth]] = Plate(printable(dim.label), [], [])
                by_path[path[: depth - 1]].plates.append(by_path[path[:depth]])
        by_path[path].nodes.append(nodes[name])
    return Structure(page, _edges(plates, nodes))


def _node(name: str, sites: Sequence[Site], data: Dataset, assumed: bool) -> Node:
    laws = [site.right for site in sites if isinstance(site.node, tree.Draw)]
    kind: Kind = (
        "input" if not sites else "factor" if isinstance(sites[0].node, tree.Factor) else "deterministic"
    )
    if laws:
        given = ~np.isnan(data[name].values) if name in data else np.array(assumed)
        kind = "observed" if given.all() else "partly observed" if given.any() else "latent"
    return Node(printable(name), kind, printable(", ".join(dict.fromkeys(map(_family, laws)))))


def _family(law: tree.Node) -> str:
    """Such as `Truncated Normal`."""
    names = [part.function.name for part in law.walk() if isinstance(part, tree.Call)]
    families = dict.fromkeys(FAMILIES[name].name for name in names if name in FAMILIES)
    wrapper = [name for name in names[:1] if name not in FAMILIES]
    return " ".join(wrapper + list(families) * (len(families) == 1))


def _edges(plates: Plates, nodes: Mapping[str, Node]) -> list[Edge]:
    found: dict[tuple[str, str], dict[str, bool]] = {}
    for read in plates.reads:
        text, alike = _elements_read(plates, read)
        if text != "all" or nodes[read.name].kind != "input":  # as in `x - mean(x)`, which is still data
            found.setdefault((read.name, read.reader), {})[text] = alike
        found.setdefault((read.name, read.reader), {})
    return [
        Edge(
            nodes[parent],
            nodes[child],
            "" if all(texts.values()) else printable(", ".join(filter(None, texts))),
        )
        for (parent, child), texts in found.items()
    ]


def _elements_read(plates: Plates, read: Read) -> tuple[str, bool]:
    """The indices along the plates that parent and child share, and whether they are the child's own."""
    shared = set(plates.path(read.name)) & set(plates.path(read.reader))
    texts, alike = [], True
    for dim, index in zip(plates.dims[read.name], read.indices):
        if dim.root in shared and index is not None:
            loop = read.loops.get(index.name) if isinstance(index, tree.Name) else None
            alike &= loop is not None and loop.root is dim.root
            texts.append(written(index))
        elif dim.root in shared and any(merged.root is dim.root for merged in read.merged):
            return "all", False
    return (f"[{', '.join(texts)}]" if texts else ""), alike
