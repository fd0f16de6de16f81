"""Point estimates and their errors, from the same graph as the posterior: one file a method."""
