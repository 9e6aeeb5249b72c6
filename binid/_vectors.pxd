# From NumPy arrays to pointers.

cimport numpy as cnp


cdef inline double *doubles(cnp.ndarray array) noexcept:
    return <double *>cnp.PyArray_DATA(array)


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
