"""The curve with a fitted floor or lapse, from a start that stray answers hardly move."""

from libc.math cimport fabs, sqrt

from binid.curves.fit._maximum cimport has_curve, maximise
from binid.curves.fit._newton cimport SURE, climb, evidence
from binid.curves.fit._response cimport FLOOR, LAPSE, rate_likelihood, response_line
from binid.curves.fit._scan cimport only

from binid._core.status import Status

cdef int UNIDENTIFIED = Status.UNIDENTIFIED, SEPARATED = Status.SEPARATED

# The levels at an end are astray if they lie on the wrong side by so many standard errors.
cdef double ASTRAY = 4


cdef Crossing find_crossing(Scan scan) noexcept nogil:
    """The deepest valley in the running sum of the ones less half way, which strays hardly move."""
    cdef double half_way = (1 + scan.given[FLOOR] - scan.given[LAPSE]) / 2
    cdef Py_ssize_t count = scan.data.count, i, peak = 0, first = 0, last = count, later = count
    cdef double *sums = scan.residuals
    cdef double *trials = scan.variances
    cdef double *heights = scan.steps
    cdef double depth, deepest = 0, deviation = sqrt(half_way * (1 - half_way))
    cdef Crossing crossing = Crossing(0, [0, 0], 0)
    sums[0] = trials[0] = 0
    for i in range(count):
        trials[i + 1] = trials[i] + scan.data.ones[i] + scan.data.zeros[i]
        sums[i + 1] = sums[i] + scan.data.ones[i] * (1 - half_way) - scan.data.zeros[i] * half_way
    for i in range(count, -1, -1):
        later = i if sums[i] > sums[later] else later
        heights[i] = later
    for i in range(count + 1):
        peak, later = i if sums[i] > sums[peak] else peak, <Py_ssize_t>heights[i]
        depth = min(sums[peak], sums[later]) - sums[i]
        if depth > deepest:
            deepest, crossing.at, first, last = depth, i, peak, later
    if deepest == 0:
        return crossing
    i = crossing.at
    crossing.strength = min(
        (sums[first] - sums[i]) / sqrt(trials[i] - trials[first]),
        (sums[last] - sums[i]) / sqrt(trials[last] - trials[i]),
    ) / deviation
    if sums[first] > ASTRAY * deviation * sqrt(trials[first]):
        crossing.astray[FLOOR] = first
    if sums[last] - sums[count] > ASTRAY * deviation * sqrt(trials[count] - trials[last]):
        crossing.astray[LAPSE] = count - last
    return crossing


cdef void start_at_crossing(Scan scan, Py_ssize_t at, Fit *fit) noexcept nogil:
    """Rates from the outer half of each side, and a scale from the wrong answers further in."""
    cdef const double *levels = scan.data.levels
    cdef double area = 0, wrong, trials, share
    cdef const double *counts
    cdef Py_ssize_t i, _, length, outward, first
    cdef int side
    for side in range(2):
        counts = scan.data.zeros if side == LAPSE else scan.data.ones
        first, outward = (at, 1) if side == LAPSE else (at - 1, -1)
        length, wrong, trials = scan.data.count - at if side == LAPSE else at, 0.5, 5
        for i in range(length // 2, length):
            wrong += counts[first + i * outward]
            trials += scan.data.ones[first + i * outward] + scan.data.zeros[first + i * outward]
        if fit.free & only(side):
            fit.rates[side] = min(wrong / trials, (1 - fit.rates[1 - side]) / 3)
        for _ in range(length):
            share = counts[first] / (scan.data.ones[first] + scan.data.zeros[first])
            if share <= fit.rates[side]:
                break
            area += (share - fit.rates[side]) * fabs(levels[first] - levels[first - outward])
            first += outward
    # Under a normal curve that area is 0.8 deviations.
    area = max(area / (1 - fit.rates[FLOOR] - fit.rates[LAPSE]), (levels[at] - levels[at - 1]) / 2)
    fit.line = response_line((levels[at - 1] + levels[at]) / 2, 0, 0.8 * scan.deviation / area)


cdef int maximise_rates(Scan scan, Fit *fit) except -1 nogil:
    """Fits the line and the free rates, from those of `fit`."""
    climb(scan, fit, True)
    fit.status = 0
    if fit.converged and fit.line.slope > 0 and evidence(fit) > SURE:
        return 0
    # Under the rates that were reached, another peak or a step may be higher.
    cdef Fit other
    maximise(scan, fit.rates, &other)
    other.free = fit.free
    if other.status == 0:
        climb(scan, &other, True)
        if not other.converged:
            maximise(scan, other.rates, &other)
            other.free = fit.free
            if other.status == 0:
                climb(scan, &other, True)
    if other.status == SEPARATED and fit.free & only(FLOOR):
        other.sums.log_likelihood += rate_likelihood(
            scan.data.control_ones, scan.data.control_zeros, other.rates[FLOOR]
        )
    if not (
        has_curve(&other) and fit.converged and fit.line.slope > 0
        and fit.sums.log_likelihood > other.sums.log_likelihood
    ):
        fit[0] = other
    return 0


cdef int fit_rates(Scan scan, int free, const Fit *known, Fit *fit) except -1 nogil:
    """The best curve with these `free` rates, from the crossing and from a `known` fit."""
    cdef Fit other = known[0]
    cdef Crossing crossing = find_crossing(scan)
    cdef int rate
    fit.rates, fit.free, fit.status = scan.given, free, UNIDENTIFIED
    if crossing.at:
        start_at_crossing(scan, crossing.at, fit)
        maximise_rates(scan, fit)
        if fit.status == 0 and evidence(fit) > SURE and not beats(known, fit, 0):
            return 0
        if fit.status == SEPARATED and beats(fit, known, 4 * SURE * SURE):
            return 0  # every scale has been tried against that step
    if has_curve(known):
        other.free = free
        for rate in range(2):
            if free & only(rate):
                other.rates[rate] = max(other.rates[rate], (1 - other.rates[1 - rate]) / 100)
        maximise_rates(scan, &other)
        if beats(&other, fit, 1e-6):
            fit[0] = other
    return 0


cdef bint beats(const Fit *fit, const Fit *other, double gain) noexcept nogil:
    """Whether `fit` has a curve, and `other` has none or one worse by this `gain` in deviance."""
    return has_curve(fit) and (
        not has_curve(other) or 2 * (fit.sums.log_likelihood - other.sums.log_likelihood) > gain
    )
