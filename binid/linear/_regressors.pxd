cimport cython
cimport numpy as cnp

from binid._core.matrix cimport Matrix


cdef struct input_lags:
    Py_ssize_t taps, delay


# Rows are numbered by sample, from 0 to `samples`; those before `first` are padded with zeros.
# The intercept is the last of the `dim` columns. Nothing here changes, so threads may share it.
@cython.final
cdef class Regressors:
    cdef readonly Py_ssize_t samples, first, dim
    cdef readonly bint intercept
    # The weights of all inputs, those of the output, and the longest lag. `taps` is 0 for an
    # array, which `inputs` then holds.
    cdef readonly Py_ssize_t taps, poles, depth
    # As in `Lagged`: a number for one input, and a tuple for several.
    cdef readonly object input_taps, delay
    # The first column of each lagged signal, and the end of the last.
    cdef readonly tuple edges
    # An entry for each input, which `table` owns.
    cdef input_lags *lags
    cdef cnp.ndarray table
    cdef readonly Matrix inputs, outputs
    # The transpose of an array whose columns are the quicker way through memory, or None.
    cdef Matrix by_column

    cdef set_lags(self, tuple taps, tuple delays)
    # out[i * out_stride + j] = X[row + i, j]
    cdef void read(
        self, Py_ssize_t row, Py_ssize_t rows, double *out, Py_ssize_t out_stride
    ) noexcept nogil
    # out[i] = X[row + i] · coef
    cdef void multiply(
        self, Py_ssize_t row, Py_ssize_t rows, const double *coef, double *out
    ) noexcept nogil
    # out += sum of weights[i] * X[row + i]
    cdef void add_rows(
        self, Py_ssize_t row, Py_ssize_t rows, const double *weights, double *out
    ) noexcept nogil
    cdef void add_product(
        self, bint transposed, Py_ssize_t row, Py_ssize_t rows, const double *vector, double *out
    ) noexcept nogil
    # How many rows to take through several products in turn: at most 1,024.
    cdef Py_ssize_t tile_height(self) noexcept nogil
    cdef check_rows(self, Py_ssize_t start, Py_ssize_t stop)
