"""Tests of a curve against its counts, from the residuals that the scan holds."""

from libc.math cimport INFINITY, M_PI, cbrt, sqrt
from libc.string cimport memset

from binid.curves.fit._newton cimport Fit, evaluate
from binid.curves.fit._response cimport FLOOR, LAPSE, response_sums
from binid.curves.fit._scan cimport Scan

# The rise is where F is more than 10^−this from 0 and 1.
cdef int RISE_DIGITS = 4
# Added to each variance, so that a rare count does not swamp Pearson's statistic. With each term's
# mean as its degrees of freedom, its variance is then no more than a chi-square's.
cdef double SOFT = 0.5
SOFTENING = SOFT
# Neighbouring levels are added up to this many trials, since single bits show no misfit.
cdef double BIN_TRIALS = 8

# No real curve has exactly its model's shape. Scatter about it must outlast a correlation this
# great among the trials at a level, which moves a probability of ½ by 0.05; and, unless it shows
# a pattern, overdispersion by this factor.
cdef double TOLERATED_CORRELATION = 0.01, TOLERATED_DISPERSION = 2
# A probability may be off by this much anywhere: in a heavy tail, or along a plateau.
cdef double TOLERATED_SAG = 0.01
# A smooth flaw may move the log-odds by this much, RMS: more than noise as skewed as Gumbel's
# does, and less than two steps five deviations apart.
cdef double TOLERATED_BEND = 0.4
# A flaw is held against the dispersion of the other residuals, and against this at least.
cdef double LEAST_DISPERSION = 1.5
# Normal deviates for one-sided p = 0.023, 0.001, and 0.001 at any of thirty places.
cdef double SUSPECT = 2, UNLIKELY = 3.09, UNLIKELY_ANYWHERE = 4
# The odds against p = 0.001.
cdef double UNLIKELY_ODDS = 1000
# The normal deviate of p = 0.15, from which errors are widened by the dispersion.
cdef double DISPERSED = 1.04
# Wrong answers more frequent than on the best of a plateau by this much mark a step; by less than
# half as much, none. A dip in the rise is as deep.
cdef double STEP_HEIGHT = 0.1

cdef enum:
    # The terms of the polynomial that stands for a smooth flaw. Two steps need five.
    BEND_TERMS = 6

cdef struct Bin:
    double residual, variance, trials


cdef inline Bin next_bin(
    Scan scan, Py_ssize_t *level, Py_ssize_t stop, double size
) noexcept nogil:
    """The bin of `size` trials or more that starts at `level`, which moves past it."""
    cdef Py_ssize_t i = level[0]
    cdef Bin counts = Bin(
        scan.residuals[i], scan.variances[i], scan.data.ones[i] + scan.data.zeros[i]
    )
    while (i := i + 1) < stop and counts.trials < size:
        counts.residual += scan.residuals[i]
        counts.variance += scan.variances[i]
        counts.trials += scan.data.ones[i] + scan.data.zeros[i]
    level[0] = i
    return counts


cdef inline Py_ssize_t levels_below(Scan scan, const Fit *fit, double z) noexcept nogil:
    """How many lie below this `z` of a curve that rises."""
    cdef double place = fit.line.pivot + (z - fit.line.height) / fit.line.slope
    cdef Py_ssize_t below = 0, length = scan.data.count
    while length > 1:
        below += length // 2 * (scan.data.levels[below + length // 2 - 1] < place)
        length -= length // 2
    return below + (scan.data.levels[below] < place) * length


cdef int examine(Scan scan, Fit *fit, Check *check) except -1 nogil:
    """Fills `check` and the scan's residuals, and brings the sums of a smooth curve up to date."""
    cdef response_sums unused
    cdef bint step = fit.status != 0
    cdef Py_ssize_t start = levels_below(scan, fit, scan.tails[RISE_DIGITS, 0])
    cdef Py_ssize_t stop = levels_below(scan, fit, scan.tails[RISE_DIGITS, 1]), i
    scan.set_rates(fit.rates)
    scan.kernels.examine(
        &scan.data, &fit.line, &unused if step or fit.free else &fit.sums, scan.residuals,
        scan.variances, check.doubts,
    )
    if fit.free and not step:
        evaluate(scan, fit, True)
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


