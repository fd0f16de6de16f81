"""A statement together with the plates around it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ppl.frontend import tree


@dataclass(frozen=True, eq=False)
class Site:
    node: tree.Draw | tree.Assign | tree.Factor
    plates: tuple[tree.Plate, ...]

    @property
    def target(self) -> tree.Target:
        assert not isinstance(self.node, tree.Factor)
        return self.node.target

    @property
    def name(self) -> str:
        return "factor" if isinstance(self.node, tree.Factor) else self.target.name.name

    @property
    def right(self) -> tree.Node:
        return self.node.distribution if isinstance(self.node, tree.Draw) else self.node.value

    @property
    def roots(self) -> list[tree.Node]:
        """The right side, and then all else that the statement reads."""
        left = () if isinstance(self.node, tree.Factor) else self.target.indices
        return [self.right, *left, *(plate.over for plate in self.plates)]


def sites_in(statements: Sequence[tree.Statement]) -> Iterator[Site]:
    return itertools.starmap(Site, tree.leaves(statements))
