"""Where things live while native code runs.

Each chain has one workspace of floats. It holds the variables, the records, the temporaries, the data's scalars,
and the addresses of the random generator (first) and of the data's tables, which all chains share.
No number from the data is written into the code, so new data of the same shape find it in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.codegen.routine import ALIGNMENT
from ppl.ir.expr import Array, Floats


def padded(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def aligned_zeros(size: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, with room after them for a vector load to run over."""
    block = np.zeros(size + 2 * ALIGNMENT, dtype)
    return block[-block.ctypes.data // 8 % ALIGNMENT :][:size]


class Memory:
    def __init__(self) -> None:
        self.size = ALIGNMENT
        self._places: dict[Hashable, int] = {}
        self._scalars: dict[int, float] = {}
        self._tables: dict[int, NDArray[Any]] = {}
        # The words of records, by place: a number's first value, the place that one points to, a kernel's name.
        self.initial: dict[int, np.float64 | np.int64] = {}
        self.links: dict[int, int] = {}
        self.kernels: dict[int, str] = {}

    def __contains__(self, array: Array) -> bool:
        return array in self._places

    def reserve(self, size: int) -> int:
        place, self.size = self.size, self.size + padded(size)
        return place

    def place(self, array: Array) -> int:
        if array not in self._places:
            self._places[array] = self.reserve(array.size)
        return self._places[array]

    def scalar(self, value: float) -> int:
        place = self.reserve(1)
        self._scalars[place] = value
        return place

    def table(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> int:
        """The place of a table's address."""
        if key not in self._places:
            values = make()
            place = self._places[key] = self.reserve(1)
            self._tables[place] = aligned_zeros(values.size, values.dtype)
            self._tables[place].reshape(values.shape)[...] = values
        return self._places[key]

    def workspace(
        self,
        rng: np.random.Generator,
        code: Mapping[str, int],
        earlier: Floats | None = None,
        into: Floats | None = None,
    ) -> Floats:
        """A new one, or a copy of an `earlier` one with this process's addresses."""
        work = aligned_zeros(self.size) if into is None else into
        addresses = work.view(np.uint64)
        addresses[list(self.initial)] = [value.view(np.uint64) for value in self.initial.values()]
        if earlier is not None:
            work[...] = earlier
        work[list(self._scalars)] = list(self._scalars.values())
        addresses[0] = rng.bit_generator.ctypes.bit_generator.value
        addresses[list(self._tables)] = [table.ctypes.data for table in self._tables.values()]
        addresses[list(self.links)] = work.ctypes.data + work.itemsize * np.array([*self.links.values()])
        addresses[list(self.kernels)] = [code[name] for name in self.kernels.values()]
        return work
