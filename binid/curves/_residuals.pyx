"""Tests of a curve against its counts, from the residuals that the scan holds."""

from libc.math cimport INFINITY, cbrt, fabs, sqrt

from binid.curves._maximum cimport Fit, evaluate
from binid.curves._response cimport FLOOR, LAPSE, response_sums
from binid.curves._scan cimport Scan

# The rise is where F is more than 10^−this from 0 and 1.
cdef int RISE_DIGITS = 4
# Added to each variance, so that a rare count does not swamp Pearson's statistic. With each term's
# mean as its degrees of freedom, its variance is then no more than a chi-square's.
cdef double SOFT = 0.5
SOFTENING = SOFT
# Neighbouring levels are added up to this many trials, since single bits show no misfit.
cdef double BIN_TRIALS = 8

# No real curve has exactly its model's shape. A misfit must outlast a correlation this great among
# the trials at a level, which moves a probability of ½ by 0.05 ...
cdef double TOLERATED_CORRELATION = 0.01
# ... and, unless the residuals show a pattern, overdispersion by this factor.
cdef double TOLERATED_DISPERSION = 2
# A plateau is level if it keeps within this of one probability.
cdef double TOLERATED_SAG = 0.01
# Normal deviates for one-sided p = 0.023 and 0.001.
cdef double SUSPECT = 2, UNLIKELY = 3.09
# Wrong answers more frequent than on the best of a plateau by this much mark a step; by less than
# half as much, none.
cdef double STEP_HEIGHT = 0.1

cdef struct Bin:
    double residual, variance, trials


cdef inline Bin next_bin(
    Scan scan, Py_ssize_t *level, Py_ssize_t stop, double size
) noexcept nogil:
    """The bin of `size` trials or more that starts at `level`, which moves past it."""
    cdef Bin counts = Bin(0, 0, 0)
    cdef Py_ssize_t i = level[0]
    while i < stop and counts.trials < size:
        counts.residual += scan.residuals[i]
        counts.variance += scan.variances[i]
        counts.trials += scan.data.ones[i] + scan.data.zeros[i]
        i += 1
    level[0] = i
    return counts


cdef int examine(Scan scan, Fit *fit, Check *check) except -1 nogil:
    """Fills `check` and the scan's residuals, and brings the sums of a smooth curve up to date."""
    cdef response_sums unused
    cdef bint step = fit.status != 0
    scan.set_rates(fit.rates)
    scan.kernels.examine(
        &scan.data, &fit.line, &unused if step or fit.free else &fit.sums, scan.residuals,
        scan.variances, check.doubts,
    )
    if fit.free and not step:
        evaluate(scan, fit, True)
    cdef double low = scan.tails[RISE_DIGITS, 0] - fit.line.height
    cdef double high = scan.tails[RISE_DIGITS, 1] - fit.line.height
    cdef Py_ssize_t i, start = 0, stop = 0
    cdef double rise
    for i in range(scan.data.count):
        rise = fit.line.slope * (scan.data.levels[i] - fit.line.pivot)
        start, stop = start + (rise < low), stop + (rise <= high)
    if step:  # which fits a level that it jumps at
        for i in range(start, stop):
            scan.residuals[i] = scan.variances[i] = 0
    check.edges[FLOOR], check.edges[LAPSE] = start, stop
    check.rise = pearson(scan, start, stop, 2)
    return scan.spend(scan.data.count)


cdef Pearson pearson(Scan scan, Py_ssize_t start, Py_ssize_t stop, int fitted) noexcept nogil:
    """For a range of levels, to which so many parameters were `fitted`."""
    return binned_pearson(scan, start, stop, fitted, BIN_TRIALS)


cdef inline Pearson binned_pearson(
    Scan scan, Py_ssize_t start, Py_ssize_t stop, int fitted, double size
) noexcept nogil:
    cdef double statistic = 0, means = 0, squares = 0, precision
    cdef Bin counts
    while start < stop:
        counts = next_bin(scan, &start, stop, size)
        precision = 1 / (counts.variance + SOFT)
        statistic += counts.residual**2 * precision
        means += counts.variance * precision
        squares += (counts.variance * precision) ** 2
    # Each parameter takes up a typical term.
    return Pearson(statistic, max(means - fitted * squares / means, 0) if means else 0)


cdef double surprise(Pearson test) noexcept nogil:
    """The normal deviate of a chi-square, after Wilson and Hilferty; 0 for an ordinary one."""
    cdef double freedom = max(test.freedom, 1), variance
    if test.statistic <= freedom + sqrt(freedom):
        return 0
    variance = 2 / (9 * freedom)
    return (cbrt(test.statistic / freedom) - 1 + variance) / sqrt(variance)


