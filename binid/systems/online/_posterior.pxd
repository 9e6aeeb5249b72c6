cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from binid.systems.online._batch_means cimport BatchMeans


cdef extern from "posterior/kernels.h" nogil:
    enum: PADDING, VIEWS, MOST_ROWS
    const double TINY

    ctypedef struct forecast:
        double mean, shift, variance

    ctypedef struct row_terms:
        double roots[MOST_ROWS]
        double scores[MOST_ROWS]
        double shifts[MOST_ROWS]
        double scale_scores[MOST_ROWS]


cdef enum:
    # With more weights, a merge would keep Ctrl-C waiting.
    MOST_BATCHED = 512


# The square of a batch's whitened score, and its mean and variance if all is well.
cdef struct score_test:
    double seen, mean, variance


# Rows come in the user's units, padded with zeros to `width`.
@cython.final
cdef class Posterior:
    cdef Py_ssize_t dim, width
    # The standard deviation of a weight that nothing is known about.
    cdef double vague
    cdef readonly BatchMeans batch_means
    # The pointers below lead into this. The state ends at `lens`.
    cdef cnp.ndarray memory
    # What each column is multiplied by to be of order 1; 0 until it has had a value.
    cdef double *units
    cdef double *mean
    # The covariance is factorᵀ factor, which stays positive over any range of scales.
    cdef double *factor
    # A few draws of the error, which give a row's variance roughly in O(dim).
    cdef double *draws
    # The diagonal of the information taken in.
    cdef double *energy
    # The evidence on the scale from each column's rows: its sum, its slope and its variance.
    cdef double *response
    # The batch that waits to be merged: its information, and its gradient at `anchor`.
    cdef double *gram
    cdef double *gradient
    cdef double *anchor
    # The information of the batches that have been merged.
    cdef double *merged

    # Working space.
    cdef double *lens
    cdef double *row
    cdef double *whitened
    cdef double *gain
    cdef double *lower

    cdef cnp.ndarray lines(self, const double *first, Py_ssize_t count)
    cdef Posterior copy(self)
    cdef void look(self, const double *rows, Py_ssize_t count, forecast *out) noexcept nogil
    cdef void gather(
        self, double *rows, Py_ssize_t count, const row_terms *terms, Py_ssize_t first
    ) noexcept nogil
    cdef score_test merge(self) noexcept nogil
    cdef void redraw(self, uint64_t stream) noexcept nogil
    cdef bint outgrown_by(self, const double *row) noexcept nogil
    cdef void fit_units(self, const double *row) noexcept nogil
    cdef double select(self, const double *row) noexcept nogil
    cdef void update(self, double variance, double step, double kept) noexcept nogil
    cdef void add_energy(self, double weight) noexcept nogil
    cdef void widen(self, double ratio) noexcept nogil
    cdef double select_size(self) noexcept nogil
    cdef const double *variances(self) noexcept nogil
    cdef double most_dispersion(self) noexcept nogil
    cdef double collinearity(self) noexcept nogil
    cdef double variance_of(self, Py_ssize_t column) noexcept nogil
    cdef void focus(self) noexcept nogil


cdef void correlate(
    const double *rows, Py_ssize_t width, Py_ssize_t count, const double *scores, double *previous,
    double *sums,
) noexcept nogil
cdef void normal(double z, double *pdf, double *cdf) noexcept nogil
