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
    Matrix signals, Py_ssize_t signal, Py_ssize_t start, Py_ssize_t count, double *buffer
) noexcept nogil:
    """signals[start:start + count, signal], with zeros before time 0, in place or in `buffer`."""
    cdef Py_ssize_t zeros = min(max(-start, 0), count)
    if zeros == 0 and signals.doubles and signals.doubles_per_row == 1:
        return signals.doubles + start + signal
    memset(buffer, 0, zeros * sizeof(double))
    if zeros < count:
        signals.read(start + zeros, count - zeros, signal, 1, buffer + zeros, 1)
    return buffer


cdef void add_lagged_product(
    Matrix signals, Py_ssize_t signal, bint dot, Py_ssize_t time, Py_ssize_t times,
    Py_ssize_t taps, const double *vector, double *out,
) noexcept nogil:
    cdef double buffer[TILE]
    cdef const double *oldest
    cdef Py_ssize_t lag, lags, place = 0, length
    while place < times:
        length, lag = min(TILE // 2, times - place), 0
        while lag < taps:
            lags = min(TILE // 2, taps - lag)
            oldest = window(
                signals, signal, time + place - lag - lags + 1, length + lags - 1, buffer
            )
            add_tile(dot, oldest + lags - 1, -1, lag, lags, place, length, vector, out)
            lag += lags
        place += length


cdef void read_lagged(
    Matrix signals, Py_ssize_t signal, Py_ssize_t time, Py_ssize_t times, Py_ssize_t taps,
    double *out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef double buffer[TILE]
    cdef double backwards[TILE]
    cdef const double *oldest
    cdef Py_ssize_t lag, lags, place = 0, length, i
    while place < times:
        length, lag = min(TILE // 2, times - place), 0
        while lag < taps:
            lags = min(TILE // 2, taps - lag)
            oldest = window(
                signals, signal, time + place - lag - lags + 1, length + lags - 1, buffer
            )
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
        self, cnp.ndarray inputs not None, bint intercept=False, taps=0, delay=0,
        cnp.ndarray outputs=None, Py_ssize_t poles=0,
    ):
        self.inputs = Matrix(inputs)
        self.outputs = Matrix(outputs) if poles else None
        self.intercept, self.input_taps, self.delay, self.poles = intercept, taps, delay, poles
        self.samples, self.edges = self.inputs.layout.rows, ()
        if taps:
            several = type(taps) is tuple
            self.set_lags(taps if several else (taps,), delay if several else (delay,))
        elif inputs.ndim == 1:
            self.by_column = Matrix(inputs.reshape(1, -1))
        elif inputs.shape[1] < 4 or abs(inputs.strides[0]) < abs(inputs.strides[1]):
            self.by_column = Matrix(cnp.PyArray_Transpose(inputs, NULL))
        self.dim = (self.taps + poles if taps else self.inputs.layout.columns) + intercept
        self.first = min(self.depth, self.samples)

    cdef set_lags(self, tuple taps, tuple delays):
        cdef cnp.npy_intp size = 2 * self.inputs.layout.columns, j
        if not len(taps) == len(delays) == size // 2:
            raise ValueError(f"taps and delay must have {size // 2} entries")
        self.table = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INTP, False)
        self.lags = <input_lags *>cnp.PyArray_DATA(self.table)
        self.depth, edges = self.poles, [0]
        for j in range(size // 2):
            self.lags[j] = input_lags(taps[j], delays[j])
            self.taps += self.lags[j].taps
            self.depth = max(self.depth, self.lags[j].delay + self.lags[j].taps - 1)
            edges.append(self.taps)
        self.edges = tuple(edges + [self.taps + self.poles] * (self.poles > 0))

    def __reduce__(self):
        outputs = self.outputs.array if self.poles else None
        return Regressors, (
            self.inputs.array, self.intercept, self.input_taps, self.delay, outputs, self.poles
        )

    def over(self, inputs, outputs):
        """The same lags and intercept, of other signals."""
        return Regressors(inputs, self.intercept, self.input_taps, self.delay, outputs, self.poles)

    def signals(self):
        """Each lagged input, and then the output, as (samples, weights, delay)."""
        columns = self.inputs.array.reshape(self.samples, -1).T
        count = len(columns) if self.taps else 0
        found = [(columns[j], self.lags[j].taps, self.lags[j].delay) for j in range(count)]
        return found + [(self.outputs.array, self.poles, 1)] if self.poles else found

    cdef void read(
        self, Py_ssize_t row, Py_ssize_t rows, double *out, Py_ssize_t out_stride
    ) noexcept nogil:
        cdef Py_ssize_t column = 0, i
        if self.taps:
            for i in range(self.inputs.layout.columns):
                read_lagged(
                    self.inputs, i, row - self.lags[i].delay, rows, self.lags[i].taps,
                    out + column, out_stride,
                )
                column += self.lags[i].taps
        elif rows == 1 and self.inputs.doubles:
            memcpy(
                out, self.inputs.doubles + row * self.inputs.doubles_per_row,
                self.inputs.layout.columns * sizeof(double),
            )
        elif rows:
            self.inputs.read(row, rows, 0, self.inputs.layout.columns, out, out_stride)
        if self.poles:
            read_lagged(self.outputs, 0, row - 1, rows, self.poles, out + self.taps, out_stride)
        if self.intercept:
            for i in range(rows):
                out[i * out_stride + self.dim - 1] = 1

    cdef void add_product(
        self, bint transposed, Py_ssize_t row, Py_ssize_t rows, const double *vector, double *out
    ) noexcept nogil:
        cdef Py_ssize_t columns = self.inputs.layout.columns, i
        if rows == 0:
            return
        if self.taps:
            for i in range(columns):
                add_lagged_product(
                    self.inputs, i, transposed, row - self.lags[i].delay, rows, self.lags[i].taps,
                    vector, out,
                )
                if transposed:
                    out += self.lags[i].taps
                else:
                    vector += self.lags[i].taps
        elif self.by_column is None:
            add_array_product(self.inputs, not transposed, row, rows, 0, columns, vector, out)
        else:
            add_array_product(self.by_column, transposed, 0, columns, row, rows, vector, out)
        if self.poles:
            add_lagged_product(self.outputs, 0, transposed, row - 1, rows, self.poles, vector, out)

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

    cdef check_rows(self, Py_ssize_t start, Py_ssize_t stop):
        if not 0 <= start <= stop <= self.samples:
            raise IndexError(f"rows {start} to {stop} are not among the {self.samples}")

    def block(self, Py_ssize_t start, Py_ssize_t stop):
        """X[start:stop] as a fresh C-ordered array of doubles."""
        self.check_rows(start, stop)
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
        cdef double *out = doubles(block)
        cdef Py_ssize_t count = index.shape[0], i
        for i in range(count):
            self.check_rows(row[i], row[i] + 1)
        with nogil:
            for i in range(count):
                self.read(row[i], 1, out + i * self.dim, self.dim)
        return block

    def times(self, coef, Py_ssize_t start, Py_ssize_t stop):
        """X[start:stop] @ coef."""
        self.check_rows(start, stop)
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
        self.check_rows(start, stop)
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
