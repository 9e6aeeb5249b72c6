cimport cython
cimport numpy as cnp

from binid._stats.kalman cimport lesson, outlook
from binid.systems.online._batch_means cimport BatchMeans
from binid.systems.online._posterior cimport forecast, row_terms


@cython.final
cdef class Checks:
    cdef Py_ssize_t width
    cdef double centre
    cdef readonly BatchMeans blocks
    # Where each sum, or the first of its line, lies in a block.
    cdef readonly dict places
    # The last row, and then its score.
    cdef readonly cnp.ndarray previous

    cdef void add(
        self, const double *rows, Py_ssize_t count, const row_terms *terms, const forecast *guesses,
        Py_ssize_t first,
    ) noexcept nogil
    cdef void add_modelled(
        self, const double *row, lesson learnt, double threshold, const outlook *seen,
        double loudness, bint chosen,
    ) noexcept nogil
