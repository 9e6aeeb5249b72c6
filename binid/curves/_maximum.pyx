"""The maximum-likelihood response curve of a channel, or the reason why there is none."""

from libc.math cimport INFINITY, fabs, isfinite, isnan, log, sqrt
from libc.string cimport memcpy

from binid.curves._response cimport (
    FLOOR, LAPSE, LINE_SUMS, WITH_LIKELIHOOD, WITH_RATES, rate_likelihood, response_line,
    response_sums,
)
from binid.curves._scan cimport Scan, StepCurve, only

from binid._core.status import Status

cdef int REVERSED = Status.REVERSED, UNIDENTIFIED = Status.UNIDENTIFIED
cdef int SEPARATED = Status.SEPARATED

# The last Newton step in z. The estimate is then off by about its square.
cdef double TOLERANCE = 6e-4
# With a floor or lapse, peaks are sought near so many steps, within so many nats of the best.
cdef int RIVAL_STEPS = 4
cdef double RIVAL_MARGIN = 3


cdef int evaluate(Scan scan, Fit *fit, bint with_likelihood) except -1 nogil:
    """Fills the sums of `fit`, whose rates the scan then has."""
    cdef response_sums *sums = &fit.sums
    cdef double ones = scan.data.control_ones, zeros = scan.data.control_zeros, floor
    scan.set_rates(fit.rates)
    scan.kernels.sum(
        &scan.data, &fit.line,
        WITH_RATES if fit.free else WITH_LIKELIHOOD if with_likelihood else LINE_SUMS, sums,
    )
    if fit.free & only(FLOOR) and ones + zeros:
        floor = max(fit.rates[FLOOR], 1e-50)
        sums.log_likelihood += rate_likelihood(ones, zeros, floor)
        sums.score[2] += ones / floor - zeros / (1 - floor)
        sums.observed[5] += ones / floor**2 + zeros / (1 - floor)**2
        sums.expected[5] += (ones + zeros) / (floor * (1 - floor))
    return scan.spend(scan.data.count)


cdef bint has_curve(const Fit *fit) noexcept nogil:
    """Whether it rises, be it in a step."""
    return fit.status == 0 or fit.status == SEPARATED


cdef inline int entry(int row, int column) noexcept nogil:
    return row * (row + 1) // 2 + column


cdef inline bint eliminate(double *matrix, double *score, int rates) noexcept nogil:
    """Gauss's steps on a set of `rates`. Returns whether the matrix is positive definite."""
    cdef int pivot, row, column
    cdef double factor
    for pivot in range(3, 1, -1):
        if rates & only(pivot - 2):
            if not matrix[entry(pivot, pivot)] > 0:
                return False
            for row in range(pivot):
                factor = matrix[entry(pivot, row)] / matrix[entry(pivot, pivot)]
                score[row] -= factor * score[pivot]
                for column in range(row + 1):
                    matrix[entry(row, column)] -= factor * matrix[entry(pivot, column)]
    return matrix[0] > 0 and slope_information(matrix) > 0


cdef void line_information(const Fit *fit, double *matrix) noexcept nogil:
    """The expected information on height and slope, less what the fitted rates take of it."""
    cdef response_sums sums
    cdef int rates = fit.free & ((fit.rates[FLOOR] > 0) | (fit.rates[LAPSE] > 0) << 1)
    memcpy(matrix, fit.sums.expected, 3 * sizeof(double))
    if rates:
        sums = fit.sums
        eliminate(sums.expected, sums.score, rates)
        memcpy(matrix, sums.expected, 3 * sizeof(double))


cdef double evidence(const Fit *fit) noexcept nogil:
    """The size of the slope, in its standard errors."""
    cdef double[3] matrix
    line_information(fit, matrix)
    return fabs(fit.line.slope) * sqrt(slope_information(matrix))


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


# Newton's step. The line rises at `centre`, about which its height and slope are independent.
cdef struct Move:
    double centre, rise, tilt, gain
    double rates[2]


cdef inline Move newton_move(Fit *fit, int rates) noexcept nogil:
    """For the line and a set of `rates`, less those that would fall from 0."""
    cdef response_sums reduced
    cdef response_sums *sums = &reduced if rates else &fit.sums
    cdef double *matrix = sums.observed
    cdef Move move
    cdef int rate
    if rates:
        reduced = fit.sums
    if not eliminate(matrix, sums.score, rates):
        reduced, matrix = fit.sums, sums.expected
        eliminate(matrix, sums.score, rates)
    move.centre = matrix[1] / matrix[0]
    cdef double slope_score = sums.score[1] - move.centre * sums.score[0]
    move.rise = sums.score[0] / matrix[0]
    move.tilt = slope_score / max(slope_information(matrix), 1e-14 * matrix[2])
    move.gain = move.rise * sums.score[0] + move.tilt * slope_score
    move.rates[FLOOR] = move.rates[LAPSE] = 0
    cdef const double *row
    for rate in range(2):
        if rates & only(rate):
            row = matrix + entry(2 + rate, 0)
            move.rates[rate] = (
                sums.score[2 + rate] - row[0] * (move.rise - move.tilt * move.centre)
                - row[1] * move.tilt - row[2] * move.rates[FLOOR]
            ) / row[2 + rate]
            move.gain += sums.score[2 + rate] ** 2 / row[2 + rate]
            if fit.rates[rate] == 0 and (move.rates[rate] < 0 or fit.sums.score[2 + rate] <= 0):
                return newton_move(fit, rates & ~only(rate))
    return move


