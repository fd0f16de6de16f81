"""A syntax tree to a typed model, and that with data to a graph of plates."""
