"""What the state of a `SelfTuningRegression` says about its weights."""

cimport numpy as cnp
from libc.math cimport INFINITY, exp, expm1, isfinite, log, sqrt

from binid._core.vectors cimport doubles
from binid._stats.kalman cimport (
    FEWEST_ROUNDS, LONGEST_STREAK, NORMAL_95, bank_kernels, bank_status, marginal
)
from binid.systems.online._batch_means cimport has_trend, variance_ratio
from binid.systems.online._posterior cimport Posterior
from binid.systems.online._rule cimport Rule
from binid.systems.online._tallies cimport (
    SUSPECT_STREAK, longest_opening, tallies, usual_dispersion
)

import numpy as np

from binid._core.status import VALUE, Status

cnp.import_array()

cdef int STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int UNIDENTIFIED = Status.UNIDENTIFIED, UNSTEADY = Status.UNSTEADY
cdef int NOT_UNIQUE = Status.NOT_UNIQUE, UNFINISHED = Status.UNFINISHED
cdef int PARTIAL = Status.PARTIAL, NO_WEIGHTS = VALUE.voided_by

# A weight that keeps this share of its prior's standard deviation has not been excited.
cdef double UNEXCITED = 1e-2
# In standard deviations of chance: a response that is the wrong way, one that is enough, and an
# excess of the latest scores. Lower limits judge sooner and err more often.
cdef double SURELY_REVERSED = 4, SURELY_RESPONDS = 4, SURELY_UNSTEADY = 7
# The failed tests, net of those passed, of a channel that has died.
cdef double SURELY_DEAF = 3
# A weight whose variance is widened this much learns so slowly that its scores show a trend.
cdef double SLOW_WEIGHT = 3
# Signs of bounds that are too narrow: the share of the latest rows that may or may not be inside,
# and a mean distance, in halves of the range, with too few rows inside for each weight and half.
cdef double MOST_DOUBTS = 0.01, FAR_OUTSIDE = 5, FEWEST_INSIDE = 20
# A column's density leans low by this many of its errors, but not below this share of the usual.
cdef double LEAN = 0.75, LEAST_SHARE = 0.1
# The latest scale is the best known, but below this share of the past's it does not speak for it.
cdef double LEAST_GROWTH = 0.9


cdef inline double response_of(const tallies *now) noexcept:
    """In standard deviations of what bits that ignore the threshold would give."""
    return now.followed / sqrt(now.followed_norm or 1)


cdef int diagnose(const tallies *now, Py_ssize_t dim) noexcept:
    if now.rows >= LONGEST_STREAK and (now.ones == 0 or now.ones == now.rows):
        return STUCK
    cdef double response = response_of(now)
    if min(response, now.ends_followed / sqrt(now.ends_norm or 1)) < -SURELY_REVERSED:
        return REVERSED
    if now.deafness > SURELY_DEAF:
        return STUCK if now.streak > SUSPECT_STREAK + SURELY_DEAF else UNIDENTIFIED
    cdef bint noise_too_wide = now.scale > 2
    cdef bint weight_hidden = now.doubts > MOST_DOUBTS * now.rows * now.rows / 2
    # Far beyond the range the prior is wrong, and it takes many rows inside to outweigh it.
    cdef double distance = now.distance / (now.rows or 1)
    cdef bint signal_too_wide = distance > FAR_OUTSIDE and now.used < FEWEST_INSIDE * dim * distance
    if noise_too_wide or weight_hidden or signal_too_wide:
        return OUT_OF_RANGE
    cdef bint enough = now.rows >= FEWEST_ROUNDS * dim
    if response < SURELY_RESPONDS and not now.responded:
        return UNFINISHED if enough and now.rows < 2 * longest_opening(dim) else UNIDENTIFIED
    return UNSTEADY if now.excess > SURELY_UNSTEADY * sqrt(now.excess_variance) else 0


cdef int diagnose_bank(Rule rule) noexcept:
    cdef double response = response_of(&rule.now)
    if response < -SURELY_REVERSED:
        return REVERSED
    cdef int status = bank_status(&rule.bank.filters)
    if status & NO_WEIGHTS:
        return status
    return status | PARTIAL * rule.is_narrow() | UNFINISHED * (response < 0 and not rule.now.given)


