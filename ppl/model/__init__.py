"""A syntax tree and its data, to a checked graph of plates."""
