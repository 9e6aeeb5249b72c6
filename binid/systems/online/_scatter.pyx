"""The pull of the bits on the weights, summed over blocks of time, which shows correlated noise.

For independent bits, the squares of these sums add up to the information. If they add up to more
along a weight's own direction, that weight's variance is larger by as much: the method of batch
means. The blocks double in length as the run goes on, so ever slower noise is seen.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from binid._core.vectors cimport doubles

import numpy as np

cnp.import_array()

cdef enum:
    MOST_BLOCKS = 128
    SHORTEST_BLOCK = 8


@cython.final
cdef class Scatter:
    """For `dim` weights; with none, it keeps nothing."""

    def __cinit__(self, Py_ssize_t dim, Py_ssize_t width):
        self.dim, self.width, self.length = dim, width, SHORTEST_BLOCK
        self.cells = np.zeros((dim + MOST_BLOCKS) * dim + width)
        self.information = doubles(self.cells)
        self.sums = self.information + dim * dim
        self.open = self.sums + MOST_BLOCKS * dim

    def fields(self):
        """The entries of a saved state. One without them stands for an empty record."""
        if not (self.rows or self.cells.any()):
            return {}
        return {"scatter": self.cells, "scatter_rows": self.rows}

    def restore(self, saved):
        """The inverse of `fields`."""
        self.cells[:] = saved.array("scatter", np.float64, (len(self.cells),))
        rows = saved.integer("scatter_rows")
        saved.require(0 <= rows < 2**53 and np.isfinite(self.cells), "the scatter is out of range")
        self.rows = rows
        while self.rows >= MOST_BLOCKS * self.length:
            self.length *= 2
        self.closed = self.rows // self.length

    cdef void copy_from(self, Scatter other) noexcept:
        self.rows, self.length, self.closed = other.rows, other.length, other.closed
        memcpy(
            self.information, other.information,
            (self.dim + self.closed) * self.dim * sizeof(double),
        )

    cdef Py_ssize_t room(self) noexcept nogil:
        """The rows that the open block still takes."""
        return (self.closed + 1) * self.length - self.rows

    cdef void advance(self, Py_ssize_t rows) noexcept nogil:
        """Counts rows, at most `room`, that have been added to the open block."""
        cdef Py_ssize_t dim = self.dim, block, j
        cdef const double *pair
        self.rows += rows
        if self.room():
            return
        memcpy(self.sums + self.closed * dim, self.open, dim * sizeof(double))
        memset(self.open, 0, self.width * sizeof(double))
        self.closed += 1
        if self.closed == MOST_BLOCKS:
            self.closed, self.length = MOST_BLOCKS // 2, 2 * self.length
            for block in range(self.closed):
                pair = self.sums + 2 * block * dim
                for j in range(dim):
                    self.sums[block * dim + j] = pair[j] + pair[dim + j]

    cdef void add_information(self, const double *gram) noexcept nogil:
        """That of a batch, in lines of `width`."""
        cdef Py_ssize_t dim = self.dim, i, j
        for i in range(dim):
            for j in range(dim):
                self.information[i * dim + j] += gram[i * self.width + j]

    cdef void discount(self, double ratio) noexcept nogil:
        """For rows whose noise turns out `ratio` times as large as they were read with."""
        cdef Py_ssize_t dim = self.dim, i
        cdef double share = 1 / ratio
        for i in range(dim * dim):
            self.information[i] *= share * share
        for i in range(self.closed * dim):
            self.sums[i] *= share
        for i in range(dim):
            self.open[i] *= share

    cdef void shrink_column(self, Py_ssize_t column, double ratio) noexcept nogil:
        """For a column whose values are divided by `ratio`, while no batch waits."""
        cdef Py_ssize_t dim = self.dim, i
        if dim:
            self.open[column] /= ratio
            for i in range(dim):
                self.information[column * dim + i] /= ratio
            for i in range(dim + self.closed):
                self.information[i * dim + column] /= ratio

    cdef double ceiling(self) noexcept nogil:
        """The most excess that correlated noise could explain; 1 if the bits seem independent.

        Such noise makes neighbouring blocks differ by more than their due. Wrong weights do not,
        since they pull all blocks alike.
        """
        cdef Py_ssize_t dim = self.dim, i, j
        cdef double roughness = 0, squares, change
        for j in range(dim):
            squares = 0
            for i in range(self.closed - 1):
                change = self.sums[(i + 1) * dim + j] - self.sums[i * dim + j]
                squares += change * change
            if self.information[j * dim + j] > 0:
                roughness += squares / 2 / self.information[j * dim + j] / dim
        return 1 + 50 * max(roughness - 1.3, 0.0)

    cdef cnp.ndarray excesses(self, cnp.ndarray factor, double usual):
        """`excess_of` each weight, whose covariance is factorᵀ factor."""
        cdef Py_ssize_t dim = self.dim, blocks = self.closed, i, j
        cdef cnp.ndarray found = np.empty(len(factor))
        cdef bint correlated = self.ceiling() > 1
        if dim == 0:
            found.fill(usual)
            return found
        lines = self.cells[: (dim + blocks) * dim].reshape(-1, dim)
        cdef cnp.ndarray covariance = np.dot(factor.T, factor)
        cdef cnp.ndarray products = np.dot(lines, covariance)
        cdef cnp.ndarray totals = np.zeros((4, dim))
        # What each block moves each weight by, and what the squares of those moves are due to be.
        cdef const double *moves = doubles(products) + dim * dim
        cdef double *due = doubles(totals)
        cdef double *squares = due + dim
        cdef double *fourths = squares + dim
        cdef double *lagged = fourths + dim
        cdef double square
        for i in range(dim):
            for j in range(dim):
                due[j] += doubles(products)[i * dim + j] * doubles(covariance)[i * dim + j]
        for i in range(blocks):
            for j in range(dim):
                square = moves[i * dim + j] * moves[i * dim + j]
                squares[j] += square
                fourths[j] += square * square
        for i in range(blocks - 1):
            for j in range(dim):
                lagged[j] += moves[i * dim + j] * moves[(i + 1) * dim + j]
        for j in range(dim):
            doubles(found)[j] = usual
            if due[j] > 0 and fourths[j] > 0:
                doubles(found)[j] = excess_of(
                    squares[j] / due[j], lagged[j] / squares[j],
                    min(3 * squares[j] / fourths[j] * squares[j], <double>blocks), usual,
                    correlated or still_pulls(moves + j, dim, blocks),
                )
        return found


cdef bint still_pulls(const double *moves, Py_ssize_t stride, Py_ssize_t blocks) noexcept:
    """Whether the last quarter of the blocks move a weight one way, as under drift."""
    cdef double total = 0, squares = 0
    cdef Py_ssize_t i
    for i in range(blocks - blocks // 4, blocks):
        total += moves[i * stride]
        squares += moves[i * stride] * moves[i * stride]
    return total * total > 9 * squares


cdef double excess_of(
    double ratio, double correlation, double blocks, double usual, bint goes_on
) noexcept:
    """A variance over its due: 1 if chance explains the rest, and infinite if it cannot be told.

    The moves of so many effective `blocks` have `ratio` times their due variance, and neighbours
    have this `correlation`. Where they are few, the `usual` excess of all weights has a say.
    Unless their cause `goes_on`, correlated moves were the recovery from a change.
    """
    cdef double excess = 1
    if ratio > 1 + 2.5 * sqrt(2 / blocks):
        if goes_on and correlation > max(0.5, 3 / sqrt(blocks)):
            return INFINITY
        # Noise that outlasts a block is taken to fade as a first-order autoregression does.
        correlation = min(max(correlation, 0.0), 0.5)
        excess = ratio * (1 + correlation) / (1 - correlation)
    if blocks > 16:
        return excess
    return INFINITY if usual > 4 and blocks < 8 else max(excess, usual)
