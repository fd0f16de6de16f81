"""`ppl.check`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ppl.api.guard import OptionError, guarded, holding_warnings
from ppl.api.model import Model, compile, load
from ppl.errors import Message, PplError, render_all
from ppl.io.plain import document


@dataclass(frozen=True, repr=False)
class Findings:
    """Each message has a `code`, a `cause`, a `span` and a `fix`."""

    errors: list[Message]
    warnings: list[Message]

    @classmethod
    @holding_warnings()
    def of(cls, make_model: Callable[[], Model]) -> Findings:
        model = None
        try:
            model = make_model()
            return cls([], guarded(model.findings)())
        except OptionError:
            raise
        except PplError as error:
            return cls(error.errors, model.bound.warnings if model else error.warnings)

    @property
    def ok(self) -> bool:
        """Whether there is no error. There may still be warnings."""
        return not self.errors

    def to_dict(self) -> dict[str, Any]:
        """The object that `ppl check --json` prints."""
        return document(self.warnings, errors=[error.to_dict() for error in self.errors])

    def tally(self) -> str:
        counts = {"error": len(self.errors), "warning": len(self.warnings)}
        return ", ".join(f"{count or 'no'} {word}{'s' * (count != 1)}" for word, count in counts.items())

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [render_all(self.errors, self.warnings), self.tally()]))


def check(model: str | os.PathLike[str], data: object = None) -> Findings:
    """All of a model's errors and warnings, with no sampling. `model` is its text, or its file's name."""
    if isinstance(model, str) and not re.fullmatch(r"[^\n#]*\.[A-Za-z]+", model):
        return Findings.of(lambda: compile(model, data))
    return Findings.of(lambda: load(model, data))
