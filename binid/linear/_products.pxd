cdef extern from "products/kernels.h" nogil:
    ctypedef void line_product(
        const double *, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double *, double *
    ) noexcept nogil
    ctypedef struct products_kernels:
        line_product *dot
        line_product *combine
        void (*square)(
            const double *, Py_ssize_t, Py_ssize_t, const double *, double *
        ) noexcept nogil
        void (*spread)(
            const double *, Py_ssize_t, Py_ssize_t, double *, Py_ssize_t
        ) noexcept nogil
        void (*forward)(double *, Py_ssize_t, const double *) noexcept nogil
        void (*backward)(double *, Py_ssize_t, const double *) noexcept nogil
        void (*cross)(const double *, const double *, Py_ssize_t, double *) noexcept nogil

cdef enum:
    # Multiplications between two looks for Ctrl-C.
    WORK_PER_CHECK = 1 << 22


cdef const products_kernels *kernels() noexcept nogil
