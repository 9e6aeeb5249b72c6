"""Newton's method for a curve, and for those of its rates that are free."""

from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy

from binid.curves.fit._response cimport (
    FLOOR, LAPSE, LINE_SUMS, WITH_LIKELIHOOD, WITH_RATES, rate_likelihood,
)
from binid.curves.fit._scan cimport only

# The last Newton step in z. The estimate is then off by about its square.
cdef double TOLERANCE = 6e-4
# A step may raise the line by this much in z beyond its height, and tilt it by as much over the
# levels. Longer steps leave a poor start sooner, and overshoot more often.
cdef double LONGEST_STEP = 4
# A change of slope below this share is within the reach of a peak's Taylor series.
cdef double NEAR = 0.2
# A climb that is promised less than this in deviance has stalled.
cdef double NO_GAIN = 1e-6

cdef enum:
    # Only a climb towards a step, which has no peak, comes near these.
    MOST_STEPS = 200
    MOST_HALVINGS = 50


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
        fabs(tilt) < NEAR * peak.line.slope and rise**2 < 0.1
        and fabs(peak.sums.log_likelihood - drop - fit.sums.log_likelihood) < 0.1 * drop + 1e-9
    )


cdef bint is_beaten(const Fit *fit, double gain, const Fit *rival) noexcept nogil:
    """Whether a climb has stalled below its rival, or is about to reach the same peak."""
    if gain < NO_GAIN and fit.sums.log_likelihood + gain / 2 < rival.sums.log_likelihood:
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
        1, fabs(move.rise) / (LONGEST_STEP + fabs(fit.line.height)),
        fabs(move.tilt) / max(2 * fabs(fit.line.slope), LONGEST_STEP / scan.span),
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
    for _iteration in range(MOST_STEPS):
        move, line, rates = newton_move(fit, fit.free), fit.line, fit.rates
        if not (isfinite(move.gain) and (guarded or move.gain < last_gain)):
            break
        if not guarded and fabs(move.tilt) < NEAR * line.slope:
            # To second order, the step in location and ln scale, where the peak is more symmetric.
            # That gives the last step another digit.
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
        if guarded and max(move.gain, last_gain) < (NO_GAIN if fit.free else 1e-17):
            break  # on the way to a step
        length = longest_move(scan, fit, &move)
        before, last_gain = fit.sums.log_likelihood, move.gain
        for _halving in range(MOST_HALVINGS):
            apply_move(fit, line, rates, &move, length)
            evaluate(scan, fit, guarded)
            if fit.sums.log_likelihood >= before - 1e-13 * (1 - before + scan.all_ones) - 1e-8:
                break
            length /= 2
    return 0
