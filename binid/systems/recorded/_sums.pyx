"""The log-likelihood of a block of samples, and sums of its derivatives.

A *line* is the derivative of z in one parameter, over a block: a column, stored contiguously.
"""

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

from binid._core.vectors cimport copy, doubles, new_matrix, zero_matrix, zero_vector
from binid._stats.censored cimport STRIP, Seen, Terms
from binid.linear._products cimport kernels
from binid.linear._regressors cimport Regressors

cnp.import_array()

# Rows of less curvature than this are left out of the information.
cdef double NEGLIGIBLE = 1e-30
# The Gram matrix of more lines than this is quicker by BLAS, which wants so many rows at once.
cdef enum:
    WIDE = 90
    TALL = 1024


def row_sums(
    Seen seen not None, Regressors X not None, cnp.ndarray levels not None,
    cnp.ndarray weights not None, bint with_information, list stretches not None,
):
    """The log-likelihood of those rows, its gradient and, if asked for, the observed information.

    With a = (x, level), a row has z = a · weights. Both vectors are contiguous.
    """
    cdef Py_ssize_t dim = X.dim, size = dim + 1, room = TALL if size > WIDE else STRIP
    cdef cnp.ndarray score = zero_vector(size)
    cdef cnp.ndarray gram = zero_matrix(size * with_information, size)
    cdef cnp.ndarray waiting = new_matrix(room * with_information, size)
    cdef const double *level = doubles(levels)
    cdef const double *weight = doubles(weights)
    cdef double *gradient = doubles(score)
    cdef double *block = doubles(waiting)
    cdef double *information = doubles(gram)
    cdef double[TALL] curvatures
    cdef Terms terms
    cdef Py_ssize_t row, stop, kept = 0, rows, i
    cdef double total = 0, precision = weight[dim]
    for row, stop in stretches:
        seen.check_rows(row, stop - row)
        with nogil:
            while row < stop:
                rows = min(stop - row, STRIP)
                X.multiply(row, rows, weight, terms.z)
                for i in range(rows):
                    terms.z[i] += precision * level[row + i]
                total += seen.score(row, rows, precision, &terms)
                X.add_rows(row, rows, terms.slope, gradient)
                kernels().dot(level + row, 0, 1, rows, terms.slope, gradient + dim)
                if with_information:
                    X.read(row, rows, block + kept * size, size)
                    kept += keep_curved(
                        block + kept * size, rows, dim, level + row, &terms, curvatures + kept
                    )
                    if kept + STRIP > room:
                        add_row_gram(block, size, kept, curvatures, information)
                        kept = 0
                row += rows
    if not with_information:
        return total, score
    add_row_gram(block, size, kept, curvatures, information)
    mirror(information, size)
    return total, score, gram


cdef Py_ssize_t keep_curved(
    double *block, Py_ssize_t rows, Py_ssize_t dim, const double *level, const Terms *terms,
    double *curvatures,
) noexcept nogil:
    """Appends each row's level, and closes the gaps that those without curvature leave."""
    cdef Py_ssize_t kept = 0, i
    for i in range(rows):
        if terms.curvature[i] > NEGLIGIBLE:
            if kept < i:
                copy(block + kept * (dim + 1), block + i * (dim + 1), dim)
            block[kept * (dim + 1) + dim], curvatures[kept] = level[i], terms.curvature[i]
            kept += 1
    return kept


cdef view(const double *entries, cnp.npy_intp rows, cnp.npy_intp columns, cnp.npy_intp stride):
    cdef cnp.npy_intp[2] shape = [rows, stride]
    return cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_DOUBLE, <void *>entries)[:, :columns]


cdef int add_by_blas(lines, const double *weights, gram) except -1:
    cdef Py_ssize_t rows = lines.shape[1]
    roots = lines * np.sqrt(view(weights, 1, rows, rows))
    gram += roots @ roots.T
    return PyErr_CheckSignals()


cdef int add_row_gram(
    const double *block, Py_ssize_t size, Py_ssize_t rows, const double *weights, double *gram
) except -1 nogil:
    if size > WIDE:
        with gil:
            return add_by_blas(
                view(block, rows, size, size).T, weights, view(gram, size, size, size)
            )
    kernels().square(block, rows, size, weights, gram)
    return 0


cdef int add_strip_gram(
    const double *lines, Py_ssize_t stride, Py_ssize_t size, Py_ssize_t rows,
    const double *weights, double *gram, Py_ssize_t gram_stride,
) except -1 nogil:
    cdef double[STRIP] weighted
    cdef Py_ssize_t line, i
    if size > WIDE:
        with gil:
            return add_by_blas(
                view(lines, size, rows, stride), weights, view(gram, size, size, gram_stride)
            )
    for line in range(size):
        for i in range(rows):
            weighted[i] = lines[line * stride + i] * weights[i]
        kernels().dot(
            lines + line * stride, stride, size - line, rows, weighted,
            gram + line * (gram_stride + 1),
        )
    return 0


cdef void mirror(double *gram, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(size):
        for k in range(i):
            gram[i * size + k] = gram[k * size + i]


cdef double add_lines(
    Seen seen, Py_ssize_t start, Py_ssize_t count, const double *residual, double *lines,
    Py_ssize_t stride, Py_ssize_t size, double precision, double *score, double *information,
) except? 1 nogil:
    cdef double *last = lines + (size - 1) * stride
    cdef double total = 0, widening = 0, stiffness = 0, scale = 1 / precision
    cdef bint intervals = seen.half_widths is not None
    cdef Py_ssize_t done = 0, rows, i
    cdef Terms terms
    while done < count:
        rows = min(count - done, STRIP)
        for i in range(rows):
            terms.z[i] = precision * residual[done + i]
        total += seen.score(start + done, rows, precision, &terms)
        kernels().dot(lines + done, stride, size, rows, terms.slope, score)
        for i in range(rows * intervals):
            last[done + i] += scale * terms.shift[i]
            widening += terms.widening[i]
            stiffness += terms.stiffness[i]
        add_strip_gram(lines + done, stride, size, rows, terms.curvature, information, size)
        done += rows
    score[size - 1] += scale * widening
    information[size * size - 1] += scale * scale * stiffness
    mirror(information, size)
    return total


def add_line_sums(
    Seen seen not None, Py_ssize_t start, cnp.ndarray residual not None, cnp.ndarray lines not None,
    double precision, cnp.ndarray score not None, cnp.ndarray information not None,
):
    """`add_lines` of arrays. The vectors and each line are contiguous."""
    cdef Py_ssize_t count = lines.shape[1], stride = lines.strides[0] // sizeof(double)
    cdef double total
    seen.check_rows(start, count)
    with nogil:
        total = add_lines(
            seen, start, count, <double *>residual.data, <double *>lines.data, stride,
            lines.shape[0], precision, <double *>score.data, <double *>information.data,
        )
    return total
