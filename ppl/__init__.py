"""A small language for Bayesian models: exact where the maths allows, native samplers where it does not."""

from ppl.api.comparison import average, compare
from ppl.api.findings import check
from ppl.api.markov import MarkovChain
from ppl.api.model import Model, compile, load
from ppl.api.posterior import Posterior
from ppl.errors import PplError

__all__ = ["MarkovChain", "Model", "Posterior", "PplError", "average", "check", "compare", "compile", "load"]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext ppl` calls this, to register the `%%ppl` cell magic."""
    from ppl.notebook.magic import register

    register(shell)
