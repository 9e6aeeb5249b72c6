from binid.curves.fit._response cimport response_line, response_sums
from binid.curves.fit._scan cimport Scan


cdef enum:
    # A rise of so many standard errors has no rival peak, and needs no other evidence.
    SURE = 5

cdef struct Fit:
    response_line line
    double rates[2]
    response_sums sums
    # The set of rates that are fitted; and 0, `SEPARATED`, or why there is no curve.
    int free, status
    bint converged


cdef int climb(Scan scan, Fit *fit, bint guarded, const Fit *rival=*) except -1 nogil
cdef bint nears_peak(const Fit *fit, const Fit *peak) noexcept nogil
cdef int evaluate(Scan scan, Fit *fit, bint with_likelihood) except -1 nogil
cdef void line_information(const Fit *fit, double *matrix) noexcept nogil
cdef double evidence(const Fit *fit) noexcept nogil


cdef inline double slope_information(const double *matrix) noexcept nogil:
    """What is known of the slope when the height is not."""
    return max(matrix[2] - matrix[1] * matrix[1] / matrix[0], 0)
