"""Stretches of a record's rows, and the whitening of those that were answered."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import BLOCK, blocks
from binid._core.types import FloatArray
from binid._stats.whitening import LARGEST, SMALLEST, TallMatrix, find_whitening
from binid.linear._inputs import require_finite_rows
from binid.linear._regressors import Regressors

# Stretches of samples, each as (start, stop).
Stretches: TypeAlias = list[tuple[int, int]]

# A sample of the rows comes in so many stretches: more are fairer, and fewer are quicker.
_STRETCHES = 32
# Beyond this condition number of X, sums of its raw rows have lost too many digits.
_WORST_CONDITION = 1e4


def block_height(X: Regressors) -> int:
    """Rows that fit the cache, yet enough to keep a matrix product at speed."""
    return max(BLOCK // X.dim, 256)


def count_of(rows: Stretches) -> int:
    """The number of rows."""
    return sum(stop - start for start, stop in rows)


def spread(first: int, stop: int, count: int) -> Stretches:
    """About `count` of the rows from `first` to `stop`, in stretches that are evenly apart."""
    starts = (first + (stop - first) * i // _STRETCHES for i in range(_STRETCHES))
    return [(start, start + count // _STRETCHES) for start in starts]


def blocks_of(rows: Stretches, height: int) -> Iterator[tuple[int, int]]:
    """`rows` in blocks of at most `height`."""
    return (block for start, stop in rows for block in blocks(start, stop, height))


class WhiteRows(TallMatrix):
    """The `rows` of X whose sign is not 0, on which X @ `matrix` is white.

    `sizes` is the RMS of each column. Sums of the raw rows lose a factor of about `condition` to
    cancellation, which is too much if they are `delicate`. `free` marks undetermined weights.
    """

    def __init__(self, X: Regressors, signs: NDArray[np.int8], rows: Stretches) -> None:
        self._X, self._signs, self.rows, self.dim = X, signs, rows, X.dim
        self.count = sum(int(np.count_nonzero(signs[start:stop])) for start, stop in rows)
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

    def blocks(self) -> Iterator[FloatArray]:
        for start, stop in blocks_of(self.rows, block_height(self._X)):
            block, signs = self._X.block(start, stop), self._signs[start:stop]
            yield block if signs.all() else block[signs != 0]

    def require_usable(self) -> None:
        require_finite_rows(self._X)
