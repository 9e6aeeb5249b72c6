from libc.stdint cimport int8_t, int64_t, uint8_t


cdef extern from "tally/kernels.h" nogil:
    ctypedef struct tally:
        int64_t answers, ones, rewards, unpaired


# Adds column j of `bits` to tallies[j]. Returns whether every byte was 0 or 1.
cdef bint add_bits(
    const int8_t *bits, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t row_stride,
    Py_ssize_t column_stride, tally *tallies,
) noexcept nogil
# How many of the pairs (bits[2 i], bits[2 i + 1]) differ. Each byte is 0 or 1.
cdef int64_t count_rewards(const uint8_t *bits, Py_ssize_t pairs) noexcept nogil