cdef int make_smallest(Posterior posterior) except -1:
    """Moves the mean to the least-norm weights, on columns of equal power, that fit as well."""
    mean, energy = posterior.lines(posterior.mean, 1)[0], posterior.lines(posterior.energy, 1)[0]
    _, deviations, directions = np.linalg.svd(posterior.lines(posterior.factor, posterior.dim))
    free = directions[deviations > UNEXCITED * posterior.vague].T
    # A column that was always zero needs a size too, or rounding would set its weight.
    sizes = np.sqrt(np.where(energy > 0, energy, max(energy.max(), 0)))
    mean -= free @ np.linalg.lstsq(sizes[:, None] * free, sizes * mean)[0]
    return 0


# The noise's density on one column's rows, as a share of that assumed, and its precision.
cdef struct density:
    double value, precision


cdef inline density density_of(Posterior posterior, Py_ssize_t column) noexcept:
    cdef const double *sums = posterior.response + column
    cdef double score = sums[0], slope = sums[posterior.width], variance = sums[2 * posterior.width]
    if variance > 0 and slope > 0:
        return density(1 - score / slope, slope / variance * slope)
    return density(0, 0)


cdef double allow_for_uneven_noise(Posterior posterior, double rows, double *variances) noexcept:
    """A weight's error outgrows its due if its rows are noisier than the rest. Returns by how much
    at most."""
    cdef double total = 0, usual = 0, spread = 0, degrees = -1, trust, lean, share, growth
    cdef density own
    cdef Py_ssize_t j
    for j in range(posterior.dim):
        own = density_of(posterior, j)
        total += own.precision
        usual += own.precision * own.value
        degrees += own.precision > 0
    if degrees < 1 or usual <= 0:
        return 1
    usual /= total
    for j in range(posterior.dim):
        own = density_of(posterior, j)
        spread += own.precision * (own.value - usual) ** 2
    if spread < degrees + 2 * sqrt(2 * degrees) + 2:
        return 1
    cdef double span = log(1 + rows / posterior.dim / 3), largest = 1
    for j in range(posterior.dim):
        own = density_of(posterior, j)
        if own.precision == 0:
            continue
        # Each column's density moves towards the usual one by as much as it is in doubt.
        trust = own.precision / (own.precision + total / (spread - degrees))
        # A share too high costs far more than one too low, so it leans low.
        lean = LEAN * sqrt(trust / own.precision)
        share = min(max(1 + (trust * (own.value - usual) - lean) / usual, LEAST_SHARE), 1.0)
        # The variance of stochastic approximation with this share of the right gain, after the
        # opening rows, in multiples of what the right gain gives.
        growth = (1 - 2 * share) * span
        growth = exp(growth) + span * (expm1(growth) / growth if growth else 1)
        variances[j], largest = variances[j] * growth, max(growth, largest)
    return largest


cdef cnp.ndarray checked_moves(Rule rule, cnp.ndarray lens):
    """What each block of all rows moves each weight by. `lens` turns a score into a move."""
    cdef Posterior posterior = rule.posterior
    scores = rule.checks.blocks.sums[: rule.checks.blocks.closed, : posterior.dim]
    return np.dot(lens, (scores * posterior.lines(posterior.units, 1)).T)


cdef tuple steady_factors(Rule rule, cnp.ndarray lens, cnp.ndarray covariance):
    """Each weight's variance in multiples of what the posterior holds, infinite if unsteady; and
    whether these allow for weights that are still settling."""
    cdef Posterior posterior = rule.posterior
    cdef Py_ssize_t dim = posterior.dim, j
    cdef cnp.ndarray moves, factors
    cdef bint batched = rule.now.batching or 2 * posterior.batch_means.rows > rule.now.used
    if batched:
        moves = np.dot(lens, posterior.batch_means.sums[: posterior.batch_means.closed, :dim].T)
        factors = np.vecdot(np.dot(lens, posterior.lines(posterior.merged, dim)), lens)
    else:
        moves, factors = checked_moves(rule, lens), covariance.diagonal().copy()
    cdef Py_ssize_t blocks = moves.shape[1]
    cdef double *factor = doubles(factors)
    cdef bint correlated = posterior.most_dispersion() > 1 or not batched
    cdef double growth = max(rule.now.scale / rule.now.assumed_scale, LEAST_GROWTH)
    for j in range(dim):
        factor[j] = growth * growth * variance_ratio(
            doubles(moves) + j * blocks, blocks, factor[j], usual_dispersion(&rule.now), correlated
        )
    cdef bint settling = allow_for_uneven_noise(posterior, rule.now.used, factor) > SLOW_WEIGHT
    settling |= rule.now.ends_norm > rule.now.used  # as their size is within narrow bounds
    for j in range(0 if settling else dim):
        if has_trend(doubles(moves) + j * blocks, blocks, dim):
            factor[j] = INFINITY
    return factors, settling


