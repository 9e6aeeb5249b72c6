cimport cython

from binid._core.matrix cimport Matrix
from binid.curves.fit._response cimport response_data, response_kernels


# The limit of a curve whose scale shrinks to zero. It jumps between `low` and `high`: at `mixed`,
# where it may take any rate, or anywhere if that is NaN.
cdef struct StepCurve:
    double log_likelihood, low, high, mixed, mixed_rate

# What a result keeps of a channel beside its public fields, as `DETAILS` lays it out.
cdef packed struct Details:
    # Pearson's statistic, its degrees of freedom, and the correlation of location and scale.
    float statistic, freedom, correlation
    # How many levels with trials were left out at each end.
    unsigned int left_out[2]
    # The set of rates that were fitted, and the `Cause` of the status.
    unsigned char free, cause


@cython.final
cdef class Scan:
    cdef readonly Py_ssize_t channels
    cdef const response_kernels *kernels
    cdef Matrix thresholds, ones, trials, floors, lapses
    cdef object buffers
    cdef Py_ssize_t work
    cdef double deviation
    # Row k: the range of z outside which the rarer outcome has a probability below 10^−k.
    cdef const double[:, ::1] tails

    # The loaded channel: the levels that have trials, rising, in multiples of `unit`.
    cdef Py_ssize_t channel
    cdef response_data data
    cdef double unit, span, all_ones, all_zeros
    # Its rates, with 0 for each that is not given; and the set of those.
    cdef double given[2]
    cdef int open
    # The log-likelihood of a step at each level, as `best_step` leaves it, and the last one given.
    cdef double *steps
    cdef Py_ssize_t top
    # Each level's ones less their mean, and their variance, under the curve last examined.
    cdef double *residuals
    cdef double *variances

    cdef int load(self, Py_ssize_t channel, Py_ssize_t below=*, Py_ssize_t above=*) except -1 nogil
    cdef void set_rates(self, const double *rates) noexcept nogil
    cdef void neglect_tails(self, int digits, double covered) noexcept nogil
    cdef int spend(self, Py_ssize_t work) except -1 nogil
    cdef double flat_likelihood(self, double lowest, double highest) noexcept nogil
    cdef StepCurve best_step(self, double margin) noexcept nogil
    cdef StepCurve next_step(self) noexcept nogil


cdef inline int only(int rate) noexcept nogil:
    """The set that holds one rate."""
    return 1 << rate