cdef inline double longest_move(Scan scan, const Fit *fit, const Move *move) noexcept nogil:
    """The share of a move that keeps the curve near, and its rates possible."""
    cdef double excess = max(
        1, fabs(move.rise) / (4 + fabs(fit.line.height)),
        fabs(move.tilt) / max(2 * fabs(fit.line.slope), 4 / scan.span),
    )
    cdef int rate
    for rate in range(2):
        if move.rates[rate] < 0:
            excess = max(excess, -move.rates[rate] / fit.rates[rate] * (1 - 1e-9))
        elif move.rates[rate] > 0:
            excess = max(excess, 4 * move.rates[rate] / (1 - fit.rates[FLOOR] - fit.rates[LAPSE]))
    return 1 / excess


cdef inline void apply_move(
    Fit *fit, response_line line, const double *rates, const Move *move, double length
) noexcept nogil:
    cdef double pivot = line.pivot + move.centre, shift = pivot - line.pivot
    fit.line = response_line(
        pivot,
        line.height + line.slope * shift + length * (move.rise + move.tilt * (shift - move.centre)),
        line.slope + length * move.tilt,
    )
    fit.rates[FLOOR] = max(rates[FLOOR] + length * move.rates[FLOOR], 0)
    fit.rates[LAPSE] = max(rates[LAPSE] + length * move.rates[LAPSE], 0)


cdef int climb(Scan scan, Fit *fit, bint guarded, const Fit *rival=NULL) except -1 nogil:
    """Newton's method from `fit`, for its line and its free rates.

    Guarded steps are halved until the likelihood rises. Unguarded ones need no logarithms, and
    give up as soon as the promised gain stops falling. So does a climb that its `rival` has beaten.
    """
    cdef response_line line
    cdef double[2] rates
    cdef double last_gain = INFINITY, length, before, tolerance
    cdef Move move
    cdef int _iteration, _halving
    fit.converged = False
    evaluate(scan, fit, guarded)
    for _iteration in range(200):
        move, line, rates = newton_move(fit, fit.free), fit.line, fit.rates
        if not (isfinite(move.gain) and (guarded or move.gain < last_gain)):
            break
        if not guarded and fabs(move.tilt) < 0.2 * line.slope:
            # To second order, the step in location and ln scale, where the peak is more symmetric.
            length = move.tilt / line.slope
            move.rise, move.tilt = move.rise * (1 + length), move.tilt * (1 + 1.5 * length)
        tolerance = TOLERANCE / 10 if guarded else TOLERANCE
        fit.converged = (
            fabs(move.rise) < tolerance
            and fabs(move.tilt) < tolerance * max(fabs(line.slope), 1e-3 / scan.span)
            and (not fit.free or move.gain < tolerance)
        )
        if fit.converged:
            apply_move(fit, line, rates, &move, 1)
            fit.line.height -= fit.line.slope * (fit.line.pivot - line.pivot)
            fit.line.pivot = line.pivot  # which the sums refer to
            break
        if rival and is_beaten(fit, move.gain, rival):
            break
        if guarded and max(move.gain, last_gain) < (1e-6 if fit.free else 1e-17):
            break  # on the way to a step
        length = longest_move(scan, fit, &move)
        before, last_gain = fit.sums.log_likelihood, move.gain
        for _halving in range(50):
            apply_move(fit, line, rates, &move, length)
            evaluate(scan, fit, guarded)
            if fit.sums.log_likelihood >= before - 1e-13 * (1 - before + scan.all_ones) - 1e-8:
                break
            length /= 2
    return 0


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
    cdef Py_ssize_t i
    for i in range(scan.data.count - 1):
        if scan.data.zeros[i] and scan.data.ones[i + 1]:
            return False
    return True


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
        return REVERSED if size > 2 else UNIDENTIFIED
    cdef double location = fit.line.pivot - fit.line.height / slope
    if size < 3 and not -1 < (location - scan.data.levels[0]) / scan.span < 2:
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
        start.slope /= 3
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
            steeper.slope *= 1.6
            challenge(scan, steeper, best)
    scan.set_rates(best.rates)
    cdef double height = best.sums.log_likelihood
    cdef int status = 0 if best.line.slope else SEPARATED

    # The evidence for a rise is weighed in units of half a chi-square.
    if plain and height < scan.flat_likelihood(floor, ceiling) + 4.5:
        return plain
    if height < max(scan.flat_likelihood(floor, floor), scan.flat_likelihood(ceiling, ceiling)) + 3:
        return UNIDENTIFIED
    return status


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
