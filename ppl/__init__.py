"""A small language for Bayesian models: exact where the maths allows, native samplers where it does not."""

from ppl.api.model import Model, compile, load
from ppl.api.posterior import Posterior
from ppl.errors import PplError

__all__ = ["Model", "Posterior", "PplError", "compile", "load"]
