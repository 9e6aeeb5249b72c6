"""The passes of a fit over its rows, shared out among threads."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from binid._core.workers import Report, map_tasks

# Threads are started anew for each batch of blocks. More blocks for each thread spread that cost,
# but their results wait in memory, where Gram matrices may take up to so many numbers.
_BATCH, _WAITING_NUMBERS = 64, 2**24

B = TypeVar("B")
T = TypeVar("T")


class Passes:
    """Visits blocks of `dim` columns, and tells `report` how many it has read in all."""

    def __init__(self, dim: int, threads: int, report: Report | None) -> None:
        self._dim, self._threads, self._report, self._read = dim, threads, report, 0

    def map(self, function: Callable[[B], T], blocks: Iterable[B]) -> Iterator[T]:
        """`function` of each block, in their order, so that no sum depends on the threads."""
        if self._threads == 1 and self._report is None:
            return map(function, blocks)
        return self._in_batches(np.errstate(all="ignore")(function), iter(blocks))

    def _in_batches(self, function: Callable[[B], T], blocks: Iterator[B]) -> Iterator[T]:
        each = min(_BATCH, _WAITING_NUMBERS // self._threads // self._dim**2 + 1)
        while batch := list(itertools.islice(blocks, each * self._threads)):
            yield from map_tasks(function, zip(batch), self._threads)
            if self._report:
                self._read += len(batch)
                self._report(self._read)
