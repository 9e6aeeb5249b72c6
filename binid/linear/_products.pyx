# distutils: sources = csrc/products/baseline.c csrc/products/avx2.c
"""Sums of products of columns: Gram matrices and cross spectra."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

from binid._cpu cimport use_avx2
from binid._vectors cimport as_vector, doubles
from binid.linear._arrays cimport as_matrix, zero_matrix, zero_vector

cnp.import_array()

cdef extern from "products/kernels.h" nogil:
    const products_kernels products_baseline, products_avx2


cdef const products_kernels *kernels() noexcept nogil:
    return &products_avx2 if use_avx2() else &products_baseline


def weighted_gram(columns, weights):
    """(columns * weights) @ columns.T, without the temporary. BLAS is slower for few columns."""
    cdef cnp.ndarray entries = as_matrix(columns)
    cdef Py_ssize_t dim = entries.shape[0], rows = entries.shape[1], row = 0, count
    cdef cnp.ndarray vector = as_vector(weights, rows), gram = zero_matrix(dim, dim)
    cdef double *out = doubles(gram)
    while row < rows:
        count = min(max(WORK_PER_CHECK // (dim * dim + 1), 512), rows - row)
        kernels().gram(doubles(entries) + row, rows, dim, count, doubles(vector) + row, out)
        PyErr_CheckSignals()
        row += count
    return mirrored(gram)


def plain_gram(cnp.ndarray block not None):
    """block.T @ block. BLAS is slower for a few columns side by side."""
    if not (block.ndim == 2 and block.shape[1] <= 32 and cnp.PyArray_IS_C_CONTIGUOUS(block)):
        return block.T @ block
    cdef Py_ssize_t rows = block.shape[0], dim = block.shape[1], row
    cdef cnp.ndarray entries = as_matrix(block), gram = zero_matrix(dim, dim)
    for row in range(0, rows, 128):
        kernels().square(doubles(entries) + row * dim, min(128, rows - row), dim, doubles(gram))
    return mirrored(gram)


cdef mirrored(cnp.ndarray upper):
    cdef Py_ssize_t dim = upper.shape[0], i, k
    cdef double *entries = doubles(upper)
    for i in range(dim):
        for k in range(i):
            entries[i * dim + k] = entries[k * dim + i]
    return upper


def cross_spectrum(cnp.ndarray leading not None, cnp.ndarray lagging not None):
    """The sum over rows of leading * conj(lagging), in one pass."""
    cdef Py_ssize_t frames = len(leading), size = 2 * leading[0].size, frame
    cdef cnp.ndarray first = as_vector(leading.view(float).reshape(-1), frames * size)
    cdef cnp.ndarray second = as_vector(lagging.view(float).reshape(-1), frames * size)
    cdef cnp.ndarray total = zero_vector(size)
    for frame in range(frames):
        kernels().cross(
            doubles(first) + frame * size, doubles(second) + frame * size, size, doubles(total)
        )
    return total.view(complex)


def extend_diagonals(cnp.ndarray gram not None, head, tail, list edges not None):
    """Completes XᵀX of lagged signals, whose columns lie between `edges`.

    The first row of each block is given. One step down a diagonal moves the sum back by one
    sample, so it gains a product from `head`, the first row of X, and loses one from `tail`.
    """
    cdef Py_ssize_t dim = edges[len(edges) - 1], top, bottom, left, right, height, width, i, j
    cdef cnp.ndarray first = as_vector(head, dim), last = as_vector(tail, dim), sums
    cdef cnp.ndarray entries = as_vector(gram.ravel(), dim * dim)
    cdef double gained, lost
    cdef double *matrix = doubles(entries)
    cdef double *row
    cdef double *base
    cdef double *change
    cdef const double *gains
    cdef const double *losses
    blocks = list(zip(edges, edges[1:]))
    for top, _ in blocks:
        for i in range(dim):
            matrix[i * dim + top] = matrix[top * dim + i]
    for top, bottom in blocks:
        for left, right in blocks:
            # Each diagonal's first entry, then its small changes, so that it is rounded once.
            height, width = bottom - top, right - left
            sums = zero_vector(2 * (height + width))
            for j in range(1 - height, width):
                doubles(sums)[height - 1 + j] = matrix[(top + max(-j, 0)) * dim + left + max(j, 0)]
            gains, losses = doubles(first) + left, doubles(last) + left
            for i in range(1, height):
                row, base = matrix + (top + i) * dim + left, doubles(sums) + height - 1 - i
                change = base + height + width
                gained, lost = doubles(first)[top + i], doubles(last)[top + i - 1]
                for j in range(1, width):
                    change[j] += gained * gains[j] - lost * losses[j - 1]
                    row[j] = base[j] + change[j]
