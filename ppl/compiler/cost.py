"""What the passes may spend, in multiplications for each evaluation of the density unless a comment says."""

from collections.abc import Iterable

from ppl.ir.expr import count
from ppl.model.graph import Latent, Term

MAX_BLOCK = 2_000
MAX_BLOCK_AGAINST_MODES = 200_000  # where the chains would otherwise not mix at all
MAX_BLOCK_PER_ROW = 60  # where the block removes a funnel
MAX_SUMMED_PER_ROW = 400
MAX_SUMMED_TOGETHER = 3  # elements in one row, past which Gibbs steps beat a table of all their values
MAX_DISCRETE_PARENTS = 50  # elements that an integral may tie together
MAX_ENUMERATED = 200  # values of each element of a plate; past this a slice step is cheaper
MAX_SWITCH_VALUES = 8  # each costs three densities for each element
MAX_ELLIPTICAL = 32  # dimensions
MIN_COMPRESSED_FOR_GIBBS = 1_000  # rows


def rows(terms: Iterable[Term]) -> int:
    return sum(count(term.axes) for term in terms if not term.body.static)


def size(unknowns: Iterable[Latent]) -> int:
    return sum(unknown.variable.size for unknown in unknowns)
