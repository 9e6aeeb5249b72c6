"""Quick routes for the usual forms of an answer; `as_bits` decides all others."""

import numpy as np

from binid._checks import as_bits

cnp.import_array()

cdef object numpy_true = np.True_, numpy_false = np.False_, zero = 0, one = 1


cdef int parse_answer(name, value) except -2:
    if value is numpy_true or value is one:
        return 1
    if value is numpy_false or value is zero:
        return 0
    if isinstance(value, (float, np.integer)) and (value == 0 or value == 1):
        return value == 1
    return as_answers(name, value, ()).item()


cdef cnp.ndarray as_answers(name, value, tuple shape):
    if not (cnp.PyArray_CheckExact(value) and cnp.PyArray_TYPE(value) == cnp.NPY_BOOL):
        value = as_bits(name, value)
    if value.shape != shape:
        wanted = f"have shape {shape}" if shape else "be a scalar"
        raise ValueError(f"{name} must {wanted}; got shape {value.shape}")
    return cnp.PyArray_GETCONTIGUOUS(value)
