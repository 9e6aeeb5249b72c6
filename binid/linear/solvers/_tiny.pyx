"""Least squares in one call, for fits so small that Python's share would be most of the time.

It takes only what needs no care. The rest is for `least_squares`.
"""

cimport numpy as cnp
from libc.math cimport fabs, sqrt

from binid._core.vectors cimport as_vector, doubles, new_vector, zero_vector
from binid.linear._regressors cimport Regressors
from binid.linear.solvers._dense cimport dot, solve, subtract_product, sum_rows

from binid._stats import whitening
from binid.linear._products import plain_gram
from binid.linear.solvers import _least_squares

cnp.import_array()

cdef enum:
    # Beyond these, the general route's calls no longer matter.
    MOST_WEIGHTS = 32
    MOST_NUMBERS = 1 << 15

# A smaller risk, as a share of y's mean square, may owe digits to centring or further passes.
cdef double LEAST_RISK = 1e-6
cdef double FEWEST_SQUARES = whitening.SMALLEST**2, MOST_SQUARES = whitening.LARGEST**2
cdef double MOST_INFLATION = _least_squares.PLAIN_CONDITION**2


cdef bint factorise(double *gram, Py_ssize_t dim, double *norms) noexcept:
    """Turns XᵀX into Cholesky's factor. False unless the columns are far from dependent."""
    cdef double inverse[MOST_WEIGHTS]
    cdef double inflation = 0
    cdef Py_ssize_t i, j
    for j in range(dim):
        column = gram + j * dim
        if not FEWEST_SQUARES < column[j] < MOST_SQUARES:
            return False
        norms[j] = sqrt(column[j])
        solve(gram, dim, j, True, column)
        column[j] = sqrt(column[j] - dot(column, column, j))
        for i in range(j + 1):
            inverse[i] = i == j
        solve(gram, dim, j + 1, False, inverse)
        for i in range(j + 1):
            inflation += (inverse[i] * norms[i]) ** 2
    return inflation < MOST_INFLATION


def tiny_fit(Regressors X not None, y):
    """The weights, their risk and its gap, and the size of a prediction's terms; or None."""
    cdef Py_ssize_t count = X.samples - X.first, dim = X.dim, j
    if dim > MOST_WEIGHTS or count > MOST_NUMBERS // dim:
        return None
    cdef cnp.ndarray rows = X.block(X.first, X.samples), root = plain_gram(rows)
    cdef cnp.ndarray targets = as_vector(y[X.first:], count)
    cdef cnp.ndarray coef = zero_vector(dim), residuals = new_vector(count)
    cdef double norms[MOST_WEIGHTS]
    cdef double step[MOST_WEIGHTS]
    cdef double squares = dot(doubles(targets), doubles(targets), count), left, gain, size = 0
    if not (FEWEST_SQUARES < squares < MOST_SQUARES and factorise(doubles(root), dim, norms)):
        return None
    # The second pass refines the first. Its gain exceeds what is then left to gain.
    for _ in range(2):
        subtract_product(doubles(targets), rows, doubles(coef), doubles(residuals))
        sum_rows(doubles(residuals), rows, step)
        solve(doubles(root), dim, dim, True, step)
        gain = dot(step, step, dim)
        solve(doubles(root), dim, dim, False, step)
        for j in range(dim):
            doubles(coef)[j] += step[j]
    left = dot(doubles(residuals), doubles(residuals), count) - gain
    for j in range(dim):
        size += fabs(doubles(coef)[j]) * norms[j] / sqrt(count)
    return (coef, left / count, gain / count, size) if left > LEAST_RISK * squares else None
