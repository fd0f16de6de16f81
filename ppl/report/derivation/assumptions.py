"""What data would have told: which names are observed, their ranks, and their signs.

Each is printed with the derivation, which holds for any data that fit them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import networkx as nx

from ppl.distributions import FAMILIES
from ppl.distributions.family import COUNT, DEFINITE, NONNEGATIVE, POSITIVE, Parameter
from ppl.errors import PplError
from ppl.frontend import tree
from ppl.io.data import Dataset
from ppl.model.functions import REDUCTIONS
from ppl.model.laws import bind
from ppl.model.order import name_graph, names_read
from ppl.model.resolve import cycle_error
from ppl.model.site import Site, sites_in

_BUILDERS = ("identity", "repeat", "diag")
MIN_RANK = {
    **dict.fromkeys([*REDUCTIONS, "length", "levels", "cumsum", "softmax", "dot", "diag"], 1),
    **dict.fromkeys(["inverse", "logdet", "cholesky", "transpose"], 2),
}


def arguments(call: tree.Call) -> list[tuple[Parameter, str, tree.Node]]:
    """Of a family: each parameter, the word that it is given under, and what is given."""
    parameters = FAMILIES[call.function.name].parameters
    given = bind(call, [(parameter.name, *parameter.alternatives) for parameter in parameters])
    return [(parameter, *pair) for parameter, pair in zip(parameters, given)]


def families_in(node: tree.Node) -> Iterator[tree.Call]:
    return (call for call in node.walk() if isinstance(call, tree.Call) and call.function.name in FAMILIES)


class Outline:
    """A model's names, and how they depend on one another."""

    def __init__(self, program: tree.Program, data: Dataset, observed: Collection[str] = ()) -> None:
        self.data, self.sites = data, list(sites_in(program.statements))
        self.defining: dict[str, list[Site]] = {}
        for site in self.sites:
            if not isinstance(site.node, tree.Factor):
                self.defining.setdefault(site.name, []).append(site)
        self.random = [
            n for n, own in self.defining.items() if any(isinstance(s.node, tree.Draw) for s in own)
        ]
        self.network = name_graph(self.sites)
        self.nodes = [node for site in self.sites for node in _nodes(site)]
        used = (node.name for node in self.nodes if isinstance(node, tree.Name))
        self.indices = {plate.index.name for site in self.sites for plate in site.plates}
        self.inputs = [n for n in dict.fromkeys(used) if n not in self.defining and n not in self.indices]
        self.inputs = [name for name in self.inputs if name != "Inf" or name in data]
        self.observed = [name for name in self.random if name in data or name in observed]
        if not self.observed and not any(isinstance(site.node, tree.Factor) for site in self.sites):
            self.observed = [name for name in self.random if self._is_outcome(name)]
        self.latent = [name for name in self.random if name not in self.observed]
        self.absent = [name for name in (*self.observed, *self.inputs) if name not in data]

    def needed(self) -> list[str]:
        """The names without which the model cannot be run: its inputs, and outcomes whose size it asks for."""
        calls = (node for node in self.nodes if isinstance(node, tree.Call))
        measured = {
            a.span.text
            for call in calls
            if call.function.name in ("length", "levels")
            for a in call.arguments
        }
        return [*self.inputs, *(name for name in self.observed if name in measured)]

    def check(self) -> None:
        """The faults of structure that show without data."""
        for name, (first, *others) in self.defining.items():
            if others and not all(site.target.indices for site in (first, *others)):
                cause = f"`{name}` is defined twice, first on line {first.node.span.line}"
                raise PplError("defined-twice", cause, others[0].target.span)
        plain = [name for name, own in self.defining.items() if not own[0].target.indices]
        for name, *_ in nx.simple_cycles(self.network.subgraph(plain)):
            raise cycle_error(
                name, self.ancestors(name) & nx.descendants(self.network, name), self.defining[name][0]
            )

    def ancestors(self, name: str) -> set[str]:
        return nx.ancestors(self.network, name) if name in self.network else set()

    def _is_outcome(self, name: str) -> bool:
        """Whether something random lies above it, and nothing random below."""
        above, below = self.ancestors(name), nx.descendants(self.network, name)
        return not above.isdisjoint(self.random) and (below - above).isdisjoint(self.random)

    def is_uncertain(self, node: tree.Node) -> bool:
        return any(not {name, *self.ancestors(name)}.isdisjoint(self.latent) for name in names_read(node))

    def unindexed(self, name: str) -> list[Site]:
        return [
            s for s in self.defining.get(name, ()) if isinstance(s.node, tree.Assign) and not s.target.indices
        ]

    def positive(self) -> set[str]:
        """The inputs that are factors of an argument that cannot be negative, or of a size."""
        found: set[str] = set()
        given = [
            (parameter.alternatives.get(word, [parameter.domain])[0], node)
            for site in self.sites
            for call in families_in(site.right)
            for parameter, word, node in arguments(call)
        ]
        pending = [node for domain, node in given if domain in (POSITIVE, NONNEGATIVE)]
        pending += self._multipliers([node for domain, node in given if domain is DEFINITE])
        ranges = (node for node in self.nodes if isinstance(node, tree.Range))
        pending += [each.last for each in ranges if each.first.span.text == "1"]
        while pending:
            match pending.pop():
                case tree.Name(name=name) if name not in found:
                    found.add(name)
                    own = self.defining.get(name, ())
                    pending += [s.right for s in own if isinstance(s.node, tree.Assign) and not s.node.link]
                case tree.Index(base=base) | tree.Call(function=tree.Name(name="sqrt"), arguments=(base,)):
                    pending.append(base)
                case tree.Operation(operator="*" | "/", operands=operands):
                    pending += operands
        return found.intersection(self.inputs)

    def _multipliers(self, matrices: list[tree.Node]) -> Iterator[tree.Node]:
        """The single numbers that scale these matrices. A matrix's own entries may have either sign."""
        ranks, seen = self.ranks() | {name: column.values.ndim for name, column in self.data.items()}, set()
        while matrices:
            match node := matrices.pop():
                case tree.Name(name=name) if name not in seen:
                    seen.add(name)
                    matrices += [s.right for s in self.unindexed(name) if not getattr(s.node, "link", None)]
                    yield from [node] * (name in self.inputs and not ranks[name])
                case tree.Index(indices=indices) if all(
                    isinstance(index, tree.Number) or index.span.text in self.indices for index in indices
                ):
                    yield node
                case tree.Call(function=tree.Name(name="inverse" | "sqrt"), arguments=(inner,)):
                    matrices.append(inner)
                case tree.Operation(operator="*" | "/", operands=operands):
                    matrices += operands

    def ranks(self) -> dict[str, int]:
        """For the absent names: what their use demands, and otherwise a value for each row where that is natural."""
        ranks = {site.name: len(site.target.indices) for own in self.defining.values() for site in own}
        ranks = {name: rank for name, rank in ranks.items() if rank}
        indexed = (node for node in self.nodes if isinstance(node, tree.Index))
        ranks |= {node.base.name: len(node.indices) for node in indexed if isinstance(node.base, tree.Name)}
        for node, rank in self._demands():
            for name, own in self._carriers(node, rank):
                ranks.setdefault(name, own)
        hyperparameters = {
            n for name in self.latent for s in self.defining[name] for n in names_read(s.right)
        }
        for site in (site for name in self.observed for site in self.defining[name]):
            spans_rows = any(isinstance(index, tree.Whole | tree.Range) for index in site.target.indices)
            if spans_rows or not site.target.indices:
                self._give_rows(site, ranks, hyperparameters)
        return {name: ranks.get(name, 0) for name in self.absent}

    def _carriers(self, node: tree.Node, rank: int) -> Iterator[tuple[str, int]]:
        """The names that must be arrays for the node to have this rank."""
        if isinstance(node, tree.Name):
            yield from [(node.name, rank)] * (rank > 0 and node.name not in self.indices)
        elif isinstance(node, tree.Vector):
            for item in node.items:
                yield from self._carriers(item, rank - 1)
        elif not _has_own_shape(node) and not any(map(self._may_be_array, names_read(node))):
            parts = (x for x in node.children() if not set(self.inputs).isdisjoint(names_read(x)))
            yield from next(filter(None, (list(self._carriers(x, rank)) for x in parts)), ())

    def _may_be_array(self, name: str) -> bool:
        """Whether the model defines it, and as anything but a lone draw of one number."""
        return any(
            not isinstance(site.node, tree.Draw)
            or site.target.indices
            or any(FAMILIES[call.function.name].rank for call in families_in(site.right))
            for site in self.defining.get(name, ())
        )

    def _demands(self) -> Iterator[tuple[tree.Node, int]]:
        for node in self.nodes:
            match node:
                case tree.Operation(operator="@", operands=(left, right)):
                    yield from ((left, 2), (right, 1))
                case tree.Call(function=tree.Name(name=name)) if name in FAMILIES:
                    yield from ((given, p.rank) for p, _, given in arguments(node) if p.rank)
                case tree.Call(function=tree.Name(name="Mixture"), arguments=(weights, *_)):
                    yield weights, 1
                case tree.Call(function=tree.Name(name="concat"), arguments=(vector,)):
                    yield vector, 1
                case tree.Call(function=tree.Name(name=name), arguments=given) if name in MIN_RANK:
                    if len(given) == 1 or name == "dot":
                        yield from ((each, MIN_RANK[name]) for each in given if isinstance(each, tree.Name))
        yield from ((p.over, 1) for site in self.sites for p in site.plates if isinstance(p.over, tree.Name))

    def _give_rows(self, site: Site, ranks: dict[str, int], hyperparameters: set[str]) -> None:
        """An input that is combined with an unknown is a column. So is one beside an argument that varies."""

        def visit(node: tree.Node, column: bool) -> bool:
            """Whether the node varies by row."""
            if isinstance(node, tree.Name):
                if column and node.name in self.inputs and node.name not in hyperparameters:
                    ranks.setdefault(node.name, 1)
                inner = [visit(own.right, column) for own in self.unindexed(node.name)]
                return bool(ranks.get(node.name) or any(inner))
            if isinstance(node, tree.Index):
                return visit_all([i for i in node.indices if not isinstance(i, tree.Range)], not site.plates)
            combined = column or (isinstance(node, tree.Operation) and self.is_uncertain(node))
            return visit_all(node.children(), combined)

        def visit_all(nodes: Sequence[tree.Node], column: bool) -> bool:
            return sum(visit(node, column) for node in nodes) > 0

        calls = list(families_in(site.right))
        scalars = [node for call in calls for p, _, node in arguments(call) if not p.rank]
        varies = visit_all(scalars, False) and visit_all(scalars, True)
        if isinstance(site.right, tree.Call) and site.right.function.name == "Censored":
            for _, bound in site.right.keywords:
                visit(bound, True)
        family = FAMILIES[calls[0].function.name] if calls else None
        is_total = family is not None and any(parameter.domain is COUNT for parameter in family.parameters)
        ranks.setdefault(site.name, (family.rank if family else 0) + (varies or not is_total))


def _has_own_shape(node: tree.Node) -> bool:
    """Whether it is an array by its form, and not by broadcasting a name in it."""
    match node:
        case tree.Call(function=tree.Name(name=name)) if name in _BUILDERS:
            return True
        case tree.Index(indices=indices):
            return any(isinstance(index, tree.Whole | tree.Range) for index in indices)
        case tree.Vector() | tree.Range() | tree.Operation(operator="@"):
            return True
    return any(map(_has_own_shape, node.children()))


def _nodes(site: Site) -> Iterator[tree.Node]:
    left = () if isinstance(site.node, tree.Factor) else site.target.indices
    for root in (*(plate.over for plate in site.plates), *left, site.right):
        yield from root.walk()
