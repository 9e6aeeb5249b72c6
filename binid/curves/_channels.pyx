"""Each channel's curve: which rates to fit, which levels to trust, and the verdict."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isnan, log, sqrt

from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles
from binid.curves._isotonic cimport examine_rise
from binid.curves._maximum cimport (
    SURE, Fit, evaluate, evidence, has_curve, line_information, maximise, maximise_rates,
    slope_information,
)
from binid.curves._residuals cimport (
    MANY_BINS, Check, Pearson, examine, holds_a_step, is_outlier, is_refuted, is_uneven, pearson,
    refutes_controls, surprise,
)
from binid.curves._response cimport FLOOR, LAPSE, PADDING, rate_likelihood, response_line
from binid.curves._scan cimport Details, Scan, StepCurve, only

import numpy as np

from binid._core.status import Status
from binid.curves._scan import DETAILS

cnp.import_array()

cdef int STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int UNIDENTIFIED = Status.UNIDENTIFIED, SEPARATED = Status.SEPARATED
cdef int UNFINISHED = Status.UNFINISHED, PARTIAL = Status.PARTIAL, MISFIT = Status.MISFIT

# The deviance that a rate must gain to be fitted. At 6, Bliss's beetles would get a floor of 13%.
cdef double RATE_GAIN = 9
# A rate's score, or Pearson's statistic, of so many standard errors is worth a second fit. Less
# costs clean scans time; more would pass over rates that gain enough.
cdef double DOUBT = 2.5, SCATTERED = 3
# A given rate this high marks a forced choice. Lapses mislead there long before they can be proven,
# so the other rate is always fitted.
cdef double FORCED_CHOICE = 0.1
# A greater fitted rate takes the location too far from where half the bits are ones.
cdef double GREATEST_RATE = 0.25
# A given rate is refuted if freeing it gains this deviance, and moves the location or the scale by
# this share of the noise.
cdef double REFUTING_GAIN = 20, REFUTING_SHIFT = 0.15
# The normal deviate of p = 0.15, from which errors are widened by the dispersion.
cdef double DISPERSED = 1.04
# A rise must gain ln(trials) − 1 in deviance on a flat line, and this at least: p = 0.06.
cdef double LEAST_RISE = 2.4
# Doubling a share of all hits moves the location by so many deviations, times that share. A bias
# below this share of the standard error takes less than 1% from an interval's coverage.
cdef double DOUBLING_SHIFT = 2, NEGLIGIBLE_BIAS = 0.25
# A location so many spans from the middle of the levels rests on the model alone.
cdef double FURTHEST = 10

cdef enum:
    BOTH_RATES = 3

cdef enum Cause:
    NO_CAUSE, SHAPE, SECOND_STEP, GREAT_RATE, GIVEN_RATE, FALL

CAUSES = {
    SHAPE: "the rise does not have the model's shape: look at it, and try another model",
    SECOND_STEP: "the curve has a second step or a dip: look at it, and mask what does not belong",
    GREAT_RATE: "the fitted floor or lapse is above 1/4: if that is expected, give it as a number",
    GIVEN_RATE: "the counts refute the floor or lapse that was given: pass None to fit it",
    FALL: "the curve falls somewhere: look at it, and mask what does not belong",
}

cdef struct Report:
    double location, scale, location_stderr, scale_stderr, gap_low, gap_high, floor, lapse
    double log_likelihood, dispersion

REPORTED = (
    "location", "scale", "location_stderr", "scale_stderr", "gap_low", "gap_high", "floor", "lapse",
    "log_likelihood", "dispersion",
)

# What adding up a channel's counts hid: the scatter within levels, and the share of clipped ones.
cdef struct Extras:
    Pearson repeats
    double clipped

# A curve for the levels that remain when so many are left out at each end.
cdef struct Verdict:
    Fit fit
    Check check
    Py_ssize_t left_out[2]
    Cause cause

# Where the share of ones crosses half way: from below before level `at`, to above from there on.
cdef struct Crossing:
    Py_ssize_t at
    # The levels at each end that lie clearly on the wrong side of half way.
    Py_ssize_t astray[2]
    # The evidence for the weaker of its two sides, in standard errors.
    double strength


cdef inline double dispersion_of(Pearson test) noexcept nogil:
    return test.statistic / max(test.freedom, 1) if surprise(test) > DISPERSED else 1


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
    if sums[first] > 4 * deviation * sqrt(trials[first]):
        crossing.astray[FLOOR] = first
    if sums[last] - sums[count] > 4 * deviation * sqrt(trials[count] - trials[last]):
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


cdef inline bint beats(const Fit *fit, const Fit *other, double gain) noexcept nogil:
    """Whether `fit` has a curve, and `other` has none or one worse by this `gain` in deviance."""
    return has_curve(fit) and (
        not has_curve(other) or 2 * (fit.sums.log_likelihood - other.sums.log_likelihood) > gain
    )


cdef int refit(Scan scan, Verdict *verdict, Fit *plain) except -1 nogil:
    """Fits the levels that are not left out: with the open rates, and `plain` without."""
    scan.load(scan.channel, verdict.left_out[FLOOR], verdict.left_out[LAPSE])
    maximise(scan, scan.given, plain)
    if plain.status == 0:
        evaluate(scan, plain, True)
    fit_rates(scan, scan.open, plain, &verdict.fit)
    if has_curve(&verdict.fit):
        examine(scan, &verdict.fit, &verdict.check)
    return 0


cdef inline Py_ssize_t plateau(Scan scan, const Check *check, int side) noexcept nogil:
    """How many levels it has."""
    return scan.data.count - check.edges[LAPSE] if side == LAPSE else check.edges[FLOOR]


cdef inline Py_ssize_t outermost(Scan scan, int side, Py_ssize_t levels) noexcept nogil:
    """The first of so many `levels` at one end."""
    return scan.data.count - levels if side == LAPSE else 0


cdef int leave_out_plateaus(Scan scan, Verdict *verdict, Fit *plain) except -1 nogil:
    """Leaves out each plateau that is not level, and looks for a second step in it."""
    cdef Py_ssize_t levels, start
    cdef Py_ssize_t[2] before
    cdef int side, _round
    for _round in range(3):
        before = verdict.left_out
        for side in range(2):
            levels = plateau(scan, &verdict.check, side)
            start = outermost(scan, side, levels)
            if scan.open & only(side) and is_uneven(scan, start, start + levels):
                verdict.left_out[side] += levels
        if before[FLOOR] == verdict.left_out[FLOOR] and before[LAPSE] == verdict.left_out[LAPSE]:
            break
        refit(scan, verdict, plain)
        if not has_curve(&verdict.fit):
            break
    if not (verdict.left_out[FLOOR] or verdict.left_out[LAPSE]):
        return 0

    # The curve that set the edges was too steep. Take back what agrees with the better one, up to
    # the first level of the plateau.
    cdef Fit fit = verdict.fit
    cdef bint known = has_curve(&fit)
    scan.load(scan.channel)
    if known:
        examine(scan, &fit, &verdict.check)
    for side in range(2):
        start = plateau(scan, &verdict.check, side) if known else 0
        levels = verdict.left_out[side]
        if levels and holds_a_step(scan, side, max(levels, start)):
            verdict.cause = SECOND_STEP
        while known and levels >= max(start, 2) and not is_outlier(
            scan, scan.data.count - levels if side == LAPSE else levels - 1
        ):
            levels -= 1
        verdict.left_out[side] = levels
    return refit(scan, verdict, plain)


cdef inline bint is_doubtful(Scan scan, const Check *check, int rate) noexcept nogil:
    """Whether a greater rate may gain enough.

    On a bare plateau the score is far from normal: one ordinary hit at the foot of the rise gives
    several standard errors, and a stray one dozens.
    """
    cdef bint bare = 10 * plateau(scan, check, rate) > scan.data.count and not scan.given[rate]
    return check.doubts[rate] > (2 * DOUBT if bare else DOUBT)


cdef bint is_forced(Scan scan, int rate) noexcept nogil:
    """Whether a rate is fitted whatever it gains."""
    return scan.open & only(rate) and (
        scan.given[1 - rate] >= FORCED_CHOICE or rate == FLOOR and scan.data.control_ones > 0
    )


cdef int drop_idle_rates(Scan scan, Verdict *verdict, const Fit *plain) except -1 nogil:
    """Sets each fitted rate to 0 that gains too little, the smaller first."""
    cdef Fit *fit = &verdict.fit
    cdef Fit fewer
    cdef double needed = RATE_GAIN * dispersion_of(verdict.check.rise)
    cdef int first = fit.rates[LAPSE] < fit.rates[FLOOR], turn, rate
    for turn in range(2):
        rate = first ^ turn
        if not fit.free & only(rate) or is_forced(scan, rate) and (
            fit.rates[rate] <= GREATEST_RATE or rate == FLOOR and scan.data.control_ones
        ):
            continue
        fewer = fit[0]
        fewer.rates[rate], fewer.free = 0, fit.free & ~only(rate)
        if not fewer.free:
            fewer = plain[0]
        elif fit.rates[rate]:
            fit_rates(scan, fewer.free, plain, &fewer)
        if not beats(fit, &fewer, needed):
            fit[0] = fewer
    return examine(scan, fit, &verdict.check)


cdef int refine(Scan scan, Verdict *verdict) except -1 nogil:
    """Replaces the fit under the given rates by one that strays and bad plateaus do not bend."""
    cdef Verdict first = verdict[0]
    cdef Fit plain = verdict.fit
    cdef Crossing crossing = find_crossing(scan)
    cdef int side
    if not has_curve(&plain) and crossing.strength < SURE:
        return 0
    for side in range(2):
        if scan.open & only(side) and crossing.strength >= SURE:
            verdict.left_out[side] = crossing.astray[side]
    # A falling curve with a bad level at one end is still reversed.
    if plain.status == REVERSED and 2 > min(
        crossing.at - crossing.astray[FLOOR], scan.data.count - crossing.astray[LAPSE] - crossing.at
    ):
        verdict[0] = first
        return 0
    refit(scan, verdict, &plain)
    if has_curve(&verdict.fit):
        leave_out_plateaus(scan, verdict, &plain)
    cdef bint smooth = verdict.fit.status == 0
    if has_curve(&verdict.fit) and (smooth or not verdict.cause or first.fit.status):
        return drop_idle_rates(scan, verdict, &plain)
    if not verdict.cause and (verdict.left_out[FLOOR] or verdict.left_out[LAPSE]):
        verdict.cause = SHAPE
    first.cause = verdict.cause
    verdict[0] = first
    scan.load(scan.channel)
    return examine(scan, &verdict.fit, &verdict.check) if has_curve(&verdict.fit) else 0


cdef bint refutes_given_rates(Scan scan, Verdict *verdict) except -1 nogil:
    """Whether the answer would be another, and much likelier, if a doubtful rate were fitted."""
    cdef Fit *fit = &verdict.fit
    cdef Fit other
    cdef Py_ssize_t levels, start
    cdef int side, doubted = 0
    if not scan.open & only(FLOOR) and refutes_controls(scan):
        return True
    for side in range(2):
        if not scan.open & only(side):
            levels = plateau(scan, &verdict.check, side)
            start = outermost(scan, side, levels)
            if is_refuted(scan, start, start + levels, 0):
                return True
            if is_doubtful(scan, &verdict.check, side) or (
                scan.given[side] and verdict.check.doubts[side] < -DOUBT
            ):
                doubted |= only(side)
    if not doubted:
        return False
    fit_rates(scan, doubted | fit.free, fit, &other)
    examine(scan, fit, &verdict.check)
    if not beats(&other, fit, REFUTING_GAIN * dispersion_of(verdict.check.rise)):
        return False
    cdef double shift = fit.line.height + fit.line.slope * (
        other.line.pivot - other.line.height / other.line.slope - fit.line.pivot
    )
    return REFUTING_SHIFT < max(
        fabs(shift) / scan.deviation, fabs(log(other.line.slope / fit.line.slope))
    )


cdef int judge(Scan scan, Verdict *verdict) except -1 nogil:
    """Fits the loaded channel. The scan is left with the levels, rates and residuals of the fit."""
    cdef Fit *fit = &verdict.fit
    cdef Check *check = &verdict.check
    cdef bint doubted = True
    cdef int rate
    maximise(scan, scan.given, fit)
    if has_curve(fit):
        examine(scan, fit, check)
        doubted = surprise(check.rise) > SCATTERED
        for rate in range(2):
            if is_forced(scan, rate) or scan.open & only(rate) and is_doubtful(scan, check, rate):
                doubted = True
    if doubted and scan.open:
        refine(scan, verdict)
    if verdict.cause or not has_curve(fit):
        return 0
    for rate in range(2):
        if fit.free & only(rate) and fit.rates[rate] > GREATEST_RATE:
            verdict.cause = GREAT_RATE
    doubted |= check.rise.freedom > MANY_BINS
    if doubted and is_refuted(scan, check.edges[FLOOR], check.edges[LAPSE], 2):
        verdict.cause = SHAPE
    if scan.open != BOTH_RATES and refutes_given_rates(scan, verdict):
        verdict.cause = GIVEN_RATE
    return 0


cdef bint is_flat(Scan scan, const Fit *fit, double dispersion) noexcept nogil:
    """Whether chance explains the rise."""
    if fit.status == 0 and evidence(fit) ** 2 > 100 * dispersion:
        return False
    cdef double flat = scan.flat_likelihood(0, 1), needed = log(scan.data.trials) - 1
    if fit.free & only(FLOOR):
        flat += rate_likelihood(scan.data.control_ones, scan.data.control_zeros, fit.rates[FLOOR])
    return 2 * (fit.sums.log_likelihood - flat) < dispersion * max(needed, LEAST_RISE)


cdef int report_step(Scan scan, Report *report) noexcept nogil:
    cdef StepCurve step = scan.best_step(0)
    cdef double half_way = (1 + scan.data.rates[FLOOR] - scan.data.rates[LAPSE]) / 2
    report.gap_low, report.gap_high = step.low * scan.unit, step.high * scan.unit
    if (
        (step.low == -INFINITY and step.mixed_rate > half_way)
        or (step.high == INFINITY and step.mixed_rate < half_way)
    ):
        return SEPARATED | OUT_OF_RANGE
    report.location = scan.unit * ((step.low + step.high) / 2 if isnan(step.mixed) else step.mixed)
    return SEPARATED


cdef int report_curve(
    Scan scan, const Fit *fit, double clipped, Report *report, Details *details
) noexcept nogil:
    cdef double[3] matrix
    line_information(fit, matrix)
    cdef double scale = 1 / fit.line.slope, shift = -fit.line.height * scale
    cdef double lever = shift - matrix[1] / matrix[0], variance = 1 / slope_information(matrix)
    cdef double error = sqrt(1 / matrix[0] + lever * lever * variance)
    # Hits that are doubled on the plateau may be so on the rise too, where it cannot be seen.
    cdef double bias = DOUBLING_SHIFT * clipped * scan.deviation / error
    if bias > NEGLIGIBLE_BIAS:
        report.dispersion += bias * bias
    report.location = scan.unit * (fit.line.pivot + shift)
    report.scale = scan.unit * scale
    report.location_stderr = report.scale * error * sqrt(report.dispersion)
    report.scale_stderr = report.scale * scale * sqrt(variance * report.dispersion)
    details.correlation = lever * sqrt(variance) / error
    if fabs((fit.line.pivot + shift - scan.data.levels[0]) / scan.span - 0.5) > FURTHEST:
        return OUT_OF_RANGE
    return 0 if fit.converged else UNFINISHED


cdef int fit_channel(Scan scan, Extras extra, Report *report, Details *details) except -1 nogil:
    cdef Verdict verdict
    cdef Fit *fit = &verdict.fit
    verdict.left_out[FLOOR] = verdict.left_out[LAPSE] = 0
    verdict.cause = NO_CAUSE
    judge(scan, &verdict)
    if not has_curve(fit):
        return fit.status
    cdef Pearson test = verdict.check.rise
    if verdict.cause:
        test = pearson(scan, 0, scan.data.count, 2)
    test = Pearson(test.statistic + extra.repeats.statistic, test.freedom + extra.repeats.freedom)
    # Single bits cannot vary more than their probability lets them.
    report.dispersion = min(dispersion_of(test), scan.data.trials / scan.data.count)
    details.statistic, details.freedom = test.statistic, test.freedom
    if not verdict.cause and fit.status == 0 and is_flat(scan, fit, report.dispersion):
        return UNIDENTIFIED
    report.floor, report.lapse = fit.rates[FLOOR], fit.rates[LAPSE]
    report.log_likelihood = fit.sums.log_likelihood
    details.left_out[FLOOR] = verdict.left_out[FLOOR]
    details.left_out[LAPSE] = verdict.left_out[LAPSE]
    details.free, details.cause = fit.free, verdict.cause
    scan.set_rates(fit.rates)
    cdef int status = report_step(scan, report) if fit.status else report_curve(
        scan, fit, extra.clipped, report, details
    )
    if verdict.cause:
        return status | MISFIT
    return status | PARTIAL if verdict.left_out[FLOOR] or verdict.left_out[LAPSE] else status


cdef int screen_channel(Scan scan, double *room, Report *report, Details *details) except -1 nogil:
    """The status and any gap, from a fit to the levels' ranks, so that their spacing is moot."""
    cdef Fit fit
    cdef Check check
    cdef Py_ssize_t i
    for i in range(scan.data.count + PADDING):
        scan.data.levels[i] = min(i, scan.data.count - 1)
    scan.span = scan.data.count - 1
    maximise(scan, scan.given, &fit)
    if not has_curve(&fit):
        return fit.status
    if fit.status == 0:
        examine(scan, &fit, &check)
        if is_flat(scan, &fit, 1):
            return UNIDENTIFIED
    examine_rise(scan, room)
    if is_refuted(scan, 0, scan.data.count, 2):
        details.cause = FALL
    if fit.status:
        scan.load(scan.channel)
        fit.status = report_step(scan, report)
    return fit.status | (MISFIT if details.cause else 0)


