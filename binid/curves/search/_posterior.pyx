# distutils: sources = csrc/search/baseline.c
"""A channel's posterior, on a small grid that follows it.

The prior is flat in the location and in ln scale. This posterior steers the search and is not its
result, so it can doubt the model: it allows for stray answers, and trusts no count fully.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, asinh, exp, fabs, hypot, lgamma, log, sqrt

from binid._core.cpu cimport chosen_set
from binid._core.vectors cimport doubles
from binid.curves.search._channel cimport (
    CELLS, TABLE_SIZE, Trip, search_for, search_rows, trips_of,
)

import functools

import numpy as np

cnp.import_array()

# The prior reaches this far beyond the bounds, so that it can tell a location that lies there.
cdef double MARGIN = 0.125
PRIOR_MARGIN, GRID_SHAPE = MARGIN, (CELLS, ROWS)
# The least floor and lapse, in answers a trip. More recovers sooner from a stray answer that the
# options did not allow for, and spends more trials on making sure.
cdef double STRAYS = 0.005
# The same where only the options count, so that no probability is 0.
cdef double NO_STRAYS = 1e-8
# What may be missing from the floor and from the lapse, as shares of the rise; each is as likely.
cdef enum:
    RIVALS = 6
cdef double[RIVALS][2] MISSING_RATES = [
    [0.003, 0.003], [0.03, 0.03], [0.1, 0], [0, 0.1], [0.4, 0], [0, 0.4],
]
# The grid is not moved for rates that, where it lies, fit worse by so many nats.
cdef double HOPELESS = 3

# The rows reach at most this far in u. Less resolves the scale better, and follows it later.
cdef double ROW_REACH = 2.5
# An axis is laid anew once its mass is this many times narrower or wider than it was laid for, or
# has moved by that width. Less follows the posterior more closely, and takes longer.
cdef double SLACK = 2
# Rows that hold less than this share of the mass may lag behind it.
cdef double LAGGING = 0.25
# A row whose mass spreads over fewer cells than this may weigh far more than it seems to.
cdef double UNRESOLVED = 0.4
# Cells stay well above the rounding of a double.
cdef double LEAST_WIDTH = 1e-12

cdef enum:
    # The most times that the grid is laid anew after a trip, and that rows wait for their cells.
    MOST_ROUNDS = 24
    MOST_WAITS = 8
    # Each trip pays for weighing so many anew. Counts that no curve fits can keep the grid moving,
    # and the time would then grow with the square of the trips.
    BUDGET = 128
    # A product of so many probabilities, each above `NO_STRAYS`, cannot underflow.
    SAFE_FACTORS = 32


@functools.cache
def _table_of(link):
    """F at even steps of z, as far as a double tells it from 1; the first z; the steps per z."""
    first, last = link.quantile(np.array([2.0**-53, 1 - 2.0**-53]))
    return link.cdf(np.linspace(first, last, TABLE_SIZE)), first, (TABLE_SIZE - 1) / (last - first)


@cython.final
cdef class Posterior:
    """Working space for one thread."""

    def __cinit__(self, link, bint in_log):
        self.kernels, self.log = search_for(chosen_set()), in_log
        self.table, self.shape.first_z, self.shape.per_z = _table_of(link)
        self.shape.table = doubles(self.table)

    cdef void catch_up(self, Channel *channel) noexcept nogil:
        """Takes in the trips one by one, so that it does not matter when this is called."""
        cdef const Trip *trip
        self.channel = channel
        self.floor, self.lapse, self.strays = channel.floor, channel.lapse, STRAYS
        if not channel.scale_width:
            begin_with_prior(self)
        lay_out(self)
        if channel.absorbed == channel.trips:
            share_mass(self)
        while channel.absorbed < channel.trips:
            trip = trips_of(channel) + channel.absorbed
            channel.absorbed += 1
            if not trip.trials:
                share_mass(self)
                continue
            if trip.ones:
                channel.lowest_one = min(channel.lowest_one, trip.threshold)
            if trip.ones < trip.trials:
                channel.highest_zero = max(channel.highest_zero, trip.threshold)
            channel.weighed_ones += weight_of(trip) * trip.ones
            channel.weighed_zeros += weight_of(trip) * (trip.trials - trip.ones)
            self.kernels.begin(&channel.rows, &self.grid)
            weigh(self, trip)
            self.kernels.finish(&self.grid, &channel.rows)
            share_mass(self)
            if channel.absorbed >= channel.due:
                channel.due = channel.absorbed + follow(self) * channel.absorbed // BUDGET

    cdef search_curve curve(self, double trials) noexcept nogil:
        cdef double least = self.strays * (1 - self.floor - self.lapse) / trials
        cdef search_curve curve = self.shape
        curve.floor, curve.lapse = max(self.floor, least), max(self.lapse, least)
        return curve

    cdef void summarise(self, Channel *channel, Summary *summary) noexcept nogil:
        """Under the given rates, and the best of greater ones. It spoils the channel's grid."""
        self.catch_up(channel)
        cdef search_rows rows = channel.rows
        cdef double centre = channel.scale_centre, width = channel.scale_width
        cdef double steered = self.log_total, rise = 1 - channel.floor - channel.lapse
        self.strays = NO_STRAYS
        rebuild(self)
        follow(self)
        summary.given = summary.raised = locate(self)
        cdef double given = self.log_total, best = -INFINITY, odds = 0
        cdef Py_ssize_t i
        for i in range(RIVALS):
            channel.rows, channel.scale_centre, channel.scale_width = rows, centre, width
            self.floor = channel.floor + rise * MISSING_RATES[i][0]
            self.lapse = channel.lapse + rise * MISSING_RATES[i][1]
            rebuild(self)
            if self.log_total > given - HOPELESS:
                follow(self)
            odds += exp(min(self.log_total - given, 100)) / RIVALS
            if self.log_total > best:
                best, summary.raised = self.log_total, locate(self)
        summary.rise, summary.strays = max(given, steered) - flat_evidence(channel), log(odds)


