"""Records, as routines and Python see them."""

from __future__ import annotations

import numpy as np
import pytest

from ppl.codegen.program import Program, Workspace
from ppl.codegen.record import Record
from ppl.codegen.routine import Kernel, lanes, routine
from ppl.ir.expr import Floats, Variable
from ppl.ir.tensor import tabulate


class Row(Record):
    values: Floats
    total: float


class Counted(Record):
    count: int
    negative: bool


class Table(Counted):
    kernel: Kernel
    shared: Floats
    first: Row
    rows: list[Row]


@routine
def count_down(counted: Counted, by: int) -> None:
    counted.count -= by
    counted.negative = counted.count < 0


@routine
def fill_rows(work: Floats, table: Table) -> None:
    """Each row is twice the one before. `row` changes within the loop, so its vector cannot be hoisted."""
    row = table.first
    for k in range(3):
        for i in lanes(8):
            table.rows[k].values[i] = 2.0 * row.values[i]
        row = table.rows[k]
        row.total += row.values[7]
        table.shared[0] += row.total
    table.kernel(work)
    count_down(table, 3)


@routine
def misspelt(work: Floats, row: Row) -> None:
    row.totl = 1.0


@routine
def repointing(work: Floats, row: Row) -> None:
    row.values = work


@pytest.fixture(scope="module")
def compiled():
    program, shared = Program(), Variable("shared")
    halve = program.assign((shared, tabulate((), shared() / 2)))
    table = program.record(Table, 8, count=5, kernel=halve, shared=shared, rows=program.record(Row, 8, 3))
    program.export(code := program.invoke(fill_rows, table))
    program.compile()
    return program, table, code


def test_routines_and_python_share_the_fields(compiled):
    program, table, code = compiled
    space = Workspace(program, np.random.default_rng(0))
    view = space.view(table)
    view.first.values[...] = np.arange(8)
    space.run(code)
    assert (view.count, view.negative, view.shared) == (2, False, (14 + 28 + 56) / 2)
    view.count = -7
    space.run(code)
    assert (view.count, view.negative, view.shared) == (-10, True, (49 + 2 * 98) / 2)


def test_a_copied_workspace_keeps_its_numbers_and_points_into_itself(compiled):
    program, table, code = compiled
    old = Workspace(program, np.random.default_rng(0))
    old.view(table).first.values[...] = 1
    old.run(code)
    before, new = old.work.tobytes(), Workspace(program, old.rng, old.work)
    new.run(code)
    assert old.work.tobytes() == before
    assert (new.view(table).count, new.view(table).shared) == (-1, (7 + 2 * 14) / 2)


def test_mistakes_are_named():
    program = Program()
    with pytest.raises(TypeError, match="Row has no field `totl`"):
        program.record(Row, totl=1.0)
    with pytest.raises(SyntaxError, match=r"`row\.totl` is not a field"):
        program.invoke(misspelt, program.record(Row))
    with pytest.raises(SyntaxError, match=r"`row\.values` is an address"):
        program.invoke(repointing, program.record(Row))
