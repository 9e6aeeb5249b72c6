# New arrays of doubles, without the cost of a call into Python.

cimport numpy as cnp


cdef inline cnp.ndarray new_vector(cnp.npy_intp length):
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, False)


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