def summaries_of(cnp.ndarray rows not None, link, bint in_log):
    """A `Summary` of each channel of a snapshot, whose grids this spoils."""
    cdef Posterior posterior = Posterior(link, in_log)
    cdef cnp.ndarray summaries = np.empty((len(rows), sizeof(Summary) // sizeof(double)))
    cdef Summary *out = <Summary *>doubles(summaries)
    cdef Py_ssize_t index
    with nogil:
        for index in range(rows.shape[0]):
            posterior.summarise(<Channel *>(rows.data + index * rows.strides[0]), out + index)
    return summaries


cdef inline double weight_of(const Trip *trip) noexcept nogil:
    return 1 / (1 + min(trip.ones, trip.trials - trip.ones) / TRUSTED)


cdef inline void weigh(Posterior posterior, const Trip *trip) noexcept nogil:
    cdef search_curve curve = posterior.curve(trip.trials)
    cdef double weight = weight_of(trip)
    posterior.kernels.weigh(
        &curve, place_of(posterior, trip.threshold), weight * trip.ones,
        weight * (trip.trials - trip.ones), &posterior.grid,
    )


cdef void begin_with_prior(Posterior posterior) noexcept nogil:
    cdef Channel *channel = posterior.channel
    cdef Py_ssize_t row
    channel.scale_centre = (channel.least_log_scale + channel.greatest_log_scale) / 2
    channel.scale_width = channel.greatest_log_scale - channel.scale_centre
    for row in range(ROWS):
        channel.rows.centres[row] = channel.rows.widths[row] = 0.5
    rebuild(posterior)


cdef void lay_rows(Posterior posterior) noexcept nogil:
    cdef const Channel *channel = posterior.channel
    cdef double centre = channel.scale_centre, width = channel.scale_width
    cdef double first = max(asinh((channel.least_log_scale - centre) / width), -ROW_REACH)
    cdef double last = min(asinh((channel.greatest_log_scale - centre) / width), ROW_REACH)
    cdef double step = (last - first) / ROWS, power = exp(first), growth = exp(step)
    cdef double below = (power - 1 / power) / 2, above
    cdef Py_ssize_t row
    posterior.first_u, posterior.step_u = first, step
    for row in range(ROWS):
        power *= growth
        above = (power - 1 / power) / 2
        posterior.log_scales[row] = centre + width * (below + above) / 2
        posterior.heights[row], below = width * (above - below), above
        posterior.grid.scales[row] = exp(posterior.log_scales[row])


cdef inline void lay_out(Posterior posterior) noexcept nogil:
    lay_rows(posterior)
    posterior.kernels.lay_out(&posterior.channel.rows, -MARGIN, 1 + MARGIN, &posterior.grid)


cdef void share_mass(Posterior posterior) noexcept nogil:
    cdef const double *log_masses = posterior.channel.rows.log_masses
    cdef double top = -INFINITY, total = 0
    cdef Py_ssize_t row
    for row in range(ROWS):
        top = max(top, log_masses[row])
    for row in range(ROWS):
        posterior.masses[row] = exp(max(log_masses[row] - top, -100))
        total += posterior.masses[row]
    for row in range(ROWS):
        posterior.masses[row] /= total
    posterior.log_total = top + log(total)


cdef void rebuild(Posterior posterior) noexcept nogil:
    """Weighs a new grid by the prior and by all the trips that were taken in."""
    cdef Channel *channel = posterior.channel
    cdef double area = (1 + 2 * MARGIN) * (channel.greatest_log_scale - channel.least_log_scale)
    cdef Py_ssize_t i
    lay_out(posterior)
    for i in range(ROWS):
        channel.rows.log_masses[i] = log(posterior.heights[i] / area)
    posterior.kernels.begin(NULL, &posterior.grid)
    for i in range(channel.absorbed):
        if trips_of(channel)[i].trials:
            weigh(posterior, trips_of(channel) + i)
        if (i + 1) % SAFE_FACTORS == 0:
            posterior.kernels.fold(&posterior.grid)
    posterior.kernels.finish(&posterior.grid, &channel.rows)
    share_mass(posterior)


cdef (double, double) scale_moments(Posterior posterior) noexcept nogil:
    """The centre and width of the mass in ln scale, as `finish` finds those along a row."""
    cdef double mean = 0, square = 0, width = posterior.channel.scale_width
    cdef Py_ssize_t row
    for row in range(ROWS):
        mean += posterior.masses[row] * (row + 0.5)
        square += posterior.masses[row] * (row + 0.5) ** 2
    cdef double power = exp(posterior.first_u + posterior.step_u * mean)
    cdef double reach = exp(posterior.step_u * sqrt(max(square - mean**2, 0) + 1.0 / 12))
    return (
        posterior.channel.scale_centre + width * (power - 1 / power) / 2,
        max(width * (power + 1 / power) * (reach - 1 / reach) / 4, LEAST_WIDTH),
    )


cdef inline bint fits(
    double centre, double width, double laid_centre, double laid_width
) noexcept nogil:
    cdef double ratio = max(width, LEAST_WIDTH) / laid_width
    return 1 / SLACK < ratio < SLACK and fabs(centre - laid_centre) < laid_width


cdef int follow(Posterior posterior) noexcept nogil:
    """Moves the grid until it fits the mass, and returns how often.

    The cells come first, since the rows' masses are wrong until they are resolved.
    """
    cdef Channel *channel = posterior.channel
    cdef const search_grid *grid = &posterior.grid
    cdef const search_rows *laid = &channel.rows
    cdef double lagging, centre, width
    cdef bint resolved
    cdef int row, rounds
    for rounds in range(MOST_ROUNDS):
        lagging, resolved = 0, True
        for row in range(ROWS):
            if not fits(grid.centres[row], grid.widths[row], laid.centres[row], laid.widths[row]):
                lagging += posterior.masses[row]
                resolved &= grid.spreads[row] > UNRESOLVED
        centre, width = scale_moments(posterior)
        if resolved and lagging < LAGGING and fits(
            centre, width, channel.scale_centre, channel.scale_width
        ):
            return rounds
        if resolved or (rounds + 1) % MOST_WAITS == 0:
            channel.scale_centre, channel.scale_width = centre, width
        move_rows(posterior)
        rebuild(posterior)
    return MOST_ROUNDS


cdef void move_rows(Posterior posterior) noexcept nogil:
    """Puts each new row where the mass of the two old rows around it lies."""
    cdef double[ROWS] scales = posterior.grid.scales
    cdef const double *centres = posterior.grid.centres
    cdef const double *widths = posterior.grid.widths
    cdef search_rows *rows = &posterior.channel.rows
    cdef double share
    cdef Py_ssize_t row, old = 0
    lay_rows(posterior)
    for row in range(ROWS):
        while old < ROWS - 2 and scales[old + 1] < posterior.grid.scales[row]:
            old += 1
        share = (posterior.grid.scales[row] - scales[old]) / (scales[old + 1] - scales[old])
        share = min(share, 1) if share > 0 else 0
        rows.centres[row] = centres[old] + share * (centres[old + 1] - centres[old])
        rows.widths[row] = max(widths[old] + share * (widths[old + 1] - widths[old]), LEAST_WIDTH)


cdef Guess locate(Posterior posterior) noexcept nogil:
    """The heaviest row, with the slope of the ridge from there to its heavier neighbour."""
    cdef const double *masses = posterior.masses
    cdef const double *centres = posterior.grid.centres
    cdef const double *scales = posterior.grid.scales
    cdef Py_ssize_t row, top = 0
    for row in range(ROWS):
        top = row if masses[row] > masses[top] else top
    cdef bint upward = top == 0 or top < ROWS - 1 and masses[top + 1] > masses[top - 1]
    cdef Py_ssize_t other = top + 1 if upward else top - 1
    cdef double scale_error = scales[top] * scale_moments(posterior)[1]
    cdef double slope = (centres[other] - centres[top]) / (scales[other] - scales[top])
    cdef double error = hypot(posterior.grid.widths[top], slope * scale_error)
    cdef double origin = posterior.channel.origin, span = posterior.channel.span
    return Guess(
        origin + span * centres[top], span * scales[top], span * error, span * scale_error,
        slope * scale_error / error, posterior.floor, posterior.lapse,
    )


cdef double flat_evidence(const Channel *channel) noexcept nogil:
    """The log-likelihood of one rate at every threshold: averaged over it, or the curve's middle.

    The latter is the harder to beat, since halving the range aims at just that rate.
    """
    cdef double ones = channel.weighed_ones, zeros = channel.weighed_zeros
    cdef double averaged = lgamma(ones + 1) + lgamma(zeros + 1) - lgamma(ones + zeros + 2)
    cdef double middle = (1 + channel.floor - channel.lapse) / 2
    return max(averaged, ones * log(middle) + zeros * log(1 - middle))
