"""The folders that ship with the package."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def grammar_folder() -> Path:
    return _shipped("grammar")


def models_folder() -> Path:
    return _shipped("models")


def _shipped(name: str) -> Path:
    """A wheel holds the folder inside the package; a checkout holds it beside the package."""
    inside = _PACKAGE / name
    return inside if inside.is_dir() else _PACKAGE.parent / name
