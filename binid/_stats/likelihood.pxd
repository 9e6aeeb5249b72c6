from libc.math cimport log, log1p


cdef extern from "likelihood/kernels.h" nogil:
    enum:
        PADDING

    ctypedef struct likelihood_kernels:
        double (*score_bits)(
            int, const double *, const double *, Py_ssize_t, double *, double *
        ) noexcept nogil


cdef const likelihood_kernels *likelihood() noexcept nogil


cdef inline double rate_likelihood(double ones, double zeros, double rate) noexcept nogil:
    """The log-likelihood of bits that are each 1 with probability `rate`."""
    return (ones * log(rate) if ones else 0) + (zeros * log1p(-rate) if zeros else 0)
