"""Text to a tree with source spans."""

from ppl.frontend.parser import parse, parse_expression, parse_literal, read_model

__all__ = ["parse", "parse_expression", "parse_literal", "read_model"]
