"""Predictions and simulated data."""
