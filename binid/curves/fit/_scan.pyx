# distutils: sources = csrc/response/baseline.c
"""The counts of a threshold scan, loaded one channel at a time."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, fabs, frexp, isnan, ldexp, log, log1p

from binid._core.cpu cimport chosen_set
from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles
from binid.curves.fit._response cimport FLOOR, LAPSE, PADDING, rate_likelihood, response_for

import numpy as np

cnp.import_array()

cdef enum:
    # Levels visited between two looks for Ctrl-C.
    WORK_PER_CHECK = 1 << 20
    # The decimal digits by which a probability may differ from 1.
    MOST_DIGITS = 16
    # A fit of up to so many trials neglects tails beyond so many digits. That moves it by 1e-7.
    FIT_TRIALS = 10_000
    FIT_DIGITS = 8

DETAILS = np.dtype([
    ("statistic", "f4"), ("freedom", "f4"), ("correlation", "f4"), ("left_out", "u4", 2),
    ("free", "u1"), ("cause", "u1"),
])


cdef dict known_tails = {}


cdef object tails_of(link):
    if link.code not in known_tails:
        shares = np.minimum(10.0 ** -np.arange(MOST_DIGITS + 1), 0.5)
        known_tails[link.code] = link.quantile(np.column_stack([shares, 1 - shares]))
    return known_tails[link.code]


cdef inline void read_channel(Matrix matrix, Py_ssize_t channel, double *out) noexcept nogil:
    matrix.read(0, matrix.layout.rows, channel if matrix.layout.columns > 1 else 0, 1, out, 1)


cdef inline double far_likelihood(double ones, double zeros, const double *logs) noexcept nogil:
    return (zeros * logs[0] if zeros else 0) + (ones * logs[1] if ones else 0)


@cython.final
cdef class Scan:
    """Working space for one call.

    `ones` is (levels, channels). The other arrays have one column, or one per channel; `floors`
    and `lapses` have one row, with NaN for a rate that is not given. Level −inf is a control.
    """

    def __cinit__(self, thresholds, ones, trials, floors, lapses, link):
        self.thresholds, self.ones, self.trials = Matrix(thresholds), Matrix(ones), Matrix(trials)
        self.floors, self.lapses = Matrix(floors), Matrix(lapses)
        self.channels = self.ones.layout.columns
        cdef Py_ssize_t length = self.ones.layout.rows + PADDING
        self.buffers = np.empty((6, length))
        self.data.levels = doubles(self.buffers)
        self.data.ones = self.data.levels + length
        self.data.zeros = self.data.ones + length
        self.steps = self.data.zeros + length
        self.residuals = self.steps + length
        self.variances = self.residuals + length
        self.kernels = response_for(chosen_set())
        self.data.link, self.deviation, self.tails = link.code, link.deviation, tails_of(link)
        self.data.rates[FLOOR] = NAN

    cdef int load(self, Py_ssize_t channel, Py_ssize_t below=0, Py_ssize_t above=0) except -1 nogil:
        """Leaves out so many levels `below` and `above`."""
        cdef double *levels = self.data.levels
        cdef double *ones = self.data.ones
        cdef double *zeros = self.data.zeros
        cdef double all_ones = 0, all_zeros = 0, trials, shrink
        cdef Py_ssize_t i, count = 0, rows = self.ones.layout.rows, controls = 0
        cdef int exponent = 0, rate
        self.channel, self.open = channel, 0
        read_channel(self.thresholds, channel, levels)
        read_channel(self.ones, channel, ones)
        read_channel(self.trials, channel, zeros)
        self.given[FLOOR] = self.floors.at(0, channel if self.floors.layout.columns > 1 else 0)
        self.given[LAPSE] = self.lapses.at(0, channel if self.lapses.layout.columns > 1 else 0)
        for rate in range(2):
            if isnan(self.given[rate]):
                self.given[rate], self.open = 0, self.open | only(rate)
        self.set_rates(self.given)
        self.data.control_ones = self.data.control_zeros = 0
        while controls < rows and levels[controls] == -INFINITY:
            self.data.control_ones += ones[controls]
            self.data.control_zeros += zeros[controls] - ones[controls]
            controls += 1
        # A power of two as the unit keeps squares in range and rounds nothing.
        if controls < rows:
            frexp(max(fabs(levels[controls]), fabs(levels[rows - 1])), &exponent)
        self.unit = ldexp(1, min(max(exponent, -1000), 1000))
        shrink = 1 / self.unit
        for i in range(controls, rows):
            trials = zeros[i]
            all_ones += ones[i]
            all_zeros += trials - ones[i]
            levels[count], ones[count], zeros[count] = levels[i] * shrink, ones[i], trials - ones[i]
            count += trials > 0
        if below or above:
            count, all_ones, all_zeros = max(count - below - above, 0), 0, 0
            for i in range(count):
                levels[i], ones[i], zeros[i] = levels[below + i], ones[below + i], zeros[below + i]
                all_ones, all_zeros = all_ones + ones[i], all_zeros + zeros[i]
        for i in range(count, count + PADDING):
            levels[i], ones[i], zeros[i] = levels[count - 1] if count else 0, 0, 0
        self.data.count, self.span = count, levels[count] - levels[0]
        self.all_ones, self.all_zeros, self.data.trials = all_ones, all_zeros, all_ones + all_zeros
        self.neglect_tails(FIT_DIGITS, FIT_TRIALS)
        return self.spend(rows)

    cdef void set_rates(self, const double *rates) noexcept nogil:
        cdef double floor = rates[FLOOR], lapse = rates[LAPSE]
        if floor != self.data.rates[FLOOR] or lapse != self.data.rates[LAPSE]:
            self.data.rates[FLOOR], self.data.rates[LAPSE] = floor, lapse
            self.data.far_below[0], self.data.far_below[1] = log1p(-floor), log(floor)
            self.data.far_above[0], self.data.far_above[1] = log(lapse), log1p(-lapse)

    cdef void neglect_tails(self, int digits, double covered) noexcept nogil:
        """Lets kernels skip tails below 10^−`digits`, or less as the trials exceed `covered`."""
        while covered < self.data.trials and digits < MOST_DIGITS:
            covered, digits = 10 * covered, digits + 1
        self.data.certain[0], self.data.certain[1] = self.tails[digits, 0], self.tails[digits, 1]

    cdef int spend(self, Py_ssize_t work) except -1 nogil:
        self.work += work + 16
        if self.work > WORK_PER_CHECK:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef double flat_likelihood(self, double lowest, double highest) noexcept nogil:
        """The best log-likelihood of one rate, between the two given, at every level."""
        cdef double rate = self.all_ones / self.data.trials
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
                if rate == self.data.rates[FLOOR]:
                    steps[i] += far_likelihood(ones, zeros, below)
                elif rate == 1 - self.data.rates[LAPSE]:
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
    if rate == scan.data.rates[FLOOR]:
        step.low = level[0]
    elif rate == 1 - scan.data.rates[LAPSE]:
        step.high = level[0]
    else:
        step.mixed = level[0]
    return step


cdef inline double jump_rate(Scan scan, Py_ssize_t index) noexcept nogil:
    cdef double rate = scan.data.ones[index] / (scan.data.ones[index] + scan.data.zeros[index])
    return min(max(rate, scan.data.rates[FLOOR]), 1 - scan.data.rates[LAPSE])
