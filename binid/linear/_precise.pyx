"""Residuals and their sums in twice the working precision."""

cimport numpy as cnp
from libc.math cimport fma

from binid._vectors cimport as_vector, doubles

cnp.import_array()


cdef inline void add_product(double *high, double *low, double a, double b) noexcept nogil:
    """high + low += a * b, in about twice the working precision."""
    cdef double product = a * b, total = high[0] + product, taken = total - high[0]
    low[0] += (high[0] - (total - taken)) + (product - taken) + fma(a, b, -product)
    high[0] = total


def add_precise_sums(cnp.ndarray block not None, y, coef, cnp.ndarray sums not None):
    """Adds Xᵀr to `sums`, its high parts and then its low parts, and returns rᵀr."""
    cdef cnp.ndarray targets = as_vector(y, -1), weights = as_vector(coef, -1)
    cdef Py_ssize_t rows = targets.shape[0], dim = weights.shape[0], i, j
    cdef cnp.ndarray entries = as_vector(block.reshape(-1), rows * dim)
    cdef cnp.ndarray totals = as_vector(sums, 2 * dim)
    cdef double *total = doubles(totals)
    cdef const double *x
    cdef double squares = 0, high, low, residual
    for i in range(rows):
        x, high, low = doubles(entries) + i * dim, doubles(targets)[i], 0
        for j in range(dim):
            add_product(&high, &low, x[j], -doubles(weights)[j])
        residual = high + low
        squares += residual * residual
        for j in range(dim):
            add_product(total + j, total + dim + j, x[j], residual)
    return squares
