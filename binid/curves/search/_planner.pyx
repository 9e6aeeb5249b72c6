"""The next threshold: the candidate whose count would explain most of what is sought.

What a count explains of a target t is Cov(t, p)² / (Var p + E[p (1 − p)] / trials), where p is the
probability of a one. The moments are over curves drawn evenly from the posterior.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, exp, fabs, isnan, sqrt

from binid._core.vectors cimport as_vector, doubles
from binid.curves.search._channel cimport CANDIDATES, CELLS, DRAWS, ROWS, search_curve, trips_of
from binid.curves.search._posterior cimport TRUSTED, flat_evidence, place_of

import functools

import numpy as np

cnp.import_array()

# The worth of ln scale beside that of the location, and beside that of a given quantile. More
# gives a better scale and a worse threshold; with none, coin flips would pass for a curve.
cdef double SCALE_WORTH = 1.5, SCALE_WORTH_BESIDE_QUANTILE = 0.25
# The candidates reach out to where a trip would hold this many of the rarer outcome.
cdef double RAREST = 0.02
# Answers near the middle of a curve look like coin flips. So once the location is known to within
# so many scales, trips go to the two ends until the curve beats one constant rate by so many nats.
# More of either gives a verdict sooner, and takes trials from the location.
cdef double PINNED = 3, PROVEN = 2.5
# More trials shrink the noise, but not the bias that skewed noise or lapses give to trips at the
# flanks. So once ln scale is known to within this on average, the middle and the flanks swap their
# shares of the trips. More gives a safer location and a worse scale. Trips of several trials do
# not swap: at the flanks they can show the flaw itself.
cdef double SCALE_KNOWN = 0.25
# A trip beyond this z has seen a plateau. Nearer, a lapse passes for a wider curve.
cdef double PLATEAU = 2.5

cdef enum:
    # One trip in so many seeks only the location. The others settle on two thresholds, which any
    # curve would fit: a steep one with many lapses would pass for a wide one in the wrong place.
    MIDDLE = 3
    # Once the location is beyond one bound, one trip in so many goes to the other, where a channel
    # that is reversed would show it.
    LOOK_BACK = 8
    # The trips before this range widely anyway, and a search of so few has none to spare.
    FIRST_CHECK = 8
    # Trips of several trials can find a curve without ever leaving its rise. After so many, which
    # a trim needs, up to two go to the plateaus. Those aimed at a quantile see the one that counts.
    FIRST_PLATEAU = 4
    # A step through the draws that pairs neighbouring aims with curves far apart.
    STRIDE = 27


@functools.lru_cache
def _aims(link, trials):
    """Values of z, evenly spread over the part of a curve that so many trials can see."""
    rare = max(RAREST / trials, 1e-15)
    return np.linspace(*link.quantile(np.array([rare, 1 - rare])), CANDIDATES)


@cython.final
cdef class Planner:
    """Working space for one thread."""

    def __cinit__(self, link, bint log, levels, axis_levels, double trials):
        self.posterior, self.trials = Posterior(link, log), trials
        self.level_count = len(levels)
        self.owners = aims, levels, axis_levels = (
            _aims(link, trials), as_vector(levels, -1), as_vector(axis_levels, len(levels))
        )
        self.aims, self.levels = doubles(aims), doubles(levels)
        self.axis_levels = doubles(axis_levels)

    cdef double choose(self, Channel *channel) noexcept nogil:
        cdef double[CANDIDATES] places, explained
        cdef Py_ssize_t[CANDIDATES] indices
        cdef Py_ssize_t i, best = 0, first = 0, last = 0
        cdef double low, high
        self.posterior.catch_up(channel)
        if not isnan(channel.start) and channel.lowest_one == -channel.highest_zero == INFINITY:
            return channel.start
        draw_curves(self.posterior, self.trials, &self.draws)
        propose(self, channel, places)
        low, high = allowed_range(channel)
        if self.level_count:
            first, last = levels_within(self.levels, self.level_count, low, high)
            for i in range(CANDIDATES):
                indices[i] = nearest(
                    self.axis_levels, first, last, channel.origin + channel.span * places[i]
                )
                places[i] = (self.axis_levels[indices[i]] - channel.origin) / channel.span
        else:
            clamp(places, place_of(self.posterior, low), place_of(self.posterior, high))
        cdef search_curve curve = self.posterior.curve(self.trials)
        self.posterior.kernels.explain(
            &curve, &self.draws, self.trials, 1.0 / TRUSTED, places, explained
        )
        for i in range(CANDIDATES):
            best = i if explained[i] > explained[best] else best
        if self.level_count:
            return self.levels[indices[best]]
        cdef double level = channel.origin + channel.span * places[best]
        return min(max(exp(level) if self.posterior.log else level, low), high)


cdef void draw_curves(Posterior posterior, double trials, search_draws *draws) noexcept nogil:
    """Curves at even steps of the mass, row after row, and what is sought of them."""
    cdef const Channel *channel = posterior.channel
    cdef bint aimed = not isnan(channel.z)
    cdef double ahead = 0.5, due, mass, scale, slope, edge, size
    cdef Py_ssize_t row, cell, draw = 0
    for row in range(ROWS):
        due, scale = DRAWS * posterior.masses[row], posterior.grid.scales[row]
        if ahead >= due:
            ahead -= due
            continue
        slope = 1 / scale
        for cell in range(CELLS):
            mass = due * channel.rows.shares[cell][row]
            while ahead < mass and draw < DRAWS:
                edge = posterior.grid.edges[cell][row]
                size = posterior.grid.edges[cell + 1][row] - edge
                draws.locations[draw], draws.slopes[draw] = edge + size * ahead / mass, slope
                draws.targets[0][draw] = draws.locations[draw] + (channel.z * scale if aimed else 0)
                draws.targets[1][draw] = posterior.log_scales[row]
                ahead, draw = ahead + 1, draw + 1
            ahead -= mass
    standardise(draws.targets[0], 1)
    if aimed:
        standardise(draws.targets[1], SCALE_WORTH_BESIDE_QUANTILE)
    elif channel.trips % MIDDLE > (trials == 1 and scale_spread(posterior) < SCALE_KNOWN):
        standardise(draws.targets[1], SCALE_WORTH)
    else:
        standardise(draws.targets[1], 0)


cdef double scale_spread(Posterior posterior) noexcept nogil:
    """The mean distance of ln scale from its mean."""
    cdef double mean = 0, spread = 0
    cdef Py_ssize_t row
    for row in range(ROWS):
        mean += posterior.masses[row] * posterior.log_scales[row]
    for row in range(ROWS):
        spread += posterior.masses[row] * fabs(posterior.log_scales[row] - mean)
    return spread


cdef inline double mean_of(const double *values) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t i, j
    for i in range(0, DRAWS, 4):
        for j in range(4):
            sums[j] += values[i + j]
    return (sums[0] + sums[1] + sums[2] + sums[3]) / DRAWS


cdef void standardise(double *values, double worth) noexcept nogil:
    """To mean 0 and variance `worth`, once squashed so that a few far draws do not take over."""
    cdef double[DRAWS] sizes
    cdef double mean = mean_of(values), unit
    cdef double tiny = 1e-12  # for draws that differ only by rounding
    cdef Py_ssize_t i
    for i in range(DRAWS):
        values[i] -= mean
        sizes[i] = fabs(values[i])
    unit = mean_of(sizes) + tiny
    for i in range(DRAWS):
        values[i] /= unit + sizes[i]
    mean = mean_of(values)
    for i in range(DRAWS):
        values[i] -= mean
        sizes[i] = values[i] ** 2
    unit = sqrt(worth / (mean_of(sizes) + tiny))
    for i in range(DRAWS):
        values[i] *= unit


cdef void propose(Planner planner, const Channel *channel, double *places) noexcept nogil:
    """Each candidate is a quantile of one of the curves drawn, unless the trip is a check."""
    cdef const search_draws *draws = &planner.draws
    cdef Py_ssize_t i, draw
    for i in range(CANDIDATES):
        draw = (i * STRIDE + channel.trips) % DRAWS
        places[i] = draws.locations[draw] + planner.aims[i] / draws.slopes[draw]
    cdef double check = place_of_check(planner, channel, places)
    if not isnan(check):
        clamp(places, check, check)


cdef double place_of_check(
    Planner planner, const Channel *channel, const double *places
) noexcept nogil:
    """Where this trip would tell the curve from a channel without one; NaN if it need not."""
    cdef const search_draws *draws = &planner.draws
    cdef Py_ssize_t i, sides = 0
    if (channel.trips + 1) % LOOK_BACK == 0:
        for i in range(DRAWS):
            sides += (draws.locations[i] > 1) - (draws.locations[i] < 0)
        if sides == DRAWS or -sides == DRAWS:
            return sides < 0
    cdef bint plateaus = (
        planner.trials > 1 and isnan(channel.z) and 0 <= channel.trips - FIRST_PLATEAU < 2
    )
    if not plateaus and (
        channel.trips < FIRST_CHECK or planner.posterior.log_total > flat_evidence(channel) + PROVEN
    ):
        return NAN
    cdef double centre = mean_of(draws.locations), spread = 0, end = places[0]
    cdef int side = 1 if channel.trips % 2 else -1
    if plateaus and has_seen_plateau(planner, centre, side):
        side = -side
        if has_seen_plateau(planner, centre, side):
            return NAN
    for i in range(DRAWS):
        spread += fabs(draws.locations[i] - centre) * draws.slopes[i] / DRAWS
    for i in range(CANDIDATES):
        end = max(end, places[i]) if side > 0 else min(end, places[i])
    return end if spread < PINNED else NAN


cdef bint has_seen_plateau(Planner planner, double centre, int side) noexcept nogil:
    cdef const Channel *channel = planner.posterior.channel
    cdef double slope = side * mean_of(planner.draws.slopes)
    cdef Py_ssize_t i
    for i in range(channel.trips):
        if trips_of(channel)[i].trials and (
            (place_of(planner.posterior, trips_of(channel)[i].threshold) - centre) * slope > PLATEAU
        ):
            return True
    return False


cdef inline void clamp(double *places, double lowest, double highest) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(CANDIDATES):
        places[i] = min(max(places[i], lowest), highest)


cdef (double, double) allowed_range(const Channel *channel) noexcept nogil:
    """The bounds, narrowed by `max_step`. Until both answers are seen, one stands for the other."""
    if isnan(channel.max_step):
        return channel.low, channel.high
    cdef double one = channel.lowest_one, zero = channel.highest_zero
    one, zero = one if one < INFINITY else zero, zero if zero > -INFINITY else one
    cdef double low = min(max(one - channel.max_step, channel.low), channel.high)
    return low, max(min(zero + channel.max_step, channel.high), low)


cdef (Py_ssize_t, Py_ssize_t) levels_within(
    const double *levels, Py_ssize_t count, double low, double high
) noexcept nogil:
    """The first and the last; or, if there is none, the next one up."""
    cdef Py_ssize_t first = nearest(levels, 0, count - 1, low)
    cdef Py_ssize_t last = nearest(levels, 0, count - 1, high)
    first += levels[first] < low and first < count - 1
    return first, max(last - (levels[last] > high), first)


cdef Py_ssize_t nearest(
    const double *levels, Py_ssize_t first, Py_ssize_t last, double level
) noexcept nogil:
    cdef Py_ssize_t middle
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if levels[middle] < level else (first, middle)
    return first if level - levels[first] < levels[last] - level else last
