"""A result as ArviZ's groups, and as the one file from which it can be opened again."""

FORMAT = 2
SUFFIX = ".nc"
# Besides these, a result always has `posterior`, `sample_stats`, `observed_data` and `constant_data`.
OPTIONAL_GROUPS = ("log_likelihood", "posterior_predictive", "prior", "prior_predictive")