cdef bint is_unlikely(Pearson test) noexcept nogil:
    return surprise(test) > UNLIKELY


cdef double dispersion_of(Pearson test) noexcept nogil:
    return test.statistic / max(test.freedom, 1) if surprise(test) > DISPERSED else 1


cdef inline double tolerant_variance(Bin counts) noexcept nogil:
    return counts.variance + SOFT + (TOLERATED_SAG * counts.trials) ** 2


cdef bint is_refuted(Scan scan, Py_ssize_t start, Py_ssize_t stop, int fitted) noexcept nogil:
    """Whether the residuals are too large for any curve of nearly the fitted shape.

    About a `fitted` curve, a smooth or a local flaw shows sooner than in the scatter as a whole.
    """
    cdef double size = BIN_TRIALS
    cdef Pearson test
    while True:
        test = binned_pearson(scan, start, stop, fitted, size)
        if is_unlikely(test) and (
            is_scattered(scan, start, stop, size, test)
            or fitted and is_bent(scan, start, stop, size, test)
            or fitted and has_dip(scan, start, stop, size, test)
        ):
            return True
        if not test.freedom > MANY_BINS:
            return False
        # A broad misfit is lost among the many degrees of freedom of small bins.
        size = 4 * max(size, scan.data.trials / scan.data.count)


cdef bint is_scattered(
    Scan scan, Py_ssize_t start, Py_ssize_t stop, double size, Pearson test
) noexcept nogil:
    cdef double shaped = 0, dispersed = 0, lagged = 0, spread = 0, last = 0, error, inflation
    cdef Bin counts
    while start < stop:
        counts = next_bin(scan, &start, stop, size)
        inflation = 1 + TOLERATED_CORRELATION * (counts.trials - 1)
        counts.variance *= inflation
        error = counts.residual / sqrt(tolerant_variance(counts))
        shaped += error**2
        dispersed += error**2 * min(inflation / TOLERATED_DISPERSION, 1)
        lagged, spread, last = lagged + error * last, spread + (error * last) ** 2, error
    # Overdispersion gives neighbours signs that are unrelated.
    cdef bint patterned = lagged**2 > SUSPECT**2 * spread
    return is_unlikely(Pearson(shaped if patterned else dispersed, test.freedom))


cdef inline double dispersion_beside(Pearson test, Pearson flaw) noexcept nogil:
    return max(
        (test.statistic - flaw.statistic) / max(test.freedom - flaw.freedom, 1), LEAST_DISPERSION
    )


cdef bint is_bent(
    Scan scan, Py_ssize_t start, Py_ssize_t stop, double size, Pearson test
) noexcept nogil:
    """Neyman's smooth test: what a polynomial added to the log-odds explains of the residuals.

    Its variable is the share of the variance that lies below a bin, so that tails count little.
    """
    cdef double[BEND_TERMS][BEND_TERMS] gram
    cdef double[BEND_TERMS] score, powers
    cdef double total = 0, below = 0, factor
    cdef Py_ssize_t i, j, k
    cdef Bin counts
    cdef Pearson flaw = Pearson(0, -2)  # the fit has taken two of the terms
    memset(gram, 0, sizeof(gram))
    memset(score, 0, sizeof(score))
    for i in range(start, stop):
        total += scan.variances[i]
    while start < stop and total:
        counts = next_bin(scan, &start, stop, size)
        for i in range(BEND_TERMS):
            powers[i] = powers[i - 1] * ((2 * below + counts.variance) / total - 1) if i else 1
            score[i] += powers[i] * counts.residual
            for j in range(i + 1):
                gram[i][j] += powers[i] * powers[j] * tolerant_variance(counts)
        below += counts.variance
    for k in range(BEND_TERMS):
        if not gram[k][k] > 1e-9 * gram[0][0]:
            break  # there are no more bins than terms
        flaw = Pearson(flaw.statistic + score[k] ** 2 / gram[k][k], flaw.freedom + 1)
        for i in range(k + 1, BEND_TERMS):
            factor = gram[i][k] / gram[k][k]
            score[i] -= factor * score[k]
            for j in range(k + 1, i + 1):
                gram[i][j] -= factor * gram[j][k]
    cdef double dispersion = dispersion_beside(test, flaw)
    return (
        flaw.statistic - dispersion * flaw.freedom > TOLERATED_BEND**2 * total
        and is_unlikely(Pearson(flaw.statistic / dispersion, flaw.freedom))
    )


