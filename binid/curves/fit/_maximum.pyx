"""The maximum-likelihood curve of a channel under fixed rates, or why there is none."""

from libc.math cimport fabs, isnan, log, sqrt

from binid.curves.fit._newton cimport SURE, climb, evidence, nears_peak
from binid.curves.fit._response cimport FLOOR, LAPSE, response_line
from binid.curves.fit._scan cimport StepCurve

from binid._core.status import Status

cdef int REVERSED = Status.REVERSED, UNIDENTIFIED = Status.UNIDENTIFIED
cdef int SEPARATED = Status.SEPARATED

# In standard errors of the slope: a fall needs the first to be called one, and a rise the second
# if its location lies more than a span outside the levels.
cdef double FALLING = 2, EXTRAPOLATED = 3
# With a floor or lapse, peaks are sought near so many steps, within so many nats of the best.
cdef int RIVAL_STEPS = 4
cdef double RIVAL_MARGIN = 3
# The factors between the slopes of two starts, towards flat and towards steep. Finer steps miss
# fewer peaks, and take longer.
cdef double FLATTER = 3, STEEPER = 1.6
# In nats: what a curve with rates must gain on any flat line where the plain fit found none, and
# on counts that lie on the floor, or on the ceiling, throughout.
cdef double OVER_FLAT = 4.5, OVER_PLATEAU = 3


cdef bint has_curve(const Fit *fit) noexcept nogil:
    """Whether it rises, be it in a step."""
    return fit.status == 0 or fit.status == SEPARATED


cdef bint start_from_overlap(Scan scan, response_line *line) noexcept nogil:
    """Match the places where a one is followed by a zero, if any: their density is F (1 - F)."""
    cdef const double *levels = scan.data.levels
    cdef double total = 0, first = 0, second = 0, weight, middle, width
    cdef Py_ssize_t i, start = 0
    while start < scan.data.count and scan.data.ones[start] * scan.data.zeros[start + 1] == 0:
        start += 1
    if start == scan.data.count:
        return False
    cdef double origin = levels[start]
    for i in range(start, scan.data.count - 1):
        weight, width = scan.data.ones[i] * scan.data.zeros[i + 1], levels[i + 1] - levels[i]
        middle = levels[i] - origin + width / 2
        total += weight
        first += weight * middle
        second += weight * (middle * middle + width * width * (1.0 / 12))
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
        share = (step.mixed_rate - scan.data.rates[FLOOR]) / (
            1 - scan.data.rates[FLOOR] - scan.data.rates[LAPSE]
        )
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
    """Whether no zero lies below a one."""
    cdef Py_ssize_t first_zero = 0, last_one = scan.data.count - 1
    while not scan.data.zeros[first_zero]:
        first_zero += 1
    while not scan.data.ones[last_one]:
        last_one -= 1
    return first_zero >= last_one


cdef int fit_plain(Scan scan, Fit *fit) except -1 nogil:
    """The status and the fit without floor or lapse, where the likelihood is concave."""
    cdef response_line start
    fit.rates[FLOOR] = fit.rates[LAPSE] = fit.free = 0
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

    cdef double slope = fit.line.slope, size = evidence(fit)
    # A slope that is both doubtful and too small to matter over the levels is no response.
    if size < SURE and size * fabs(slope) * scan.span < scan.deviation:
        return UNIDENTIFIED
    if slope < 0:
        return REVERSED if size > FALLING else UNIDENTIFIED
    cdef double location = fit.line.pivot - fit.line.height / slope
    if size < EXTRAPOLATED and not -1 < (location - scan.data.levels[0]) / scan.span < 2:
        return UNIDENTIFIED
    return 0


cdef bint challenge(Scan scan, response_line start, Fit *best) except -1 nogil:
    """Climbs from `start`, and keeps a higher peak. Returns whether it came to the same one.

    While the best is a step, its slope is 0.
    """
    cdef Fit fit = best[0]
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
        if challenge(scan, start, best) and evidence(best) > SURE:
            break
        start.slope /= FLATTER
    return 0


cdef int fit_diluted(Scan scan, Fit *best) except -1 nogil:
    """With a floor or a lapse there may be several maxima, and the best may be a step."""
    cdef double floor = best.rates[FLOOR], ceiling = 1 - best.rates[LAPSE]
    cdef Fit fit
    cdef int plain = fit_plain(scan, &fit)
    scan.set_rates(best.rates)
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
    if steeper.slope and evidence(best) < SURE:
        for _ in range(2):
            steeper.slope *= STEEPER
            challenge(scan, steeper, best)
    scan.set_rates(best.rates)
    cdef double height = best.sums.log_likelihood
    cdef int status = 0 if best.line.slope else SEPARATED

    if plain and height < scan.flat_likelihood(floor, ceiling) + OVER_FLAT:
        return plain
    height -= max(scan.flat_likelihood(floor, floor), scan.flat_likelihood(ceiling, ceiling))
    return UNIDENTIFIED if height < OVER_PLATEAU else status


cdef int maximise(Scan scan, const double *rates, Fit *fit) except -1 nogil:
    """Fits the line under these rates. A step gets one that is steep enough to stand for it."""
    fit.rates[FLOOR], fit.rates[LAPSE], fit.free = rates[FLOOR], rates[LAPSE], 0
    if scan.data.count < 2 or scan.all_ones == 0 or scan.all_zeros == 0:
        fit.status = UNIDENTIFIED
    elif rates[FLOOR] or rates[LAPSE]:
        fit.status = fit_diluted(scan, fit)
    else:
        fit.status = fit_plain(scan, fit)
    scan.set_rates(fit.rates)
    cdef StepCurve step
    if fit.status == SEPARATED:
        step = scan.best_step(0)
        fit.line, fit.sums.log_likelihood = start_from_step(scan, step), step.log_likelihood
        fit.line.slope *= 50
    return 0
