"""The maximum-likelihood response curve of each channel, or the reason why there is none."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, log, sqrt

from binid._stats.likelihood cimport PADDING, response_line, response_sums
from binid._core.vectors cimport doubles
from binid.curves._scan cimport Scan, StepCurve, slope_information

import numpy as np

from binid._core.status import Status

cnp.import_array()

cdef int STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int UNIDENTIFIED = Status.UNIDENTIFIED, SEPARATED = Status.SEPARATED
cdef int UNFINISHED = Status.UNFINISHED

# The last Newton step in z. The estimate is then off by its square, and its standard error by it.
cdef double TOLERANCE = 2e-7
# With a floor or lapse, peaks are sought near so many steps, within so many nats of the best.
cdef int RIVAL_STEPS = 4
cdef double RIVAL_MARGIN = 3

cdef struct Fit:
    response_line line
    response_sums sums
    bint converged

cdef struct Report:
    double location, scale, location_stderr, scale_stderr, gap_low, gap_high


cdef inline double evidence(const Fit *fit) noexcept nogil:
    """The size of the slope, in its standard errors."""
    return fabs(fit.line.slope) * sqrt(slope_information(fit.sums.expected))


cdef bint nears_peak(const Fit *fit, const Fit *peak) noexcept nogil:
    """Whether `fit` is where the likelihood is the paraboloid of `peak`, which has converged."""
    cdef const double *matrix = &peak.sums.observed[0]
    cdef double tilt = fit.line.slope - peak.line.slope
    cdef double rise = (
        fit.line.height + fit.line.slope * (peak.line.pivot - fit.line.pivot) - peak.line.height
    )
    cdef double drop = rise * tilt * matrix[1] + (rise**2 * matrix[0] + tilt**2 * matrix[2]) / 2
    return (
        fabs(tilt) < 0.2 * peak.line.slope and rise**2 < 0.1
        and fabs(peak.sums.log_likelihood - drop - fit.sums.log_likelihood) < 0.1 * drop + 1e-9
    )


cdef bint is_beaten(const Fit *fit, double gain, const Fit *rival) noexcept nogil:
    """Whether a climb has stalled below its rival, or is about to reach the same peak."""
    if gain < 1e-6 and fit.sums.log_likelihood + gain / 2 < rival.sums.log_likelihood:
        return True
    return rival.converged and nears_peak(fit, rival)


cdef int climb(Scan scan, Fit *fit, bint guarded, const Fit *rival=NULL) except -1 nogil:
    """Newton's method from `fit.line`.

    Guarded steps are halved until the likelihood rises. Unguarded ones need no logarithms, and
    give up as soon as the promised gain stops falling. So does a climb that its `rival` has beaten.
    """
    cdef response_line *line = &fit.line
    cdef response_line trial
    cdef response_sums *sums = &fit.sums
    cdef const double *matrix
    cdef double centre, rise, tilt, pull, gain, last_gain = INFINITY, length, before
    cdef int _iteration, _halving
    fit.converged = False
    scan.sum(line, guarded, sums)
    for _iteration in range(200):
        matrix = sums.observed
        if not (matrix[0] > 0 and slope_information(matrix) > 0):
            matrix = sums.expected
        # About the centre of the information, height and slope are independent.
        centre = matrix[1] / matrix[0]
        pull = sums.score[1] - centre * sums.score[0]
        rise = sums.score[0] / matrix[0]
        tilt = pull / max(slope_information(matrix), 1e-14 * matrix[2])
        gain = rise * sums.score[0] + tilt * pull
        if not (isfinite(gain) and (guarded or gain < last_gain)):
            break
        fit.converged = (
            fabs(rise) < TOLERANCE
            and fabs(tilt) < TOLERANCE * max(fabs(line.slope), 1e-3 / scan.span)
        )
        if fit.converged:
            line.height += rise - tilt * centre
            line.slope += tilt
            break
        if rival and is_beaten(fit, gain, rival):
            break
        if guarded and max(gain, last_gain) < 1e-17:
            break  # a plateau on the way to a step
        length = 1 / max(
            1, fabs(rise) / (4 + fabs(line.height)),
            fabs(tilt) / max(2 * fabs(line.slope), 4 / scan.span),
        )
        before, last_gain = sums.log_likelihood, gain
        trial.pivot = line.pivot + centre
        for _halving in range(50):
            trial.height = line.height + line.slope * (trial.pivot - line.pivot) + length * (
                rise + tilt * (trial.pivot - line.pivot - centre)
            )
            trial.slope = line.slope + length * tilt
            scan.sum(&trial, guarded, sums)
            if sums.log_likelihood >= before - 1e-13 * (1 - before + scan.all_ones):
                break
            length /= 2
        line[0] = trial
    return 0


cdef bint start_from_overlap(Scan scan, response_line *line) noexcept nogil:
    """Match the places where a one is followed by a zero, if any: their density is F (1 - F)."""
    cdef const double *levels = scan.data.levels
    cdef double total = 0, first = 0, second = 0, origin = 0, weight, middle, width
    cdef Py_ssize_t i
    for i in range(scan.data.count - 1):
        weight = scan.data.ones[i] * scan.data.zeros[i + 1]
        if weight:
            origin = origin if total else levels[i]
            width = levels[i + 1] - levels[i]
            middle = levels[i] - origin + width / 2
            total += weight
            first += weight * middle
            second += weight * (middle * middle + width * width / 12)
    if total == 0:
        return False
    first /= total
    line.pivot, line.height = origin + first, 0
    line.slope = 0.913 * scan.deviation / sqrt(second / total - first * first)
    return True


cdef response_line start_from_step(Scan scan, StepCurve step) noexcept nogil:
    """The step, eased until it reaches the nearest other level."""
    cdef double pivot = step.mixed, width = scan.span, share = 0.5, distance
    cdef Py_ssize_t i
    if isnan(pivot):
        pivot = (
            max(step.low, scan.data.levels[0]) + min(step.high, scan.data.levels[0] + scan.span)
        ) / 2
    else:
        share = (step.mixed_rate - scan.data.floor) / (1 - scan.data.floor - scan.data.lapse)
        share = min(max(share, 0.02), 0.98)
    for i in range(scan.data.count):
        distance = fabs(scan.data.levels[i] - pivot)
        if distance:
            width = min(width, distance)
    return response_line(
        pivot, scan.deviation / 1.7 * log(share / (1 - share)),
        2 * scan.deviation / max(width, 1e-12 * scan.span),
    )


cdef bint only_falls(Scan scan) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(scan.data.count - 1):
        if scan.data.zeros[i] and scan.data.ones[i + 1]:
            return False
    return True


cdef int fit_plain(Scan scan, Fit *fit) except -1 nogil:
    """The status and the fit without floor or lapse, where the likelihood is concave."""
    cdef response_line start
    if not start_from_overlap(scan, &start):
        return SEPARATED
    if only_falls(scan):
        return REVERSED
    fit.line = start
    climb(scan, fit, False)
    if not fit.converged:
        fit.line = start
        fit.line.slope /= 2
        climb(scan, fit, True)

    cdef double slope = fit.line.slope
    # A slope that is both doubtful and too small to matter over the levels is no response.
    if evidence(fit) < 5 and evidence(fit) * fabs(slope) * scan.span < scan.deviation:
        return UNIDENTIFIED
    if slope < 0:
        return REVERSED
    cdef double location = fit.line.pivot - fit.line.height / slope
    if evidence(fit) < 3 and not -1 < (location - scan.data.levels[0]) / scan.span < 2:
        return UNIDENTIFIED
    return 0


cdef bint challenge(Scan scan, response_line start, Fit *best) except -1 nogil:
    """Climbs from `start`, and keeps a higher peak. Returns whether it came to the same one.

    While the best is a step, its slope is 0.
    """
    cdef Fit fit
    fit.line = start
    climb(scan, &fit, True, best)
    cdef double height = best.sums.log_likelihood + 1e-6 * (best.line.slope > 0)
    if fit.line.slope > 0 and fit.sums.log_likelihood > height:
        best[0] = fit
        return False
    return best.line.slope > 0 and nears_peak(&fit, best)


cdef int ease_step(Scan scan, StepCurve step, Fit *best) except -1 nogil:
    """Climbs from ever flatter versions of a step."""
    cdef response_line start = start_from_step(scan, step)
    while start.slope * scan.span > scan.deviation / 2:
        # Where a flat and a steep start reach the same sharp peak, those between them would too.
        if challenge(scan, start, best) and evidence(best) > 5:
            break
        start.slope /= 3
    return 0


cdef int fit_diluted(Scan scan, Fit *best) except -1 nogil:
    """With a floor or a lapse there may be several maxima, and the best may be a step."""
    cdef double floor = scan.data.floor, ceiling = 1 - scan.data.lapse, lapse = scan.data.lapse
    cdef Fit fit
    scan.data.floor = scan.data.lapse = 0
    cdef int plain = fit_plain(scan, &fit)
    scan.data.floor, scan.data.lapse = floor, lapse
    if plain == SEPARATED:
        return SEPARATED

    cdef StepCurve step = scan.best_step(RIVAL_MARGIN)
    best.sums.log_likelihood = step.log_likelihood + 1e-9 * (1 - step.log_likelihood * 1e-3)
    best.line.slope, best.converged = 0, False
    if plain == 0:
        challenge(scan, fit.line, best)
    ease_step(scan, step, best)
    cdef int _
    for _ in range(RIVAL_STEPS - 1):
        step = scan.next_step()
        if step.log_likelihood < best.sums.log_likelihood - RIVAL_MARGIN:
            break
        ease_step(scan, step, best)
    # A broad peak may have a steeper one on its shoulder.
    cdef response_line steeper = best.line
    if steeper.slope and evidence(best) < 5:
        for _ in range(2):
            steeper.slope *= 1.6
            challenge(scan, steeper, best)
    cdef double height = best.sums.log_likelihood
    cdef int status = 0 if best.line.slope else SEPARATED

    # The evidence for a rise is weighed in units of half a chi-square.
    if plain and height < scan.flat_likelihood(floor, ceiling) + 4.5:
        return plain
    if height < max(scan.flat_likelihood(floor, floor), scan.flat_likelihood(ceiling, ceiling)) + 3:
        return UNIDENTIFIED
    return status


cdef int report_step(Scan scan, Report *report) noexcept nogil:
    cdef StepCurve step = scan.best_step(0)
    cdef double half_way = (1 + scan.data.floor - scan.data.lapse) / 2
    report.gap_low, report.gap_high = step.low * scan.unit, step.high * scan.unit
    if (
        (step.low == -INFINITY and step.mixed_rate > half_way)
        or (step.high == INFINITY and step.mixed_rate < half_way)
    ):
        return SEPARATED | OUT_OF_RANGE
    report.location = scan.unit * ((step.low + step.high) / 2 if isnan(step.mixed) else step.mixed)
    return SEPARATED


cdef int fit_channel(Scan scan, Report *report) except -1 nogil:
    cdef Fit fit
    cdef int status
    report[0] = Report(NAN, NAN, NAN, NAN, NAN, NAN)
    if scan.data.count and (scan.all_ones == 0 or scan.all_zeros == 0):
        return STUCK
    if scan.data.count < 2:
        return UNIDENTIFIED
    if scan.data.floor or scan.data.lapse:
        status = fit_diluted(scan, &fit)
    else:
        status = fit_plain(scan, &fit)
    if status:
        return report_step(scan, report) if status == SEPARATED else status

    cdef const double *matrix = fit.sums.expected
    cdef double scale = 1 / fit.line.slope, shift = -fit.line.height * scale
    cdef double lever = shift - matrix[1] / matrix[0], variance = 1 / slope_information(matrix)
    report.location = scan.unit * (fit.line.pivot + shift)
    report.scale = scan.unit * scale
    report.location_stderr = report.scale * sqrt(1 / matrix[0] + lever * lever * variance)
    report.scale_stderr = report.scale * scale * sqrt(variance)
    return 0 if fit.converged else UNFINISHED


cdef int screen_channel(Scan scan, Py_ssize_t channel, Report *report) except -1 nogil:
    """The status and any gap, from a fit to the levels' ranks, so that their spacing is moot."""
    cdef Py_ssize_t i
    for i in range(scan.data.count + PADDING):
        scan.data.levels[i] = min(i, scan.data.count - 1)
    scan.span = scan.data.count - 1
    cdef int status = fit_channel(scan, report)
    if status & SEPARATED:
        scan.load(channel)
        report_step(scan, report)
    return status


def fit_channels(Scan scan not None, bint screen):
    """Each channel's status, and a row in the order of `Report`; to `screen`, only its gap."""
    cdef cnp.ndarray statuses = np.empty(scan.channels, np.int64)
    cdef cnp.ndarray reports = np.empty((scan.channels, sizeof(Report) // sizeof(double)))
    cdef cnp.int64_t *status = <cnp.int64_t *>cnp.PyArray_DATA(statuses)
    cdef Report *report = <Report *>doubles(reports)
    cdef Py_ssize_t channel
    with nogil:
        for channel in range(scan.channels):
            scan.load(channel)
            if screen:
                status[channel] = screen_channel(scan, channel, report + channel)
            else:
                status[channel] = fit_channel(scan, report + channel)
    return statuses, reports