cdef bint is_refuted(Scan scan, Py_ssize_t start, Py_ssize_t stop, int fitted) noexcept nogil:
    """Whether the residuals are too large for any curve of nearly the fitted shape."""
    cdef double size = BIN_TRIALS
    cdef Pearson test = binned_pearson(scan, start, stop, fitted, size)
    # A broad misfit is lost among the many degrees of freedom of small bins.
    while not (
        surprise(test) > UNLIKELY and outlasts_tolerance(scan, start, stop, size, test.freedom)
    ):
        if not test.freedom > MANY_BINS:
            return False
        size = 4 * max(size, scan.data.trials / scan.data.count)
        test = binned_pearson(scan, start, stop, fitted, size)
    return True


cdef bint outlasts_tolerance(
    Scan scan, Py_ssize_t start, Py_ssize_t stop, double size, double freedom
) noexcept nogil:
    cdef double shaped = 0, dispersed = 0, lagged = 0, spread = 0, last = 0, error, inflation
    cdef Bin counts
    while start < stop:
        counts = next_bin(scan, &start, stop, size)
        inflation = 1 + TOLERATED_CORRELATION * (counts.trials - 1)
        error = counts.residual / sqrt(counts.variance * inflation + SOFT)
        shaped += error**2
        dispersed += error**2 * min(inflation / TOLERATED_DISPERSION, 1)
        lagged, spread, last = lagged + error * last, spread + (error * last) ** 2, error
    # Overdispersion gives neighbours signs that are unrelated.
    if fabs(lagged) > SUSPECT * sqrt(spread) and surprise(Pearson(shaped, freedom)) > UNLIKELY:
        return True
    return surprise(Pearson(dispersed, freedom)) > UNLIKELY


cdef inline double plateau_variance(Bin counts) noexcept nogil:
    return counts.variance + SOFT + (TOLERATED_SAG * counts.trials) ** 2


cdef bint is_uneven(Scan scan, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Whether the levels of a plateau scatter, or have a trend."""
    cdef Pearson test = pearson(scan, start, stop, 0)
    if test.statistic < UNLIKELY**2:
        return False
    cdef double middle = (start + stop) / 2.0, trend = 0, variance = 0, tolerated = 0, place
    cdef Bin counts
    test.statistic = 0
    while start < stop:
        place = start
        counts = next_bin(scan, &start, stop, BIN_TRIALS)
        place = (place + start) / 2 - middle
        test.statistic += counts.residual**2 / plateau_variance(counts)
        trend += place * counts.residual
        variance += place**2 * (counts.variance + SOFT)
        tolerated += fabs(place) * counts.trials * TOLERATED_SAG / 3
    return surprise(test) > UNLIKELY or trend**2 > tolerated**2 + UNLIKELY**2 * variance


cdef bint is_outlier(Scan scan, Py_ssize_t level) noexcept nogil:
    cdef Bin counts = next_bin(scan, &level, level + 1, BIN_TRIALS)
    return counts.residual**2 > UNLIKELY**2 * plateau_variance(counts)


cdef bint refutes_controls(Scan scan) noexcept nogil:
    """Whether they are too far from the floor."""
    cdef double floor = scan.data.rates[FLOOR], ones = scan.data.control_ones
    cdef double trials = ones + scan.data.control_zeros
    cdef Bin counts = Bin(ones - trials * floor, trials * floor * (1 - floor), trials)
    return counts.residual**2 > UNLIKELY**2 * plateau_variance(counts)


cdef bint holds_a_step(Scan scan, int side, Py_ssize_t levels) noexcept nogil:
    """Whether the curve rises again within the outermost `levels` on one `side`.

    Going outward, a run of levels with too many wrong answers is then followed by a run without.
    Trouble that lasts to the end of the scan is no step.
    """
    cdef Py_ssize_t outward = 1 if side == LAPSE else -1, i
    cdef Py_ssize_t first = scan.data.count - levels if side == LAPSE else levels - 1
    cdef const double *wrong = (scan.data.zeros if side == LAPSE else scan.data.ones) + first
    cdef const double *right = (scan.data.ones if side == LAPSE else scan.data.zeros) + first
    cdef double best = INFINITY, excess = 0, trials = 0, limit, sign = 1
    for i in range(levels):
        excess += wrong[i * outward]
        trials += wrong[i * outward] + right[i * outward]
        if trials >= 4 * BIN_TRIALS:
            best, excess, trials = min(best, (excess + 1) / (trials + 1)), 0, 0
    excess, trials, limit = 0, 0, best + STEP_HEIGHT
    for i in range(levels if limit < 1 else 0):
        excess += sign * (wrong[i * outward] * (1 - limit) - right[i * outward] * limit)
        trials += wrong[i * outward] + right[i * outward]
        if excess <= 0:
            excess = trials = 0
        elif excess > (UNLIKELY if sign > 0 else SUSPECT) * sqrt(trials * limit * (1 - limit)):
            if sign < 0:
                return True
            excess, trials, limit, sign = 0, 0, best + STEP_HEIGHT / 2, -1
    return False
