"""The counts of a threshold scan, loaded one channel at a time."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, fabs, frexp, ldexp, log, log1p

from binid._stats.likelihood cimport (
    PADDING, likelihood, rate_likelihood, response_line, response_sums,
)
from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles

import numpy as np

cnp.import_array()

cdef enum:
    # Levels visited between two looks for Ctrl-C.
    WORK_PER_CHECK = 1 << 20


cdef inline void read_channel(Matrix matrix, Py_ssize_t channel, double *out) noexcept nogil:
    matrix.read(0, matrix.layout.rows, channel if matrix.layout.columns > 1 else 0, 1, out, 1)


cdef inline double far_likelihood(double ones, double zeros, const double *logs) noexcept nogil:
    return (zeros * logs[0] if zeros else 0) + (ones * logs[1] if ones else 0)


@cython.final
cdef class Scan:
    """Working space for one call.

    `ones` is (levels, channels). The other arrays have one column, or one per channel; `floors`
    and `lapses` have one row.
    """

    def __cinit__(self, thresholds, ones, trials, floors, lapses, link):
        self.thresholds, self.ones, self.trials = Matrix(thresholds), Matrix(ones), Matrix(trials)
        self.floors, self.lapses = Matrix(floors), Matrix(lapses)
        self.channels = self.ones.layout.columns
        cdef Py_ssize_t length = self.ones.layout.rows + PADDING
        self.buffers = np.empty((4, length))
        self.data.levels = doubles(self.buffers)
        self.data.ones = self.data.levels + length
        self.data.zeros = self.data.ones + length
        self.steps = self.data.zeros + length
        self.data.link, self.deviation = link.code, link.deviation
        self.data.certain = link.certain
        self.data.floor = self.data.lapse = NAN

    cdef int load(self, Py_ssize_t channel) except -1 nogil:
        cdef double *levels = self.data.levels
        cdef double *ones = self.data.ones
        cdef double *zeros = self.data.zeros
        cdef double all_ones = 0, all_trials = 0, trials, shrink, floor = 0, lapse = 0
        cdef Py_ssize_t i, count = 0
        cdef int exponent = 0
        read_channel(self.thresholds, channel, levels)
        read_channel(self.ones, channel, ones)
        read_channel(self.trials, channel, zeros)
        read_channel(self.floors, channel, &floor)
        read_channel(self.lapses, channel, &lapse)
        if floor != self.data.floor or lapse != self.data.lapse:
            self.data.floor, self.data.lapse = floor, lapse
            self.data.far_below[0], self.data.far_below[1] = log1p(-floor), log(floor)
            self.data.far_above[0], self.data.far_above[1] = log(lapse), log1p(-lapse)
        # A power of two as the unit keeps squares in range and rounds nothing.
        frexp(max(fabs(levels[0]), fabs(levels[self.ones.layout.rows - 1])), &exponent)
        self.unit = ldexp(1, min(max(exponent, -1000), 1000))
        shrink = 1 / self.unit
        for i in range(self.ones.layout.rows):
            trials = zeros[i]
            all_ones += ones[i]
            all_trials += trials
            levels[count], ones[count], zeros[count] = levels[i] * shrink, ones[i], trials - ones[i]
            count += trials > 0
        for i in range(count, count + PADDING):
            levels[i], ones[i], zeros[i] = levels[max(count - 1, 0)], 0, 0
        self.data.count, self.span = count, levels[count] - levels[0]
        self.all_ones, self.all_zeros = all_ones, all_trials - all_ones
        return self.spend(self.ones.layout.rows)

    cdef int spend(self, Py_ssize_t work) except -1 nogil:
        self.work += work + 16
        if self.work > WORK_PER_CHECK:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef int sum(
        self, const response_line *line, bint with_likelihood, response_sums *sums
    ) except -1 nogil:
        likelihood().sum_response(&self.data, line, with_likelihood, sums)
        return self.spend(self.data.count)

    cdef double flat_likelihood(self, double lowest, double highest) noexcept nogil:
        """The best log-likelihood of one rate, between the two given, at every level."""
        cdef double rate = self.all_ones / (self.all_ones + self.all_zeros)
        return rate_likelihood(self.all_ones, self.all_zeros, min(max(rate, lowest), highest))

    cdef StepCurve best_step(self, double margin) noexcept nogil:
        """Also fills `steps`. Those over `margin` below the best may be left a little too high."""
        cdef double ones_below = 0, zeros_below = 0
        cdef double ones_above = self.all_ones, zeros_above = self.all_zeros
        cdef double ones, zeros, rate, least = -INFINITY
        cdef double *steps = self.steps
        cdef const double *below = self.data.far_below
        cdef const double *above = self.data.far_above
        cdef Py_ssize_t i
        # Without the level of the jump itself, which takes logarithms.
        for i in range(self.data.count):
            ones_above -= self.data.ones[i]
            zeros_above -= self.data.zeros[i]
            steps[i] = far_likelihood(ones_above, zeros_above, above)
            ones, zeros = ones_below, zeros_below
            ones_below, zeros_below = ones + self.data.ones[i], zeros + self.data.zeros[i]
            least = max(least, steps[i] + far_likelihood(ones_below, zeros_below, below))
            steps[i] += far_likelihood(ones, zeros, below)
        for i in range(self.data.count):
            if steps[i] >= least - margin:
                ones, zeros, rate = self.data.ones[i], self.data.zeros[i], jump_rate(self, i)
                if rate == self.data.floor:
                    steps[i] += far_likelihood(ones, zeros, below)
                elif rate == 1 - self.data.lapse:
                    steps[i] += far_likelihood(ones, zeros, above)
                else:
                    steps[i] += rate_likelihood(ones, zeros, rate)
        return top_step(self)

    cdef StepCurve next_step(self) noexcept nogil:
        """The best of the `steps` that have not been given yet."""
        self.steps[self.top] = -INFINITY
        return top_step(self)


cdef StepCurve top_step(Scan scan) noexcept nogil:
    cdef Py_ssize_t index = 0, i
    for i in range(scan.data.count):
        if scan.steps[i] > scan.steps[index]:
            index = i
    scan.top = index
    cdef const double *level = scan.data.levels + index
    cdef double rate = jump_rate(scan, index)
    cdef StepCurve step = StepCurve(scan.steps[index], -INFINITY, INFINITY, NAN, rate)
    if index:
        step.low = (level - 1)[0]
    if index + 1 < scan.data.count:
        step.high = level[1]
    if rate == scan.data.floor:
        step.low = level[0]
    elif rate == 1 - scan.data.lapse:
        step.high = level[0]
    else:
        step.mixed = level[0]
    return step


cdef inline double jump_rate(Scan scan, Py_ssize_t index) noexcept nogil:
    cdef double rate = scan.data.ones[index] / (scan.data.ones[index] + scan.data.zeros[index])
    return min(max(rate, scan.data.floor), 1 - scan.data.lapse)
