# distutils: sources = csrc/tally/baseline.c
"""The reward accumulation: counts of answers, of ones and of pairs that differ."""

from binid._core.cpu cimport chosen_set

cdef extern from "tally/kernels.h" nogil:
    enum: AVX2, TILE_ROWS, TILE_COLUMNS
    ctypedef bint (*tile_kernel)(
        const int8_t *, Py_ssize_t, Py_ssize_t, Py_ssize_t, tally *
    ) noexcept nogil
    ctypedef struct tally_kernels:
        Py_ssize_t vector, block
        bint (*add_pairs)(const int8_t *, Py_ssize_t, tally *) noexcept nogil
        bint (*add_block)(const int8_t *, Py_ssize_t, Py_ssize_t, tally *) noexcept nogil
        tile_kernel add_tile_of_pairs, add_tile
    const tally_kernels *tally_for(int)

cdef enum:
    # From this many channels on, they fill a vector.
    FEWEST_COLUMNS = 16
    # Only a contiguous column of this many bits repays vectors wider than those of AVX2.
    LONG_COLUMN = 1 << 14
    # A short block of odd length ends a pair that is half done, so that whole pairs follow.
    ODD_BLOCK = 15


cdef bint add_column(
    const tally_kernels *kernels, const int8_t *bits, Py_ssize_t left, Py_ssize_t stride,
    tally *total,
) noexcept nogil:
    """One channel, with the vector along time."""
    cdef Py_ssize_t count, paired
    cdef bint plain = True
    while left:
        count = min(left, ODD_BLOCK if stride == 1 and total.unpaired >= 0 else kernels.block)
        paired = count & -kernels.vector
        if paired and stride == 1 and kernels.add_pairs(bits, paired, total):
            count = paired
        else:
            plain &= kernels.add_block(bits, count, stride, total)
        bits, left = bits + count * stride, left - count
    return plain


cdef bint add_rows(
    const tally_kernels *kernels, const int8_t *bits, Py_ssize_t left, Py_ssize_t columns,
    Py_ssize_t stride, tally *tallies,
) noexcept nogil:
    """Adjacent channels, with the vector across them."""
    cdef Py_ssize_t rows, paired
    cdef bint plain = True
    while left:
        rows = min(left, <Py_ssize_t>(ODD_BLOCK if tallies.unpaired >= 0 else TILE_ROWS))
        paired = rows & -4
        if paired and kernels.add_tile_of_pairs(bits, paired, columns, stride, tallies):
            rows = paired
        else:
            plain &= kernels.add_tile(bits, rows, columns, stride, tallies)
        bits, left = bits + rows * stride, left - rows
    return plain


cdef bint add_bits(
    const int8_t *bits, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t row_stride,
    Py_ssize_t column_stride, tally *tallies,
) noexcept nogil:
    cdef bint wide = row_stride == 1 and rows >= LONG_COLUMN
    cdef const tally_kernels *kernels = tally_for(chosen_set() if wide else min(chosen_set(), AVX2))
    cdef Py_ssize_t first = 0, width
    cdef bint plain = True
    while first < columns:
        width = min(columns - first, <Py_ssize_t>TILE_COLUMNS)
        if column_stride == 1 and width >= FEWEST_COLUMNS:
            plain &= add_rows(kernels, bits, rows, width, row_stride, tallies + first)
        else:
            width = 1
            plain &= add_column(kernels, bits, rows, row_stride, tallies + first)
        bits, first = bits + width * column_stride, first + width
    return plain


cdef int64_t count_rewards(const uint8_t *bits, Py_ssize_t pairs) noexcept nogil:
    cdef tally total = tally(answers=0, ones=0, rewards=0, unpaired=-1)
    add_bits(<const int8_t *>bits, 2 * pairs, 1, 1, 1, &total)
    return total.rewards
