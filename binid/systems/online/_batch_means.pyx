"""The method of batch means: scores summed over blocks of time, which show correlated noise.

For independent bits, the squares of these sums add up to the information. If they add up to more
along a weight's own direction, that weight's variance is larger by as much. The blocks double in
length as the run goes on, so ever slower noise is seen.
"""

cimport cython
from libc.math cimport INFINITY, log, log1p, sqrt
from libc.string cimport memset

from binid._core.vectors cimport doubles

import numpy as np

cdef enum:
    SHORTEST_BLOCK = 8
    # With no more effective blocks than this, a weight's own ratio is too rough to stand alone.
    FEW_BLOCKS = 16

# In standard deviations: a ratio that is believed, and runs of moves that are drift, with and
# without other signs. Lower limits widen or void the errors of more healthy runs.
cdef double SURE_RATIO = 2.5, SURE_DRIFT = 3, SURE_TREND = 4.2
# Neighbouring blocks that are more alike than this hold noise too slow to average out.
cdef double MOST_CORRELATION = 0.5


@cython.final
cdef class BatchMeans:
    """Keeps from half of `blocks`, an even number, up to all."""

    def __cinit__(self, Py_ssize_t width, Py_ssize_t blocks):
        self.sums = np.zeros((blocks, width))
        self.width, self.blocks, self.first = width, blocks, doubles(self.sums)
        self.resume(0)

    def resume(self, long long rows):
        """Takes `sums` to hold so many rows."""
        self.rows, self.length = rows, SHORTEST_BLOCK
        while rows >= self.blocks * self.length:
            self.length *= 2
        self.closed = rows // self.length
        self.open = self.first + self.closed * self.width

    cdef Py_ssize_t room(self) noexcept nogil:
        """The rows that the open block still takes."""
        return (self.closed + 1) * self.length - self.rows

    cdef void advance(self, Py_ssize_t rows) noexcept nogil:
        """Counts rows, at most `room`, that have been added to the open block."""
        cdef Py_ssize_t width = self.width, block, j
        cdef const double *pair
        self.rows += rows
        self.closed += not self.room()
        if self.closed == self.blocks:
            self.closed, self.length = self.blocks // 2, 2 * self.length
            for block in range(self.closed):
                pair = self.first + 2 * block * width
                for j in range(width):
                    self.first[block * width + j] = pair[j] + pair[width + j]
            memset(self.first + self.closed * width, 0, self.closed * width * sizeof(double))
        self.open = self.first + self.closed * width

    cdef double roughness(self, Py_ssize_t column, Py_ssize_t blocks) noexcept nogil:
        """The variance of a column's first blocks, from differences, which a bias leaves alone."""
        cdef const double *sums = self.first + column
        cdef double squares = 0
        cdef Py_ssize_t i
        for i in range(blocks - 1):
            squares += (sums[(i + 1) * self.width] - sums[i * self.width]) ** 2
        return squares / 2


cdef bint has_trend(const double *moves, Py_ssize_t blocks, Py_ssize_t tests) noexcept:
    """Whether the later half of the moves have a mean, by one of so many t tests."""
    cdef double mean = 0, squares = 0, lagged = 0
    cdef Py_ssize_t i
    moves, blocks = moves + blocks // 2, blocks - blocks // 2
    for i in range(blocks):
        mean += moves[i] / blocks
    for i in range(blocks):
        squares += (moves[i] - mean) ** 2
        lagged += (moves[i] - mean) * (moves[i - 1] - mean) if i else 0
    if blocks < FEW_BLOCKS or not squares > 0:
        return False
    cdef double correlation = min(max(lagged / squares, 0.0), MOST_CORRELATION)
    squares *= (1 + correlation) / (1 - correlation)
    return (blocks - 1.5) * log1p(blocks * mean * mean / squares) > SURE_TREND**2 + 2 * log(tests)


cdef double variance_ratio(
    const double *moves, Py_ssize_t blocks, double due, double usual, bint correlated
) noexcept:
    """A variance over its `due`: 1 if chance explains the rest, and infinite if it cannot be told.

    `moves` are what each block moves one weight by. Where they are few, the `usual` ratio of all
    weights has a say. Moves that are alike were the recovery from a change, unless the noise is
    `correlated` or the last quarter still goes one way.
    """
    cdef double squares = 0, fourths = 0, lagged = 0, late = 0, late_squares = 0, ratio = 1
    cdef Py_ssize_t i
    for i in range(blocks):
        squares += moves[i] ** 2
        fourths += (moves[i] ** 2) ** 2
        lagged += moves[i] * moves[i - 1] if i else 0
        if i >= blocks - blocks // 4:
            late += moves[i]
            late_squares += moves[i] ** 2
    if not (due > 0 and fourths > 0):
        return usual
    cdef double effective = min(3 * squares / fourths * squares, <double>blocks)
    cdef double correlation = lagged / squares
    if squares / due > 1 + SURE_RATIO * sqrt(2 / effective):
        if correlation > max(MOST_CORRELATION, SURE_DRIFT / sqrt(effective)):
            if correlated or late**2 > SURE_DRIFT**2 * late_squares:
                return INFINITY
        # Noise that outlasts a block is taken to fade as a first-order autoregression does.
        correlation = min(max(correlation, 0.0), MOST_CORRELATION)
        ratio = squares / due * (1 + correlation) / (1 - correlation)
    if effective > FEW_BLOCKS:
        return ratio
    return INFINITY if usual > 4 and effective < FEW_BLOCKS / 2 else max(ratio, usual)
