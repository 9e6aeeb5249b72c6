"""The per-sample loop of `Tracker`, and the status of each channel."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isfinite
from libc.stdint cimport int64_t, uint64_t

from binid._stats.kalman cimport (
    BANK_LINES, DRIFT_RUNGS, MOST_TRACKED, NORMAL_95, SCALE, bank_kernels, bank_line, bank_status,
    bank_vitals, channel_stream, kalman_bank, marginal, random_word, tracked,
)
from binid.sensors._source cimport LANES, NO_ANSWER, SENSOR_ERROR, observe_one
from binid.sequential._stepper cimport (
    COMMON_FIELDS, COUNT, INVERTED, THRESHOLD, Stepper, estimate, prepared_steps, tile
)

from binid._core.status import Status
from binid._stats.kalman import bank_layout

cnp.import_array()

cdef extern from "tile_steps.h" nogil:
    void keep(const tile *, Py_ssize_t, double, int, double, double, double)

cdef enum:
    LOW = COMMON_FIELDS
    HIGH
    STREAM
    # The last threshold that was not the one asked for, and the least step between two such.
    LAST_APPLIED
    CODE
    # How often answers at the bounds have been wrong, at each end in turn, signed by the last end.
    CROSSED
    TRACKER_FIELDS
    # The crossings of a reversed channel. A coin makes as many once in 6,000 tries.
    SURELY_REVERSED = 8
    # What `summarise` needs of working space.
    WORK = 2 * DRIFT_RUNGS

cdef Py_ssize_t BANK_SIZE = sizeof(bank_vitals) // sizeof(double) + BANK_LINES(1) * DRIFT_RUNGS
cdef int64_t OUT_OF_RANGE = Status.OUT_OF_RANGE, AT_BOUND = Status.AT_BOUND
cdef int64_t UNIDENTIFIED = Status.UNIDENTIFIED, UNFINISHED = Status.UNFINISHED
cdef int64_t REVERSED = Status.REVERSED
# The standard deviation of a value that may be anywhere in the range, in halves of the range.
cdef double UNIFORM = 3**-0.5
# In codes of a converter: a dither that always reaches a second code, without which the noise and
# the value cannot be told apart, and the noise below which only the code is known.
cdef double DITHER = 0.6, QUIET = 0.25

FIELDS = {
    "low": LOW, "high": HIGH, "stream": STREAM, "last_applied": LAST_APPLIED, "code": CODE,
    "crossed": CROSSED,
}
RECORD = bank_layout(1, DRIFT_RUNGS)
FIELD_COUNT = TRACKER_FIELDS + BANK_SIZE


# The bank counts from the centre of the range, in halves of it.
cdef inline double centre_of(const double *cell) noexcept nogil:
    return cell[LOW * LANES] / 2 + cell[HIGH * LANES] / 2


cdef inline double half_of(const double *cell) noexcept nogil:
    return cell[HIGH * LANES] / 2 - cell[LOW * LANES] / 2


cdef inline double in_halves(const double *cell, double level) noexcept nogil:
    return min(max((level - centre_of(cell)) / half_of(cell), -1e100), 1e100)


cdef inline void move_on(double *cell, const tracked *channel, double applied) noexcept nogil:
    """Sets the next threshold, and notes what the last one showed of the converter."""
    cdef double level = centre_of(cell) + half_of(cell) * channel.threshold, step
    cdef int end = (applied >= cell[HIGH * LANES]) - (applied <= cell[LOW * LANES])
    if applied != cell[THRESHOLD * LANES]:
        step = fabs(applied - cell[LAST_APPLIED * LANES])
        if step and (step < cell[CODE * LANES] or not cell[CODE * LANES]):
            cell[CODE * LANES] = step
        cell[LAST_APPLIED * LANES] = applied
    if cell[CODE * LANES]:
        level += DITHER * cell[CODE * LANES] * (<int64_t>channel.word / 2.0**63)
    if end and (end > 0) == channel.bit:
        cell[CROSSED * LANES] = 0
    elif end and end * cell[CROSSED * LANES] <= 0:
        cell[CROSSED * LANES] = end - cell[CROSSED * LANES]
    level = level if level > cell[LOW * LANES] else cell[LOW * LANES]
    cell[THRESHOLD * LANES] = min(level, cell[HIGH * LANES])
    cell[COUNT * LANES] += 1


cdef void start_channels(Stepper loop, void *key, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef kalman_bank bank
    cdef Py_ssize_t channel
    for channel in range(first, stop):
        bank = (<TrackerLoop>loop).bank_of(channel, NULL)
        bank_kernels().open(&bank, 0, UNIFORM, 0)
        loop.cell(channel, THRESHOLD)[0] = centre_of(loop.cell(channel, 0))
        loop.cell(channel, LAST_APPLIED)[0] = loop.cell(channel, LOW)[0]
        loop.cell(channel, STREAM)[0] = channel_stream((<uint64_t *>key)[0], channel) >> 11


cdef class TrackerLoop(Stepper):
    def __cinit__(self):
        self.tile_lanes = LANES

    cdef inline kalman_bank bank_of(self, Py_ssize_t channel, double *work) noexcept nogil:
        cdef double *record = self.cell(channel - channel % LANES, TRACKER_FIELDS)
        record += channel % LANES * BANK_SIZE
        return kalman_bank(1, DRIFT_RUNGS, <bank_vitals *>record, work, -1, 1, 1)

    def _start(self, uint64_t key):
        self.each_range(start_channels, &key)

    cdef int advance(self, const tile *work, prepared_steps *notes) noexcept nogil:
        cdef Py_ssize_t first = 0, lanes, step
        while first < work.lanes:
            lanes = min(work.lanes - first, <Py_ssize_t>MOST_TRACKED)
            for step in range(work.steps):
                if self.take_step(work, step, first, lanes):
                    return 1
            first += lanes
        return 0

    cdef inline int take_step(
        self, const tile *work, Py_ssize_t step, Py_ssize_t first, Py_ssize_t lanes
    ) noexcept nogil:
        """One step of a few lanes. Nonzero when the sensor failed."""
        cdef tracked answered[MOST_TRACKED]
        cdef double applied[MOST_TRACKED]
        cdef int bits[MOST_TRACKED]
        cdef double *cell
        cdef Py_ssize_t channel = work.channel + first, count = 0, at, i
        cdef marginal now
        for i in range(lanes):
            cell = self.cell(channel + i, 0)
            applied[i] = work.applied[first + i] if work.applied else cell[THRESHOLD * LANES]
            if work.bits:
                bits[i] = work.bits[first + i]
            else:
                bits[i] = observe_one(&work.signal, step, first + i, applied[i])
            if bits[i] == SENSOR_ERROR:
                return 1
            if bits[i] != NO_ANSWER:
                bits[i] = bits[i] != cell[INVERTED * LANES]
                answered[count] = tracked(
                    self.bank_of(channel + i, NULL).vitals, in_halves(cell, applied[i]), bits[i],
                    random_word(<int64_t>cell[STREAM * LANES], <int64_t>cell[COUNT * LANES]),
                )
                count += 1
        bank_kernels().track(answered, count)
        for i in reversed(range(lanes)):
            if bits[i] != NO_ANSWER:
                count -= 1
                move_on(self.cell(channel + i, 0), answered + count, applied[i])
            if work.history.every and (work.tick + step + 1) % work.history.every == 0:
                now = self.locate(channel + i)
                at = (work.tick + step) // work.history.every * work.history.channels + channel + i
                keep(work, at, applied[i], bits[i], now.value, now.low, now.high)
        return 0

    cdef marginal locate(self, Py_ssize_t channel) noexcept nogil:
        cdef double work[WORK]
        cdef kalman_bank bank = self.bank_of(channel, work)
        cdef marginal found = bank_kernels().summarise(&bank, 0)
        cdef double centre = centre_of(self.cell(channel, 0)), half = half_of(self.cell(channel, 0))
        cdef double code = self.cell(channel, CODE)[0] / half
        if bank_line(&bank, SCALE)[bank_kernels().best(&bank)] < QUIET * code:
            found.low = min(found.low, found.value - code / 2)
            found.high = max(found.high, found.value + code / 2)
        return marginal(
            centre + half * found.value, centre + half * found.low, centre + half * found.high
        )

    cdef estimate estimate_of(self, Py_ssize_t channel) noexcept nogil:
        cdef kalman_bank bank = self.bank_of(channel, NULL)
        cdef marginal found = self.locate(channel)
        cdef double low = self.cell(channel, LOW)[0], high = self.cell(channel, HIGH)[0]
        cdef int64_t status = bank_status(&bank)
        if fabs(self.cell(channel, CROSSED)[0]) >= SURELY_REVERSED:
            status = REVERSED
        elif not isfinite(found.high - found.low):
            status = UNIDENTIFIED
        elif not status & ~UNFINISHED and not low <= found.value <= high:
            status = OUT_OF_RANGE if found.high < low or found.low > high else status | AT_BOUND
        if status & ~(AT_BOUND | UNFINISHED):  # the interval rests on the model, as the value does
            return estimate(NAN, -INFINITY, INFINITY, NAN, 0.95, status)
        cdef double error = (found.high - found.low) / (2 * NORMAL_95)
        return estimate(found.value, found.low, found.high, error, 0.95, status)
