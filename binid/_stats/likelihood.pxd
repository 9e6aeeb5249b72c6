from libc.math cimport log, log1p


cdef extern from "censored/kernels.h" nogil:
    enum:
        PADDING


cdef inline double rate_likelihood(double ones, double zeros, double rate) noexcept nogil:
    """The log-likelihood of bits that are each 1 with probability `rate`."""
    return (ones * log(rate) if ones else 0) + (zeros * log1p(-rate) if zeros else 0)
