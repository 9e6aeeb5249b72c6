cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

from binid._core.vectors cimport doubles, zero_vector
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


cdef inline double norm(const double *vector, Py_ssize_t count) noexcept nogil:
    cdef double squares = dot(vector, vector, count), largest = 0
    cdef Py_ssize_t i
    if not (squares < 1e-280 or squares == INFINITY):
        return sqrt(squares)
    for i in range(count):
        largest = max(largest, fabs(vector[i]))
    if not 0 < largest < INFINITY:
        return largest
    squares = 0
    for i in range(count):
        squares += (vector[i] / largest) * (vector[i] / largest)
    return largest * sqrt(squares)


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


cdef inline cnp.ndarray column_norms(cnp.ndarray matrix):
    cdef Py_ssize_t columns = matrix.shape[1], i, j
    cdef cnp.ndarray norms = zero_vector(columns)
    cdef const double *row
    for i in range(matrix.shape[0]):
        row = doubles(matrix) + i * columns
        for j in range(columns):
            doubles(norms)[j] += row[j] * row[j]
    for j in range(columns):
        doubles(norms)[j] = sqrt(doubles(norms)[j])
    return norms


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
