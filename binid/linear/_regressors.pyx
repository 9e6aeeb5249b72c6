"""X as the compiled loops see it: an array or lagged signals, with or without an intercept."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy, memset

from binid._core.matrix cimport Matrix
from binid._core.vectors cimport as_vector, doubles, new_matrix, new_vector, zero_vector
from binid.linear._products cimport WORK_PER_CHECK, kernels

cnp.import_array()

cdef enum:
    # Doubles converted at a time: they stay in the first-level cache.
    TILE = 2048


cdef inline void add_tile(
    bint dot, const double *tile, Py_ssize_t stride, Py_ssize_t line, Py_ssize_t lines,
    Py_ssize_t place, Py_ssize_t length, const double *vector, double *out,
) noexcept nogil:
    if dot:
        kernels().dot(tile, stride, lines, length, vector + place, out + line)
    else:
        kernels().combine(tile, stride, lines, length, vector + line, out + place)


cdef void add_row_products(
    const double *X, Py_ssize_t rows, Py_ssize_t dim, const double *coef, double *out
) noexcept nogil:
    add_tile(True, X, dim, 0, rows, 0, dim, coef, out)


cdef void add_array_product(
    Matrix matrix, bint dot, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
    Py_ssize_t columns, const double *vector, double *out,
) noexcept nogil:
    cdef double buffer[TILE]
    cdef const double *tile = buffer
    cdef Py_ssize_t width = min(columns, TILE if matrix.doubles else TILE // 8)
    cdef Py_ssize_t height = max(TILE // width // 8 * 8, 8), stride = width
    cdef Py_ssize_t line, lines, place = 0, length
    while place < columns:
        length, line = min(width, columns - place), 0
        while line < rows:
            lines = min(height, rows - line)
            if matrix.doubles:
                stride = matrix.doubles_per_row
                tile = matrix.doubles + (row + line) * stride + column + place
            else:
                matrix.read(row + line, lines, column + place, length, buffer, stride)
            add_tile(dot, tile, stride, line, lines, place, length, vector, out)
            line += lines
        place += length


cdef const double *window(
    Matrix signal, Py_ssize_t start, Py_ssize_t count, double *buffer
) noexcept nogil:
    """signal[start:start + count], with zeros before time 0, in place or in `buffer`."""
    cdef Py_ssize_t zeros = min(max(-start, 0), count)
    if zeros == 0 and signal.doubles and signal.doubles_per_row == 1:
        return signal.doubles + start
    memset(buffer, 0, zeros * sizeof(double))
    if zeros < count:
        signal.read(start + zeros, count - zeros, 0, 1, buffer + zeros, 1)
    return buffer


cdef void add_lagged_product(
    Matrix signal, bint dot, Py_ssize_t time, Py_ssize_t times, Py_ssize_t taps,
    const double *vector, double *out,
) noexcept nogil:
    cdef double buffer[TILE]
    cdef const double *oldest
    cdef Py_ssize_t lag, lags, place = 0, length
    while place < times:
        length, lag = min(TILE // 2, times - place), 0
        while lag < taps:
            lags = min(TILE // 2, taps - lag)
            oldest = window(signal, time + place - lag - (lags - 1), length + lags - 1, buffer)
            add_tile(dot, oldest + lags - 1, -1, lag, lags, place, length, vector, out)
            lag += lags
        place += length


cdef void read_lagged(
    Matrix signal, Py_ssize_t time, Py_ssize_t times, Py_ssize_t taps, double *out,
    Py_ssize_t out_stride,
) noexcept nogil:
    cdef double buffer[TILE]
    cdef double backwards[TILE]
    cdef const double *oldest
    cdef Py_ssize_t lag, lags, place = 0, length, i
    while place < times:
        length, lag = min(TILE // 2, times - place), 0
        while lag < taps:
            lags = min(TILE // 2, taps - lag)
            oldest = window(signal, time + place - lag - (lags - 1), length + lags - 1, buffer)
            for i in range(length + lags - 1):
                backwards[i] = oldest[length + lags - 2 - i]
            kernels().spread(
                &backwards[length - 1], length, lags, out + place * out_stride + lag, out_stride
            )
            lag += lags
        place += length


@cython.final
cdef class Regressors:
    """Made by `as_regressors`, which checks the arguments."""

    def __cinit__(
        self, cnp.ndarray inputs not None, bint intercept=False, Py_ssize_t taps=0,
        Py_ssize_t delay=0, cnp.ndarray outputs=None, Py_ssize_t poles=0,
    ):
        self.inputs = Matrix(inputs)
        self.outputs = Matrix(outputs) if poles else None
        self.intercept, self.taps, self.delay, self.poles = intercept, taps, delay, poles
        self.samples = self.inputs.layout.rows
        self.dim = (taps + poles if taps else self.inputs.layout.columns) + intercept
        if taps:
            self.first = min(max(delay + taps - 1, poles), self.samples)
        elif inputs.ndim == 1:
            self.by_column = Matrix(inputs.reshape(1, -1))
        elif inputs.shape[1] < 4 or abs(inputs.strides[0]) < abs(inputs.strides[1]):
            self.by_column = Matrix(cnp.PyArray_Transpose(inputs, NULL))

    def __reduce__(self):
        outputs = self.outputs.array if self.poles else None
        return Regressors, (
            self.inputs.array, self.intercept, self.taps, self.delay, outputs, self.poles
        )

    cdef void read(
        self, Py_ssize_t row, Py_ssize_t rows, double *out, Py_ssize_t out_stride
    ) noexcept nogil:
        cdef Py_ssize_t i
        if self.taps:
            read_lagged(self.inputs, row - self.delay, rows, self.taps, out, out_stride)
        elif rows == 1 and self.inputs.doubles:
            memcpy(
                out, self.inputs.doubles + row * self.inputs.doubles_per_row,
                self.inputs.layout.columns * sizeof(double),
            )
        elif rows:
            self.inputs.read(row, rows, 0, self.inputs.layout.columns, out, out_stride)
        if self.poles:
            read_lagged(self.outputs, row - 1, rows, self.poles, out + self.taps, out_stride)
        if self.intercept:
            for i in range(rows):
                out[i * out_stride + self.dim - 1] = 1

    cdef void add_product(
        self, bint transposed, Py_ssize_t row, Py_ssize_t rows, const double *vector, double *out
    ) noexcept nogil:
        cdef Py_ssize_t columns = self.inputs.layout.columns
        if rows == 0:
            return
        if self.taps:
            add_lagged_product(
                self.inputs, transposed, row - self.delay, rows, self.taps, vector, out
            )
        elif self.by_column is None:
            add_array_product(self.inputs, not transposed, row, rows, 0, columns, vector, out)
        else:
            add_array_product(self.by_column, transposed, 0, columns, row, rows, vector, out)
        if self.poles:
            add_lagged_product(
                self.outputs, transposed, row - 1, rows, self.poles,
                vector if transposed else vector + self.taps,
                out + self.taps if transposed else out,
            )

    cdef void multiply(
        self, Py_ssize_t row, Py_ssize_t rows, const double *coef, double *out
    ) noexcept nogil:
        cdef double level = coef[self.dim - 1] if self.intercept else 0
        cdef Py_ssize_t i
        for i in range(rows):
            out[i] = level
        self.add_product(False, row, rows, coef, out)

    cdef void add_rows(
        self, Py_ssize_t row, Py_ssize_t rows, const double *weights, double *out
    ) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t i
        self.add_product(True, row, rows, weights, out)
        if self.intercept:
            for i in range(rows):
                total += weights[i]
            out[self.dim - 1] += total

    cdef Py_ssize_t tile_height(self) noexcept nogil:
        return 128 if self.by_column is None and not self.taps else TILE // 2

    cdef check_span(self, Py_ssize_t start, Py_ssize_t stop):
        if not 0 <= start <= stop <= self.samples:
            raise IndexError(f"rows {start} to {stop} are not among the {self.samples}")

    def block(self, Py_ssize_t start, Py_ssize_t stop):
        """X[start:stop] as a fresh C-ordered array of doubles."""
        self.check_span(start, stop)
        cdef cnp.ndarray block = new_matrix(stop - start, self.dim)
        cdef double *out = doubles(block)
        with nogil:
            self.read(start, stop - start, out, self.dim)
        return block

    def take(self, rows):
        """X[rows] as a fresh C-ordered array of doubles."""
        cdef cnp.ndarray index = cnp.PyArray_FROMANY(
            rows, cnp.NPY_INTP, 1, 1, cnp.NPY_ARRAY_IN_ARRAY
        )
        cdef cnp.ndarray block = new_matrix(index.shape[0], self.dim)
        cdef const Py_ssize_t *row = <const Py_ssize_t *>cnp.PyArray_DATA(index)
        cdef Py_ssize_t i
        for i in range(index.shape[0]):
            self.check_span(row[i], row[i] + 1)
            self.read(row[i], 1, doubles(block) + i * self.dim, self.dim)
        return block

    def times(self, coef, Py_ssize_t start, Py_ssize_t stop):
        """X[start:stop] @ coef."""
        self.check_span(start, stop)
        cdef cnp.ndarray vector = as_vector(coef, self.dim), product = new_vector(stop - start)
        cdef const double *weights = doubles(vector)
        cdef double *out = doubles(product)
        cdef Py_ssize_t row = start, rows
        while row < stop:
            rows = min(WORK_PER_CHECK // self.dim + 1, stop - row)
            with nogil:
                self.multiply(row, rows, weights, out + (row - start))
            PyErr_CheckSignals()
            row += rows
        return product

    def weighted_sum(self, weights, Py_ssize_t start, Py_ssize_t stop):
        """weights @ X[start:stop]."""
        self.check_span(start, stop)
        cdef cnp.ndarray vector = as_vector(weights, stop - start), total = zero_vector(self.dim)
        cdef const double *values = doubles(vector)
        cdef double *out = doubles(total)
        cdef Py_ssize_t row = start, rows
        while row < stop:
            rows = min(WORK_PER_CHECK // self.dim + 1, stop - row)
            with nogil:
                self.add_rows(row, rows, values + (row - start), out)
            PyErr_CheckSignals()
            row += rows
        return total

    def sweep(self, cnp.ndarray y not None, coef, bint with_sums):
        """rᵀr and rᵀX for r = y − X @ coef on the complete rows, in one pass through memory."""
        if y.ndim != 1 or y.shape[0] != self.samples:
            raise ValueError(f"y must have {self.samples} entries")
        cdef cnp.ndarray vector = as_vector(coef, self.dim), sums = zero_vector(self.dim)
        cdef Matrix targets = Matrix(y)
        cdef const double *weights = doubles(vector)
        cdef double *out = doubles(sums)
        cdef double residuals[TILE]
        cdef double predictions[TILE]
        cdef double squares = 0
        cdef Py_ssize_t height = self.tile_height(), row = self.first, rows, i
        cdef bint moved = False
        for i in range(self.dim):
            moved |= weights[i] != 0
        with nogil:
            while row < self.samples:
                rows = min(height, self.samples - row)
                targets.read(row, rows, 0, 1, residuals, 1)
                if moved:
                    self.multiply(row, rows, weights, predictions)
                    for i in range(rows):
                        residuals[i] -= predictions[i]
                kernels().dot(residuals, 0, 1, rows, residuals, &squares)
                if with_sums:
                    self.add_rows(row, rows, residuals, out)
                row += rows
        return squares, sums
