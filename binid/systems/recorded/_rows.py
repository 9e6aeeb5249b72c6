"""Stretches of a record's rows: sums over them, and the whitening of the answered ones."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import BLOCK, blocks
from binid._core.types import FloatArray, RealArray
from binid._core.workers import map_in_waves
from binid._stats.whitening import LARGEST, SMALLEST, TallMatrix, find_whitening
from binid.linear._inputs import require_finite_rows
from binid.linear._products import plain_gram
from binid.linear._regressors import Regressors

# Stretches of samples, each as (start, stop).
Stretches: TypeAlias = list[tuple[int, int]]

# A sample of the rows comes in so many stretches: more are fairer, and fewer are quicker.
_STRETCHES = 32
_LOWEST_BLOCK = 256
# Beyond this condition number of X, sums of its raw rows have lost too many digits.
_WORST_CONDITION = 1e4
# The numbers that one task reads: fewer share out better, and more spare the threads' overhead.
_TASK = 2**20
# The numbers in the results that wait for each thread: more leave threads idle less often.
_WAITING = 2**22


def finite_where_unanswered(values: RealArray, answers: NDArray[Any]) -> RealArray:
    """`values`; or if some are not finite, a copy with 0 in the rows whose answer is 0."""
    if answers.all() or math.isfinite(float(values.min()) - float(values.max())):
        return values
    return np.where(answers, values.T, 0).T


def block_height(X: Regressors) -> int:
    """Rows that fit the cache, yet enough to keep a matrix product at speed."""
    return max(BLOCK // X.dim, _LOWEST_BLOCK)


def row_count(rows: Stretches) -> int:
    """The number of rows."""
    return sum(stop - start for start, stop in rows)


def spread(first: int, stop: int, count: int) -> Stretches:
    """About `count` of the rows from `first` to `stop`, in stretches that are evenly apart."""
    starts = (first + (stop - first) * i // _STRETCHES for i in range(_STRETCHES))
    return [(start, start + count // _STRETCHES) for start in starts]


def blocks_of(rows: Stretches, height: int) -> Iterator[tuple[int, int]]:
    """`rows` in blocks of at most `height`."""
    return (block for start, stop in rows for block in blocks(start, stop, height))


def total(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Each entry summed over the `results`, in the arrays of the first."""
    return functools.reduce(lambda sums, more: tuple(map(operator.iadd, sums, more)), results)


def add_up(
    function: Callable[[Stretches], tuple[Any, ...]],
    rows: Stretches,
    width: int,
    threads: int,
    least: int = 0,
) -> tuple[Any, ...]:
    """The `total` of `function` over tasks, each of `least` rows of that `width` or more.

    Neither the tasks nor the order of the sum depend on the `threads`.
    """
    # A task should outweigh the Gram matrix that it returns.
    height = max(_TASK // width, 2 * width, least)
    if not rows or rows[-1][1] - rows[0][0] <= height:
        return function(rows)
    pieces = list(blocks_of(rows, height))
    each = height // max(stop - start for start, stop in pieces)
    tasks = [(pieces[start:stop],) for start, stop in blocks(0, len(pieces), each)]
    return total(map_in_waves(function, tasks, threads, _WAITING // width**2))


class WhiteRows(TallMatrix):
    """The `rows` of X whose side is not 0, on which X @ `matrix` is white.

    `sizes` is the RMS of each column. Sums of the raw rows lose a factor of about `condition` to
    cancellation, which is too much if they are `delicate`. `free` marks undetermined weights.
    """

    def __init__(
        self, X: Regressors, sides: NDArray[np.int8], rows: Stretches, threads: int
    ) -> None:
        self._X, self._sides, self._threads = X, sides, threads
        self.rows, self.dim = rows, X.dim
        self.count = sum(int(np.count_nonzero(sides[start:stop])) for start, stop in rows)
        self.delicate = True
        if self.count:
            found, root = find_whitening(self, _WORST_CONDITION), math.sqrt(self.count)
            self.matrix, self.free = found.inverse * root, found.free
            self.sizes = np.where(found.norms > 0, found.norms / root, 1)
            self.condition = found.condition**2
            self.delicate = (
                found.condition > _WORST_CONDITION
                or found.rank < X.dim
                or not all(SMALLEST < size < LARGEST for size in self.sizes.tolist())
            )

    def blocks(self, rows: Stretches | None = None) -> Iterator[FloatArray]:
        for start, stop in blocks_of(rows or self.rows, block_height(self._X)):
            block, sides = self._X.block(start, stop), self._sides[start:stop]
            yield block if np.count_nonzero(sides) == len(sides) else block[sides != 0]

    def gram(self) -> FloatArray:
        def task(rows: Stretches) -> tuple[FloatArray]:
            return (functools.reduce(operator.iadd, map(plain_gram, self.blocks(rows))),)

        gram: FloatArray = add_up(task, self.rows, self.dim, self._threads)[0]
        return gram

    def require_usable(self) -> None:
        require_finite_rows(self._X)
