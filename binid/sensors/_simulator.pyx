# distutils: sources = csrc/noise/baseline.c
"""The comparator in front of simulated noise: the bit is U ≤ F((threshold − value) / scale)."""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, isfinite, isnan
from libc.stdint cimport int8_t, int64_t, uint64_t
from libc.string cimport memchr, memcpy, memset

from binid._core.cpu cimport chosen_set
from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles
from binid.sensors._source cimport (
    BRACKET_SCRATCH, CHORD_LANES, LANES, NO_ANSWER, SENSOR_ERROR, SPARE, BuiltIn, Source, brackets,
    chord, whole_groups,
)

cnp.import_array()

cdef extern from "noise/chord.h" nogil:
    enum: CELLS, STEPS_PER_WORD
    const double ROUNDING, FIRST_CELL
    uint64_t channel_stream(uint64_t key, uint64_t channel)
    unsigned cell_at(uint64_t stream, int64_t time)
    double uniform_at(uint64_t stream, int64_t time, unsigned cell)

    ctypedef struct noise_field:
        const double *data
        Py_ssize_t stride

    ctypedef struct noise_kernels:
        void (*bracket)(
            const double *, uint64_t, uint64_t, Py_ssize_t, int64_t, Py_ssize_t, noise_field,
            noise_field, double *, double *,
        ) noexcept nogil
        void (*classify)(uint64_t, int64_t, Py_ssize_t, int, int, int8_t *) noexcept nogil

    const noise_kernels *noise_for(int)

CELL_COUNT = CELLS

cdef enum:
    # What `classify` gives for a cell that holds the threshold.
    UNSURE = 2
    # Fewer steps than this do not repay the search for that cell.
    STEADY = 32
    # Steps of a channel that are classified at once. From MANY channels on an eighth as many are,
    # so that the rows which they are spread over stay in the cache.
    BLOCK = 4096
    MANY = 64
    # A chord that leaves more cells undecided on each side costs more than the brackets it spares.
    WIDEST_MARGIN = 2

# A chord in the noise's own units.
cdef struct enclosure:
    double low, high, offset, slope, margin


cdef const noise_kernels *kernels() noexcept nogil:
    return noise_for(chosen_set())


cdef inline double entry(Matrix field, Py_ssize_t row, Py_ssize_t channel) noexcept nogil:
    return field.at(row * (field.layout.rows > 1), channel * (field.layout.columns > 1))


cdef noise_field spread(
    Matrix field, Py_ssize_t row, Py_ssize_t lead, Py_ssize_t steps, Py_ssize_t channel,
    Py_ssize_t lanes, Py_ssize_t stride, double *out,
) noexcept nogil:
    """Lays out a value or a scale for the kernel, whose tile starts `lead` steps before `row`."""
    cdef Py_ssize_t step, lane
    cdef double shared
    cdef bint constant = field.layout.rows == 1
    if constant:
        row, lead, steps, stride = 0, 0, 1, max(stride, <Py_ssize_t>LANES)
    else:
        memset(out, 0, (lead + steps + STEPS_PER_WORD) * stride * sizeof(double))
    cdef double *start = out + lead * stride
    if lanes == 1 or field.layout.columns == 1:
        channel = channel if field.layout.columns > 1 else 0
        if constant:
            start[0] = entry(field, 0, channel)
        else:
            field.read(row, steps, channel, 1, start, stride)
        for step in range(steps if stride > 1 else 0):
            shared = start[step * stride]
            for lane in range(stride):
                start[step * stride + lane] = shared
    else:
        for lane in range(lanes, stride):
            start[lane] = 0
        field.read(row, steps, channel, lanes, start, stride)
    return noise_field(out, 0 if constant else stride)


cdef inline Py_ssize_t count_reached(
    const double *noise, Py_ssize_t spacing, Py_ssize_t count, double value, double scale,
    double threshold,
) noexcept nogil:
    """How many of the rising `noise` put the signal at or below the threshold."""
    cdef Py_ssize_t base = 0, half
    while count > 1:
        half = count // 2
        base += half * (value + scale * noise[(base + half - 1) * spacing] <= threshold)
        count -= half
    return base + (value + scale * noise[base * spacing] <= threshold)


