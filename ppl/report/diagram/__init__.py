"""Plate diagrams: `plates` and `structure` say what is shown, `layout` where, and `paint` and `text` write it."""
