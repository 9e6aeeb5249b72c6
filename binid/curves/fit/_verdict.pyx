"""Which rates a channel's curve needs, which levels to trust, and whether they refute it."""

from libc.math cimport fabs, log

from binid.curves.fit._maximum cimport has_curve, maximise
from binid.curves.fit._newton cimport SURE, evaluate
from binid.curves.fit._rates cimport Crossing, beats, find_crossing, fit_rates
from binid.curves.fit._residuals cimport (
    MANY_BINS, dispersion_of, examine, holds_a_step, is_outlier, is_refuted, is_uneven,
    refutes_controls, surprise,
)
from binid.curves.fit._response cimport FLOOR, LAPSE
from binid.curves.fit._scan cimport only

from binid._core.status import Status

cdef int REVERSED = Status.REVERSED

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

cdef enum:
    BOTH_RATES = 3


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
    verdict.left_out[FLOOR] = verdict.left_out[LAPSE] = 0
    verdict.cause = NO_CAUSE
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
