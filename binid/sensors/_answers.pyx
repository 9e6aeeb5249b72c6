"""Quick routes for the usual forms of an answer; `as_bits` decides all others."""

from libc.stdint cimport int8_t, uint8_t

import numpy as np

from binid._core.checks import as_bits, encode_bits, split_mask
from binid._core.matrix cimport Matrix
from binid.sensors._source cimport NO_ANSWER

cnp.import_array()

cdef enum:
    # Up to here, NumPy's calls cost more than its loops.
    FEW = 2048
    OTHER = 2

cdef object numpy_true = np.True_, numpy_false = np.False_, zero = 0, one = 1


cdef inline int known_answer(value) except -2:
    """The bit that a usual scalar stands for, or OTHER."""
    # Without a branch on the bit, which could not be predicted.
    cdef bint high = (value is True) | (value is one) | (value is numpy_true)
    if high | (value is False) | (value is zero) | (value is numpy_false):
        return high
    if isinstance(value, float):
        return <double>value == 1 if (<double>value == 1) | (<double>value == 0) else OTHER
    if isinstance(value, np.integer) and not isinstance(value, np.timedelta64):
        return value if 0 <= value <= 1 else OTHER
    return NO_ANSWER if value is np.ma.masked else OTHER


cdef int parse_answer(name, value) except -2:
    cdef int answer = known_answer(value)
    return as_answers(name, value, ()).item() if answer == OTHER else answer


cdef object from_list(list items):
    """A list of usual scalars as int8; else None."""
    cdef cnp.npy_intp length = len(items), i
    bits = cnp.PyArray_EMPTY(1, &length, cnp.NPY_INT8, 0)
    cdef int8_t *out = <int8_t *>cnp.PyArray_DATA(bits)
    for i in range(length):
        out[i] = known_answer(items[i]) if i < len(items) else OTHER
        if out[i] == OTHER:
            return None
    return bits


cdef object from_row(cnp.ndarray row, mask):
    """A short row of zeros and ones, and its mask, as int8; else None."""
    cdef double numbers[FEW]
    cdef double missing[FEW]
    if row.ndim != 1 or row.shape[0] > FEW:
        return None
    cdef Py_ssize_t length = row.shape[0], i
    cdef bint gaps = mask is not None, plain = True, gap
    Matrix(row).read(0, length, 0, 1, numbers, 1)
    if gaps:
        Matrix(mask).read(0, length, 0, 1, missing, 1)
    bits = cnp.PyArray_EMPTY(1, row.shape, cnp.NPY_INT8, 0)
    cdef int8_t *out = <int8_t *>cnp.PyArray_DATA(bits)
    for i in range(length):
        gap = gaps and missing[i] != 0
        out[i] = (numbers[i] > 0) | NO_ANSWER * gap
        plain &= gap | (numbers[i] == 0) | (numbers[i] == 1)
    return bits if plain else None


cdef bint is_plain(value) except -1:
    """Whether it is a contiguous array of booleans, each a byte of 0 or 1."""
    if not (
        cnp.PyArray_CheckExact(value) and cnp.PyArray_ISBOOL(value)
        and cnp.PyArray_IS_C_CONTIGUOUS(value)
    ):
        return False
    cdef const uint8_t *bytes = <const uint8_t *>cnp.PyArray_DATA(value)
    cdef uint8_t seen = 0
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(value)):
        seen |= bytes[i]
    return seen <= 1


cdef cnp.ndarray as_answers(name, value, tuple shape):
    if type(value) is list or value is None:
        bits = None if value is None else from_list(value)
        value = as_bits(name, value) if bits is None else bits
    elif not is_plain(value):
        row, mask = split_mask(name, value)
        bits = from_row(row, mask)
        value = encode_bits(name, row, mask) if bits is None else bits
    if value.shape != shape:
        wanted = f"have shape {shape}" if shape else "be a scalar (or pass channels=)"
        raise ValueError(f"{name} must {wanted}; got shape {value.shape}")
    return cnp.PyArray_GETCONTIGUOUS(value)
