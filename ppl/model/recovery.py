"""Going on after a fault, so that all of a model's errors are found at once and none follows from another.

A name that is unknown, or whose statement has failed, is read from then on as a latent stand-in, about
whose values nothing can be proved. What is left of a cascade is the errors that blame a stand-in for its
shape or for being latent, and those are dropped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from ppl.errors import Message, PplError, Span
from ppl.frontend import tree
from ppl.io.data import Dataset
from ppl.ir.expr import Variable
from ppl.model.checks import Checker
from ppl.model.elaborate import Elaborator, NameUse
from ppl.model.hints import explained
from ppl.model.laws import LawReader
from ppl.model.lazy import CircularError
from ppl.model.resolve import cycle_error
from ppl.model.site import Site
from ppl.model.statements import Definition
from ppl.model.values import Value, new_dim
from ppl.model.words import is_distribution

T = TypeVar("T")

_ABOUT_SHAPE = {
    *("shape-mismatch", "wrong-indices", "unknown-size", "bad-plate", "ragged-vector"),
    *("index-out-of-range", "undefined-element", "defined-twice", "text-as-index"),
}
_ABOUT_VALUE = {"cycle", "not-fixed", "bad-range", "unknown-label", "text-as-number", "swapped-arguments"}
_ABOUT_WORDS = {"unknown-function", "unknown-distribution", "not-a-distribution", "wrong-arguments"}
_ONCE_FOR_ALL_USES = {"unknown-name", "unknown-size", "missing-input", "undefined-element", "not-a-number"}


class _FollowOnError(Exception):
    """The work needs a fact that an error, already noted, has taken away."""


class Recovering(Checker):
    def __init__(self, program: tree.Program, data: Dataset) -> None:
        super().__init__(program, data)
        self.recovers = True  # not for a query, which comes after the model is known to be sound
        # Each name with how many errors were noted before it failed: only later ones can follow from it.
        self.failed: dict[str, int] = {}
        self._shapeless: dict[str, int] = {}  # those that stand in as one number, for want of a shape
        self._noted: list[Message] = []

    def attempt(self, work: Callable[[Site], T], site: Site) -> T | None:
        """The work's result, or None with its errors noted."""
        try:
            return work(site)
        except PplError as error:
            self._note(error.errors, site)
            if error.message.code == "too-large":  # to look for more would be slow
                raise PplError.of(self.errors()) from None
        except CircularError:
            others = self.recursive.get(site.name, frozenset()) - {site.name}
            self._note(
                (self._sized_by_absent_data(site) or cycle_error(site.name, others, site)).errors, site
            )
        except _FollowOnError:
            pass
        self._look_inside(site)
        if not isinstance(site.node, tree.Factor):
            self._give_up(site.name)
        return None

    def errors(self) -> list[Message]:
        """One for each fault, in the order of the text."""
        if not self._noted:
            return []
        shapeless = self._spread(self._shapeless, self._sizing_names)
        suspect = self._spread(self.failed, _all_names)
        found: dict[Span, Message] = {}
        for number, message in enumerate(self._noted):
            assert message.span is not None
            since = (
                shapeless if message.code in _ABOUT_SHAPE else suspect if message.code in _ABOUT_VALUE else {}
            )
            if message.span not in found and not (
                since and any(since.get(name, math.inf) <= number for name in self._subject(message.span))
            ):
                found[message.span] = message
        kept: dict[object, Message] = {}
        for span, message in sorted(found.items(), key=lambda pair: pair[0].start):
            kept.setdefault(message.cause if message.code in _ONCE_FOR_ALL_USES else span, message)
        return [explained(message, self) for message in kept.values()]

    def whole(self, name: tree.Name) -> Value:
        if name.name not in self.failed:
            try:
                return super().whole(name)
            except PplError as error:
                if not self.recovers or name.name in self.defining or name.name in self.data:
                    raise
                self._noted += error.errors
                self._give_up(name.name)
        if name.name in self._shapeless:
            return Value((), Variable(name.name)(), name.span)
        layout = self.layout(name.name)
        dims = tuple(new_dim(size, name.span, own) for size, own in zip(layout.array.shape, layout.dims))
        return Value(dims, Variable(name.name, layout.array.shape)(*(dim.axis.at for dim in dims)), name.span)

    def bound(self, name: tree.Name, levels: bool) -> Value | None:
        value = super().bound(name, levels)
        if value is None and self.whole(name) and name.name in self._shapeless:
            raise _FollowOnError
        return value

    def _check_available(self, use: NameUse, indices: Mapping[str, Value]) -> None:
        if use.name.name not in self.failed:
            super()._check_available(use, indices)

    def definition(self, site: Site) -> Definition:
        if site.name in self.failed:
            raise _FollowOnError
        return super().definition(site)

    def _note(self, messages: Iterable[Message], site: Site) -> None:
        self._noted += [
            message if message.span else replace(message, span=site.node.span) for message in messages
        ]

    def _sized_by_absent_data(self, site: Site) -> PplError | None:
        """`for i in 1:length(y) { y[i] ~ … }` is a circle only because the data have no `y`."""
        for node in (
            node for own in self.defining.get(site.name, [site]) for r in own.roots for node in r.walk()
        ):
            match node:
                case tree.Call(function=tree.Name(name="length" | "levels" | "dim"), arguments=(measured,)):
                    name = next((n for n in measured.walk() if isinstance(n, tree.Name)), None)
                    if (
                        name
                        and name.name not in self.data
                        and name.name in self._spread({site.name: 0}, _all_names)
                    ):
                        cause = f"`{name.name}` is not in the data, so nothing says how long it is"
                        return PplError("unknown-size", cause, name.span, "supply it with --data or --set")
        return None

    def _give_up(self, name: str) -> None:
        if name in self.failed:
            return
        sites = self.defining.get(name, [])
        try:
            if not sites or not (name in self.data or all(map(_is_sized, sites))):
                raise _FollowOnError
            self.layout(name)
        except (PplError, CircularError, _FollowOnError):
            self._shapeless[name] = len(self._noted)
        self.failed[name] = len(self._noted)

    def _look_inside(self, site: Site) -> None:
        """A statement stops at its first fault, so try each of its parts alone."""
        try:
            indices, sound = self.domain(site.plates).indices, True
        except (PplError, CircularError, _FollowOnError):
            counters = [plate.index for plate in site.plates]
            indices, sound = {n.name: Value((), Variable(n.name)(), n.span) for n in counters}, False

        def tried(work: Callable[..., object], *arguments: object) -> None:
            try:
                work(*arguments)
            except PplError as error:
                found = (
                    m for m in error.errors if m.code != "ragged-vector"
                )  # a whole statement may be split
                self._note((m for m in found if sound or m.code in _ABOUT_WORDS), site)
            except (CircularError, _FollowOnError):
                pass

        drawn = isinstance(site.node, tree.Draw)
        if drawn:
            tried(LawReader(Elaborator(self, indices), lambda: self._last_dim(site)), site.right)
        for part in _values_in(site.right, drawn):
            elaborate = Elaborator(self, indices)
            tried(elaborate, part)
            tried(self.check_uses, elaborate.uses if sound else (), indices)
        for part in (part for root in site.roots[1:] for part in _values_in(root, False)):
            tried(Elaborator(self, indices), part)
        for node in (node for root in site.roots for node in root.walk()):
            if isinstance(node, tree.Name) and node.name not in indices:
                tried(self.whole, node)

    def _sizing_names(self, site: Site) -> set[str]:
        if site.name in self.data:
            return set()
        return _names_in(site.roots[1:] if _is_sized(site) else site.roots)

    def _spread(self, since: Mapping[str, int], sources: Callable[[Site], set[str]]) -> dict[str, int]:
        """The names, and all that have one of them among their sources, each with the earliest such time."""
        readers: dict[str, set[str]] = {}
        for site in self.sites:
            for source in sources(site):
                readers.setdefault(source, set()).add(site.name)
        found: dict[str, int] = {}
        for first, time in since.items():
            pending = [first]
            while pending:
                if (name := pending.pop()) not in found:
                    found[name] = time
                    pending += readers.get(name, ())
        return found

    def _subject(self, span: Span) -> set[str]:
        """The names in the smallest expression, of more than one word, that holds the span."""
        site = self.site_at(span)
        if site is None:
            return set()
        around = [n for root in site.roots for n in root.walk() if n.children() and n.span.holds(span)]
        if around:
            return _names_in([min(around, key=lambda node: len(node.span.text))])
        return _all_names(site) | {site.name}


def _names_in(roots: Iterable[tree.Node]) -> set[str]:
    return {node.name for root in roots for node in root.walk() if isinstance(node, tree.Name)}


def _all_names(site: Site) -> set[str]:
    return _names_in(site.roots)


def _is_sized(site: Site) -> bool:
    """Whether the left side alone gives the statement's extent."""
    indices = () if isinstance(site.node, tree.Factor) else site.target.indices
    return bool(indices) and not any(isinstance(index, tree.Whole) for index in indices)


def _values_in(node: tree.Node, drawn: bool) -> Iterator[tree.Node]:
    """The largest parts that are values, and not distributions."""
    inner = (part for part in node.walk() if isinstance(part, tree.Call))
    if (drawn and isinstance(node, tree.Call)) or any(is_distribution(call.function.name) for call in inner):
        for child in node.children():
            yield from _values_in(child, False)
    elif not isinstance(node, tree.Whole):
        yield node
