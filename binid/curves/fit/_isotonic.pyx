"""Centred isotonic regression (Oron and Flournoy, 2017), and likelihood-ratio intervals."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN

from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles
from binid.curves.fit._response cimport FLOOR, LAPSE, rate_likelihood
from binid.curves.fit._scan cimport Scan

import numpy as np

cnp.import_array()

# Adjacent levels that share one rate. `running` is the log-likelihood up to and including them.
cdef struct Pool:
    double ones, trials, level, running


cdef cnp.ndarray room_for(Scan scan, size_t size):
    return np.empty((scan.ones.layout.rows + 1, size // sizeof(double)))


cdef inline double rate_of(const Pool *pool) noexcept nogil:
    return pool.ones / pool.trials


cdef Py_ssize_t push(Pool *pools, Py_ssize_t count, Pool pool) noexcept nogil:
    """Append a pool and merge until the rates rise; returns their number. 0 and 1 may repeat."""
    cdef Pool *last
    while count:
        last = pools + count - 1
        if last.ones == 0 or pool.ones == pool.trials:
            break
        if last.ones * pool.trials < pool.ones * last.trials * (1 - 1e-13):
            break
        pool.ones, pool.trials = pool.ones + last.ones, pool.trials + last.trials
        pool.level += (last.level - pool.level) * last.trials / pool.trials
        count -= 1
    pools[count] = pool
    return count + 1


cdef Py_ssize_t find_knots(Scan scan, Pool *knots) noexcept nogil:
    """The curve joins these. A rate of several trials gets one more trial, of the half-way rate.

    That offsets the bias of adaptive designs.
    """
    cdef double half_way = (1 + scan.data.rates[FLOOR] - scan.data.rates[LAPSE]) / 2, ones, trials
    cdef Py_ssize_t i, count = 0
    for i in range(scan.data.count):
        ones = scan.data.ones[i]
        trials = ones + scan.data.zeros[i]
        if trials > 1:
            ones = (ones + half_way) / (trials + 1) * trials
        count = push(knots, count, Pool(ones, trials, scan.data.levels[i], 0))
    return count


cdef void examine_rise(Scan scan, double *room) noexcept nogil:
    """Fills the residuals and variances under the best rising rates. `room` holds the pools."""
    cdef Pool *pools = <Pool *>room
    cdef Py_ssize_t i, count = 0
    cdef double trials, used = 0
    for i in range(scan.data.count):
        trials = scan.data.ones[i] + scan.data.zeros[i]
        count = push(pools, count, Pool(scan.data.ones[i], trials, 0, 0))
    for i in range(scan.data.count):
        if used >= pools.trials and count > 1:
            pools, used, count = pools + 1, 0, count - 1
        trials = scan.data.ones[i] + scan.data.zeros[i]
        used += trials
        scan.residuals[i] = scan.data.ones[i] - trials * rate_of(pools)
        scan.variances[i] = trials * rate_of(pools) * (1 - rate_of(pools))


cdef double interpolate(
    const Pool *knots, Py_ssize_t count, double place, bint inverse
) noexcept nogil:
    """The rate at a level, or the `inverse`; the ends hold beyond the outer knots."""
    cdef Py_ssize_t low = 0, high = count - 1, middle
    while high - low > 1:
        middle = (low + high) // 2
        if (rate_of(knots + middle) if inverse else knots[middle].level) < place:
            low = middle
        else:
            high = middle
    cdef double x0 = knots[low].level, x1 = knots[high].level
    cdef double y0 = rate_of(knots + low), y1 = rate_of(knots + high)
    if inverse:
        x0, x1, y0, y1 = y0, y1, x0, x1
    if place <= x0 or place >= x1:
        return y0 if place <= x0 else y1
    return y0 + (y1 - y0) * ((place - x0) / (x1 - x0))


def isotonic_levels(Scan scan not None, rates):
    """Where each channel's curve reaches the `rates`, (m, channels); NaN where it does not."""
    return evaluate(scan, Matrix(rates), True)


