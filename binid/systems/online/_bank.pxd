cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from binid._stats.kalman cimport kalman_bank, lesson, outlook
from binid.systems.online._posterior cimport Posterior


# Rows come in the user's units, and thresholds in halves of the range.
@cython.final
cdef class Bank:
    cdef kalman_bank filters
    cdef bint intercept
    # The columns' units are this one's, and the bank hands over to it.
    cdef Posterior posterior
    cdef cnp.ndarray memory
    # The sum of each column and of its square, in its unit.
    cdef double *sums
    cdef double *squares
    # Of the last row that was posed: the row in units, its forecast, and whether it says nothing
    # or dwarfs those before.
    cdef double *row
    cdef outlook seen
    cdef bint silent, novel

    cdef void pose(self, const double *row) noexcept nogil
    cdef double choose(self, uint64_t word) noexcept nogil
    cdef lesson learn(
        self, const double *row, double threshold, int bit, double lapse
    ) noexcept nogil
    cdef double power(self) noexcept nogil
    cdef double loudness(self) noexcept nogil
    cdef double doubt(self) noexcept nogil
    cdef double describe(self, Posterior posterior, double *last_line) noexcept nogil
    cdef void take_over(
        self, Posterior posterior, double scale, double doubt, double rows
    ) noexcept nogil
