cimport cython
cimport numpy as cnp

cdef enum:
    # The most samples in one call of `score`, and the length of an array with its padding.
    STRIP = 256
    PADDED = 264

# The argument z of each sample, and the terms that csrc/censored/kernels.h defines.
cdef struct Terms:
    double z[PADDED]
    double slope[PADDED]
    double curvature[PADDED]
    double widening[PADDED]
    double shift[PADDED]
    double stiffness[PADDED]


@cython.final
cdef class Seen:
    cdef readonly int link
    cdef readonly cnp.ndarray sides, half_widths, ones, zeros

    # The log-likelihood of the samples from `row` on. It fills `terms`, given their z; the last
    # three only if there are `half_widths`.
    cdef double score(
        self, Py_ssize_t row, Py_ssize_t rows, double precision, Terms *terms
    ) noexcept nogil
    cdef check_rows(self, Py_ssize_t start, Py_ssize_t count)