cdef bint has_dip(
    Scan scan, Py_ssize_t start, Py_ssize_t stop, double size, Pearson test
) noexcept nogil:
    """Whether a run of bins lies more than `STEP_HEIGHT` to one side of the curve.

    Counts near 0 or 1 are skewed, so the bound is Bernstein's.
    """
    cdef Bin counts, run
    cdef Pearson flaw
    cdef Py_ssize_t level
    cdef int sign
    for sign in range(-1, 2, 2):
        level, run, flaw = start, Bin(0, 0, 0), Pearson(0, 1)
        while level < stop:
            counts = next_bin(scan, &level, stop, size)
            run.residual += sign * counts.residual
            run.variance += tolerant_variance(counts)
            run.trials += counts.trials
            flaw.statistic += counts.residual**2 / (counts.variance + SOFT)
            if run.residual <= STEP_HEIGHT * run.trials:
                run, flaw = Bin(0, 0, 0), Pearson(0, 1)
            elif run.residual**2 > UNLIKELY_ANYWHERE**2 * (
                run.variance * dispersion_beside(test, flaw) + run.residual / 3
            ):
                return True
    return False


cdef bint is_uneven(Scan scan, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Whether the levels of a plateau scatter, or have a trend."""
    cdef Pearson test = pearson(scan, start, stop, 0)
    if test.statistic < UNLIKELY**2:
        return False
    cdef double middle = (start + stop) / 2.0, trend = 0, variance = 0, tolerated = 0, place
    cdef double reach = (stop - start) / 2.0
    cdef Bin counts
    test.statistic = 0
    while start < stop:
        place = start
        counts = next_bin(scan, &start, stop, BIN_TRIALS)
        place = (place + start) / 2 - middle
        test.statistic += counts.residual**2 / tolerant_variance(counts)
        trend += place * counts.residual
        variance += place**2 * (counts.variance + SOFT)
        tolerated += place**2 * counts.trials * TOLERATED_SAG / reach
    return is_unlikely(test) or trend**2 > max(tolerated**2, UNLIKELY**2 * variance)


cdef bint is_saturated(Scan scan, int side) noexcept nogil:
    """Whether the counts at one end repeat more often than binomial ones would."""
    cdef Py_ssize_t step = -1 if side == LAPSE else 1
    cdef Py_ssize_t level = scan.data.count - 1 if side == LAPSE else 0
    cdef double count = scan.data.ones[level], odds = 1
    while 0 <= (level := level + step) < scan.data.count and scan.data.ones[level] == count:
        odds *= sqrt(max(2 * M_PI * scan.variances[level], 1))  # against the likeliest count
    return odds > UNLIKELY_ODDS


cdef bint is_outlier(Scan scan, Py_ssize_t level) noexcept nogil:
    cdef Bin counts = next_bin(scan, &level, level + 1, BIN_TRIALS)
    return counts.residual**2 > UNLIKELY**2 * tolerant_variance(counts)


cdef bint refutes_controls(Scan scan) noexcept nogil:
    """Whether they are too far from the floor."""
    cdef double floor = scan.data.rates[FLOOR], ones = scan.data.control_ones
    cdef double trials = ones + scan.data.control_zeros
    cdef Bin counts = Bin(ones - trials * floor, trials * floor * (1 - floor), trials)
    return counts.residual**2 > UNLIKELY**2 * tolerant_variance(counts)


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
