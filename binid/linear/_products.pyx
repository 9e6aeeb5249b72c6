# distutils: sources = csrc/products/baseline.c
"""Sums of products of columns."""

cimport numpy as cnp

from binid._core.cpu cimport chosen_set
from binid._core.vectors cimport as_matrix, as_vector, doubles, zero_matrix

cnp.import_array()

cdef extern from "products/kernels.h" nogil:
    const products_kernels *products_for(int)

cdef enum:
    # BLAS is quicker for more columns. So many rows of these stay in the first-level cache.
    FEW_COLUMNS = 32
    STRIP = 128


cdef const products_kernels *kernels() noexcept nogil:
    return products_for(chosen_set())


def plain_gram(cnp.ndarray block not None, weights=None):
    """block.T @ block, with a weight for each row if given."""
    if block.ndim != 2 or block.shape[1] > FEW_COLUMNS or not cnp.PyArray_IS_C_CONTIGUOUS(block):
        return (block.T if weights is None else block.T * weights) @ block
    cdef Py_ssize_t rows = block.shape[0], dim = block.shape[1], row = 0, column
    cdef cnp.ndarray entries = as_matrix(block), gram = zero_matrix(dim, dim)
    cdef cnp.ndarray factors = None if weights is None else as_vector(weights, rows)
    cdef const double *lines = doubles(entries)
    cdef const double *factor = NULL if factors is None else doubles(factors)
    cdef double *out = doubles(gram)
    with nogil:
        while row < rows:
            kernels().square(
                lines + row * dim, min(STRIP, rows - row), dim, factor + row if factor else NULL,
                out,
            )
            row += STRIP
    for row in range(dim):
        for column in range(row):
            out[row * dim + column] = out[column * dim + row]
    return gram
