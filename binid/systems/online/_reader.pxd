cimport cython
cimport numpy as cnp
from libc.math cimport isfinite

from binid.linear._regressors cimport Regressors


@cython.final
cdef class RowReader:
    # The columns, the intercept's included, and what they are padded to.
    cdef Py_ssize_t dim, width
    cdef bint intercept
    # The row that `ask` was last given.
    cdef readonly cnp.ndarray asked
    # With an intercept, rows are counted from the first, so that a large offset costs no digits.
    cdef readonly cnp.ndarray origin
    cdef object tile_array
    cdef double *tile
    cdef Py_ssize_t tile_rows
    # Where the next tile's rows lie in the user's array. Fetching them meanwhile saves a fifth.
    cdef const double *coming
    cdef Py_ssize_t coming_stride
    # The delay line: the last samples of each input of a `Lagged` and of its output, a row each.
    # They complete the first rows of the next.
    cdef public object line
    # During a run: its rows, those that the line completes, and the next row.
    cdef Regressors X, seam
    cdef Py_ssize_t row

    cdef int keep_asked(self, x) except -1
    cdef object line_and(self, Py_ssize_t start, Py_ssize_t stop)
    cdef Py_ssize_t fill_tile(self, Py_ssize_t done, Py_ssize_t steps) noexcept nogil
    cdef void centre(self, double *rows, Py_ssize_t count, bint first) noexcept nogil
    cdef int advance(self, Py_ssize_t steps) except -1


cdef inline bint all_finite(const double *row, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(dim):
        if not isfinite(row[j]):
            return False
    return True
