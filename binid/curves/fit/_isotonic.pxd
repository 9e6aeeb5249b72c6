from binid.curves.fit._scan cimport Scan


cdef void examine_rise(Scan scan, double *room) noexcept nogil
