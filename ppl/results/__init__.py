"""Draws, closed forms, diagnostics and saving."""
