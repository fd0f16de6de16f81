"""Warnings about a model that can be run, but may not say what its author meant."""
