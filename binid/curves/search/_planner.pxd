cimport cython

from binid.curves.search._channel cimport Channel, search_draws
from binid.curves.search._posterior cimport Posterior


@cython.final
cdef class Planner:
    cdef Posterior posterior
    cdef search_draws draws
    # The trials of the next trip, and the z that its candidates aim at.
    cdef double trials
    cdef const double *aims
    # The thresholds that may be asked for, if not all; and the same along the curve's axis.
    cdef const double *levels
    cdef const double *axis_levels
    cdef Py_ssize_t level_count
    cdef tuple owners

    cdef double choose(self, Channel *channel) noexcept nogil