cdef enclosure enclose(const double *ends, double least, double most) noexcept nogil:
    """A chord for noise from `least` to `most`, unless its margin is too wide.

    The margin covers the `ends` of each cell in that range, and of one on each side. The chord
    rises, so it has all further cells on their own sides too.
    """
    cdef Py_ssize_t first = count_reached(ends + 1, 2, CELLS, 0, 1, least) - 1
    cdef Py_ssize_t last = count_reached(ends, 2, CELLS, 0, 1, most), cell
    if not 0 <= first < last < CELLS:
        return enclosure(0, 0, 0, 0, INFINITY)
    cdef double slope = (last - first) / (ends[2 * last + 1] - ends[2 * first + 1])
    cdef double below = INFINITY, above = -INFINITY
    for cell in range(first, last + 1):
        below = min(below, cell - slope * ends[2 * cell + 1])
        above = max(above, cell - slope * ends[2 * cell])
        if above - below > 2 * WIDEST_MARGIN:
            break
    return enclosure(
        ends[2 * first + 1], ends[2 * last], (above + below) / 2, slope, (above - below) / 2
    )


cdef class Simulator(BuiltIn):
    cdef Matrix value, scale
    cdef uint64_t key
    cdef object table
    cdef const double *cells
    cdef const double *knots
    cdef const double *cdf
    cdef const double *rise
    cdef const double *slack
    cdef const Py_ssize_t *cell_knots

    def __init__(self, value, scale, table, key, channels, steps):
        BuiltIn.__init__(self, channels, channels is None, steps)
        self.value, self.scale, self.table, self.key = Matrix(value), Matrix(scale), table, key
        self.cells = doubles(table.cells)
        self.knots, self.cdf = doubles(table.knots), doubles(table.cdf)
        self.rise, self.slack = doubles(table.rise), doubles(table.slack)
        self.cell_knots = <const Py_ssize_t *>cnp.PyArray_DATA(table.cell_knots)
        self.tile_lanes = CHORD_LANES
        self.has_chords = len(value) == len(scale) == 1

    cdef void fill_brackets(
        self, Py_ssize_t steps, Py_ssize_t lanes, brackets *signal, double *scratch
    ) noexcept nogil:
        cdef Py_ssize_t stride = 1 if lanes == 1 else whole_groups(lanes), lane
        cdef Py_ssize_t lead = signal.time % STEPS_PER_WORD, row = signal.time - self.origin
        cdef Py_ssize_t words = (lead + steps + STEPS_PER_WORD - 1) // STEPS_PER_WORD
        cdef Py_ssize_t size = words * STEPS_PER_WORD * stride
        cdef Py_ssize_t quarter = BRACKET_SCRATCH // 4 - SPARE
        cdef double *upper = scratch + size + SPARE
        for lane in range(LANES):
            scratch[size + lane] = upper[size + lane] = 0
        kernels().bracket(
            self.cells, self.key, self.first_channel + signal.channel, stride,
            signal.time // STEPS_PER_WORD, words,
            spread(
                self.value, row, lead, steps, signal.channel, lanes, stride, scratch + 2 * quarter
            ),
            spread(
                self.scale, row, lead, steps, signal.channel, lanes, stride, scratch + 3 * quarter
            ),
            scratch, upper,
        )
        signal.ahead = signal.lower = scratch + lead * stride
        signal.upper = upper + lead * stride
        signal.stride = stride

    cdef bint fit_chord(self, Py_ssize_t channel, Py_ssize_t lanes, chord *line) noexcept nogil:
        # In the noise's own units the channels lie near one quantile, so one chord serves them all.
        cdef double least = INFINITY, most = -INFINITY, furthest = 0, value, scale
        cdef Py_ssize_t lane
        for lane in range(lanes):
            value = entry(self.value, 0, channel + lane)
            line.slope[lane] = 1 / entry(self.scale, 0, channel + lane)
            line.offset[lane] = value * line.slope[lane]
            least = min(least, (line.low[lane] - value) * line.slope[lane])
            most = max(most, (line.high[lane] - value) * line.slope[lane])
            furthest = max(furthest, abs(line.offset[lane]))
        cdef enclosure cells = enclose(self.cells, least, most)
        line.margin = cells.margin + FIRST_CELL * DBL_EPSILON / 2 + ROUNDING * (
            CELLS + cells.slope * (furthest + abs(cells.low) + abs(cells.high))
        )
        if not line.margin < WIDEST_MARGIN:
            return False
        for lane in range(lanes):
            value = entry(self.value, 0, channel + lane)
            scale = entry(self.scale, 0, channel + lane)
            line.low[lane], line.high[lane] = value + scale * cells.low, value + scale * cells.high
            line.offset[lane] = FIRST_CELL + (cells.offset - cells.slope * line.offset[lane])
            line.slope[lane] *= cells.slope
            line.streams[lane] = channel_stream(self.key, self.first_channel + channel + lane)
            if not isfinite(line.slope[lane]):
                return False
        for lane in range(lanes, whole_groups(lanes)):
            line.offset[lane], line.slope[lane], line.streams[lane] = 0, 0, 0
        return True

    cdef int resolve(self, int64_t time, Py_ssize_t channel, double threshold) noexcept nogil:
        cdef double value = entry(self.value, time - self.origin, channel)
        cdef double scale = entry(self.scale, time - self.origin, channel)
        cdef uint64_t stream = channel_stream(self.key, self.first_channel + channel)
        cdef unsigned cell = cell_at(stream, time)
        cdef bint one = value + scale * self.cells[2 * cell + 1] <= threshold
        if one != (value + scale * self.cells[2 * cell] > threshold):
            return one
        cdef Py_ssize_t first = self.cell_knots[2 * cell], last = self.cell_knots[2 * cell + 1]
        # Knots are compared as signals, just as brackets are, so both round alike at an atom.
        cdef Py_ssize_t knot = first - 1 + count_reached(
            self.knots + first, 1, last - first + 1, value, scale, threshold
        )
        if knot < first or knot == last:
            return knot == last
        cdef double u = uniform_at(stream, time, cell)
        cdef bint beneath = u <= self.cdf[knot], beyond = u > self.cdf[knot + 1]
        cdef double noise = (threshold - value) / scale, chance = self.cdf[knot]
        if self.rise[knot] > 0:
            chance += self.rise[knot] * (
                (noise - self.knots[knot]) / (self.knots[knot + 1] - self.knots[knot])
            )
        # One branch, which is nearly always taken: each of its parts is a toss-up.
        if beneath | beyond | (abs(u - chance) >= self.slack[knot]):
            return beneath | ((u <= chance) > beyond)
        return self.ask_scipy(u, noise)

    cdef int ask_scipy(self, double u, double noise) noexcept with gil:
        try:
            return u <= float(self.table.noise.cdf(noise))
        except BaseException as error:
            return self.fail(error)

    cdef Py_ssize_t read(
        self, int64_t time, Py_ssize_t steps, Py_ssize_t channel, Py_ssize_t lanes,
        const double *thresholds, int8_t *bits,
    ) noexcept nogil:
        if steps < STEADY or self.value.layout.rows > 1 or self.scale.layout.rows > 1:
            return Source.read(self, time, steps, channel, lanes, thresholds, bits)
        cdef Py_ssize_t top = 0, rows, lane, step
        cdef Py_ssize_t height = BLOCK if lanes < MANY else BLOCK // 8
        cdef int8_t column[BLOCK + 2 * STEPS_PER_WORD]
        cdef int8_t *start
        while top < steps:
            rows = min(height, steps - top)
            start = column + (time + top) % STEPS_PER_WORD
            for lane in range(lanes):
                if not self.read_steady(time + top, rows, channel + lane, thresholds[lane], column):
                    return top * lanes
                if lanes == 1:
                    memcpy(bits + top, start, rows)
                else:
                    for step in range(rows):
                        bits[(top + step) * lanes + lane] = start[step]
            top += rows
        return steps * lanes

    cdef bint read_steady(
        self, int64_t time, Py_ssize_t steps, Py_ssize_t channel, double threshold, int8_t *column
    ) noexcept nogil:
        """Bits of one channel whose chance of a 1 is constant, from the start of `time`'s word."""
        cdef Py_ssize_t lead = time % STEPS_PER_WORD
        cdef int8_t *start = column + lead
        if isnan(threshold):
            memset(start, NO_ANSWER, steps)
            return True
        cdef double value = entry(self.value, 0, channel), scale = entry(self.scale, 0, channel)
        kernels().classify(
            channel_stream(self.key, self.first_channel + channel),
            time // STEPS_PER_WORD,
            (lead + steps + STEPS_PER_WORD - 1) // STEPS_PER_WORD,
            count_reached(self.cells + 1, 2, CELLS, value, scale, threshold),
            count_reached(self.cells, 2, CELLS, value, scale, threshold),
            column,
        )
        cdef int8_t *unsure = <int8_t *>memchr(start, UNSURE, steps)
        while unsure != NULL:
            unsure[0] = self.resolve(time + (unsure - start), channel, threshold)
            if unsure[0] == SENSOR_ERROR:
                return False
            unsure = <int8_t *>memchr(unsure, UNSURE, steps - (unsure - start))
        return True
