# distutils: sources = csrc/products/baseline.c
"""Sums of products of columns: Gram matrices and cross spectra."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

from binid._core.cpu cimport chosen_set
from binid._core.vectors cimport as_matrix, as_vector, doubles, zero_matrix, zero_vector

cnp.import_array()

cdef extern from "products/kernels.h" nogil:
    const products_kernels *products_for(int)


cdef const products_kernels *kernels() noexcept nogil:
    return products_for(chosen_set())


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
