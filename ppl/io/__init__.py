"""Data in, and results in and out."""
