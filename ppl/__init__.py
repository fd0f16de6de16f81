"""A small language for Bayesian models: exact where the maths allows, native samplers where it does not."""

import gc

# Imports make much that lives on and no garbage, so looking for some only slows start-up.
_collecting = gc.isenabled()
gc.disable()
try:
    from ppl.api.comparison import average, compare
    from ppl.api.derivation import derive
    from ppl.api.findings import check
    from ppl.api.markov import MarkovChain
    from ppl.api.model import Model, compile, load
    from ppl.api.opening import load_result
    from ppl.api.posterior import Posterior
    from ppl.errors import PplError, PplWarning
finally:
    if not gc.get_freeze_count():  # this ages them all at once, with no search
        gc.freeze()
        gc.unfreeze()
    if _collecting:
        gc.enable()

__all__ = [
    "MarkovChain",
    "Model",
    "Posterior",
    "PplError",
    "PplWarning",
    "average",
    "check",
    "compare",
    "compile",
    "derive",
    "load",
    "load_result",
]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext ppl` calls this, to register the `%%ppl` cell magic."""
    from ppl.notebook.magic import register

    register(shell)
