"""Text as names and as label codes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from ppl.errors import PplError


def canonical(text: str) -> str:
    """One spelling for texts that look the same, as the parser gives for names and labels."""
    return unicodedata.normalize("NFC", text.strip())


def distinct_names(names: Iterable[str], origin: str) -> list[str]:
    seen: dict[str, None] = {}
    for written in names:
        # A model cannot spell the line break of a wrapped heading, and a no-break space looks like any other.
        name = re.sub(r"\s*[^\S ]\s*", " ", canonical(written))
        if name in seen:
            cause = f"`{name}` is given twice in {origin}."
            raise PplError("duplicate-name", cause, fix="Rename or remove one of them.")
        seen[name] = None
    return list(seen)


def encode(
    cells: Iterable[str], label_of: Mapping[str, str | None]
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """The cells' 1-based codes, and the sorted labels. A cell whose label is None is missing."""
    labels = tuple(sorted({label for label in label_of.values() if label is not None}))
    position = {label: float(code) for code, label in enumerate(labels, 1)}
    code_of = {cell: np.nan if label is None else position[label] for cell, label in label_of.items()}
    return np.fromiter(map(code_of.__getitem__, cells), np.float64), labels


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return f'"{text}"' if len(text) <= 40 else f'"{text[:40]}…"'
