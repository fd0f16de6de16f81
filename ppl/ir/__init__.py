"""The one expression type: build, simplify, differentiate, evaluate, print.

An expression is a scalar. Arrays appear only through reads at symbolic indices, so a plate of a
million rows is as small as a plate of two.
"""

# `Expr`'s operators call back into `build`, which must therefore start loading first.
from ppl.ir import build as build
