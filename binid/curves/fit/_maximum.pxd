from binid.curves.fit._newton cimport Fit
from binid.curves.fit._scan cimport Scan


cdef int maximise(Scan scan, const double *rates, Fit *fit) except -1 nogil
cdef bint has_curve(const Fit *fit) noexcept nogil
