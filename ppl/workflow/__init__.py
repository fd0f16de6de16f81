"""What follows a fit: predict, criticise, compare and average. Only the choices are here, so they load quickly."""

EVIDENCE_METHODS = {
    "auto": "the closed form where there is one, and bridge sampling for the rest",
    "exact": "closed form",
    "quadrature": "numerical quadrature",
    "laplace": "Laplace's approximation",
    "importance": "importance sampling",
    "bridge": "bridge sampling",
    "smc": "tempered SMC",
    "vi": "variational lower bound",
    "harmonic": "harmonic mean",
}
LOO_METHODS = ("auto", "psis", "importance", "kfold")
# Each rule for averaging, and the figures that it needs.
WEIGHTS = {
    "stacking": frozenset({"loo"}),
    "stacking-mse": frozenset({"loo", "means"}),
    "least-squares": frozenset({"loo", "means"}),
    "evidence": frozenset({"evidence"}),
    "bic": frozenset({"maximum"}),
    "equal": frozenset[str](),
}
