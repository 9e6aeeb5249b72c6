cimport numpy as cnp
from libc.stdint cimport int64_t

from binid._core.estimator cimport Estimator
from binid.grid._tally cimport tally


# How each channel's row of the state begins; `PROGRESS_ENTRIES` names it for Python. A level is a
# place among the distinct thresholds, in rising order.
cdef struct Progress:
    # The block under way: where, how many answers it still lacks, and what it has so far. The
    # search is over when a block ends and no other is begun.
    int64_t level, lacking
    tally block
    int64_t answers, ones, inverted
    # The best level so far, or −1.
    int64_t choice
    # The levels proven to lie below and above the value; one past the grid where none is.
    int64_t low, high
    # Whether ones are proven to be rarer at the top of the grid than at its bottom.
    int64_t reversed
    # Whether the bits show that the value lies within each end of the grid.
    int64_t above_bottom, below_top
    # The log-odds of `_steadiness.pxd`, summed over the batches.
    int64_t unsteadiness


cdef class Blocks(Estimator):
    # The distinct thresholds, and their places in the caller's order.
    cdef readonly cnp.ndarray _levels, _indices
    cdef Py_ssize_t row_size, level_count
    cdef int64_t *rows
    cdef const double *levels
    cdef const double *epsilons
    cdef const double *deltas
    # Bits are counted here first, so that a bad one changes nothing.
    cdef tally *drafts
    cdef tuple owners

    # Takes in the channel's finished block, and sets `level` and `lacking` for the next.
    cdef void end_block(self, Py_ssize_t channel) noexcept nogil

    cdef inline Progress *progress(self, Py_ssize_t channel) noexcept nogil:
        return <Progress *>(self.rows + channel * self.row_size)


cdef inline int64_t *integers(cnp.ndarray array) noexcept:
    return <int64_t *>cnp.PyArray_DATA(array)


cdef inline void prove_side(Progress *progress, int64_t level, bint above) noexcept nogil:
    if above:
        progress.high = min(progress.high, level)
    else:
        progress.low = max(progress.low, level)