cdef cnp.ndarray bank_factors(
    Rule rule, Posterior best, cnp.ndarray lens, cnp.ndarray inner, cnp.ndarray covariance
):
    """The same over the `best` rung's covariance, `inner` for centred rows. Its mean becomes the
    mixture's. Under drift, slow noise is followed and not averaged."""
    cdef cnp.ndarray moves = checked_moves(rule, lens), factors = np.empty(best.dim)
    cdef Py_ssize_t dim = best.dim, blocks = moves.shape[1], j
    cdef double *factor = doubles(factors)
    cdef marginal mixture
    cdef double margin
    for j in range(dim):
        mixture = bank_kernels().summarise(&rule.bank.filters, j)
        best.mean[j] = mixture.value
        margin = max(mixture.high - mixture.value, mixture.value - mixture.low)
        factor[j] = (margin / NORMAL_95) ** 2 / doubles(inner)[j * dim + j]
        if not rule.drift:
            factor[j] *= variance_ratio(
                doubles(moves) + j * blocks, blocks, doubles(covariance)[j * dim + j], 1, True
            )
            if has_trend(doubles(moves) + j * blocks, blocks, dim):
                factor[j] = INFINITY
    return factors


def conclude(Rule running not None, origin):
    """The status, the weights, their standard errors and covariance, whether they settle, and the
    variance of ln(scale).

    `origin` is what was taken off the columns before the intercept, or None.
    """
    cdef Rule rule = running if running.now.banked else running.finished()
    cdef Posterior posterior = rule.posterior
    cdef Py_ssize_t dim = posterior.dim, i, j
    cdef cnp.ndarray inner, covariance, errors, weights = np.zeros(dim)
    cdef int status
    cdef bint settling = False
    if rule.now.banked:
        posterior = posterior.copy()
        rule.bank.describe(posterior, doubles(weights))
        factor = np.vstack([posterior.lines(posterior.factor, dim), weights])
        status = diagnose_bank(rule)
    else:
        factor, status = posterior.lines(posterior.factor, dim), diagnose(&rule.now, dim)
    lens = inner = covariance = np.dot(factor.T, factor)
    if origin is not None:
        shift, outer = origin * posterior.lines(posterior.units, 1)[0, :-1], factor.copy()
        outer[:, -1] -= np.dot(factor[:, :-1], shift)
        lens, covariance = np.dot(outer.T, factor), np.dot(outer.T, outer)
    if rule.now.banked:
        errors = bank_factors(rule, posterior, lens, inner, covariance)
    else:
        errors, settling = steady_factors(rule, lens, covariance)
    cdef double *cov = doubles(covariance)
    cdef double *error = doubles(errors)
    cdef bint unexcited = False
    for j in range(dim):
        unexcited |= doubles(inner)[j * dim + j] > (UNEXCITED * posterior.vague) ** 2
        if not isfinite(error[j]) and not status & NO_WEIGHTS:
            status |= UNSTEADY
        if not isfinite(cov[j * dim + j] + posterior.mean[j] + posterior.energy[j]):
            status = UNIDENTIFIED
        error[j] = sqrt(error[j]) * posterior.units[j] * rule.half
    if unexcited and not status & NO_WEIGHTS:
        status |= NOT_UNIQUE
        make_smallest(posterior)
    if origin is not None:
        posterior.mean[dim - 1] -= np.dot(posterior.lines(posterior.mean, 1)[0, :-1], shift)
    for j in reversed(range(dim)):
        doubles(weights)[j] = posterior.mean[j] * posterior.units[j] * rule.half
        for i in range(j):
            cov[i * dim + j] = cov[j * dim + i] = cov[j * dim + i] * error[i] * error[j]
        error[j] = error[j] * sqrt(cov[j * dim + j]) if posterior.units[j] else INFINITY
        cov[j * dim + j] = error[j] * error[j]
    cdef double doubt = rule.bank.doubt() if rule.now.banked else 1 / rule.now.precision
    return Status(status), weights, errors, covariance, settling, doubt
