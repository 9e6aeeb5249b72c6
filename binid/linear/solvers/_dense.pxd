cimport numpy as cnp
from libc.string cimport memset

from binid._core.vectors cimport doubles
from binid.linear._products cimport kernels


cdef inline double dot(const double *a, const double *b, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    if count > 32:
        kernels().dot(a, 0, 1, count, b, &total)
    else:  # done before the kernel would have begun
        for i in range(count):
            total += a[i] * b[i]
    return total


cdef inline void subtract_product(
    const double *target, cnp.ndarray matrix, const double *vector, double *out
) noexcept:
    cdef Py_ssize_t rows = matrix.shape[0], columns = matrix.shape[1], i
    memset(out, 0, rows * sizeof(double))
    kernels().dot(doubles(matrix), columns, rows, columns, vector, out)
    for i in range(rows):
        out[i] = target[i] - out[i]


cdef inline void sum_rows(const double *vector, cnp.ndarray matrix, double *out) noexcept:
    cdef Py_ssize_t columns = matrix.shape[1]
    memset(out, 0, columns * sizeof(double))
    kernels().combine(doubles(matrix), columns, matrix.shape[0], columns, vector, out)


cdef inline void solve(
    const double *triangle, Py_ssize_t stride, Py_ssize_t count, bint transposed, double *vector
) noexcept nogil:
    cdef const double *column
    cdef double negated
    cdef Py_ssize_t step, j
    for step in range(count):
        j = step if transposed else count - 1 - step
        column = triangle + j * stride
        if transposed:
            vector[j] = (vector[j] - dot(column, vector, j)) / column[j]
        else:
            vector[j] /= column[j]
            negated = -vector[j]
            kernels().combine(column, 0, 1, j, &negated, vector)