def isotonic_rates(Scan scan not None, levels):
    """Each channel's curve at the `levels`, (m, channels); NaN beyond those that were tried."""
    return evaluate(scan, Matrix(levels), False)


cdef cnp.ndarray evaluate(Scan scan, Matrix places, bint inverse):
    cdef cnp.ndarray values = np.full((places.layout.rows, scan.channels), NAN)
    cdef cnp.ndarray room = room_for(scan, sizeof(Pool))
    cdef Pool *knots = <Pool *>doubles(room)
    cdef double *out = doubles(values)
    cdef double place, lowest, highest
    cdef Py_ssize_t channel, i, count
    with nogil:
        for channel in range(scan.channels):
            scan.load(channel)
            count = find_knots(scan, knots)
            if count == 0:
                continue
            lowest = rate_of(knots) - 1e-14 if inverse else scan.data.levels[0]
            highest = (
                rate_of(knots + count - 1) + 1e-14 if inverse
                else scan.data.levels[scan.data.count - 1]
            )
            for i in range(places.layout.rows):
                scan.spend(1)
                place = places.at(i, channel) / (1 if inverse else scan.unit)
                if lowest <= place <= highest:
                    out[i * scan.channels + channel] = (
                        interpolate(knots, count, place, inverse) * (scan.unit if inverse else 1)
                    )
    return values


cdef int add_side(
    Scan scan, bint mirrored, double cap, Pool *pools, double *likelihoods
) except -1 nogil:
    """Add to likelihoods[i] the best of rising rates up to `cap` on the levels before i.

    `mirrored` does the same for the zeros of level i and those after it, from the top down.
    """
    cdef Py_ssize_t levels = scan.data.count, count = 0, done, i
    cdef Pool pool
    cdef Pool *last
    for done in range(levels):
        i = levels - 1 - done if mirrored else done
        pool = Pool(scan.data.ones[i], scan.data.ones[i] + scan.data.zeros[i], 0, 0)
        if mirrored:
            pool.ones = scan.data.zeros[i]
        count = push(pools, count, pool)
        last = pools + count - 1
        last.running = (pools[count - 2].running if count > 1 else 0) + rate_likelihood(
            last.ones, last.trials - last.ones, min(rate_of(last), cap)
        )
        likelihoods[i if mirrored else i + 1] += last.running
        scan.spend(1)
    return 0


def isotonic_intervals(Scan scan not None, rates, criticals):
    """(channels, 2): the levels between which some rising curve may cross each channel's rate."""
    cdef Matrix rate = Matrix(rates), critical = Matrix(criticals)
    cdef cnp.ndarray intervals = np.empty((scan.channels, 2))
    cdef cnp.ndarray pool_room = room_for(scan, sizeof(Pool)), room = room_for(scan, sizeof(double))
    cdef Pool *pools = <Pool *>doubles(pool_room)
    # Entry i is for a crossing between levels i − 1 and i.
    cdef double *likelihoods = doubles(room)
    cdef double *out = doubles(intervals)
    cdef double least
    cdef Py_ssize_t channel, i, first, last
    with nogil:
        for channel in range(scan.channels):
            scan.load(channel)
            first, last, least = 0, scan.data.count, -INFINITY
            for i in range(last + 1):
                likelihoods[i] = 0
            add_side(scan, False, rate.at(channel, 0), pools, likelihoods)
            add_side(scan, True, 1 - rate.at(channel, 0), pools, likelihoods)
            for i in range(last + 1):
                least = max(least, likelihoods[i])
            least -= critical.at(channel, 0) ** 2 / 2
            while likelihoods[first] < least:
                first += 1
            while likelihoods[last] < least:
                last -= 1
            out[0] = scan.data.levels[first - 1] * scan.unit if first else -INFINITY
            out[1] = scan.data.levels[last] * scan.unit if last < scan.data.count else INFINITY
            out += 2
    return intervals
