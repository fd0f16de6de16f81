"""Markov chains: one file a move, and what runs them."""
