"""The one expression type: build, simplify, differentiate, evaluate, print.

An expression is a scalar. Arrays appear only through reads at symbolic indices, so a plate of a
million rows is as small as a plate of two.
"""

# These two give `Expr` its operators and its `repr`.
from ppl.ir import build as build
from ppl.ir import show as show
