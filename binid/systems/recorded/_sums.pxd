from binid._stats.censored cimport Seen


# The log-likelihood of the samples from `start` on, where z = precision · residual. Its derivatives
# are added to `score` and `information`. Intervals overwrite the last line, the precision's.
cdef double add_lines(
    Seen seen, Py_ssize_t start, Py_ssize_t count, const double *residual, double *lines,
    Py_ssize_t stride, Py_ssize_t size, double precision, double *score, double *information,
) except? 1 nogil
# The upper triangle of gram += (lines * weights) @ lines.T, for at most STRIP samples.
cdef int add_strip_gram(
    const double *lines, Py_ssize_t stride, Py_ssize_t size, Py_ssize_t rows,
    const double *weights, double *gram, Py_ssize_t gram_stride,
) except -1 nogil
cdef void mirror(double *gram, Py_ssize_t size) noexcept nogil
