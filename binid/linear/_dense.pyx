"""Steps on a fit's weights and square matrices. They are short, so NumPy's calls would dominate."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

from binid._core.vectors cimport as_matrix, as_vector, doubles, new_vector, zero_vector
from binid.linear._products cimport kernels

cnp.import_array()


cdef double dot(const double *a, const double *b, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    if count > 32:
        kernels().dot(a, 0, 1, count, b, &total)
    else:  # done before the kernel would have begun
        for i in range(count):
            total += a[i] * b[i]
    return total


cdef double norm(const double *vector, Py_ssize_t count) noexcept nogil:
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


cdef void subtract_product(
    const double *target, cnp.ndarray matrix, const double *vector, double *out
) noexcept:
    cdef Py_ssize_t rows = matrix.shape[0], columns = matrix.shape[1], i
    memset(out, 0, rows * sizeof(double))
    kernels().dot(doubles(matrix), columns, rows, columns, vector, out)
    for i in range(rows):
        out[i] = target[i] - out[i]


cdef void sum_rows(const double *vector, cnp.ndarray matrix, double *out) noexcept:
    cdef Py_ssize_t columns = matrix.shape[1]
    memset(out, 0, columns * sizeof(double))
    kernels().combine(doubles(matrix), columns, matrix.shape[0], columns, vector, out)


cdef cnp.ndarray column_norms(cnp.ndarray matrix):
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


cdef void solve(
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


cdef cnp.ndarray as_square(values, int order):
    cdef cnp.ndarray matrix = cnp.PyArray_FROMANY(values, cnp.NPY_DOUBLE, 2, 2, order)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError("the matrix must be square")
    return matrix


def solve_upper(triangle, vector, bint transposed=False):
    """Solves with an upper triangle, or its transpose. Fortran order spares a copy."""
    cdef cnp.ndarray columns = as_square(triangle, cnp.NPY_ARRAY_IN_FARRAY)
    cdef Py_ssize_t count = columns.shape[0]
    cdef cnp.ndarray solution = cnp.PyArray_Copy(as_vector(vector, count))
    solve(doubles(columns), count, count, transposed, doubles(solution))
    return solution


def length(vector):
    """The norm, even where its square would overflow or vanish."""
    cdef cnp.ndarray given = as_vector(vector, -1)
    return norm(doubles(given), given.shape[0])


def lengths(rows):
    """The `length` of each row."""
    cdef cnp.ndarray given = as_matrix(rows), norms = new_vector(given.shape[0])
    cdef Py_ssize_t columns = given.shape[1], i
    for i in range(given.shape[0]):
        doubles(norms)[i] = norm(doubles(given) + i * columns, columns)
    return norms


def scaled_size(vector, scales):
    """abs(vector) @ scales."""
    cdef cnp.ndarray given = as_vector(vector, -1), factors = as_vector(scales, given.shape[0])
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(given.shape[0]):
        total += fabs(doubles(given)[i]) * doubles(factors)[i]
    return total


def one_norm(symmetric):
    """The largest sum of sizes in a row."""
    cdef cnp.ndarray matrix = as_square(symmetric, cnp.NPY_ARRAY_IN_ARRAY)
    cdef Py_ssize_t dim = matrix.shape[0], i, j
    cdef cnp.ndarray sums = zero_vector(dim)
    cdef double *total = doubles(sums)
    cdef const double *row
    cdef double largest = 0
    for i in range(dim):
        row = doubles(matrix) + i * dim
        for j in range(dim):
            total[j] += fabs(row[j])
    for j in range(dim):
        if not total[j] <= largest and largest == largest:
            largest = total[j]
    return largest


def damp(cnp.ndarray symmetric not None, double share):
    """Adds `share` of the largest diagonal entry to each, in place."""
    cdef cnp.ndarray matrix = as_square(symmetric, cnp.NPY_ARRAY_CARRAY)
    cdef Py_ssize_t dim = matrix.shape[0], i
    cdef double largest = 0
    for i in range(dim):
        largest = max(largest, doubles(matrix)[i * (dim + 1)])
    for i in range(dim):
        doubles(matrix)[i * (dim + 1)] += share * largest


def equilibrate(cnp.ndarray gram not None, edges=()):
    """Scales a C-ordered XᵀX in place. Returns the columns' norms, and what each was divided by.

    That is its own norm, or the largest of its group if it lies between two `edges`, or else 1.
    """
    cdef cnp.ndarray matrix = as_square(gram, cnp.NPY_ARRAY_CARRAY)
    cdef Py_ssize_t dim = matrix.shape[0], start = 0, stop, i, j
    cdef cnp.ndarray norms = new_vector(dim), scales, reciprocals = new_vector(dim)
    cdef double *row
    cdef double *factor = doubles(reciprocals)
    cdef double largest
    for i in range(dim):
        doubles(norms)[i] = sqrt(fabs(doubles(matrix)[i * (dim + 1)]))
    scales = cnp.PyArray_Copy(norms)
    for stop in edges:
        largest = 0
        for i in range(start, min(stop, dim)):
            largest = max(largest, doubles(norms)[i])
        for i in range(start, min(stop, dim)):
            doubles(scales)[i] = largest
        start = max(stop, 0)
    for i in range(dim):
        if doubles(scales)[i] == 0:
            doubles(scales)[i] = 1
        factor[i] = 1 / doubles(scales)[i]
    for i in range(dim):
        row, largest = doubles(matrix) + i * dim, factor[i]
        for j in range(dim):
            row[j] *= largest * factor[j]
    return norms, scales
