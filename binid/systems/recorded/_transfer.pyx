"""The response of B/A and its derivatives, block by block, and how far A is from instability."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs, log1p
from libc.string cimport memmove, memset

from binid._core.vectors cimport as_vector, copy, doubles, zero_matrix, zero_vector
from binid.linear._products cimport kernels

cnp.import_array()

# Added to each filter's input, so that a response which dies away never turns subnormal and slow.
cdef double TRICKLE = 1e-100
# The step of a finite difference in a feedback weight.
cdef double NUDGE = 1e-10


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
    sample `onset`, so C stands for whatever state the system was in then.
    """

    cdef cnp.ndarray weights, filtered
    cdef tuple taps, delays
    cdef Py_ssize_t poles, onset, past, height, all_taps

    def __cinit__(
        self, weights, tuple taps, tuple delays, Py_ssize_t poles, Py_ssize_t onset,
        Py_ssize_t height,
    ):
        self.weights, self.taps, self.delays = as_vector(weights, -1), taps, delays
        self.poles, self.onset, self.height, self.all_taps = poles, onset, height, sum(taps)
        self.past = max(max(taps) + max(delays), poles)
        # Each input, the impulse and the response, filtered by 1/A, behind their past.
        self.filtered = zero_matrix(len(taps) + 2, self.past + height)

    cdef double *present(self, Py_ssize_t signal) noexcept:
        return doubles(self.filtered) + signal * (self.past + self.height) + self.past

    cdef void add_lags(
        self, const double *x, Py_ssize_t signal, Py_ssize_t delay, Py_ssize_t lags,
        Py_ssize_t count, double *lines,
    ) noexcept:
        """Filters x by 1/A, and makes a line of each of so many of its lags."""
        cdef const double *feedback = doubles(self.weights) + self.all_taps
        cdef double *y = self.present(signal)
        cdef Py_ssize_t lag
        with nogil:
            if x:
                feed_back(feedback, self.poles, x, count, y)
            for lag in range(lags):
                copy(lines + lag * count, y - delay - lag, count)
            memmove(y - self.past, y + count - self.past, self.past * sizeof(double))

    cdef const double *impulse(self, Py_ssize_t count) noexcept:
        """The next block of δ, or NULL once its response has died away."""
        cdef double *y = self.present(len(self.taps))
        cdef double left = 0
        cdef Py_ssize_t k
        memset(y, 0, count * sizeof(double))
        if 0 <= self.onset < count:
            y[self.onset] = left = 1
        self.onset -= count
        for k in range(self.poles):
            left += fabs(y[-1 - k])
        return y if left > 1e-30 else NULL

    def advance(self, const double[:, :] inputs, cnp.ndarray lines not None, guide=None):
        """The next block of v. The first of the contiguous `lines` receive its derivatives.

        Each row of `inputs` is contiguous. A `guide` stands in for v in the derivatives, which
        turns a Gauss–Newton step into one of Steiglitz and McBride.
        """
        cdef Py_ssize_t count = inputs.shape[1], sources = len(self.taps), line = 0, i
        cdef Py_ssize_t states = self.all_taps + self.poles
        cdef const double *weight = doubles(self.weights)
        cdef double *out = doubles(lines)
        cdef cnp.ndarray response = zero_vector(count), fed
        if count > self.height or count != lines.shape[1] or inputs.shape[0] != sources:
            raise ValueError("the block does not match the system")
        for i in range(sources):
            self.add_lags(&inputs[i, 0], i, self.delays[i], self.taps[i], count, out + line * count)
            line += self.taps[i]
        kernels().combine(out, count, line, count, weight, doubles(response))
        if self.poles:
            self.add_lags(self.impulse(count), sources, 0, self.poles, count, out + states * count)
            kernels().combine(
                out + states * count, count, self.poles, count, weight + states, doubles(response)
            )
            fed = response if guide is None else as_vector(guide, count)
            self.add_lags(doubles(fed), sources + 1, 1, self.poles, count, out + line * count)
        return response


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
