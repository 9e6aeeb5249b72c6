from binid.curves.fit._newton cimport Fit
from binid.curves.fit._scan cimport Scan


# Where the share of ones crosses half way: from below before level `at`, to above from there on.
cdef struct Crossing:
    Py_ssize_t at
    # The levels at each end that lie clearly on the wrong side of half way.
    Py_ssize_t astray[2]
    # The evidence for the weaker of its two sides, in standard errors.
    double strength


cdef Crossing find_crossing(Scan scan) noexcept nogil
cdef int fit_rates(Scan scan, int free, const Fit *known, Fit *fit) except -1 nogil
cdef bint beats(const Fit *fit, const Fit *other, double gain) noexcept nogil
