cimport cython

from binid._stats.likelihood cimport response_data, response_line, response_sums
from binid._core.matrix cimport Matrix


# The limit of a curve whose scale shrinks to zero. It jumps between `low` and `high`: at `mixed`,
# where it may take any rate, or anywhere if that is NaN.
cdef struct StepCurve:
    double log_likelihood, low, high, mixed, mixed_rate


@cython.final
cdef class Scan:
    cdef readonly Py_ssize_t channels
    cdef Matrix thresholds, ones, trials, floors, lapses
    cdef double deviation
    cdef object buffers
    cdef Py_ssize_t work

    # The loaded channel: the levels that have trials, rising, in multiples of `unit`.
    cdef response_data data
    cdef double unit, span, all_ones, all_zeros
    # The log-likelihood of a step at each level, as `best_step` leaves it, and the last one given.
    cdef double *steps
    cdef Py_ssize_t top

    cdef int load(self, Py_ssize_t channel) except -1 nogil
    cdef int spend(self, Py_ssize_t work) except -1 nogil
    cdef int sum(
        self, const response_line *line, bint with_likelihood, response_sums *sums
    ) except -1 nogil
    cdef double flat_likelihood(self, double lowest, double highest) noexcept nogil
    cdef StepCurve best_step(self, double margin) noexcept nogil
    cdef StepCurve next_step(self) noexcept nogil


cdef inline double slope_information(const double *matrix) noexcept nogil:
    """What is known of the slope when the height is not."""
    return max(matrix[2] - matrix[1] * matrix[1] / matrix[0], 0)
