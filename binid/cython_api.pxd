# The inner steps of binid, for other Cython packages: `from binid.cython_api cimport ...`.
# They need no GIL, keep no state and do not check their arguments.

from libc.stdint cimport int64_t, uint8_t


# The next Robbins–Monro threshold: threshold + step × (quantile − bit), clipped to [low, high].
cdef double next_threshold(
    double threshold, bint bit, double step, double quantile, double low, double high
) noexcept nogil

# How many of the pairs (bits[2 i], bits[2 i + 1]) differ. Each byte is 0 or 1.
cdef int64_t count_rewards(const uint8_t *bits, Py_ssize_t pairs) noexcept nogil

# The sum over i of loss(y[i] − X[i] · coef), for a C-ordered X of `rows` by `dim`. A positive `lam`
# truncates the loss as `binid.Truncated` does; 0 leaves it whole.
cdef double sum_squared_loss(
    const double *X, const double *y, const double *coef, Py_ssize_t rows, Py_ssize_t dim,
    double lam,
) noexcept nogil
cdef double sum_absolute_loss(
    const double *X, const double *y, const double *coef, Py_ssize_t rows, Py_ssize_t dim,
    double lam,
) noexcept nogil
cdef double sum_huber_loss(
    const double *X, const double *y, const double *coef, Py_ssize_t rows, Py_ssize_t dim,
    double k, double lam,
) noexcept nogil
cdef double sum_pinball_loss(
    const double *X, const double *y, const double *coef, Py_ssize_t rows, Py_ssize_t dim,
    double q, double lam,
) noexcept nogil
