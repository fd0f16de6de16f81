"""Binding: a typed model and data, to a graph with sizes, labels and the terms of a log density."""

from ppl.model.bind.graph import FaultyModelError, bind, prepare

__all__ = ["FaultyModelError", "bind", "prepare"]
