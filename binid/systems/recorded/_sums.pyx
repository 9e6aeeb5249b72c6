"""The log-likelihood of a block of samples, and sums of its derivatives.

A *line* is the derivative of z in one parameter, over a block: a column, stored contiguously.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt

from binid._core.vectors cimport doubles
from binid._stats.censored cimport STRIP, Seen, Terms
from binid.linear._products cimport kernels
from binid.linear._regressors cimport Regressors

cnp.import_array()

# Rows of less curvature than this are left out of the information.
cdef double NEGLIGIBLE = 1e-30
# The Gram matrix of more lines than this is quicker by BLAS.
cdef Py_ssize_t WIDE = 90


def add_row_sums(
    Seen seen not None, Py_ssize_t start, Regressors X not None, Py_ssize_t row,
    cnp.ndarray levels not None, cnp.ndarray weights not None, cnp.ndarray score not None,
    cnp.ndarray roots,
):
    """Sum over the bits from `start` on that the contiguous `levels` cover, and X from `row` on.

    With a = (x, level), a row has z = a · weights. The gradient is added to `score`. `roots`,
    unless None, receives rows whose Gram matrix is the observed information. Returns the
    log-likelihood and the number of those rows.
    """
    cdef const double *level = doubles(levels)
    cdef const double *weight = doubles(weights)
    cdef double *gradient = doubles(score)
    cdef double *root = NULL if roots is None else doubles(roots)
    cdef Terms terms
    cdef Py_ssize_t dim = X.dim, count = levels.shape[0], done = 0, kept = 0, rows, i
    cdef double total = 0, precision = weight[dim]
    seen.check_rows(start, count)
    with nogil:
        while done < count:
            rows = min(count - done, STRIP)
            X.multiply(row + done, rows, weight, terms.z)
            for i in range(rows):
                terms.z[i] += precision * level[done + i]
            total += seen.score(start + done, rows, precision, &terms)
            X.add_rows(row + done, rows, terms.slope, gradient)
            kernels().dot(level + done, 0, 1, rows, terms.slope, gradient + dim)
            if root:
                X.read(row + done, rows, root + kept * (dim + 1), dim + 1)
                kept += weigh_rows(root + kept * (dim + 1), rows, dim, level + done, &terms)
            done += rows
    return total, kept


cdef Py_ssize_t weigh_rows(
    double *block, Py_ssize_t rows, Py_ssize_t dim, const double *level, const Terms *terms
) noexcept nogil:
    """Appends each row's level, multiplies it by the root of its curvature, and closes the gaps."""
    cdef const double *source = block
    cdef double *target = block
    cdef Py_ssize_t kept = 0, i, j
    cdef double size
    for i in range(rows):
        if terms.curvature[i] > NEGLIGIBLE:
            size = sqrt(terms.curvature[i])
            if source == target:  # tells the compiler that it may use vectors
                for j in range(dim):
                    target[j] *= size
            else:
                for j in range(dim):
                    target[j] = source[j] * size
            target[dim] = size * level[i]
            target += dim + 1
            kept += 1
        source += dim + 1
    return kept


cdef view(const double *entries, cnp.npy_intp rows, cnp.npy_intp columns, cnp.npy_intp stride):
    cdef cnp.npy_intp[2] shape = [rows, stride]
    return cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_DOUBLE, <void *>entries)[:, :columns]


cdef int add_strip_gram(
    const double *lines, Py_ssize_t stride, Py_ssize_t size, Py_ssize_t rows,
    const double *weights, double *gram, Py_ssize_t gram_stride,
) except -1 nogil:
    cdef double[STRIP] weighted
    cdef Py_ssize_t line, i
    if size > WIDE:
        with gil:
            roots = view(lines, size, rows, stride) * np.sqrt(view(weights, 1, rows, rows))
            total = view(gram, size, size, gram_stride)
            total += roots @ roots.T
        return 0
    for line in range(size):
        for i in range(rows):
            weighted[i] = lines[line * stride + i] * weights[i]
        kernels().dot(lines, stride, line + 1, rows, weighted, gram + line * gram_stride)
    return 0


cdef void mirror(double *gram, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(size):
        for k in range(i):
            gram[k * size + i] = gram[i * size + k]


def add_line_sums(
    Seen seen not None, Py_ssize_t start, cnp.ndarray lines not None, double precision,
    cnp.ndarray score not None, cnp.ndarray information not None,
):
    """Like `add_row_sums`, for any samples. The last line is z / precision, and is overwritten."""
    cdef Py_ssize_t size = lines.shape[0], count = lines.shape[1], done = 0, rows, i
    cdef double *strip = doubles(lines)
    cdef double *last = strip + (size - 1) * count
    cdef double *gradient = doubles(score)
    cdef double *gram = doubles(information)
    cdef double total = 0, widening = 0, stiffness = 0, scale = 1 / precision
    cdef bint intervals = seen.half_widths is not None
    cdef Terms terms
    seen.check_rows(start, count)
    with nogil:
        while done < count:
            rows = min(count - done, STRIP)
            for i in range(rows):
                terms.z[i] = precision * last[done + i]
            total += seen.score(start + done, rows, precision, &terms)
            kernels().dot(strip + done, count, size, rows, terms.slope, gradient)
            for i in range(rows * intervals):
                last[done + i] += scale * terms.shift[i]
                widening += terms.widening[i]
                stiffness += terms.stiffness[i]
            add_strip_gram(strip + done, count, size, rows, terms.curvature, gram, size)
            done += rows
        gradient[size - 1] += scale * widening
        gram[size * size - 1] += scale * scale * stiffness
        mirror(gram, size)
    return total


def add_gram(cnp.ndarray lines not None, cnp.ndarray weights not None, cnp.ndarray gram not None):
    """gram += (lines * weights) @ lines.T. All are contiguous."""
    cdef Py_ssize_t size = lines.shape[0], count = lines.shape[1], done
    for done in range(0, count, STRIP):
        add_strip_gram(
            doubles(lines) + done, count, size, min(count - done, STRIP), doubles(weights) + done,
            doubles(gram), size,
        )
    mirror(doubles(gram), size)
