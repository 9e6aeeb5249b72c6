"""Quantiles of the posterior of a curve's location and scale.

The prior is flat in the location and in ln scale, and free rates are integrated out. The grid is
rows of one scale each. Every row finds its own centre and width, so the grid follows a posterior
that bends, or that narrows as the scale shrinks.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport (
    INFINITY, NAN, ceil, cosh, erfc, exp, fabs, hypot, isfinite, isnan, log, sinh, sqrt,
)

from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles
from binid.curves.fit._response cimport (
    FLOOR, LAPSE, WITH_LIKELIHOOD, posterior_cells, posterior_row, response_line, response_sums,
)
from binid.curves.fit._scan cimport Details, Scan, StepCurve

import numpy as np

cnp.import_array()

cdef enum:
    # A row has a multiple of this many nodes. More of them, and of rows, buy accuracy with time.
    NODES = 8
    MOST_NODES = 128
    # The rows on either side of the first, at most.
    MOST_ROWS = 96
    # The decimals to which the log-likelihood is taken.
    DIGITS = 1

# Rows are this many deviations of ln scale apart, and at most this far.
cdef double ROW_SPACING = 1, WIDEST_SPACING = 0.3
# A row's nodes lie at 2 sinh(u) deviations from its centre, for even steps of u out to this.
cdef double ROW_REACH = 2.0
# Rows end where their mass is so many nats below what the tail that is asked for has.
cdef double DEPTH = 4.5
# The half-width of the kernel that smooths a cell, in cells.
cdef double SMOOTHING = 2.6
# With a greater deviation of ln scale the posterior is far from normal, and rows get more nodes.
cdef double VAGUE = 0.12
# The default prior of ln scale falls off below this share of the fitted scale, where a floor or a
# lapse may leave the likelihood flat.
cdef double FINEST = 1.0 / 8
# It also falls off above so many deviations of the informative levels, which say little about wider
# curves. Less shortens the intervals of adaptive logs, and lets their upper ends miss more often.
cdef double WIDEST = 8

# A column of `posterior_quantiles`' guesses: about where the posterior lies, and its prior's range.
cdef struct Guess:
    double location, scale, location_error, scale_error, correlation
    double lowest, highest, least_scale, greatest_scale


@cython.final
@cython.internal
cdef class Posterior:
    """The grid of the loaded channel. Locations are in the scan's unit, from `guess.location`."""

    cdef Scan scan
    cdef Guess guess
    cdef int free
    # The likelihood's power; and the scales below and above which the prior of ln scale falls off.
    cdef double weight, resolution, reach
    cdef object buffers
    cdef double *locations
    cdef double *masses
    cdef double *values
    cdef double *sharpness
    cdef double offsets[MOST_NODES]
    cdef double widths[MOST_NODES]
    cdef double cells[MOST_NODES]
    # Each row's ln scale, and the logs of the unit of its masses and of their sum.
    cdef double log_scales[2 * MOST_ROWS + 1]
    cdef double log_units[2 * MOST_ROWS + 1]
    cdef double log_totals[2 * MOST_ROWS + 1]
    cdef Py_ssize_t nodes, first, last
    cdef double spacing, log_top
    # The mean and deviation of the quantity that `values` holds.
    cdef double mean, deviation

    def __cinit__(self, Scan scan):
        self.scan = scan
        cdef Py_ssize_t size = (2 * MOST_ROWS + 1) * MOST_NODES
        self.buffers = np.empty((4, size))
        self.locations = doubles(self.buffers)
        self.masses = self.locations + size
        self.values = self.masses + size
        self.sharpness = self.values + size

    cdef void set_nodes(self, Py_ssize_t nodes) noexcept nogil:
        cdef double step = 2 * ROW_REACH / nodes, u
        cdef Py_ssize_t j
        if nodes != self.nodes:
            self.nodes = nodes
            for j in range(nodes):
                u = (j + 0.5) * step - ROW_REACH
                self.offsets[j], self.widths[j] = 2 * sinh(u), 2 * cosh(u) * step

    cdef int fill_row(
        self, Py_ssize_t index, double log_scale, double *centre, double *width
    ) except -1 nogil:
        """Moves `centre` and `width` to the row's mean and deviation, and the nodes near them."""
        cdef posterior_row row
        cdef double scale = exp(log_scale), deviation, shift
        cdef Py_ssize_t j
        cdef int _attempt
        cdef bint settled
        row.pivot, row.slope, row.count = self.guess.location, 1 / scale, self.nodes
        row.lowest, row.highest = self.guess.lowest - row.pivot, self.guess.highest - row.pivot
        row.locations = self.locations + index * self.nodes
        row.masses, row.cells = self.masses + index * self.nodes, self.cells
        for _attempt in range(16):
            centre[0] = min(max(centre[0], row.lowest), row.highest)
            width[0] = min(width[0], (row.highest - row.lowest) / 4)
            for j in range(self.nodes):
                row.locations[j] = centre[0] + width[0] * self.offsets[j]
                row.cells[j] = width[0] * self.widths[j]
            self.scan.kernels.weigh_row(&self.scan.data, self.free, self.weight, &row)
            self.scan.spend(self.nodes * self.scan.data.count // 4)
            # A mass that sits on one node may lie anywhere in its cell, or beyond the last one.
            shift = fabs(row.mean - centre[0])
            deviation = max(1.25 * row.spread, 2 * width[0] * ROW_REACH / self.nodes, shift / 2)
            settled = shift < width[0] and 0.6 < deviation / width[0] < 1.6
            centre[0], width[0] = row.mean, deviation
            if settled:
                break
        # The prior's range ends inside the outermost rows.
        cdef double inside = (
            min(log_scale + self.spacing / 2, self.guess.greatest_scale)
            - max(log_scale - self.spacing / 2, self.guess.least_scale)
        )
        self.log_scales[index] = log_scale
        cdef double prior = scale / (scale + self.resolution) / hypot(1, scale / self.reach)
        self.log_units[index] = row.log_top + log(inside * prior)
        self.log_totals[index] = self.log_units[index] + log(row.total)
        self.log_top = max(self.log_top, self.log_totals[index])
        return 0

    cdef int fill_rows(self, double log_scale, double depth) except -1 nogil:
        """From this one outward, until the next would leave the prior or lie below `depth`."""
        cdef Guess *guess = &self.guess
        cdef double slope = guess.correlation * guess.location_error / guess.scale_error
        cdef double first_centre = slope * (exp(log_scale) - guess.scale)
        cdef double first_width = guess.location_error * sqrt(max(1 - guess.correlation**2, 1e-6))
        cdef double centre, width, drift, growth, place, before, fall
        cdef Py_ssize_t index, side
        self.log_top = -INFINITY
        self.fill_row(MOST_ROWS, log_scale, &first_centre, &first_width)
        for side in range(-1, 2, 2):
            index, centre, width, place = MOST_ROWS, first_centre, first_width, log_scale
            growth, fall = exp(side * self.spacing), 0
            drift = slope * exp(log_scale) * (growth - 1)
            while (
                0 < index < 2 * MOST_ROWS and self.log_totals[index] - fall > self.log_top - depth
                and guess.least_scale < place + side * self.spacing * 0.51 < guess.greatest_scale
            ):
                index, place, before = index + side, place + side * self.spacing, centre
                centre, width = centre + drift, width * sqrt(growth)
                self.fill_row(index, place, &centre, &width)
                drift = (centre - before) * growth
                fall = max(self.log_totals[index - side] - self.log_totals[index], 0)
            if side < 0:
                self.first = index
        self.last = index
        return 0

    cdef int build(self, double deviate) except -1 nogil:
        """A grid that is fine and wide enough for quantiles up to so many deviations out."""
        cdef double fineness = deviate / 2 * sqrt(deviate / 2), total = 0, mean, square, mass
        cdef double log_scale = log(self.guess.scale)
        cdef double error = self.guess.scale_error / self.guess.scale
        cdef Py_ssize_t index, j
        cdef int _attempt
        for _attempt in range(6):
            log_scale = min(max(log_scale, self.guess.least_scale), self.guess.greatest_scale)
            self.set_nodes(min(<int>(deviate * (1 + (error > VAGUE))) * NODES, MOST_NODES))
            self.spacing = min(
                ROW_SPACING * error, WIDEST_SPACING,
                (self.guess.greatest_scale - self.guess.least_scale) / 8,
            ) / fineness
            self.fill_rows(log_scale, deviate**2 / 2 + DEPTH)
            total = mean = square = 0
            for index in range(self.first, self.last + 1):
                mass = exp(self.log_totals[index] - self.log_top)
                total += mass
                mean += mass * (index - MOST_ROWS)
                square += mass * (index - MOST_ROWS) ** 2
            mean /= total
            error = sqrt(max(square / total - mean**2, 0.04))  # in rows
            if error > 0.75 * fineness and (
                self.first > 0 and self.last < 2 * MOST_ROWS
                or self.spacing == WIDEST_SPACING / fineness
            ):
                break
            log_scale, error = log_scale + mean * self.spacing, error * self.spacing
        for index in range(self.first, self.last + 1):
            mass = exp(self.log_units[index] - self.log_top) / total
            for j in range(index * self.nodes, (index + 1) * self.nodes):
                self.masses[j] *= mass
        return 0

    cdef void set_quantity(self, double z) noexcept nogil:
        """Fills the cells with location + z scale, or with ln scale if z is NaN."""
        cdef Py_ssize_t index, j, nodes = self.nodes, up, down
        cdef double *values = self.values
        cdef double offset, along, extent, per_row, mean = 0, square = 0
        cdef bint located = not isnan(z)
        for index in range(self.first, self.last + 1):
            offset = z * exp(self.log_scales[index]) if located else self.log_scales[index]
            for j in range(index * nodes, (index + 1) * nodes):
                values[j] = located * self.locations[j] + offset
        offset = values[MOST_ROWS * nodes + nodes // 2]
        for index in range(self.first, self.last + 1):
            up, down = nodes * (index < self.last), nodes * (index > self.first)
            per_row = nodes / max(<double>(up + down), 1)
            along = (values[(index + 1) * nodes - 1] - values[index * nodes]) / (
                2 * self.offsets[nodes - 1]
            )
            for j in range(index * nodes, (index + 1) * nodes):
                extent = max(
                    fabs(values[j + up] - values[j - down]) * per_row,
                    along * self.widths[j - index * nodes], 1e-150,
                )
                self.sharpness[j] = 1 / (SMOOTHING * extent)
            for j in range(index * nodes, (index + 1) * nodes):
                mean += self.masses[j] * (values[j] - offset)
                square += self.masses[j] * (values[j] - offset) ** 2
        self.mean, self.deviation = offset + mean, sqrt(max(square - mean**2, 1e-300))

    cdef double quantile(self, double deviate) noexcept nogil:
        """Where the posterior's CDF equals the normal one at `deviate`: Newton's, in a bracket."""
        cdef Py_ssize_t start = self.first * self.nodes
        cdef posterior_cells cells = posterior_cells(
            self.values + start, self.sharpness + start, self.masses + start,
            (self.last + 1) * self.nodes - start,
        )
        cdef double side = 1 if deviate <= 0 else -1, share = erfc(fabs(deviate) / sqrt(2)) / 2
        # In units of the deviation, and mirrored so that the tail is the lower one.
        cdef double place = -fabs(deviate), low = -INFINITY, high = INFINITY, mass, density, move
        cdef int _iteration
        for _iteration in range(100):
            mass = self.scan.kernels.mass_beyond(
                &cells, self.mean + side * place * self.deviation, side, &density
            )
            low, high = (place, high) if mass < share else (low, place)
            move = log(share / mass) * mass / (density * self.deviation) if mass > 0 else NAN
            if fabs(log(share / mass)) < 3e-3 and density > 0 or high - low < 1e-9:
                place += move if high - low >= 1e-9 else 0
                break
            if not (low < place + move < high and fabs(move) < 1 + fabs(place)):
                move = (
                    (low + high) / 2 - place if isfinite(high - low)
                    else (1 if mass < share else -1) * (1 + fabs(place)) / 2
                )
            place += move
        return self.mean + side * place * self.deviation


cdef void set_default_prior(Scan scan, Posterior posterior, const StepCurve *step) noexcept nogil:
    """Any location near the levels, and any scale up to their span; or as far as the fit lies.

    For a step, the prior is flat in the scale itself.
    """
    cdef Guess *guess = &posterior.guess
    cdef double gap, margin
    if step:
        posterior.resolution = scan.span
        gap = step.high - step.low
        gap = gap if isfinite(gap) else scan.span / scan.data.count
        guess[0] = Guess(guess.location, gap / 4, gap / 4, gap / 4, 0, 0, 0, 0, 0)
    else:
        posterior.resolution = FINEST * guess.scale
        # This ratio of errors is the deviation of the informative levels, in scales.
        posterior.reach = WIDEST * guess.scale * guess.location_error / guess.scale_error * sqrt(
            max(1 - guess.correlation**2, 1e-6)
        )
    margin = max(scan.span, 10 * guess.location_error)
    guess.lowest = min(scan.data.levels[0], guess.location) - margin
    guess.highest = max(scan.data.levels[0] + scan.span, guess.location) + margin
    guess.least_scale = guess.scale / 1000
    guess.greatest_scale = max(scan.span / scan.deviation, 3 * guess.scale)


cdef double open_end(
    Scan scan, const Guess *guess, const StepCurve *step, double share, double side, double least
) noexcept nogil:
    """An end of an interval that a flat curve or a step leaves open, and else NaN.

    The prior would close it, but the data do not: those curves are within `least` of the best.
    """
    cdef response_line line = response_line(guess.location, 0, 1 / guess.scale)
    cdef response_sums sums
    if step:
        sums.log_likelihood = step.log_likelihood
    else:
        scan.kernels.sum(&scan.data, &line, WITH_LIKELIHOOD, &sums)
    least = sums.log_likelihood - least
    cdef double floor = scan.data.rates[FLOOR], ceiling = 1 - scan.data.rates[LAPSE]
    if isnan(share) and side < 0:
        return 0 if scan.best_step(0).log_likelihood > least else NAN
    if not isnan(share):  # a quantile infinitely far away belongs to a flat curve on one side of it
        share = floor + share * (ceiling - floor)
        floor, ceiling = (floor, share) if side > 0 else (share, ceiling)
    return side * INFINITY if scan.flat_likelihood(floor, ceiling) > least else NAN


cdef inline double across_gap(const StepCurve *step, double side, double end) noexcept nogil:
    """A step anywhere in its gap fits best, so an interval's `end` may not fall short of that."""
    if isnan(step.mixed):
        return max(end, step.high) if side > 0 else min(end, step.low)
    return max(end, step.mixed) if side > 0 else min(end, step.mixed)


def posterior_quantiles(Scan scan not None, guesses, records, shares, z, deviates, weights):
    """Quantiles of location + z scale, or of the scale where z is NaN; (m, channels).

    `guesses` has nine rows: location, scale, their errors and correlation, and the
    prior's two ranges. Without a location, the answers are NaN. Without a prior the data set one,
    and a guess without a scale then means a step. `records` are the `DETAILS`. The other arrays
    are (m, channels): F(z), z, the normal deviate of the quantile's probability, and the power to
    which the likelihood is raised. Rows that differ only in the first three share one grid.
    """
    cdef Matrix starts = Matrix(guesses), share = Matrix(shares), place = Matrix(z)
    cdef Matrix deviate = Matrix(deviates), weight = Matrix(weights)
    cdef cnp.ndarray kept = np.ascontiguousarray(records)
    assert kept.nbytes == scan.channels * sizeof(Details)
    cdef cnp.ndarray answers = np.full((deviate.layout.rows, scan.channels), NAN)
    cdef const Details *details = <const Details *>cnp.PyArray_DATA(kept)
    cdef double *out = doubles(answers)
    cdef Posterior posterior = Posterior(scan)
    cdef Guess *guess = &posterior.guess
    cdef StepCurve jump
    cdef const StepCurve *step
    cdef double built, needed, quantity = 0, answer, side
    cdef Py_ssize_t channel, i, j
    cdef bint own_prior, fresh
    with nogil:
        for channel in range(scan.channels):
            starts.read(0, 9, channel, 1, <double *>guess, 1)
            if isnan(guess.location):
                continue
            scan.load(channel, details[channel].left_out[FLOOR], details[channel].left_out[LAPSE])
            scan.neglect_tails(DIGITS, 1)
            for j in range(9):
                (<double *>guess)[j] /= 1 if j == 4 else scan.unit
            own_prior, step, posterior.resolution, built = not isnan(guess.lowest), NULL, 0, 0
            posterior.reach = INFINITY
            if isnan(guess.scale):
                jump, step = scan.best_step(0), &jump
            if not own_prior:
                set_default_prior(scan, posterior, step)
            guess.least_scale = log(guess.least_scale)
            guess.greatest_scale = log(guess.greatest_scale)
            posterior.free = details[channel].free
            for i in range(deviate.layout.rows):
                side = deviate.at(i, channel)
                needed = max(ceil(fabs(side)), 2)
                fresh = needed != built or weight.at(i, channel) != posterior.weight
                if fresh:
                    posterior.weight, built = weight.at(i, channel), needed
                    posterior.build(needed)
                if fresh or isnan(quantity) != isnan(place.at(i, channel)) or (
                    fabs(quantity - place.at(i, channel)) > 0
                ):
                    quantity = place.at(i, channel)
                    posterior.set_quantity(quantity)
                scan.spend(posterior.nodes * 16)
                answer = NAN
                if not own_prior and side and (
                    guess.scale_error * fabs(side) > guess.scale * sqrt(posterior.weight) / 5
                ):
                    answer = open_end(
                        scan, guess, step, share.at(i, channel), side / fabs(side),
                        side**2 / 2 / posterior.weight,
                    )
                if isnan(answer):
                    answer = posterior.quantile(side)
                    if isnan(quantity):
                        answer = exp(min(max(answer, guess.least_scale), guess.greatest_scale))
                    else:
                        answer += guess.location
                        answer = across_gap(step, side, answer) if step else answer
                out[i * scan.channels + channel] = answer * scan.unit
    return answers
