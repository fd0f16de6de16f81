"""A compiled density, and the search for its maximum."""
