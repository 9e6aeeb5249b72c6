"""The response of B/A and its derivatives, block by block, and how far A is from instability."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, log1p
from libc.string cimport memmove, memset

from binid._core.vectors cimport as_vector, copy, doubles, new_matrix, new_vector, zero_vector
from binid._stats.censored cimport Seen
from binid.linear._products cimport kernels
from binid.systems.recorded._sums cimport add_lines

cnp.import_array()

# Added to each filter's input, so that a response which dies away never turns subnormal and slow.
cdef double TRICKLE = 1e-100
# The step of a finite difference in a feedback weight.
cdef double NUDGE = 1e-10
# Samples between two looks for Ctrl-C, each of which needs the GIL.
cdef Py_ssize_t UNWATCHED = 2**17


cdef cnp.ndarray new_zeros(Py_ssize_t rows, Py_ssize_t columns):
    """NumPy's own would give up the GIL, and wait for it again."""
    cdef cnp.ndarray zeros = new_matrix(rows, columns)
    memset(doubles(zeros), 0, rows * columns * sizeof(double))
    return zeros


cdef bint is_silent(const double *x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(count):
        if x[t]:
            return False
    return True


cdef void feed_back(
    const double *feedback, Py_ssize_t poles, const double *x, Py_ssize_t count, double *y
) noexcept nogil:
    """y = x / A, where the past of y lies before it. x may be y."""
    cdef Py_ssize_t t, k
    cdef double older, last = (y - 1)[0], newest = feedback[0] if poles else 0
    if is_silent(x, count) and is_silent(y - poles, poles):
        # A trickle would pass for a faint input, whose weights would then be huge.
        memset(y, 0, count * sizeof(double))
        return
    for t in range(count):
        older = x[t] + TRICKLE
        for k in range(poles, 1, -1):
            older += feedback[k - 1] * y[t - k]
        y[t] = last = older + newest * last


@cython.final
cdef class Transfer:
    """v = (B₁u₁ + B₂u₂ + … + Cδ) / A, from rest, in blocks of at most `height` samples.

    `weights` begins with those of each B, those of A's feedback and those of C. δ is an impulse at
    sample `onset`, so C stands for whatever state the system was in then; if negative, never.
    """

    cdef cnp.ndarray kept, table, filtered
    cdef const double *weights
    cdef double *signals
    # The taps of each input, and then their delays.
    cdef Py_ssize_t *lags
    cdef Py_ssize_t sources, poles, onset, past, height, all_taps

    def __cinit__(
        self, weights, tuple taps, tuple delays, Py_ssize_t poles, Py_ssize_t onset,
        Py_ssize_t height,
    ):
        self.kept, self.sources = as_vector(weights, -1), len(taps)
        self.table = cnp.PyArray_FROMANY(taps + delays, cnp.NPY_INTP, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)
        self.poles, self.onset, self.height, self.all_taps = poles, onset, height, sum(taps)
        self.past = max(max(taps) + max(delays), poles)
        # Each input, the impulse and the response, filtered by 1/A, behind their past.
        self.filtered = new_zeros(len(taps) + 2, self.past + height)
        self.weights, self.signals = doubles(self.kept), doubles(self.filtered)
        self.lags = <Py_ssize_t *>cnp.PyArray_DATA(self.table)

    cdef double *present(self, Py_ssize_t signal) noexcept nogil:
        return self.signals + signal * (self.past + self.height) + self.past

    cdef void add_lags(
        self, const double *x, Py_ssize_t signal, Py_ssize_t delay, Py_ssize_t lags,
        Py_ssize_t count, double *lines,
    ) noexcept nogil:
        """Filters x by 1/A, and makes a line of each of so many of its lags."""
        cdef double *y = self.present(signal)
        cdef Py_ssize_t lag
        if x:
            feed_back(self.weights + self.all_taps, self.poles, x, count, y)
        for lag in range(lags):
            copy(lines + lag * count, y - delay - lag, count)
        memmove(y - self.past, y + count - self.past, self.past * sizeof(double))

    cdef const double *impulse(self, Py_ssize_t count) noexcept nogil:
        """The next block of δ, or NULL once its response has died away."""
        cdef double *y = self.present(self.sources)
        cdef double left = 0
        cdef Py_ssize_t k
        memset(y, 0, count * sizeof(double))
        if 0 <= self.onset < count:
            y[self.onset] = left = 1
        self.onset -= count
        for k in range(self.poles):
            left += fabs(y[-1 - k])
        return y if left > 1e-30 else NULL

    cdef void respond(
        self, const double[:, :] inputs, Py_ssize_t start, Py_ssize_t count, const double *guide,
        double *lines, double *v,
    ) noexcept nogil:
        cdef Py_ssize_t sources = self.sources, poles = self.poles, line = 0, i
        cdef Py_ssize_t states = self.all_taps + poles
        memset(v, 0, count * sizeof(double))
        for i in range(sources):
            self.add_lags(
                &inputs[i, start], i, self.lags[sources + i], self.lags[i], count,
                lines + line * count,
            )
            line += self.lags[i]
        kernels().combine(lines, count, line, count, self.weights, v)
        if poles:
            self.add_lags(self.impulse(count), sources, 0, poles, count, lines + states * count)
            kernels().combine(lines + states * count, count, poles, count, self.weights + states, v)
            self.add_lags(guide, sources + 1, 1, poles, count, lines + line * count)

    def advance(self, const double[:, :] inputs, cnp.ndarray lines not None, guide=None):
        """The next block of v. The first of the contiguous `lines` receive its derivatives.

        Each row of `inputs` is contiguous. A `guide` stands in for v in the derivatives, which
        turns a Gauss–Newton step into one of Steiglitz and McBride.
        """
        cdef Py_ssize_t count = inputs.shape[1]
        cdef cnp.ndarray v = new_vector(count)
        cdef cnp.ndarray fed = v if guide is None else as_vector(guide, count)
        if count > self.height or count != lines.shape[1] or inputs.shape[0] != self.sources:
            raise ValueError("the block does not match the system")
        with nogil:
            self.respond(
                inputs, 0, count, <double *>fed.data, <double *>lines.data, <double *>v.data
            )
        return v

    def sums(
        self, Seen seen not None, const double[:, :] inputs, const double[::1] levels,
        Py_ssize_t start, Py_ssize_t first, Py_ssize_t stop,
    ):
        """Runs from `start`, and sums as `add_lines` does from `first` to `stop`, without the GIL.

        The weights end with any intercept, and then the precision.
        """
        cdef Py_ssize_t size = self.kept.shape[0], count, i
        cdef bint intercept = size > self.all_taps + 2 * self.poles + 1
        cdef cnp.ndarray block = new_matrix(size, self.height), sums = new_zeros(size + 1, size)
        cdef double *lines = doubles(block)
        cdef double *score = doubles(sums)
        cdef double *last
        cdef double total = 0, constant = self.weights[size - 2] if intercept else 0
        seen.check_rows(start, stop - start)
        with nogil:
            while start < stop:
                count = min((first if start < first else stop) - start, self.height)
                last = lines + (size - 1) * count
                self.respond(inputs, start, count, last, lines, last)
                for i in range(count):
                    last[i] = levels[start + i] - (last[i] + constant)
                for i in range(count * intercept):
                    last[i - count] = 1
                if start >= first:
                    total += add_lines(
                        seen, start, count, last, lines, count, size, self.weights[size - 1], score,
                        score + size,
                    )
                start += count
                if start % UNWATCHED < count:
                    with gil:
                        PyErr_CheckSignals()
        return total, sums[0], sums[1:]


cdef double log_margin(double *a, Py_ssize_t poles) noexcept nogil:
    """Σ log(1 − k²) over the reflection coefficients k, by Levinson's recursion, in place."""
    cdef double total = 0, k, low, high
    cdef Py_ssize_t order, i
    for order in range(poles - 1, -1, -1):
        k = a[order]
        if not fabs(k) < 1:
            return -INFINITY
        total += log1p(-k * k)
        for i in range((order + 1) // 2):
            low, high = a[i], a[order - 1 - i]
            a[i], a[order - 1 - i] = (low + k * high) / (1 - k * k), (high + k * low) / (1 - k * k)
    return total


def margin_slope(feedback):
    """The gradient of a margin that falls to −∞ as a pole nears the unit circle; None beyond."""
    cdef cnp.ndarray given = as_vector(feedback, -1)
    cdef Py_ssize_t poles = given.shape[0], i
    cdef cnp.ndarray slope = zero_vector(poles), scratch = zero_vector(poles)
    cdef double here = 0, there
    for i in range(-1, poles):
        copy(doubles(scratch), doubles(given), poles)
        if i >= 0:
            doubles(scratch)[i] += NUDGE
        there = log_margin(doubles(scratch), poles)
        if there == -INFINITY:
            return None
        if i < 0:
            here = there
        else:
            doubles(slope)[i] = (there - here) / NUDGE
    return slope
