"""Profile-likelihood intervals for the quantiles of normal and logistic response curves."""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, sqrt

from binid._stats.likelihood cimport response_line, response_sums
from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles
from binid.curves._scan cimport Scan, StepCurve, slope_information

import numpy as np

cnp.import_array()

# A row of `profile_intervals`' argument. The quantile has this `z` and P(1) = `rate`; its interval
# ends where the root of the deviance reaches `critical`, which `widen` moves towards `unanimous`.
cdef struct Question:
    double value, scale, z, rate, critical, unanimous

cdef struct Summit:
    double log_likelihood
    bint sharp

cdef struct Answer:
    double ends[2]
    double stderr

# The best likelihood among curves through one point, and its derivative in that point's level.
cdef struct Profile:
    double log_likelihood, derivative, slope


cdef int climb_slope(Scan scan, response_line line, double low, Profile *best) except -1 nogil:
    """Raise `best` to a maximum over slopes above `low`: Newton's method inside a bracket."""
    cdef response_sums sums
    cdef double high = INFINITY, pull, curvature, tilt, following
    cdef bint converged, saturated
    cdef int _iteration
    for _iteration in range(100):
        scan.sum(&line, True, &sums)
        pull = sums.score[1]
        curvature = sums.observed[2] if sums.observed[2] > 0 else sums.expected[2]
        tilt = pull / curvature if pull else 0
        saturated = curvature * line.slope * line.slope < 1e-6
        converged = tilt * pull < 1e-6 and fabs(tilt) < 1e-2 * line.slope and not saturated
        if converged:
            sums.log_likelihood += tilt * pull / 2
            sums.score[0] -= tilt * sums.observed[1]
            line.slope += tilt
        if sums.log_likelihood > best.log_likelihood:
            best[0] = Profile(sums.log_likelihood, -line.slope * sums.score[0], line.slope)
        if pull > 0:
            low = line.slope
        else:
            high = line.slope
        if converged or pull == 0 or fabs(pull) * (high - low) < 1e-7:
            break
        if saturated and pull > 0:  # far tails would hold Newton's step back for nothing
            tilt = INFINITY
        following = min(max(line.slope + tilt, line.slope / 8), line.slope * 8)
        line.slope = following if low < following < high else (low + high) / 2
    return 0


cdef int search_slopes(Scan scan, response_line line, Profile *best) except -1 nogil:
    """Climb every maximum that a grid of slopes brackets, as a floor or a lapse requires."""
    cdef double nearest = INFINITY, second = INFINITY, furthest = 0, previous = 0, distance
    cdef response_sums sums
    cdef bint rising = True
    cdef Py_ssize_t i
    for i in range(scan.data.count):
        distance = fabs(scan.data.levels[i] - line.pivot)
        if distance:
            nearest, second = min(nearest, distance), min(second, max(nearest, distance))
            furthest = max(furthest, distance)
    line.slope = 0.25 / furthest
    # Steeper curves than the last differ at the nearest level only, so one climb covers them.
    while line.slope < 40 / min(second, furthest):
        scan.sum(&line, False, &sums)
        if rising and sums.score[1] <= 0:
            climb_slope(scan, line, previous, best)
        rising, previous = sums.score[1] > 0, line.slope
        line.slope *= 1.5
    return climb_slope(scan, line, previous, best)


cdef inline void widen(Scan scan, Question *question, double information) noexcept nogil:
    """A correction of Bartlett's kind, from the `information` on the curve's height.

    The deviance exceeds a chi-square by a part that falls as 1 / information, with a constant set
    by simulation. Without any, bits are unanimous, and the likelihood ratio is the exact p-value.
    """
    cdef double excess = max(question.unanimous**2 - question.critical**2, 0)
    information *= scan.deviation ** 2
    question.critical = sqrt(question.critical**2 + excess * 2.5 / (2.5 + information))


cdef inline double shortfall(Summit peak, Profile profile) noexcept nogil:
    """The root of the deviance."""
    return sqrt(2 * max(peak.log_likelihood - profile.log_likelihood, 0))


