"""From the syntax tree to a typed model, which needs no data. Nothing else reads the tree."""

from ppl.model.check.model import TypedModel, from_file, from_text

__all__ = ["TypedModel", "from_file", "from_text"]
