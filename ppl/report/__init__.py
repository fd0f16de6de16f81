"""Showing the working."""
