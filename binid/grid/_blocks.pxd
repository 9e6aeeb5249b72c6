cimport numpy as cnp
from libc.stdint cimport int64_t

from binid._core.estimator cimport Estimator, Task
from binid.grid._tally cimport tally
from binid.sensors._source cimport Source


# How each channel's row of the state begins. A level is a place among the distinct thresholds,
# in rising order.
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


cdef class Blocks(Estimator):
    cdef readonly cnp.ndarray _levels
    cdef int64_t *memory
    cdef const double *levels
    cdef Py_ssize_t row_size, level_count
    # Bits are counted here first, so that a bad one changes nothing.
    cdef cnp.ndarray drafts_array
    cdef tally *drafts

    # Takes in the channel's finished block, and sets `level` and `lacking` for the next.
    cdef void end_block(self, Py_ssize_t channel) noexcept nogil

    cdef int64_t shortest_block(self, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil
    cdef void open_drafts(self, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil
    cdef void accept_drafts(self, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil
    cdef cnp.ndarray as_block(self, bits)
    cdef int draft(self, bits) except -1
    cdef int64_t run_lanes(
        self, Source source, Py_ssize_t first, Py_ssize_t lanes, int64_t steps,
        double *thresholds, signed char *bits, Py_ssize_t room,
    ) noexcept nogil

    cdef inline Progress *progress(self, Py_ssize_t channel) noexcept nogil:
        return <Progress *>(self.memory + channel * self.row_size)


cdef inline void prove_side(Progress *progress, int64_t level, bint above) noexcept nogil:
    if above:
        progress.high = min(progress.high, level)
    else:
        progress.low = max(progress.low, level)
