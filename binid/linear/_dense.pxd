cimport numpy as cnp


cdef double dot(const double *a, const double *b, Py_ssize_t count) noexcept nogil
# The norm, even where its square would overflow or vanish.
cdef double norm(const double *vector, Py_ssize_t count) noexcept nogil
# out = target − matrix @ vector, and out = vector @ matrix, for a C-ordered matrix.
cdef void subtract_product(
    const double *target, cnp.ndarray matrix, const double *vector, double *out
) noexcept
cdef void sum_rows(const double *vector, cnp.ndarray matrix, double *out) noexcept
cdef cnp.ndarray column_norms(cnp.ndarray matrix)
# In place, with the upper triangle of `count` columns that lie `stride` apart.
cdef void solve(
    const double *triangle, Py_ssize_t stride, Py_ssize_t count, bint transposed, double *vector
) noexcept nogil
