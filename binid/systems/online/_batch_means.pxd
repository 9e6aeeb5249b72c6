cimport cython
cimport numpy as cnp


@cython.final
cdef class BatchMeans:
    # A line of `width` sums for each block.
    cdef readonly cnp.ndarray sums
    cdef Py_ssize_t width, blocks
    cdef double *first
    cdef double *open
    # The rows so far. They fill `closed` blocks of `length`, and some of the open one.
    cdef readonly long long rows
    cdef long long length
    cdef Py_ssize_t closed

    cdef Py_ssize_t room(self) noexcept nogil
    cdef void advance(self, Py_ssize_t rows) noexcept nogil
    cdef double roughness(self, Py_ssize_t column, Py_ssize_t blocks) noexcept nogil


cdef bint has_trend(const double *moves, Py_ssize_t blocks, Py_ssize_t tests) noexcept
cdef double variance_ratio(
    const double *moves, Py_ssize_t blocks, double due, double usual, bint correlated
) noexcept
