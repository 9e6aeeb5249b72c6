"""The log-likelihood of one-bit regression and its derivatives, over a block of rows."""

cimport numpy as cnp
from libc.math cimport sqrt

from binid._stats.likelihood cimport PADDING, likelihood
from binid._core.vectors cimport doubles
from binid.linear._regressors cimport Regressors

cnp.import_array()

cdef enum:
    # The most rows at a time.
    STRIP = 256

# Rows of less curvature than this are left out of the information.
cdef double NEGLIGIBLE = 1e-30


def add_bit_sums(
    Regressors X not None, Py_ssize_t start, cnp.ndarray thresholds not None,
    cnp.ndarray signs not None, bint logistic, cnp.ndarray weights not None,
    cnp.ndarray score not None, cnp.ndarray roots,
):
    """Sum over the rows from `start` on that the contiguous `thresholds` and int8 `signs` cover.

    With a = (x, threshold), a row has z = a · weights. The gradient is added to `score`. `roots`,
    unless None, receives rows whose Gram matrix is the observed information. Returns the
    log-likelihood and the number of those rows.
    """
    cdef const double *threshold = doubles(thresholds)
    cdef const cnp.int8_t *sign = <const cnp.int8_t *>cnp.PyArray_DATA(signs)
    cdef const double *weight = doubles(weights)
    cdef double *gradient = doubles(score)
    cdef double *root = NULL if roots is None else doubles(roots)
    cdef double[STRIP + PADDING] z, side, slopes, curvatures
    cdef Py_ssize_t dim = X.dim, count = thresholds.shape[0], done = 0, kept = 0, rows, i, j
    cdef double total = 0, precision = weight[dim], along, size
    cdef const double *source
    cdef double *target
    with nogil:
        while done < count:
            rows = min(count - done, STRIP)
            X.multiply(start + done, rows, weight, z)
            for i in range(rows):
                z[i] += precision * threshold[done + i]
                side[i] = sign[done + i]
            for i in range(rows, rows + PADDING):
                z[i] = side[i] = 0
            total += likelihood().score_bits(logistic, z, side, rows, slopes, curvatures)
            X.add_rows(start + done, rows, slopes, gradient)
            along = 0
            for i in range(rows):
                along += slopes[i] * threshold[done + i]
            gradient[dim] += along
            if root:
                source = target = root + kept * (dim + 1)
                X.read(start + done, rows, target, dim + 1)
                for i in range(rows):
                    if curvatures[i] > NEGLIGIBLE:
                        size = sqrt(curvatures[i])
                        if source == target:  # tells the compiler that it may use vectors
                            for j in range(dim):
                                target[j] *= size
                        else:
                            for j in range(dim):
                                target[j] = source[j] * size
                        target[dim] = size * threshold[done + i]
                        target += dim + 1
                        kept += 1
                    source += dim + 1
            done += rows
    return total, kept
