cdef extern from "risk/kernels.h" nogil:
    ctypedef enum loss_kind:
        LOSS_SQUARED
        LOSS_ABSOLUTE
        LOSS_HUBER
        LOSS_PINBALL
        LOSS_GIVEN
    ctypedef struct loss_function:
        loss_kind kind
        double parameter  # Huber's k or the pinball's q
        double lam  # the truncation, or 0 for none


# The sum over i of loss(y[i] - X[i] · coef), for a C-ordered X of `rows` by `dim`.
cdef double loss_sum(
    loss_function loss, const double *X, const double *y, const double *coef, Py_ssize_t rows,
    Py_ssize_t dim,
) noexcept nogil
