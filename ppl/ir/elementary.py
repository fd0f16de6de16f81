"""The functions that act element by element, as NumPy computes them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

# The branch that `where` does not choose has no effect, even if it is NaN.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "pow": np.power,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "xlogy": special.xlogy,
    "abs": np.abs,
    "sign": np.sign,
    "min": np.minimum,
    "max": np.maximum,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan": np.arctan,
    "tanh": np.tanh,
    "inv_logit": special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "Phi": special.ndtr,
    "log_Phi": special.log_ndtr,
    "probit": special.ndtri,
    "lgamma": lambda x: np.where(x < 0, np.nan, special.gammaln(x)),
    "digamma": special.digamma,
    "trigamma": lambda x: special.zeta(2, x),
    "gammainc": special.gammainc,
    "gammaincc": special.gammaincc,
    "gammaincinv": special.gammaincinv,
    "gammainccinv": special.gammainccinv,
    "betainc": special.betainc,
    "betaincinv": special.betaincinv,
    "stdtr": special.stdtr,
    "stdtrit": special.stdtrit,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "where": np.where,
    "log_indicator": lambda holds: np.where(holds, 0.0, -np.inf),  # the log of an indicator
    "stop_gradient": np.positive,  # its argument, with no derivative
}

LOGICAL = frozenset({"lt", "le", "eq", "and", "or", "not"})
ROUNDING = frozenset({"floor", "ceil", "round", "sign"})

_REAL = (-math.inf, math.inf)

# The strictly increasing functions, each with its domain.
INCREASING: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["exp", "expm1", "atan", "tanh", "inv_logit", "softplus", "Phi", "log_Phi"], _REAL),
    "stop_gradient": _REAL,
    "log": (0, math.inf),
    "log1p": (-1, math.inf),
    "probit": (0, 1),
}


def compute(name: str, *operands: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.asarray(FUNCTIONS[name](*operands), dtype=np.float64)
