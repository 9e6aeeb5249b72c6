"""What the progress of a search says: its choice, the proven sides and the status."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t

import numpy as np

from binid._core.status import Status
from binid._core.vectors cimport doubles
from binid.grid._blocks cimport Progress

cnp.import_array()

cdef int64_t STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int64_t UNIDENTIFIED = Status.UNIDENTIFIED, UNSTEADY = Status.UNSTEADY
cdef int64_t AT_BOUND = Status.AT_BOUND, UNFINISHED = Status.UNFINISHED


cdef inline int64_t *integers(cnp.ndarray array) noexcept:
    return <int64_t *>cnp.PyArray_DATA(array)


cdef int64_t diagnose(const Progress *progress, const int64_t *balances, int64_t levels) noexcept:
    """`balances` are the ones less the zeros at the lowest and at the highest level."""
    cdef int64_t status = UNFINISHED * (progress.lacking > 0) | UNIDENTIFIED * (progress.choice < 0)
    if progress.reversed:
        return status | REVERSED
    if progress.low >= progress.high:
        return status | UNSTEADY
    if progress.lacking:
        return status
    if progress.high == 0 or progress.low == levels - 1:
        return status | OUT_OF_RANGE | STUCK * (progress.ones in (0, progress.answers))
    if (balances[0] > 0 and progress.low < 0) or (balances[1] < 0 and progress.high == levels):
        return status | AT_BOUND
    return status


def select(cnp.ndarray rows not None, balances, cnp.ndarray levels not None, cnp.ndarray indices):
    """Rows of threshold, low and high, and rows of index, n and status."""
    cdef Py_ssize_t channels = rows.shape[0], size = levels.shape[0], channel
    cdef cnp.ndarray ends = np.ascontiguousarray(balances, np.int64)
    cdef cnp.ndarray numbers = np.empty((3, channels)), counts = np.empty((3, channels), np.int64)
    cdef const double *grid = doubles(levels)
    cdef double *number = doubles(numbers)
    cdef int64_t *count = integers(counts)
    cdef const Progress *progress
    cdef int64_t status
    cdef bint chosen, proven
    for channel in range(channels):
        progress = <const Progress *>(integers(rows) + channel * rows.shape[1])
        status = diagnose(progress, integers(ends) + 2 * channel, size)
        chosen, proven = not status & (REVERSED | UNIDENTIFIED), not status & (REVERSED | UNSTEADY)
        number[0] = grid[progress.choice] if chosen and not status & OUT_OF_RANGE else NAN
        number[channels] = grid[progress.low] if proven and 0 <= progress.low < size else -INFINITY
        number[2 * channels] = (
            grid[progress.high] if proven and 0 <= progress.high < size else INFINITY
        )
        count[0] = integers(indices)[progress.choice] if chosen else -1
        count[channels], count[2 * channels] = progress.answers, status
        number, count = number + 1, count + 1
    return numbers, counts