cdef int find_end(
    Scan scan, const Question *question, Summit peak, response_line line, double side,
    double distance, double stride, double *end,
) except -1 nogil:
    """Search from `line.pivot`, which is inside the interval, towards `side` (±1).

    The first probe is `distance` away. Until one falls outside, they move by `stride` at most,
    which doubles.
    """
    cdef double anchor = line.pivot, inside = 0, outside = INFINITY, root, move
    cdef double resolution = max(1e-11 * stride, 4 * DBL_EPSILON * fabs(anchor))
    cdef double flat = (
        scan.flat_likelihood(scan.data.floor, question.rate) if side > 0
        else scan.flat_likelihood(question.rate, 1 - scan.data.lapse)
    )
    cdef Profile best
    cdef int iteration
    end[0] = side * INFINITY
    # A quantile infinitely far away belongs to a flat curve.
    if 2 * (peak.log_likelihood - flat) <= question.critical * question.critical:
        return 0
    # Another maximum over the slopes can only lengthen the interval, so it is sought at the end.
    cdef bint rivals = (scan.data.floor or scan.data.lapse) and not peak.sharp, thorough = False
    cdef bint found
    distance = max(distance, resolution)
    for iteration in range(200):
        line.pivot = anchor + side * distance
        best = Profile(-INFINITY, NAN, line.slope)
        climb_slope(scan, line, 0, &best)
        if thorough and shortfall(peak, best) > question.critical - 1e-4:
            search_slopes(scan, line, &best)
        root = shortfall(peak, best)
        move = (root - question.critical) * root / (side * best.derivative)
        if root < question.critical:
            inside = distance
        else:
            outside = distance
        found = True
        if outside - inside <= resolution:  # the profile jumps at a level
            end[0], line.pivot = anchor + side * inside, anchor + side * outside
        elif fabs(root - question.critical) < 1e-4 and fabs(move) < 1e-3 * distance:
            end[0] = line.pivot + side * move
        else:
            found = False
        if found:
            if thorough or not rivals:
                break
            best.log_likelihood = -INFINITY
            search_slopes(scan, line, &best)
            root = shortfall(peak, best)
            if root > question.critical - 2e-4:
                break
            thorough, outside, end[0] = True, INFINITY, side * INFINITY
            inside = distance = side * (line.pivot - anchor)
            move = (root - question.critical) * root / (side * best.derivative)
        distance += move
        # Newton's steps may also creep or cycle, and bisection then takes over.
        if iteration > 30 or not inside < distance < min(outside, inside + stride):
            distance = (inside + outside) / 2 if isfinite(outside) else inside + stride
            stride *= 2
        # A slope from a probe beside a level says little about the next one.
        line.slope = min(max(best.slope, 1e-3 / (scan.span + distance)), 1e3 / distance)
    return 0


cdef int beyond_step(
    Scan scan, const Question *question, Summit peak, double level, double side, double stride,
    double *end,
) except -1 nogil:
    """`find_end` from a level where a step is inside the interval, which may well end there."""
    cdef response_line line = response_line(level, question.z, 1e2 / stride)
    return find_end(scan, question, peak, line, side, 0, stride, end)


cdef void span_steps(Scan scan, double least, double *outermost) noexcept nogil:
    """Grows `outermost` to span the levels of the steps that are better than `least`."""
    cdef Py_ssize_t i
    for i in range(scan.data.count):
        if scan.steps[i] > least:
            outermost[0] = min(outermost[0], scan.data.levels[i])
            outermost[1] = max(outermost[1], scan.data.levels[i])


cdef int around_curve(Scan scan, Question *question, Answer *answer) except -1 nogil:
    cdef double scale = question.scale / scan.unit
    cdef response_line line = response_line(question.value / scan.unit, question.z, 1 / scale)
    cdef response_sums sums
    scan.sum(&line, True, &sums)
    cdef const double *matrix = sums.expected
    answer.stderr = scale * sqrt(matrix[2] / matrix[0] / slope_information(matrix))
    widen(scan, question, matrix[0])
    cdef double[2] steps = [line.pivot, line.pivot]
    cdef StepCurve step = scan.best_step(question.critical**2 / 2)
    span_steps(scan, sums.log_likelihood - question.critical**2 / 2, steps)
    # No other maximum competes with a slope that is known to a tenth and far better than a step.
    cdef Summit peak = Summit(
        sums.log_likelihood,
        slope_information(matrix) > 100 * scale * scale
        and sums.log_likelihood > step.log_likelihood + 50,
    )
    cdef double reach = min(question.critical * answer.stderr, scan.span + scale)
    cdef int upper
    for upper in range(2):
        if steps[upper] == line.pivot:
            find_end(scan, question, peak, line, 2 * upper - 1, reach, reach, answer.ends + upper)
        else:
            beyond_step(
                scan, question, peak, steps[upper], 2 * upper - 1, min(reach, scale),
                answer.ends + upper,
            )
    return 0


cdef int around_step(Scan scan, Question *question, Answer *answer) except -1 nogil:
    widen(scan, question, 0)
    cdef StepCurve step = scan.best_step(question.critical**2 / 2)
    cdef Summit peak = Summit(step.log_likelihood, False)
    cdef double[2] steps = [step.low, step.high]
    if not isnan(step.mixed):
        steps[0] = steps[1] = step.mixed
    span_steps(scan, step.log_likelihood - question.critical**2 / 2, steps)
    cdef double stride = step.high - step.low
    if not isfinite(stride):
        stride = scan.span / scan.data.count if scan.span else 1
    cdef int upper
    for upper in range(2):
        if isfinite(steps[upper]):
            beyond_step(
                scan, question, peak, steps[upper], 2 * upper - 1, stride, answer.ends + upper
            )
    return 0


def profile_intervals(Scan scan not None, questions):
    """A row of `Answer` for each channel's row of `Question`.

    A scale of 0 stands for a step, and one of NaN for a channel that has no interval.
    """
    cdef cnp.ndarray answers = np.empty((scan.channels, 3))
    cdef Answer *answer = <Answer *>doubles(answers)
    cdef Question question
    cdef Matrix rows = Matrix(questions)
    cdef Py_ssize_t channel
    with nogil:
        for channel in range(scan.channels):
            rows.read(channel, 1, 0, 6, <double *>&question, 6)
            scan.load(channel)
            answer.ends[0], answer.ends[1], answer.stderr = -INFINITY, INFINITY, NAN
            if question.scale > 0:
                around_curve(scan, &question, answer)
            elif question.scale == 0:
                around_step(scan, &question, answer)
            answer.ends[0] *= scan.unit
            answer.ends[1] *= scan.unit
            answer.stderr *= scan.unit
            answer += 1
    return answers
