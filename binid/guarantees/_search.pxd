from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, floor, fmax

ctypedef bint (*Test)(const void *problem, double value) noexcept nogil


cdef inline double first_passing(
    Test passes, const void *problem, double guess, double failing, bint whole
) noexcept nogil:
    """The least double, or whole number, above `failing` that passes; inf if none does.

    Strides double away from `guess` and then halve, so a good guess costs two tests.
    """
    cdef double stride = fmax(guess * DBL_EPSILON, 1 if whole else DBL_MIN * DBL_EPSILON)
    cdef double low = failing, high = guess, middle
    if guess > failing and passes(problem, guess):
        while high - stride > failing:
            if not passes(problem, high - stride):
                low = high - stride
                break
            high -= stride
            stride *= 2
    else:
        low = fmax(guess, failing)
        while low + stride < INFINITY and not passes(problem, low + stride):
            low += stride
            stride *= 2
        high = low + stride
    while True:
        middle = low + (high - low) / 2
        if whole:
            middle = floor(middle)
        if not low < middle < high:
            return high
        if passes(problem, middle):
            high = middle
        else:
            low = middle
