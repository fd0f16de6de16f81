"""Expression nodes, and the axes and arrays that they refer to."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppl.ir import build

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Operand: TypeAlias = "Expr | float"

# Orders axes and variables by creation, so that results never depend on memory addresses.
_serials = itertools.count()


class Interval(NamedTuple):
    """The values that something can take. An open end is not reached."""

    lower: float = -math.inf
    upper: float = math.inf
    lower_open: bool = False
    upper_open: bool = False


class Axis:
    """A loop counter, from 0 to `size - 1`."""

    def __init__(self, size: int, name: str = "i") -> None:
        self.size, self.name, self.serial = int(size), name, next(_serials)

    @property
    def at(self) -> Expr:
        return Expr.make("axis", (), self)

    def fresh(self) -> Axis:
        return Axis(self.size, self.name)

    def __repr__(self) -> str:
        return f"{self.name}#{self.serial}<{self.size}"


Axes: TypeAlias = tuple[Axis, ...]


def sizes(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(axis.size for axis in axes)


def count(axes: Iterable[Axis]) -> int:
    return math.prod(sizes(axes))


def axes_for(shape: Iterable[int]) -> Axes:
    return tuple(Axis(size, name) for size, name in zip(shape, itertools.cycle("ijklmn")))


def positions(axes: Iterable[Axis]) -> tuple[Expr, ...]:
    return tuple(axis.at for axis in axes)


class Array:
    """Something that expressions read. It has no free axes."""

    variables: frozenset[Variable] = frozenset()
    interval = Interval()
    integer = False
    simplex = False  # its last axis sums to 1

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.shape, self.size = name, shape, math.prod(shape)
        self.serial = next(_serials)

    def __call__(self, *indices: Operand) -> Expr:
        return build.read(self, *indices)

    def expressions(self) -> Iterator[Expr]:
        """What it is computed from."""
        return iter(())

    def mapped(self, change: Callable[[Expr], Expr], change_array: Callable[[Array], Array]) -> Array:
        """The same array, computed from changed expressions."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}, {self.shape})"


class Data(Array):
    """Known numbers."""

    def __init__(self, values: ArrayLike, name: str = "") -> None:
        self.values: Floats = np.asarray(values, dtype=np.float64)
        super().__init__(name, self.values.shape)
        if self.size and not np.isnan(lowest := self.values.min()):
            self.interval = Interval(float(lowest), float(self.values.max()))
            self.integer = float(lowest).is_integer() and bool((self.values == np.floor(self.values)).all())


