"""What the state of a `SelfTuningRegression` says about its weights."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, exp, expm1, isfinite, log, sqrt

from binid._core.vectors cimport doubles
from binid.systems.online._belief cimport Belief
from binid.systems.online._rule cimport Rule
from binid.systems.online._tallies cimport tallies, usual_pull

import numpy as np

from binid._core.status import Status

cnp.import_array()

cdef int STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int UNIDENTIFIED = Status.UNIDENTIFIED, UNSTEADY = Status.UNSTEADY
cdef int NOT_UNIQUE = Status.NOT_UNIQUE
cdef int NO_WEIGHTS = STUCK | OUT_OF_RANGE | REVERSED | UNIDENTIFIED

# A weight that keeps this share of its prior's standard deviation has not been excited.
cdef double UNEXCITED = 1e-2


cdef int diagnose(const tallies *now, Py_ssize_t dim) noexcept:
    if now.rows >= 30 and (now.ones == 0 or now.ones == now.rows):
        return STUCK
    # In standard deviations of what bits that ignore the threshold would give.
    cdef double response = now.followed / sqrt(now.followed_norm or 1)
    if min(response, now.ends_followed / sqrt(now.ends_norm or 1)) < -5:
        return REVERSED
    cdef bint noise_too_wide = now.scale > 2
    cdef bint weight_hidden = now.doubts > 0.01 * now.rows * now.rows / 2
    # Far beyond the range the prior is wrong, and it takes many rows inside to outweigh it.
    cdef double distance = now.distance / (now.rows or 1)
    cdef bint signal_too_wide = distance > 5 and now.used < 20 * dim * distance
    if noise_too_wide or weight_hidden or signal_too_wide:
        return OUT_OF_RANGE
    if response < 4:
        return UNIDENTIFIED
    return UNSTEADY if now.excess > 7 * sqrt(now.excess_variance) else 0


cdef int make_smallest(Belief belief) except -1:
    """Moves the mean to the least-norm weights, on columns of equal power, that fit as well."""
    mean, energy = belief.lines(belief.mean, 1)[0], belief.lines(belief.energy, 1)[0]
    _, deviations, directions = np.linalg.svd(belief.lines(belief.factor, belief.dim))
    free = directions[deviations > UNEXCITED * belief.vague].T
    # A column that was always zero needs a size too, or rounding would set its weight.
    sizes = np.sqrt(np.where(energy > 0, energy, max(energy.max(), 0)))
    mean -= free @ np.linalg.lstsq(sizes[:, None] * free, sizes * mean)[0]
    return 0


# The noise's density on one column's rows, as a share of that assumed, and its precision.
cdef struct density:
    double value, precision


cdef inline density density_of(Belief belief, Py_ssize_t column) noexcept:
    cdef const double *sums = belief.response + column
    cdef double score = sums[0], slope = sums[belief.width], variance = sums[2 * belief.width]
    if variance > 0 and slope > 0:
        return density(1 - score / slope, slope / variance * slope)
    return density(0, 0)


cdef void allow_for_uneven_noise(Belief belief, double rows, double *variances) noexcept:
    """A weight's error outgrows its due if its rows are noisier than the rest."""
    cdef double total = 0, usual = 0, spread = 0, degrees = -1, trust, lean, share, growth
    cdef density own
    cdef Py_ssize_t j
    for j in range(belief.dim):
        own = density_of(belief, j)
        total += own.precision
        usual += own.precision * own.value
        degrees += own.precision > 0
    if degrees < 1 or usual <= 0:
        return
    usual /= total
    for j in range(belief.dim):
        own = density_of(belief, j)
        spread += own.precision * (own.value - usual) ** 2
    if spread < degrees + 2 * sqrt(2 * degrees) + 2:
        return
    cdef double span = log(1 + rows / belief.dim / 3)
    for j in range(belief.dim):
        own = density_of(belief, j)
        if own.precision == 0:
            continue
        # Each column's density moves towards the usual one by as much as it is in doubt.
        trust = own.precision / (own.precision + total / (spread - degrees))
        # A share too high costs far more than one too low, so it leans low.
        lean = 0.75 * sqrt(trust / own.precision)
        share = min(max(1 + (trust * (own.value - usual) - lean) / usual, 0.1), 1.0)
        # The variance of stochastic approximation with this share of the right gain, after the
        # opening rows, in multiples of what the right gain gives.
        growth = (1 - 2 * share) * span
        variances[j] *= exp(growth) + span * (expm1(growth) / growth if growth else 1)


cdef cnp.ndarray variance_factors(Rule rule):
    """Each weight's variance in multiples of what the belief holds; infinite if unsteady."""
    cdef Belief belief = rule.belief
    cdef cnp.ndarray factors = belief.scatter.excesses(
        belief.lines(belief.factor, belief.dim), usual_pull(&rule.now)
    )
    cdef double *factor = doubles(factors)
    # The latest scale is the best known, but one far below the past's does not speak for it.
    cdef double growth = max(rule.now.scale / rule.now.assumed_scale, 0.9)
    cdef Py_ssize_t j
    for j in range(belief.dim):
        factor[j] *= growth * growth
    allow_for_uneven_noise(belief, rule.now.used, factor)
    return factors


def conclude(Rule running not None):
    """The status, the weights and their standard errors, and the number of answers."""
    cdef Rule rule = running.finished()
    cdef Belief belief = rule.belief
    cdef cnp.ndarray weights = np.empty(belief.dim), errors = variance_factors(rule)
    cdef double *coef = doubles(weights)
    cdef double *stderr = doubles(errors)
    cdef const double *variances = belief.variances()
    cdef int status = diagnose(&rule.now, belief.dim)
    cdef bint unexcited = False
    cdef Py_ssize_t j
    for j in range(belief.dim):
        unexcited |= variances[j] > (UNEXCITED * belief.vague) ** 2
        if not isfinite(stderr[j]) and not status:
            status = UNSTEADY
        stderr[j] = sqrt(stderr[j] * variances[j]) * belief.units[j] * rule.half
        if not isfinite(variances[j] + belief.mean[j] + belief.energy[j]):
            status = UNIDENTIFIED
    if unexcited and not status & NO_WEIGHTS:
        status |= NOT_UNIQUE
        make_smallest(belief)
    for j in range(belief.dim):
        coef[j] = NAN if status & NO_WEIGHTS else belief.mean[j] * belief.units[j] * rule.half
        if status & (NO_WEIGHTS | UNSTEADY):
            stderr[j] = NAN
        elif belief.units[j] == 0:
            stderr[j] = INFINITY
    return Status(status), weights, errors, int(rule.now.answers)
