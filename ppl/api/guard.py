"""What every public call checks: its options, and that it has room to run."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable, Collection
from typing import ParamSpec, TypeVar

from ppl.errors import PplError

P = ParamSpec("P")
T = TypeVar("T")

_DEEPEST_CALLS = (
    10_000  # expressions are walked recursively, and definitions nest deeper than Python's default
)


class OptionError(PplError):
    """An option is wrong, whatever the model."""

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__("bad-option", cause, fix=fix)


def guarded(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_CALLS))
        try:
            return function(*args, **kwargs)
        except RecursionError:
            fix = "write a long chain of definitions as a plate, such as `for t in 2:T { x[t] = … }`"
            raise PplError("too-deep", "the model's definitions nest too deeply", fix=fix) from None
        except MemoryError:
            raise PplError(
                "out-of-memory", "there is not enough memory", fix="use fewer draws or less data"
            ) from None

    return call


def whole_number(name: str, value: object, least: int, most: int = 10**15) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise OptionError(f"`{name}` must be a whole number from {least:,} to {most:,}, not {value!r}")
    return int(value)


def fraction(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise OptionError(f"`{name}` must lie between 0 and 1, not {value!r}")
    return float(value)


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise OptionError(f"there is no {name} `{value}`", f"choose from {', '.join(choices)}")
    return value


def as_list(value: str | Collection[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(dict.fromkeys(value))
