cimport numpy as cnp


cdef int parse_answer(name, value) except -2
# Bits of the given shape as contiguous int8: 0, 1 and NO_ANSWER.
cdef cnp.ndarray as_answers(name, value, tuple shape)


cdef inline int as_answer(name, value) except -2:
    """One bit as 0, 1 or NO_ANSWER."""
    if (value is True) | (value is False):
        return value is True
    return parse_answer(name, value)
