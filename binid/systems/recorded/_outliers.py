"""Rows so much larger than the rest that sums over both kinds keep no digit of the others."""

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import blocks
from binid._core.types import FloatArray, IntArray, RealArray
from binid._stats.censored import TWO_SIDED
from binid.linear._regressors import Regressors
from binid.systems.recorded._rows import Stretches, block_height, blocks_of

# An entry is huge at this multiple of what nine tenths of its column's nonzero entries stay under.
HUGE = 1e5
_SAMPLED_ROWS = 200


def huge_rows(
    X: Regressors, thresholds: RealArray, sides: NDArray[np.int8], rows: Stretches
) -> IntArray:
    """The answered ones among `rows` with a huge regressor or threshold."""
    sample = np.unique(np.linspace(X.first, X.samples - 1, _SAMPLED_ROWS).astype(np.int64))
    sizes = np.sort(np.abs(np.column_stack([X.take(sample), thresholds[sample]])), axis=0)
    ranks = len(sizes) - 1 - (np.count_nonzero(sizes, axis=0) + 9) // 10
    typical = sizes[np.maximum(ranks, 0), np.arange(X.dim + 1)]
    limits = np.where(typical > 0, HUGE * typical, np.inf)
    found = []
    for start, stop in blocks_of(rows, block_height(X)):
        huge = np.abs(thresholds[start:stop], dtype=np.float64) > limits[-1]
        huge[np.flatnonzero(np.abs(X.block(start, stop)) > limits[:-1]) // X.dim] = True
        found.append(start + np.flatnonzero(huge & (sides[start:stop] != 0)))
    return np.concatenate(found)


def margins(
    X: Regressors, thresholds: RealArray, sides: NDArray[np.int8], rows: IntArray, coef: FloatArray
) -> FloatArray:
    """How far each of `rows` is predicted to lie on the side of its threshold that its bit says."""
    ranges = blocks(0, len(rows), block_height(X))
    predictions = np.concatenate([X.take(rows[start:stop]) @ coef for start, stop in ranges])
    sides = np.where(sides[rows] == TWO_SIDED, 0, sides[rows])
    distances: FloatArray = sides * (thresholds[rows] - predictions)
    return distances
