cimport cython
cimport numpy as cnp


@cython.final
cdef class Scatter:
    cdef Py_ssize_t dim, width
    # Lines of `dim` numbers: the information of the merged batches, and a sum for each closed
    # block. That of the open block follows, with room for `width` numbers.
    cdef cnp.ndarray cells
    cdef double *information
    cdef double *sums
    cdef double *open
    # The rows so far. They fill `closed` blocks of `length`, and part of the open one.
    cdef long long rows, length
    cdef Py_ssize_t closed

    cdef void copy_from(self, Scatter other) noexcept
    cdef Py_ssize_t room(self) noexcept nogil
    cdef void advance(self, Py_ssize_t rows) noexcept nogil
    cdef void add_information(self, const double *gram) noexcept nogil
    cdef void discount(self, double ratio) noexcept nogil
    cdef void shrink_column(self, Py_ssize_t column, double ratio) noexcept nogil
    cdef double ceiling(self) noexcept nogil
    cdef cnp.ndarray excesses(self, cnp.ndarray factor, double usual)
