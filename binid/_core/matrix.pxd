cimport cython
cimport numpy as cnp

cdef extern from "convert/kernels.h" nogil:
    ctypedef struct strided_matrix:
        const char *data
        Py_ssize_t rows, columns, row_stride, column_stride
        char kind
        int item_size, byte_swapped


@cython.final
cdef class Matrix:
    cdef readonly object array
    cdef strided_matrix layout
    # Not NULL when rows can be used in place: aligned native doubles, side by side.
    cdef const double *doubles
    cdef Py_ssize_t doubles_per_row
    # Where no one stride reaches all columns: how many lie in a line, and each line's offset.
    cdef Py_ssize_t line
    cdef cnp.ndarray line_starts

    cdef void read(
        self, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns,
        double *out, Py_ssize_t out_stride,
    ) noexcept nogil

    cdef inline double at(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double value
        if self.doubles != NULL:
            return self.doubles[row * self.doubles_per_row + column]
        self.read(row, 1, column, 1, &value, 1)
        return value
