"""The numbers and the status of each channel of a scan."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isnan, log, sqrt

from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles
from binid.curves.fit._isotonic cimport examine_rise
from binid.curves.fit._maximum cimport has_curve, maximise
from binid.curves.fit._newton cimport Fit, evidence, line_information, slope_information
from binid.curves.fit._residuals cimport (
    Check, Pearson, dispersion_of, examine, is_refuted, is_saturated, is_unlikely, pearson,
)
from binid.curves.fit._response cimport FLOOR, LAPSE, PADDING, rate_likelihood
from binid.curves.fit._scan cimport Details, Scan, StepCurve, only
from binid.curves.fit._verdict cimport Cause, Verdict, judge

import numpy as np

from binid._core.status import Status
from binid.curves.fit._scan import DETAILS

cnp.import_array()

cdef int STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, SEPARATED = Status.SEPARATED
cdef int UNIDENTIFIED = Status.UNIDENTIFIED, UNFINISHED = Status.UNFINISHED
cdef int PARTIAL = Status.PARTIAL, MISFIT = Status.MISFIT

# A slope of so many standard errors is no work of chance, which spares its test the logarithms.
cdef double PLAIN_RISE = 10
# A rise must gain ln(trials) − 1 in deviance on a flat line, and this at least: p = 0.06.
cdef double LEAST_RISE = 2.4
# A staircase, down a level after a one and up after a zero, makes a slope of its own. On coin flips
# that gains the first in deviance in 8–9% of logs of any length (Dickey and Fuller's law). A short
# log is asked only for the second per trial, which steps of half a deviation mostly earn. More of
# either flags more healthy staircases whose steps are small.
cdef double OWN_GAIN = 7, OWN_GAIN_PER_TRIAL = 1.0 / 8
# A staircase comes back to its levels, and has so many trials for each at least. Steps that keep
# shrinking do not; they gain as much on coin flips as on a curve, so no test can tell those apart.
cdef double VISITS = 2
# Levels within this share of the span are one, which the sums of a staircase's steps have rounded.
cdef double ROUNDING = 1e-5
# A coin's rate lies within this of ½. A search on a more biased one runs off to one side.
cdef double COIN_BIAS = 0.1
# Doubling a share of all hits moves the location by so many deviations, times that share. A bias
# below this share of the standard error takes less than 1% from an interval's coverage.
cdef double DOUBLING_SHIFT = 2, NEGLIGIBLE_BIAS = 0.25
# Beyond this share of clipped ones the location may be half a deviation off, and `trials` is in
# doubt. Less would flag more channels whose only fault is double hits.
cdef double MOST_CLIPPED = 0.25
# A location so many spans from the middle of the levels rests on the model alone.
cdef double FURTHEST = 10

CAUSES = {
    Cause.SHAPE: "the rise does not have the model's shape: look at it, and try another model",
    Cause.SECOND_STEP: "the curve has a second step or a dip: mask what does not belong",
    Cause.GREAT_RATE: "the fitted floor or lapse is above 1/4: if that is expected, give it",
    Cause.GIVEN_RATE: "the counts refute the floor or lapse that was given: pass None to fit it",
    Cause.FALL: "the curve falls somewhere: look at it, and mask what does not belong",
    Cause.EXCESS: "the counts are far above the trials: check trials, and give counts, not percent",
    Cause.OWN_SLOPE: "a staircase on coin flips could show this rise: try levels far to each side",
}

cdef struct Report:
    double location, scale, location_stderr, scale_stderr, gap_low, gap_high, floor, lapse
    double log_likelihood, dispersion

REPORTED = (
    "location", "scale", "location_stderr", "scale_stderr", "gap_low", "gap_high", "floor", "lapse",
    "log_likelihood", "dispersion",
)

# What adding up a channel's counts hid: the scatter within levels, the share of clipped ones, and
# the most trials behind one count.
cdef struct Extras:
    Pearson repeats
    double clipped, batch


cdef inline double gain_on_flat(
    Scan scan, const Fit *fit, double lowest, double highest
) noexcept nogil:
    """The deviance that `fit` gains on the best constant rate between these two."""
    cdef double flat = scan.flat_likelihood(lowest, highest)
    if fit.free & only(FLOOR):
        flat += rate_likelihood(scan.data.control_ones, scan.data.control_zeros, fit.rates[FLOOR])
    return 2 * (fit.sums.log_likelihood - flat)


cdef bint is_staircase(Scan scan) noexcept nogil:
    """Whether the levels recur, and some twice as often as others, which a planned scan avoids."""
    cdef const double *levels = scan.data.levels
    cdef double fewest = INFINITY, most = 0, trials = 0
    cdef Py_ssize_t distinct = 0, i
    for i in range(scan.data.count):
        trials += scan.data.ones[i] + scan.data.zeros[i]
        if i + 1 == scan.data.count or levels[i + 1] - levels[i] > ROUNDING * scan.span:
            fewest, most, trials = min(fewest, trials), max(most, trials), 0
            distinct += 1
    return scan.data.trials >= VISITS * distinct and most >= 2 * fewest


cdef int judge_rise(Scan scan, const Fit *fit, double dispersion, Details *details) noexcept nogil:
    """`UNIDENTIFIED` if chance explains it, and `UNFINISHED` if a staircase on coin flips does."""
    cdef double trials = scan.data.trials
    if fit.status or evidence(fit) ** 2 > PLAIN_RISE**2 * dispersion:
        return 0
    if gain_on_flat(scan, fit, 0, 1) < dispersion * max(log(trials) - 1, LEAST_RISE):
        return UNIDENTIFIED
    cdef double gain = gain_on_flat(scan, fit, 0.5 - COIN_BIAS, 0.5 + COIN_BIAS)
    if gain > min(OWN_GAIN, OWN_GAIN_PER_TRIAL * trials) or not is_staircase(scan):
        return 0
    details.cause = Cause.OWN_SLOPE
    return UNFINISHED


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
    # Whether the rise is doubled or clipped as the plateau is cannot be seen.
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
    judge(scan, &verdict)
    if not has_curve(fit):
        return fit.status
    cdef Pearson test = verdict.check.rise
    if verdict.cause:
        test = pearson(scan, 0, scan.data.count, 2)
    test = Pearson(test.statistic + extra.repeats.statistic, test.freedom + extra.repeats.freedom)
    # Single bits cannot vary more than their probability lets them.
    report.dispersion = min(dispersion_of(test), scan.data.trials / scan.data.count)
    # A staircase interleaves its bits, so those at a level share no batch that could disperse them.
    if extra.batch == 1 and not is_unlikely(test) and is_staircase(scan):
        report.dispersion = 1
    details.statistic, details.freedom = test.statistic, test.freedom
    details.cause = verdict.cause
    cdef int status = MISFIT if verdict.cause else judge_rise(scan, fit, report.dispersion, details)
    if status == UNIDENTIFIED:
        return status
    report.floor, report.lapse = fit.rates[FLOOR], fit.rates[LAPSE]
    report.log_likelihood = fit.sums.log_likelihood
    details.left_out[FLOOR] = verdict.left_out[FLOOR]
    details.left_out[LAPSE] = verdict.left_out[LAPSE]
    details.free = fit.free
    scan.set_rates(fit.rates)
    # A counter that saturates has clipped its counts itself, and their loss passes for a rate.
    cdef int side
    for side in range(2):
        if fit.free & only(side) and is_saturated(scan, side):
            extra.clipped += fit.rates[side]
    status |= report_step(scan, report) if fit.status else report_curve(
        scan, fit, extra.clipped, report, details
    )
    if not verdict.cause and (verdict.left_out[FLOOR] or verdict.left_out[LAPSE]):
        status |= PARTIAL
    return status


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
    cdef int status = judge_rise(scan, &fit, 1, details)
    if status == UNIDENTIFIED:
        return status
    examine_rise(scan, room)
    if is_refuted(scan, 0, scan.data.count, 2):
        status, details.cause = MISFIT, Cause.FALL
    if fit.status:
        scan.load(scan.channel)
        status |= report_step(scan, report)
    return status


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
            extra.repeats = Pearson(rows.at(0, channel), rows.at(1, channel))
            extra.clipped, extra.batch = rows.at(2, channel), rows.at(3, channel)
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
            if extra.clipped > MOST_CLIPPED and not status[channel] & STUCK:
                status[channel] = status[channel] & ~UNFINISHED | MISFIT
                details[channel].cause = Cause.EXCESS
    return statuses, reports, records
