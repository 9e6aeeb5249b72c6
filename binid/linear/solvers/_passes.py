"""The passes of a fit over its rows, shared out among threads."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from binid._core.workers import Report, map_in_waves

# Threads are started anew for each wave of blocks. More blocks for each thread spread that cost,
# but their results wait in memory, where Gram matrices may take up to so many numbers.
_WAVE, _WAITING_NUMBERS = 64, 2**24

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
        each = min(_WAVE, _WAITING_NUMBERS // self._threads // self._dim**2 + 1)
        return map(self._count, map_in_waves(function, zip(blocks), self._threads, each))

    def _count(self, result: T) -> T:
        self._read += 1
        if self._report:
            self._report(self._read)
        return result
