"""Finding where a posterior's mass lies, with no Markov chain."""
