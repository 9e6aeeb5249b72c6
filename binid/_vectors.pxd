# From NumPy arrays to pointers.

cimport numpy as cnp
from libc.string cimport memcpy


cdef inline double *doubles(cnp.ndarray array) noexcept:
    return <double *>cnp.PyArray_DATA(array)


cdef inline void copy(double *to, const double *source, Py_ssize_t count) noexcept nogil:
    memcpy(to, source, count * sizeof(double))


# The next start of a cache line, so that no vector straddles two.
cdef inline double *aligned(double *address) noexcept nogil:
    return <double *>((<size_t>address + 63) & ~<size_t>63)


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
    cdef cnp.ndarray vector = cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, 0)
    cdef double value = values.item()
    cdef Py_ssize_t i
    for i in range(length):
        doubles(vector)[i] = value
    return vector
