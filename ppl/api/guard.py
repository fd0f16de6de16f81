"""What every public call does: it checks its options, makes room to run, and raises its warnings."""

from __future__ import annotations

import contextlib
import functools
import numbers
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from ppl.errors import Message, PplError, PplWarning

P = ParamSpec("P")
T = TypeVar("T")

_DEEPEST_CALLS = (
    10_000  # expressions are walked recursively, and definitions nest deeper than Python's default
)
_pending: ContextVar[list[Message] | None] = ContextVar("pending", default=None)


class OptionError(PplError):
    """An option is wrong, whatever the model."""

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__("bad-option", cause, fix=fix)


@contextlib.contextmanager
def holding_warnings() -> Iterator[list[Message]]:
    """Public calls made within this raise no warnings. The list gathers those that are given to `warn`."""
    token = _pending.set(held := list[Message]())
    try:
        yield held
    finally:
        _pending.reset(token)


def warn(messages: Iterable[Message]) -> None:
    """At the user's line. A call needs this only for warnings that its result does not carry."""
    if (held := _pending.get()) is not None:
        return held.extend(messages)
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("ppl", "IPython"):
        frame = frame.f_back
    place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", "<string>")
    for message in dict.fromkeys(messages):
        # With no registry, Python cannot take a second bad fit on this line for a repeat of the first.
        warnings.warn_explicit(PplWarning(message), PplWarning, *place)
    return None


def _carried(value: object) -> list[Message]:
    return getattr(value, "warnings", []) if type(value).__module__.startswith("ppl.") else []


def _new_warnings(result: object, source: object) -> list[Message]:
    """Those of `source` were raised when it was made. But a result of its own kind is another fit."""
    found = _carried(result)
    raised = _carried(source) if found and not isinstance(source, type(result)) else []
    return [message for message in found if message not in raised]


def guarded(function: Callable[P, T]) -> Callable[P, T]:
    """Only the outermost call warns, so that what it fits along the way stays quiet."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_CALLS))
        try:
            if _pending.get() is not None:
                return function(*args, **kwargs)
            with holding_warnings() as held:
                result = function(*args, **kwargs)
                held += _new_warnings(result, next(iter(args), None))
            warn(held)
            return result
        except RecursionError:
            fix = "write a long chain of definitions as a plate, such as `for t in 2:T { x[t] = … }`"
            raise PplError("too-deep", "the model's definitions nest too deeply", fix=fix) from None
        except MemoryError:
            cause = "there is not enough memory"
            raise PplError("out-of-memory", cause, fix="use fewer draws or less data") from None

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
