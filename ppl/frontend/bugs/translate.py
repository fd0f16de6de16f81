"""A BUGS model as written, to the language's own statements. Every node keeps a span in the user's file."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ppl.errors import PplError, Span
from ppl.frontend import tree
from ppl.frontend.bugs import vocabulary
from ppl.frontend.bugs.reader import Written
from ppl.frontend.bugs.transformations import split_transformations
from ppl.frontend.bugs.vocabulary import DISTRIBUTIONS, FOLDS, FUNCTIONS, Translation
from ppl.frontend.parser import parse_expression
from ppl.frontend.tree import Assign, Call, Draw, Index, Name, Node, Operation, Plate, Statement

_ARRAY_DRAWS = ("dmnorm", "dmnorm.vcov", "dmt", "dwish", "dsum")


def translate(written: Written) -> tree.Program:
    for statement, _ in tree.leaves(written.data):
        if isinstance(statement, Draw):
            fix = "Simulate the data first, and give them with --data."
            raise PplError("unsupported", "A `~` in the `data` block is not supported.", statement.span, fix)
    translator = _BugsTranslator(written)
    transformations, model = split_transformations(written.model)
    statements = translator.block(model, {})
    prepared = translator.block((*written.data, *transformations), {})
    return tree.Program(written.source, statements, (), prepared, tuple(written.warnings))


@functools.cache
def _template(text: str) -> Node:
    return parse_expression(text)


def _fill(text: str, span: Span, flat: Container[str] = (), **arguments: Node) -> Node:
    """An expression of the language, with these nodes for its names. Those in `flat` need no `concat`."""

    def visit(node: Node) -> Node:
        match node:
            case Name():
                return arguments[node.name]
            case Call(function=Name(name="concat"), arguments=(Name(name=name),)):
                own = arguments[name]
                return own if name in flat else Call(own.span, Name(own.span, "concat"), (own,))
            case Call():
                keywords = tuple((Name(span, word.name), value) for word, value in node.keywords)
                node = replace(node, function=Name(span, node.function.name), keywords=keywords)
        return replace(node.map(visit), span=span)

    return visit(_template(text))


class _BugsTranslator:
    def __init__(self, written: Written) -> None:
        self.declared, self.edition_1 = written.declared, written.source.edition == 1
        statements = list(tree.leaves((*written.data, *written.model)))
        self.definitions = {s.target.name.name: s for s, _ in statements if isinstance(s, Draw | Assign)}
        self.computed = {s.target.name.name for s, _ in statements if isinstance(s, Assign)}
        self.ranks = {name: len(sizes) for name, sizes in written.declared.items() if sizes}
        self.names = set(self.definitions)
        for statement, plates in statements:
            if isinstance(statement, Draw | Assign) and statement.target.indices:
                self.ranks[statement.target.name.name] = len(statement.target.indices)
            for root in (*tree.expressions(statement), *(plate.over for plate in plates)):
                self.names.update(node.name for node in root.walk() if isinstance(node, Name))
                for node in root.walk():
                    # The translation of `x[]` is `x`, so nothing holds the data to that rank.
                    selects = isinstance(node, Index) and (self.edition_1 or not _all_whole(node.indices))
                    if selects and isinstance(node, Index) and isinstance(node.base, Name):
                        self.ranks[node.base.name] = len(node.indices)
        self.counters: Mapping[str, str] = {}  # of the enclosing loops, with the names that they go by

    def block(self, statements: Sequence[Statement], counters: Mapping[str, str]) -> tuple[Statement, ...]:
        return tuple(new for statement in statements for new in self._statement(statement, counters))

    def _statement(self, statement: Statement, counters: Mapping[str, str]) -> Iterator[Statement]:
        self.counters = counters
        match statement:
            case Plate(span, index, over, body):
                # In BUGS a loop's counter may share a variable's name, or an outer counter's.
                name = index.name
                if name in self.definitions or name in counters:
                    while name in self.names or name in counters.values():
                        name += "_"
                over = self.value(over)
                inside = self.block(body, {**counters, index.name: name})
                yield Plate(span, Name(index.span, name), over, inside)
            case Assign():
                assigned = self._target(statement.target)
                yield replace(statement, target=assigned, value=self.value(statement.value))
            case Draw(distribution=Call() as call):
                yield from self._draw(statement, call)

    def _target(self, target: tree.Target) -> tree.Target:
        """A declaration gives the sizes that the left side leaves open."""
        sizes, span = self.declared.get(target.name.name, ()), target.span
        indices = self._indices(target.indices or [tree.Whole(span)] * len(sizes))
        if len(sizes) == len(indices):
            indices = tuple(
                _fill("1:n", span, n=self.value(size)) if isinstance(index, tree.Whole) else index
                for index, size in zip(indices, sizes)
            )
        return replace(target, indices=() if _all_whole(indices) else indices)

    def _draw(self, draw: Draw, call: Call) -> Iterator[Statement]:
        target = self._target(draw.target)
        if not call.keywords:
            yield Draw(draw.span, target, self._distribution(call))
            return
        (inner,) = call.arguments
        assert isinstance(inner, Call)
        base = self._distribution(inner)
        bounds = tuple((word, self.value(end)) for word, end in call.keywords)
        # I(,) does not renormalise, which makes no difference when everything in it is a number.
        if call.function.name == "T" or not any(isinstance(node, Name) for node in call.walk()):
            truncated = Call(call.span, Name(call.function.span, "Truncated"), (base,), bounds)
            yield Draw(draw.span, target, truncated)
            return
        yield Draw(draw.span, target, base)
        value = Index(target.span, target.name, target.indices) if target.indices else target.name
        tests = [
            _fill("x >= end" if word.name == "lower" else "x <= end", call.span, x=value, end=end)
            for word, end in bounds
        ]
        inside = functools.reduce(lambda a, b: _fill("a and b", call.span, a=a, b=b), tests)
        yield tree.Factor(draw.span, _fill("log(x)", call.span, x=inside))

    def _distribution(self, call: Call) -> Node:
        name = call.function.name
        if name in ("dsum", "sum"):
            return _fill("Exactly(x)", call.span, x=self._call(call))
        if name not in DISTRIBUTIONS:
            raise _unknown("distribution", call.function, DISTRIBUTIONS)
        return self._entry(DISTRIBUTIONS[name], call)

    def _entry(self, entry: Translation, call: Call, leading: tuple[str, ...] = ()) -> Node:
        name, wanted = call.function.name, (*leading, *entry.parameters)
        if len(call.arguments) != len(wanted):
            cause = (
                f"`{name}` takes {len(wanted)} argument{'s' * (len(wanted) != 1)}, not {len(call.arguments)}."
            )
            raise PplError("wrong-arguments", cause, call.span, f"Write `{name}({', '.join(wanted)})`.")
        given = dict(zip(entry.parameters, call.arguments[len(leading) :]))
        ranks = (1,) if entry is FUNCTIONS.get(name) else (0, 1)
        flat = [word for word, node in given.items() if self.edition_1 or self._rank(node) in ranks]
        translated = {word: self.value(node) for word, node in given.items()}
        return _fill(entry.meaning, call.span, flat, **translated)

    def value(self, node: Node) -> Node:
        match node:
            case Name():
                return replace(node, name=self.counters.get(node.name, node.name))
            case Index():
                base, indices = self.value(node.base), self._indices(node.indices)
                return (
                    replace(base, span=node.span) if _all_whole(indices) else Index(node.span, base, indices)
                )
            case Call():
                return self._call(node)
        return node.map(self.value)

    def _indices(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        """In JAGS two index vectors cross, where in the language they would pair up."""
        vectors = [n for n in nodes if not isinstance(n, tree.Range | tree.Whole) and self._rank(n) != 0]
        crossed = vectors if vectors[1:] else []
        values = ((node, self.value(node)) for node in nodes)
        return tuple(_fill("each(x)", node.span, x=own) if node in crossed else own for node, own in values)

    def _call(self, call: Call) -> Node:
        name, span, arguments = call.function.name, call.span, call.arguments
        if name in (*FOLDS, "dsum", "c"):
            if not arguments:
                raise PplError("wrong-arguments", f"`{name}` needs at least one argument.", span)
            return self._combination(call)
        if self.edition_1 and name in vocabulary.EDITION_1:
            return self._entry(vocabulary.EDITION_1[name], call)
        if name in ("length", "dim") and len(arguments) == 1:
            return self._size(call)
        counts = name == "equals" and any(map(self._is_counting, arguments))
        if counts and all(map(self._is_given, arguments)):
            return self._entry(vocabulary.EXACT_EQUALS, call)
        if name == "rank" and len(arguments) == 2:
            return self._entry(vocabulary.WINBUGS_RANK, call)
        if name in FUNCTIONS:
            return self._entry(FUNCTIONS[name], call)
        for prefix, meaning in vocabulary.PREFIXES.items():
            if name.startswith(prefix) and (entry := DISTRIBUTIONS.get("d" + name.removeprefix(prefix))):
                return _fill(meaning, span, D=self._entry(entry, call, ("x",)), x=self.value(arguments[0]))
        raise _unknown("function", call.function, [*FUNCTIONS, *FOLDS])

    def _size(self, call: Call) -> Node:
        """A declaration settles `length` and `dim`. In the `dim` of a selection, every index has its place."""
        name, span, (array,) = call.function.name, call.span, call.arguments
        value = self.value(array)
        meaning = "length(x)" if name == "length" and self._rank(array) == 1 else FUNCTIONS[name].meaning
        if self.edition_1:
            return _fill(meaning, span, x=value)
        if isinstance(value, Name) and (sizes := tuple(map(self.value, self.declared.get(value.name, ())))):
            product = functools.reduce(lambda a, b: _fill("a * b", span, a=a, b=b), sizes)
            return product if name == "length" else tree.Vector(span, sizes)
        if name == "dim" and isinstance(value, Index):
            value = replace(
                value,
                indices=tuple(
                    index if isinstance(index, tree.Whole) else _fill("each(concat(x))", index.span, x=index)
                    for index in value.indices
                ),
            )
        return _fill(meaning, span, x=value)

    def _is_counting(self, node: Node) -> bool:
        if isinstance(node, tree.Number):
            return node.value.is_integer()
        return isinstance(node, Name) and node.name in self.counters

    def _is_given(self, node: Node) -> bool:
        """Whether it comes of no arithmetic, and so has no rounding error for `equals` to forgive."""
        base = node.base if isinstance(node, Index) else node
        if isinstance(base, Name):
            return base.name in self.counters or base.name not in self.computed
        return isinstance(base, tree.Number)

    def _combination(self, call: Call) -> Node:
        name, span, values = call.function.name, call.span, tuple(map(self.value, call.arguments))
        scalars = [self._rank(argument) == 0 for argument in call.arguments]
        if name == "c":
            return tree.Vector(span, values) if all(scalars) else Call(span, Name(span, "concat"), values)
        reduced = [
            value if scalar or name == "dsum" else Call(span, call.function, (value,))
            for value, scalar in zip(values, scalars)
        ]
        return functools.reduce(lambda a, b: _fill(FOLDS.get(name, "a + b"), span, a=a, b=b), reduced)

    def _rank(self, node: Node, within: frozenset[str] = frozenset()) -> int | None:
        """How many dimensions a value has, or None if the text does not show it."""
        if isinstance(node, tree.Number | tree.Range | tree.Whole):
            return int(not isinstance(node, tree.Number))
        if isinstance(node, Name):
            return self._rank_of_name(node.name, within)
        if isinstance(node, Index) and _all_whole(node.indices):
            return len(node.indices) if self.edition_1 else self._rank(node.base, within)
        if isinstance(node, Call) and node.function.name in vocabulary.VECTORS:
            return 1
        if isinstance(node, Call) and node.function.name not in vocabulary.ELEMENTWISE:
            return 0 if node.function.name in (*vocabulary.SUMMARIES, *FOLDS) else None
        below = node.indices if isinstance(node, Index) else node.children()
        found = [self._rank(part, within) for part in below]
        ranks = [rank for rank in found if rank is not None]
        if len(ranks) < len(found) or (isinstance(node, Operation) and node.operator == "@"):
            return None
        return sum(ranks) if isinstance(node, Index) else max(ranks, default=0)

    def _rank_of_name(self, name: str, within: frozenset[str]) -> int | None:
        if name in self.counters:
            return 0
        if name in self.ranks:
            return self.ranks[name]
        match self.definitions.get(name):
            case Assign(value=value) if name not in within and len(within) < 8:
                return self._rank(value, within | {name})
            case Draw(distribution=Call(function=function)):
                return None if function.name in _ARRAY_DRAWS else int(function.name in vocabulary.VECTORS)
        return 0 if name in self.declared else None


def _all_whole(indices: Sequence[Node]) -> bool:
    return all(isinstance(index, tree.Whole) for index in indices)


def _unknown(kind: str, word: Name, known: Iterable[str]) -> PplError:
    if word.name in vocabulary.UNSUPPORTED:
        cause = f"`{word.name}` is not supported."
        return PplError("unsupported", cause, word.span, vocabulary.UNSUPPORTED[word.name])
    close = difflib.get_close_matches(word.name.lower(), list(known), n=1, cutoff=0.7)
    fix = f"Did you mean `{close[0]}`?" if close else None
    if kind == "distribution" and word.name[0].isupper():
        fix = "A `model { … }` block is read as BUGS. To write in ppl's own language, leave the block out."
    cause = f"`{word.name}` is not a {kind} of JAGS 4 that is known here."
    return PplError(f"unknown-{kind}", cause, word.span, fix)
