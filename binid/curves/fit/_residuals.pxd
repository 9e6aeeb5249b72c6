from binid.curves.fit._newton cimport Fit
from binid.curves.fit._scan cimport Scan


cdef enum:
    # With more degrees of freedom than this, a curve is tested on coarser bins too.
    MANY_BINS = 30

# Pearson's statistic over some levels, and its degrees of freedom.
cdef struct Pearson:
    double statistic, freedom

# A fit beside the counts.
cdef struct Check:
    # The rise is the levels from edges[FLOOR] up to edges[LAPSE]; beyond them lie the plateaus.
    Py_ssize_t edges[2]
    Pearson rise
    # The score of each rate, in standard errors.
    double doubts[2]


cdef int examine(Scan scan, Fit *fit, Check *check) except -1 nogil
cdef Pearson pearson(Scan scan, Py_ssize_t start, Py_ssize_t stop, int fitted) noexcept nogil
cdef double surprise(Pearson test) noexcept nogil
cdef bint is_unlikely(Pearson test) noexcept nogil
cdef double dispersion_of(Pearson test) noexcept nogil
cdef bint is_refuted(Scan scan, Py_ssize_t start, Py_ssize_t stop, int fitted) noexcept nogil
cdef bint is_uneven(Scan scan, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
cdef bint is_saturated(Scan scan, int side) noexcept nogil
cdef bint is_outlier(Scan scan, Py_ssize_t level) noexcept nogil
cdef bint holds_a_step(Scan scan, int side, Py_ssize_t levels) noexcept nogil
cdef bint refutes_controls(Scan scan) noexcept nogil
