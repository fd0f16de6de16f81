"""Results as plain data, for JSON."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ppl.errors import Message

JSON_FORMAT = 1


def plain(value: Any) -> Any:
    """Ready for JSON, with None for what is not finite."""
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def document(warnings: Iterable[Message], **fields: object) -> dict[str, Any]:
    """What `--json` prints."""
    return {"format": JSON_FORMAT, **fields, "warnings": [warning.to_dict() for warning in warnings]}
