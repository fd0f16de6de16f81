"""From a syntax tree and its data to the checked graph."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import networkx as nx
import numpy as np

from ppl.distributions.combinators import Ordered, has_atoms
from ppl.distributions.distribution import Check, Distribution, FamilyDistribution
from ppl.distributions.family import Argument, Support, as_tensor
from ppl.distributions.multivariate import Dirichlet
from ppl.errors import EDITION, Message, PplError
from ppl.frontend import parse_expression, tree
from ppl.io.data import Dataset
from ppl.ir import rows
from ppl.ir.build import add, log_indicator, where
from ppl.ir.compose import flat_index
from ppl.ir.evaluate import known
from ppl.ir.expr import TRUE, ZERO, Data, Expr, Ints, count, positions
from ppl.ir.interval import decide
from ppl.ir.tensor import Tensor, whole
from ppl.model import splitting
from ppl.model.censoring import integrate_censored
from ppl.model.checks import Checker, conjuncts, no_cdf
from ppl.model.constraints import solve_constraints
from ppl.model.elaborate import Elaborator
from ppl.model.lazy import CircularError, once
from ppl.model.limits import MAX_STATEMENTS, Operations, check_limit
from ppl.model.model import Graph, Latent, Observation, Origin, Quantity, Term
from ppl.model.order import names_read
from ppl.model.pairing import paired_tables
from ppl.model.prepare import check_not_replaced, prepared_data
from ppl.model.recovery import Recovering
from ppl.model.resolve import Piece
from ppl.model.site import Site, sites_in
from ppl.model.supports import IndexCheck, check_supports
from ppl.model.values import Value, position_among

_COSTLY = 4_000_000  # elements of one name


class FaultyModelError(PplError):
    """`sound_part` has the unknowns that no error touches, and the domain checks on them."""

    sound_part: Graph

    def beside(self, sound_part: Graph) -> FaultyModelError:
        self.sound_part = sound_part
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """Only the messages travel between processes."""
        return PplError.of, (self.errors, self.warnings)


def build_graph(program: tree.Program, data: Dataset, as_given: bool = False) -> Graph:
    """The data are `as_given` by a user, unless a workflow has replaced some of them."""
    if as_given:
        check_not_replaced(program, data, partial(_build, prepares=True))
    graph = _build(program, prepared_data(program, data, partial(_build, prepares=True)))
    rights = (node for site in sites_in(program.statements) for node in site.right.walk())
    if any(isinstance(node, tree.Call) and node.function.name == "Jeffreys" for node in rights):
        from ppl.model.jeffreys import with_jeffreys

        graph = with_jeffreys(graph, partial(_build, data=graph.data))
    graph.warnings[:0] = program.warnings
    solve_constraints(graph)
    integrate_censored(graph)
    return graph


def _build(program: tree.Program, data: Dataset, prepares: bool = False) -> Graph:
    statements = program.statements
    while True:
        try:
            builder = _Builder(replace(program, statements=statements), data)
            builder.prepares = prepares
            return builder.graph(program)
        except splitting.SplitError as split:
            statements = tuple(split.applied(statements))


def _required(conditions: Tensor) -> Expr:
    """The log indicator of whatever in the conditions is still open once the data are checked."""
    open_ones = (part for part in conjuncts(decide(conditions.body)) if not part.static)
    return add(*(Tensor(conditions.axes, log_indicator(part)).sum() for part in open_ones))


def _inside(support: Support, point: Argument) -> Expr:
    return _required(as_tensor(point).map(support.holds))


def _check_atoms_fixed(site: Site, distribution: Distribution) -> None:
    """An observation at a moving point mass would have a probability at one place and a density beside it."""
    if has_atoms(distribution):
        moving = {variable for atom in distribution.atoms.values() for variable in atom.variables}
        if moving and (distribution.split()[1] or not all(variable.integer for variable in moving)):
            cause = f"`{site.name}` is observed, so the data alone must fix where its point masses lie"
            fix = "put a narrow distribution, such as `Normal(…, 0.01)`, in the place of `Exactly`"
            raise PplError("not-fixed", cause, site.right.span, fix)


class _Builder(Recovering):
    def graph(self, program: tree.Program) -> Graph:
        self.domain_checks = []
        if not self.sites:
            raise PplError(
                "empty-model", f"{program.source.name} has no statements", fix="try `theta ~ Beta(1, 1)`"
            )
        fix = "write statements that differ only in an index as one plate"
        check_limit(len(self.sites), MAX_STATEMENTS, "statements", self.sites[-1].node.span, fix)
        self._program, self._operations = program, Operations()
        condensed = nx.condensation(self.names)
        self.stages = {
            name: stage
            for stage, c in enumerate(nx.topological_sort(condensed))
            for name in condensed.nodes[c]["members"]
        }
        # Parents go first, which keeps the recursion shallow.
        for site in sorted(self.sites, key=self._stage):
            self.attempt(self._check, site)
        sites = [
            site for site in self.sites if site.name not in self.failed and self.attempt(self._has_rows, site)
        ]
        drawn = [site for site in sites if isinstance(site.node, tree.Draw)]
        observations = [found for site in drawn for found in self.attempt(self._observations, site) or ()]
        factors = [self.attempt(self._factor, site) for site in sites if isinstance(site.node, tree.Factor)]
        unknowns = [found for site in drawn for found in self.attempt(self._unknowns, site) or ()]
        self.unknowns = unknowns
        for check in list(self.domain_checks):
            if isinstance(check, IndexCheck) and (owner := self.site_at(check.span)):
                self.attempt(partial(self._check_index_support, check), owner)
        if errors := self.errors():
            raise FaultyModelError.of(errors).beside(self._sound_part(program, unknowns))
        self.recovers = False
        derived = [
            name
            for name, own in self.defining.items()
            if all(isinstance(s.node, tree.Assign) for s in own)
            or (name not in self.data and {piece.kind for piece in self.pieces(name)} == {"computed"})
        ]
        quantities = {name: self._quantity(name) for name in self.defining}
        graph = Graph(
            program,
            self.data,
            self._network(),
            unknowns,
            observations,
            list(filter(None, factors)),
            quantities,
            derived,
            self.domain_checks,
            self.query,
        )
        graph.warnings += self._unused_rows()
        graph.tables = paired_tables(self)
        return graph

    def _check_index_support(self, check: Check, site: Site | None = None) -> None:
        if isinstance(check, IndexCheck) and check.span.source.edition > 1:
            check_supports(check, self.unknowns)

    def _stage(self, site: Site) -> int:
        return self.stages.get(site.name, len(self.stages))

    @once
    def _look_ahead(self) -> None:
        """If a later statement is too large, say so before the work of a large one. Shapes alone tell."""
        scout = Checker(self._program, self.data)
        try:
            for site in sorted(scout.sites, key=self._stage):
                if not scout.is_empty(site):
                    scout.right_side(site)
        except PplError as error:
            if error.message.code == "too-large":
                raise
        except (CircularError, splitting.SplitError):
            pass  # the checks proper deal with these

    def _has_rows(self, site: Site) -> bool:
        return not self.is_empty(site)

    def _observations(self, site: Site) -> list[Observation]:
        # A draw that cannot be partly missing is at fault for that, and not for its sum.
        for piece in self.pieces(site.name):
            if piece.kind == "loose":
                self.support(piece)
        return [self._observation(site)] if self.observed(site).any() else []

    def _unknowns(self, site: Site) -> list[Latent]:
        own = (piece for piece in self.pieces(site.name) if piece.site is site)
        return [u for piece in own if piece.kind != "computed" for u in self._with_component(piece)]

    def _with_component(self, piece: Piece) -> list[Latent]:
        """A prior with point masses is a finite choice beside a continuous draw, which is used if it is chosen."""
        unknown, mixture = self._unknown(piece), self.raw_distribution(piece)
        if not has_atoms(mixture) or (variable := self.component(piece)) is None:
            return [unknown]
        choice = mixture.split()[0].map(self.resolve)
        own = replace(unknown, variable=variable, support=choice.support, distribution=choice, shown=None)
        own = replace(own, cells=None, chooses=piece.cells)
        return [unknown, replace(own, terms=self._priors(piece.site, own))]

    def _priors(self, site: Site, unknown: Latent) -> tuple[Term, ...]:
        assert unknown.distribution is not None
        prior = Origin("prior", site.name, site.node.span, unknown.variable)
        inside = _inside(replace(unknown.support, closed=True), unknown.point)
        terms = [
            Term(unknown.axes, self._density(site, unknown.distribution, unknown.point), prior),
            Term(unknown.axes, inside, replace(prior, role="support")),
        ]
        return tuple(term for term in terms if term.body is not ZERO)

    def _sound_part(self, program: tree.Program, unknowns: list[Latent]) -> Graph:
        while True:
            variables = {unknown.variable for unknown in unknowns}
            kept = [u for u in unknowns if u.distribution and u.distribution.variables <= variables]
            if len(kept) == len(unknowns):
                break
            unknowns = kept
        checks = [check for check in self.domain_checks if check.holds.body.variables <= variables]
        checks = [d for d in checks if not any(e.span and d.span.holds(e.span) for e in self.errors())]
        return Graph(program, self.data, nx.DiGraph(), unknowns, [], [], {}, [], checks, self.query)

    def _check(self, site: Site) -> None:
        domain = self.domain(site.plates)
        for depth, plate in enumerate(site.plates):
            self.check_uses(self.uses.pop(plate, ()), self.domain(site.plates[:depth]).indices)
        if self.is_empty(site):
            return
        right = self.definition(site).right
        if count(self.definition(site).axes) > _COSTLY:
            self._look_ahead()
        if site.name in self.recursive:
            self.recursive_group(self.recursive[site.name])
        if not isinstance(site.node, tree.Factor):
            self.pieces(site.name)
        self.check_uses(self.uses.get(site, ()), domain.indices)
        if isinstance(right, Expr):
            self._operations.check([self.resolve(right)], site.node.span)
            if self.prepares:
                self.check_defined(site, self.resolve(right))
        else:
            resolved = right.map(self.resolve)
            self._operations.check(resolved.arguments_used(), site.node.span)
            self._split_at_zeros(site, resolved)
            self.check_arguments(resolved, domain.indices)

    def _split_at_zeros(self, site: Site, member: Distribution) -> None:
        axes = self.definition(site).axes
        if (
            isinstance(member, FamilyDistribution)
            and member.family is Dirichlet
            and axes == self.domain(site.plates).axes
        ):
            (alpha,) = member.arguments
            if not alpha.body.static or self.observed(site).any():
                return
            weights = known(alpha.body, axes + alpha.axes).reshape(-1, len(alpha))
            if (weights == 0).any() and (weights >= 0).all() and weights.any(axis=1).all():
                assert isinstance(site.node, tree.Draw)
                sliced = [d for d, index in enumerate(self.left_indices(site)) if index is None or index.dims]
                raise splitting.by_zeros(site.node, max(sliced, default=0), weights, len(site.plates))

    def _density(self, site: Site, distribution: Distribution, point: Argument) -> Expr:
        if isinstance(distribution, Ordered) and not distribution.identical and distribution.variables:
            cause = "Ordered cannot be normalised when its components differ and depend on random variables"
            raise PplError(
                "bad-combination",
                cause,
                site.right.span,
                "make the components identical, or their arguments fixed",
            )
        try:
            density = distribution.log_density(point)
        except NotImplementedError:
            raise no_cdf(site.right.span) from None
        return add(density, *(_required(check.holds) for check in distribution.checks if not check.implied))

    def _unknown(self, piece: Piece) -> Latent:
        site, variable, axes, show = piece.site, self.variable(piece), piece.rows.axes, self.shown(piece)
        support = self.support(piece).map(self.resolve)
        unknown = Latent(
            variable, axes, support, None, site.node.span, cells=piece.cells, stage=self.stages[site.name]
        )
        if show is not None:
            unknown = replace(unknown, shown=lambda value: show(value, list(positions(axes))))
        if piece.kind == "loose":
            return unknown
        unknown = replace(
            unknown, distribution=self.latent_distribution(piece).map(self.resolve).with_safe_remainders()
        )
        return replace(unknown, terms=self._priors(site, unknown), levels=self._levels(piece))

    def _levels(self, piece: Piece) -> Ints | None:
        if piece.site.name not in self.recursive:
            return None
        axes, levels = (
            self.definition(piece.site).axes,
            self.recursive_group(self.recursive[piece.site.name]).levels[piece.site],
        )
        table = Data(levels.reshape([axis.size for axis in axes]))(*positions(axes))
        return known(piece.rows.move(table), piece.rows.axes).astype(np.int64)

    def _observation(self, site: Site) -> Observation:
        definition, observed, layout = self.definition(site), self.observed(site), self.layout(site.name)
        assert isinstance(definition.right, Distribution)
        any_seen = np.asarray(observed.any(axis=tuple(range(len(definition.axes), observed.ndim))))
        kept = rows.select(definition.axes, any_seen)
        distribution = definition.right.map(kept.move).map(self.resolve).with_safe_remainders()
        _check_atoms_fixed(site, distribution)
        places = [kept.move(place) for place in definition.places]
        cell = flat_index(places, layout.array.shape)
        named, labels = self.whole(site.target.name), self.right_side(site).labels

        def drawn(element: Expr) -> Argument:
            value = replace(named, dims=(), body=element)
            body = position_among(labels, value) if labels else value.number
            return Tensor(definition.event, body) if definition.event else body

        given = Data(self.given(site.name), site.name)(*places)
        seen = TRUE if observed.all() else ~Data(np.isnan(self.given(site.name)))(*places)
        self.check_observed(site, distribution, drawn(given), cell, seen)
        point = drawn(self.resolve(layout.array(*places)))
        support = distribution.support
        body = self._density(site, distribution, point) + _inside(support, point)
        if support.total is not None:
            body += _required(Tensor((), support.tied(point)[0]))
        self.check_possible(site, body, cell)
        term = Term(kept.axes, body, Origin("likelihood", site.name, site.node.span))
        cells = self.cells(site)[any_seen].reshape(count(kept.axes), -1)
        return Observation(distribution, point, term, cells)

    def _factor(self, site: Site) -> Term:
        definition = self.definition(site)
        assert isinstance(definition.right, Expr)
        return Term(
            definition.axes, self.resolve(definition.right), Origin("factor", "factor", site.node.span)
        )

    def _quantity(self, name: str) -> Quantity:
        layout = self.layout(name)
        value = whole(layout.array).map(self.resolve if layout.array.size else lambda _: ZERO)
        if self.prepares and not (available := self.available(name)).all():
            value = value.map(lambda body: where(Data(available)(*positions(value.axes)), body, math.nan))
        return Quantity(name, value, layout.dims, self.text_labels(name))

    def query(self, text: str, edition: int = EDITION) -> Quantity:
        elaborate, self.domain_checks = Elaborator(self, {}), []
        value: Value = elaborate(parse_expression(text, "query", edition))
        self.check_uses(elaborate.uses, {})
        for check in self.domain_checks:
            self._check_index_support(check)
        return Quantity(
            f"({text})" if value.dims and not text.isidentifier() else text,
            replace(value, labels=None).tensor.map(self.resolve),
            tuple(dim.labels for dim in value.dims),
        )

    def _unused_rows(self) -> list[Message]:
        """A plate that stops short silently drops observations."""
        warnings = []
        for name in self.defining.keys() & self.data.keys():
            sites = self.defining[name]
            read = any(name in names_read(site.right) for site in self.sites)
            have = int((~np.isnan(self.given(name))).sum())
            used = sum(int(self.observed(site).sum()) for site in self.active(name))
            if used < have and not read:
                cause = f"only {used} of the {have} values of `{name}` in {self.data[name].origin} are used"
                warnings.append(
                    Message("unused-data", cause, sites[0].target.span, "check the ranges of its plates")
                )
        return sorted(warnings, key=lambda warning: warning.cause)

    def _network(self) -> nx.DiGraph[str]:
        """A node for each name. Names that refer to one another's earlier elements share one scan node."""
        names: nx.DiGraph[str] = self.names.copy()
        for number, site in enumerate(s for s in self.sites if isinstance(s.node, tree.Factor)):
            node, indices = f"factor {number + 1}", {plate.index.name for plate in site.plates}
            names.add_node(
                node, kind="factor", shape=(), statements=(site.node.span.text,), plates=_plates([site])
            )
            names.add_edges_from(
                (name, node) for name in names_read(site.right) if self.has(name) and name not in indices
            )
        names.remove_nodes_from([n for n in self.names if not self.has(n)])
        for name in self.names.nodes & names.nodes:
            sites = self.defining.get(name, [])
            kind = "input" if not sites else "observed" if name in self.data else "deterministic"
            if any(piece.kind != "computed" for piece in self.pieces(name)) and name not in self.data:
                kind = "latent"
            statements = tuple(dict.fromkeys(site.node.span.text for site in sites))
            names.add_node(
                name,
                kind=kind,
                shape=self.layout(name).array.shape,
                statements=statements,
                plates=_plates(sites),
            )
        for recursive_group in set(self.recursive.values()):
            members = [name for name in self.defining if name in recursive_group]
            details = {name: dict(names.nodes[name]) for name in members}
            names = nx.relabel_nodes(names, dict.fromkeys(members, scan := " & ".join(members)))
            names.remove_edges_from([(scan, scan)])
            names.nodes[scan].update({"kind": "scan"} if members[1:] else {}, members=details)
        return names


def _plates(sites: list[Site]) -> tuple[str, ...]:
    written = (
        p for site in sites for p in site.plates if not p.index.name.startswith(splitting.HIDDEN_INDEX)
    )
    return tuple(dict.fromkeys(f"{p.index.name} in {p.over.span.text}" for p in written))
