"""Passes from the graph to a plan."""