class Variable(Array):
    """Numbers that change while a method runs."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...] = (),
        interval: Interval = Array.interval,
        integer: bool = False,
        simplex: bool = False,
    ) -> None:
        super().__init__(name, shape)
        self.interval, self.integer, self.simplex = interval, integer, simplex
        self.variables = frozenset([self])


class Placeholder(Variable):
    """Stands for a name until its statements are written in its place. Some of those may be `computed` by `=`."""

    computed = False


# Whatever draws random numbers depends on this, and so is never taken for a constant.
CHANCE = Variable("chance")


def in_order(variables: Iterable[Variable]) -> list[Variable]:
    return sorted(variables, key=lambda variable: variable.serial)


@dataclass(frozen=True)
class MatrixFunction:
    """`inverse`, `logdet` or `cholesky` of the matrix that an expression fills over two axes."""

    name: str
    rows: Axis
    columns: Axis
    definite: bool  # the result is NaN unless the matrix is symmetric and positive definite


class Expr:
    """An interned node, so that equal expressions are one object.

    | op                          | args                       | data             |
    | const                       |                            | the number       |
    | axis                        |                            | the `Axis`       |
    | read                        | 0-based indices            | the `Array`      |
    | own                         | cell, row of a recurrence  | its `Variable`   |
    | add, mul, pow, a function   | operands                   |                  |
    | sum, product, greatest      | body                       | the bound `Axis` |
    | matrix                      | body, then result indices  | `MatrixFunction` |
    | strict                      | result, then its operands  |                  |
    | normal, uniform, gamma      | parameter, then positions  | a token          |
    """

    __slots__ = ("__weakref__", "args", "axes", "data", "interval", "op", "variables")
    _interned: ClassVar[WeakValueDictionary[tuple[Any, ...], Expr]] = WeakValueDictionary()
    __array_ufunc__ = None  # NumPy scalars on the left of an operator defer to us

    op: str
    args: tuple[Expr, ...]
    data: Any
    axes: Axes  # the free ones, oldest first
    variables: frozenset[Variable]
    interval: Interval | None  # filled in by `interval.bounds`

    @classmethod
    def make(cls, op: str, args: tuple[Expr, ...], data: Any = None) -> Expr:
        """The node as given. `build` has the constructors that simplify."""
        key = (op, data, *map(id, args))  # a key must not keep its own node's relatives alive
        node = cls._interned.get(key)
        if node is None:
            node = cls()
            node.op, node.args, node.data, node.interval = op, args, data, None
            node.axes, node.variables = node._free_axes(), node._variables()
            node = cls._interned.setdefault(key, node)
        return node

    @property
    def bound(self) -> Axes:
        """The axes that this node binds in its first argument."""
        if self.op in REDUCTIONS:
            return (self.data,)
        return (self.data.rows, self.data.columns) if self.op == "matrix" else ()

    def _free_axes(self) -> Axes:
        if not self.args:
            return (self.data,) if self.op == "axis" else ()
        free = set(self.args[0].axes).difference(self.bound).union(*(arg.axes for arg in self.args[1:]))
        return tuple(sorted(free, key=lambda axis: axis.serial))

    def _variables(self) -> frozenset[Variable]:
        found: frozenset[Variable] = frozenset()
        if self.op in ("read", "own"):
            found = self.data.variables
        elif self.op in RANDOM:
            found = CHANCE.variables
        for arg in self.args:
            if not arg.variables <= found:
                found = found | arg.variables if found else arg.variables
        return found

    @property
    def static(self) -> bool:
        """Whether the data alone fix it."""
        return not self.variables

    def mentions(self, variables: Iterable[Variable]) -> bool:
        return not self.variables.isdisjoint(variables)

    def __add__(self, other: Operand) -> Expr:
        return build.add(self, other)

    def __radd__(self, other: float) -> Expr:
        return build.add(other, self)

    def __sub__(self, other: Operand) -> Expr:
        return build.add(self, -other)

    def __rsub__(self, other: float) -> Expr:
        return build.add(other, -self)

    def __neg__(self) -> Expr:
        return build.mul(-1, self)

    def __mul__(self, other: Operand) -> Expr:
        return build.mul(self, other)

    def __rmul__(self, other: float) -> Expr:
        return build.mul(other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return build.mul(self, build.power(other, -1))

    def __rtruediv__(self, other: float) -> Expr:
        return build.mul(other, build.power(self, -1))

    def __pow__(self, other: Operand) -> Expr:
        return build.power(self, other)

    def __lt__(self, other: Operand) -> Expr:
        return build.apply("lt", self, other)

    def __le__(self, other: Operand) -> Expr:
        return build.apply("le", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return build.apply("lt", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return build.apply("le", other, self)

    def __and__(self, other: Expr) -> Expr:
        return build.apply("and", self, other)

    def __or__(self, other: Expr) -> Expr:
        return build.apply("or", self, other)

    def __invert__(self) -> Expr:
        return build.apply("not", self)

    def __repr__(self) -> str:
        from ppl.ir.show import show

        return show(self)


REDUCTIONS = frozenset({"sum", "product", "greatest"})
RANDOM = frozenset({"normal", "uniform", "gamma"})


def const(value: Operand) -> Expr:
    if isinstance(value, Expr):
        return value
    return Expr.make("const", (), float(value) + 0.0 if value == value else math.nan)


ZERO, ONE, NEVER = const(0), const(1), const(-math.inf)
FALSE, TRUE = ZERO, ONE


def walk(*roots: Expr, enter: Callable[[Expr], bool] = lambda _: True) -> Iterator[Expr]:
    """Each distinct node that `enter` admits, children first. It does not go into arrays."""
    seen: set[Expr] = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            yield node
        elif node not in seen and enter(node):
            seen.add(node)
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(node.args))


def walk_deep(*roots: Expr, enter: Callable[[Expr], bool] = lambda _: True) -> Iterator[Expr]:
    """As `walk`, and on into the expressions that computed arrays are made of."""
    seen: set[Array] = set()
    pending = list(roots)
    while pending:
        batch, pending = pending, []
        for node in walk(*batch, enter=enter):
            yield node
            if node.op == "read" and node.data not in seen:
                seen.add(node.data)
                pending.extend(node.data.expressions())
