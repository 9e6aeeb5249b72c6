"""The functions of cython_api.pxd, which other Cython packages cimport. It has no Python names."""

from libc.stdint cimport int64_t, uint8_t

from binid.grid cimport _tally
from binid.linear._sums cimport (
    LOSS_ABSOLUTE,
    LOSS_HUBER,
    LOSS_PINBALL,
    LOSS_SQUARED,
    loss_function,
    loss_sum,
)

cdef extern from "robbins_monro/rule.h" nogil:
    double next_iterate_one(double iterate, double step, double surprise, double low, double high)


cdef double next_threshold(
    double threshold, bint bit, double step, double quantile, double low, double high
) noexcept nogil:
    return next_iterate_one(threshold, step, quantile - (bit != 0), low, high)


cdef int64_t count_rewards(const uint8_t *bits, Py_ssize_t pairs) noexcept nogil:
    return _tally.count_rewards(bits, pairs)


cdef double sum_squared_loss(
    const double *X, const double *y, const double *coef, Py_ssize_t rows, Py_ssize_t dim,
    double lam,
) noexcept nogil:
    return loss_sum(loss_function(LOSS_SQUARED, 0, lam), X, y, coef, rows, dim)


cdef double sum_absolute_loss(
    const double *X, const double *y, const double *coef, Py_ssize_t rows, Py_ssize_t dim,
    double lam,
) noexcept nogil:
    return loss_sum(loss_function(LOSS_ABSOLUTE, 0, lam), X, y, coef, rows, dim)


cdef double sum_huber_loss(
    const double *X, const double *y, const double *coef, Py_ssize_t rows, Py_ssize_t dim,
    double k, double lam,
) noexcept nogil:
    return loss_sum(loss_function(LOSS_HUBER, k, lam), X, y, coef, rows, dim)


cdef double sum_pinball_loss(
    const double *X, const double *y, const double *coef, Py_ssize_t rows, Py_ssize_t dim,
    double q, double lam,
) noexcept nogil:
    return loss_sum(loss_function(LOSS_PINBALL, q, lam), X, y, coef, rows, dim)
