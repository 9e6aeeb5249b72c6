from libc.math cimport log, log1p


cdef extern from "response/kernels.h" nogil:
    enum:
        PADDING
        FLOOR
        LAPSE
        LINE_SUMS
        WITH_LIKELIHOOD
        WITH_RATES

    ctypedef struct response_data:
        double *levels
        double *ones
        double *zeros
        Py_ssize_t count
        double trials, control_ones, control_zeros
        int link
        double certain[2]
        double rates[2]
        double far_below[2]
        double far_above[2]

    ctypedef struct response_line:
        double pivot, height, slope

    ctypedef struct response_sums:
        double log_likelihood
        double score[4]
        double observed[10]
        double expected[10]

    ctypedef struct posterior_row:
        double pivot, slope
        double *locations
        double *cells
        Py_ssize_t count
        double lowest, highest
        double *masses
        double log_top, total, mean, spread

    ctypedef struct posterior_cells:
        double *values
        double *sharpness
        double *masses
        Py_ssize_t count

    ctypedef struct response_kernels:
        void (*sum)(
            const response_data *, const response_line *, int, response_sums *
        ) noexcept nogil
        void (*examine)(
            const response_data *, const response_line *, response_sums *, double *, double *,
            double *,
        ) noexcept nogil
        void (*weigh_row)(const response_data *, int, double, posterior_row *) noexcept nogil
        double (*mass_beyond)(const posterior_cells *, double, double, double *) noexcept nogil

    const response_kernels *response_for(int)


cdef inline double rate_likelihood(double ones, double zeros, double rate) noexcept nogil:
    """The log-likelihood of bits that are each 1 with probability `rate`."""
    return (ones * log(rate) if ones else 0) + (zeros * log1p(-rate) if zeros else 0)
