"""Quick routes for the usual forms of an answer; `as_bits` decides all others."""

import numpy as np

from binid._checks import as_bits
from binid._matrix cimport Matrix

cnp.import_array()

cdef enum:
    FEW = 1024

cdef object numpy_true = np.True_, numpy_false = np.False_, zero = 0, one = 1


cdef int parse_answer(name, value) except -2:
    if value is numpy_true or value is one:
        return 1
    if value is numpy_false or value is zero:
        return 0
    if isinstance(value, (float, np.integer)) and (value == 0 or value == 1):
        return value == 1
    return as_answers(name, value, ()).item()


cdef object few_plain_bits(cnp.ndarray value):
    """A short row of zeros and ones as int8, for which NumPy's calls cost most; else None."""
    cdef double numbers[FEW]
    cdef Py_ssize_t i
    if value.ndim != 1 or value.shape[0] > FEW or value.descr.kind not in b"fiu":
        return None
    Matrix(value).read(0, value.shape[0], 0, 1, numbers, 1)
    bits = cnp.PyArray_EMPTY(1, value.shape, cnp.NPY_INT8, 0)
    for i in range(value.shape[0]):
        if numbers[i] != 0 and numbers[i] != 1:
            return None
        (<char *>cnp.PyArray_DATA(bits))[i] = numbers[i] == 1
    return bits


cdef cnp.ndarray as_answers(name, value, tuple shape):
    if not cnp.PyArray_CheckExact(value):
        value = as_bits(name, value)
    elif cnp.PyArray_TYPE(value) != cnp.NPY_BOOL:
        bits = few_plain_bits(value)
        value = as_bits(name, value) if bits is None else bits
    if value.shape != shape:
        wanted = f"have shape {shape}" if shape else "be a scalar"
        raise ValueError(f"{name} must {wanted}; got shape {value.shape}")
    return cnp.PyArray_GETCONTIGUOUS(value)
