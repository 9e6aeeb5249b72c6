# distutils: sources = csrc/tally/baseline.c
"""The reward accumulation: counts of answers, of ones and of pairs that differ."""

from binid._core.cpu cimport chosen_set

cdef extern from "tally/kernels.h" nogil:
    ctypedef struct tally_kernels:
        int (*add)(
            const int8_t *, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, tally *
        ) noexcept nogil
    const tally_kernels *tally_for(int)


cdef bint add_bits(
    const int8_t *bits, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t row_stride,
    Py_ssize_t column_stride, tally *tallies,
) noexcept nogil:
    cdef const tally_kernels *kernels = tally_for(chosen_set())
    return kernels.add(bits, rows, columns, row_stride, column_stride, tallies) <= 1


cdef int64_t count_rewards(const uint8_t *bits, Py_ssize_t pairs) noexcept nogil:
    cdef tally total = tally(answers=0, ones=0, rewards=0, unpaired=-1)
    add_bits(<const int8_t *>bits, 2 * pairs, 1, 1, 1, &total)
    return total.rewards
