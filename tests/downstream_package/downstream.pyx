# cython: language_level=3
"""Calls every function of binid.cython_api without the GIL. Arrays come as their addresses."""

from libc.stdint cimport int64_t, uint8_t

from binid cimport cython_api


def track(size_t signal, Py_ssize_t n, double gain, double quantile, double low, double high):
    cdef double threshold = low
    cdef Py_ssize_t t
    with nogil:
        for t in range(n):
            threshold = cython_api.next_threshold(
                threshold, (<double *>signal)[t] <= threshold, gain / (t + 1), quantile, low, high
            )
    return threshold


def rewards(size_t bits, Py_ssize_t pairs):
    cdef int64_t count
    with nogil:
        count = cython_api.count_rewards(<uint8_t *>bits, pairs)
    return count


def loss_sums(
    size_t regressors, size_t outputs, size_t weights, Py_ssize_t rows, Py_ssize_t dim, double k,
    double q, double lam,
):
    cdef double *X = <double *>regressors
    cdef double *y = <double *>outputs
    cdef double *coef = <double *>weights
    cdef double sums[4]
    with nogil:
        sums[0] = cython_api.sum_squared_loss(X, y, coef, rows, dim, lam)
        sums[1] = cython_api.sum_absolute_loss(X, y, coef, rows, dim, lam)
        sums[2] = cython_api.sum_huber_loss(X, y, coef, rows, dim, k, lam)
        sums[3] = cython_api.sum_pinball_loss(X, y, coef, rows, dim, q, lam)
    return sums
