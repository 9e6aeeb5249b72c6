# Arrays of doubles and their pointers, without the cost of a call into Python.

cimport numpy as cnp
from libc.string cimport memcpy


cdef inline double *doubles(cnp.ndarray array) noexcept:
    return <double *>cnp.PyArray_DATA(array)


cdef inline void *data(array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef inline void copy(double *to, const double *source, Py_ssize_t count) noexcept nogil:
    memcpy(to, source, count * sizeof(double))


# The next start of a cache line, so that no vector straddles two.
cdef inline double *aligned(double *address) noexcept nogil:
    return <double *>((<size_t>address + 63) & ~<size_t>63)


cdef inline cnp.ndarray new_vector(cnp.npy_intp length):
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, False)


cdef inline cnp.ndarray new_array(tuple shape, int kind=cnp.NPY_DOUBLE):
    cdef cnp.npy_intp[64] lengths
    cdef int axis
    for axis in range(min(len(shape), 64)):
        lengths[axis] = shape[axis]
    return cnp.PyArray_EMPTY(len(shape), lengths, kind, False)


cdef inline cnp.ndarray zero_vector(cnp.npy_intp length):
    return cnp.PyArray_ZEROS(1, &length, cnp.NPY_DOUBLE, False)


cdef inline cnp.ndarray new_matrix(cnp.npy_intp rows, cnp.npy_intp columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, False)


cdef inline cnp.ndarray zero_matrix(cnp.npy_intp rows, cnp.npy_intp columns, bint fortran=False):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, fortran)


# Doubles in C order, copied only if need be.
cdef inline cnp.ndarray as_matrix(values):
    return cnp.PyArray_FROMANY(values, cnp.NPY_DOUBLE, 2, 2, cnp.NPY_ARRAY_IN_ARRAY)


# Contiguous doubles, copied only if need be. A length of -1 matches any.
cdef inline cnp.ndarray as_vector(values, Py_ssize_t length):
    cdef cnp.ndarray vector = cnp.PyArray_FROMANY(
        values, cnp.NPY_DOUBLE, 1, 1, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )
    if length != -1 and vector.shape[0] != length:
        raise ValueError(f"the vector must have {length} entries; got {vector.shape[0]}")
    return vector


# One double, or `length` of them, as that many contiguous ones.
cdef inline cnp.ndarray spread_out(cnp.ndarray values, cnp.npy_intp length):
    if cnp.PyArray_NDIM(values):
        return as_vector(values, length)
    cdef cnp.ndarray vector = new_vector(length)
    cdef double value = values.item()
    cdef Py_ssize_t i
    for i in range(length):
        doubles(vector)[i] = value
    return vector
