"""Facts that are worked out when they are first asked for, and may ask for each other."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from ppl.errors import PplError

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
_PENDING = object()


class CircularError(Exception):
    """A fact was needed in order to work out that same fact."""


def once(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], R]:
    """Remember a method's results, and raise `CircularError` if one is asked for while it is being made."""

    @functools.wraps(method)
    def remembered(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        memory, key = self.__dict__.setdefault("_memory", {}), (method, *args)
        if key not in memory:
            memory[key] = _PENDING
            try:
                memory[key] = method(self, *args, **kwargs)
            except PplError as error:  # every statement that needs this fact gets the same error
                memory[key] = error
            except BaseException:
                del memory[key]
                raise
        if memory[key] is _PENDING:
            raise CircularError
        if isinstance(memory[key], PplError):
            raise memory[key].with_traceback(None)
        result: R = memory[key]
        return result

    return remembered
