# The lower triangle of gram += (lines * weights) @ lines.T, for at most STRIP samples.
cdef int add_strip_gram(
    const double *lines, Py_ssize_t stride, Py_ssize_t size, Py_ssize_t rows,
    const double *weights, double *gram, Py_ssize_t gram_stride,
) except -1 nogil
cdef void mirror(double *gram, Py_ssize_t size) noexcept nogil