def fit_channels(Scan scan not None, extras, bint screen):
    """Each channel's status, its row of `REPORTED`, and its `DETAILS`; to `screen`, only its gap.

    `extras` has a row for each field of `Extras`.
    """
    cdef cnp.ndarray statuses = np.empty(scan.channels, np.int64)
    cdef cnp.ndarray reports = np.empty((scan.channels, len(REPORTED)))
    cdef cnp.ndarray records = np.zeros(scan.channels, DETAILS)
    cdef cnp.ndarray room = np.empty((scan.ones.layout.rows * screen, 4))
    cdef cnp.int64_t *status = <cnp.int64_t *>cnp.PyArray_DATA(statuses)
    cdef Report *report = <Report *>doubles(reports)
    cdef Details *details = <Details *>cnp.PyArray_DATA(records)
    cdef double *pools = doubles(room)
    cdef Matrix rows = Matrix(extras)
    cdef Extras extra
    cdef Py_ssize_t channel
    with nogil:
        for channel in range(scan.channels):
            scan.load(channel)
            extra = Extras(Pearson(rows.at(0, channel), rows.at(1, channel)), rows.at(2, channel))
            report[channel] = Report(
                NAN, NAN, NAN, NAN, NAN, NAN, scan.given[FLOOR], scan.given[LAPSE], NAN, NAN
            )
            if scan.data.count and (scan.all_ones == 0 or scan.all_zeros == 0):
                status[channel] = STUCK
            elif screen:
                status[channel] = screen_channel(scan, pools, report + channel, details + channel)
            else:
                status[channel] = fit_channel(scan, extra, report + channel, details + channel)
            if extra.clipped:
                status[channel] |= PARTIAL
    return statuses, reports, records
