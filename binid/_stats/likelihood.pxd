from libc.math cimport log, log1p


cdef extern from "likelihood/kernels.h" nogil:
    enum:
        PADDING

    ctypedef struct response_data:
        double *levels
        double *ones
        double *zeros
        Py_ssize_t count
        int link
        double certain[2]
        double floor, lapse
        double far_below[2]
        double far_above[2]

    ctypedef struct response_line:
        double pivot, height, slope

    ctypedef struct response_sums:
        double log_likelihood
        double score[2]
        double observed[3]
        double expected[3]

    ctypedef struct likelihood_kernels:
        void (*sum_response)(
            const response_data *, const response_line *, bint, response_sums *
        ) noexcept nogil
        double (*score_bits)(
            int, const double *, const double *, Py_ssize_t, double *, double *
        ) noexcept nogil


cdef const likelihood_kernels *likelihood() noexcept nogil


cdef inline double rate_likelihood(double ones, double zeros, double rate) noexcept nogil:
    """The log-likelihood of bits that are each 1 with probability `rate`."""
    return (ones * log(rate) if ones else 0) + (zeros * log1p(-rate) if zeros else 0)
