# distutils: sources = csrc/self_tuning/baseline.c csrc/opening/baseline.c
"""The per-sample loop of the self-tuning estimator, and the status of each channel."""

cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int8_t, int64_t, uint64_t

from binid._core.cpu cimport chosen_set
from binid._core.status import Status
from binid._core.vectors cimport doubles
from binid.sensors._source cimport LANES, NO_ANSWER, SENSOR_ERROR, brackets, observe_one
from binid.sequential._stepper cimport (
    COMMON_FIELDS, COUNT, FINISHED, INVERTED, THRESHOLD, Stepper, estimate, first_kept,
    history_cursor, next_row, prepared_steps, tile,
)

cnp.import_array()

cdef extern from "self_tuning/kernels.h" nogil:
    ctypedef struct tuner_options:
        double low, high, resolution, tolerance, confidence

    ctypedef struct tuner:
        tuner_options given
        double block_end

    ctypedef struct bounded_value:
        double value, low, high

    ctypedef struct findings:
        double value, error, low, high, scale, outside, reversed
        bint beyond, stuck, unsteady, searching

    ctypedef struct self_tuning_kernels:
        double (*start)(tuner *, const tuner_options *, uint64_t, Py_ssize_t) noexcept nogil
        double (*tell)(tuner *, double, double, int, double *) noexcept nogil
        Py_ssize_t (*tell_block)(
            tuner *, double, const brackets *, Py_ssize_t, Py_ssize_t, Py_ssize_t, bint,
            double *, double *,
        ) noexcept nogil
        double (*answers_needed)(const tuner *) noexcept nogil
        bounded_value (*so_far)(const tuner *) noexcept nogil
        void (*report)(const tuner *, findings *) noexcept nogil

    const self_tuning_kernels *self_tuning_for(int)

cdef extern from "tile_steps.h" nogil:
    void keep(const tile *, Py_ssize_t, double, int, double, double, double)

# In a group, the tuners of its channels follow the common fields, one after another.
FIELD_COUNT = COMMON_FIELDS + sizeof(tuner) // sizeof(double)

cdef int64_t STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int64_t UNIDENTIFIED = Status.UNIDENTIFIED, UNSTEADY = Status.UNSTEADY
cdef int64_t AT_BOUND = Status.AT_BOUND, UNFINISHED = Status.UNFINISHED
# Each limit flags about one healthy channel in a thousand, or fewer.
cdef double REVERSED_SCORE = 3.3, OUTSIDE_NATS = 6


cdef const self_tuning_kernels *kernels() noexcept nogil:
    return self_tuning_for(chosen_set())


cdef int64_t diagnose(
    const findings *found, const tuner_options *given, double count
) noexcept nogil:
    if count == 0:
        return UNIDENTIFIED
    if found.reversed > REVERSED_SCORE:
        return REVERSED
    if found.stuck:
        return STUCK
    if found.outside > OUTSIDE_NATS:
        return OUT_OF_RANGE
    if found.scale > given.high - given.low and not isfinite(found.high - found.low):
        return UNIDENTIFIED
    if found.unsteady:
        return UNSTEADY
    return AT_BOUND if found.beyond else 0


cdef inline int learn(
    const self_tuning_kernels *kernel, tuner *state, double *cell, int answer, double applied
) noexcept nogil:
    """One step of the channel whose common fields start at `cell`. Returns the bit that it took."""
    if answer == NO_ANSWER or cell[FINISHED * LANES]:
        return NO_ANSWER
    cdef int bit = (answer != 0) != cell[INVERTED * LANES]
    cell[THRESHOLD * LANES] = kernel.tell(
        state, cell[COUNT * LANES], applied, bit, &cell[FINISHED * LANES]
    )
    cell[COUNT * LANES] += 1
    return bit


cdef inline int advance_channel(
    const self_tuning_kernels *kernel, tuner *state, double *cell, const tile *work, Py_ssize_t lane
) noexcept nogil:
    """A channel's steps in a tile: a block at a time where it can, and else one by one."""
    cdef history_cursor kept = first_kept(work)
    cdef Py_ssize_t step = 0, stop, taken
    cdef int bit, live
    cdef bounded_value now
    while step < work.steps and (kept.step >= 0 or not cell[FINISHED * LANES]):
        live, taken = cell[FINISHED * LANES] == 0, 0
        stop = kept.step if 0 <= kept.step < work.steps else work.steps
        if live and state.block_end and stop - step >= 4:
            taken = kernel.tell_block(
                state, cell[COUNT * LANES], &work.signal, lane, step, stop - step,
                cell[INVERTED * LANES] != 0, &cell[THRESHOLD * LANES], &cell[FINISHED * LANES],
            )
            if taken == SENSOR_ERROR:
                return 1
            cell[COUNT * LANES] += taken
        if not taken:
            applied = work.applied[lane] if work.applied else cell[THRESHOLD * LANES]
            bit, taken = work.bits[lane] if work.bits else NO_ANSWER, 1
            if live and not work.bits:
                bit = observe_one(&work.signal, step, lane, applied)
            if bit == SENSOR_ERROR:
                return 1
            bit = learn(kernel, state, cell, bit, applied)
            if step == kept.step:
                now = kernel.so_far(state)
                keep(work, next_row(work, &kept) + lane, applied, bit, now.value, now.low, now.high)
        step += taken
        if live and cell[FINISHED * LANES]:
            work.finish[0] = max(work.finish[0], work.tick + step)
    return 0


cdef struct settings:
    const tuner_options *rows
    bint by_channel
    uint64_t key


cdef void start_channels(Stepper loop, void *how, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef const settings *given = <settings *>how
    cdef Py_ssize_t channel
    for channel in range(first, stop):
        loop.cell(channel, THRESHOLD)[0] = kernels().start(
            (<SelfTuningLoop>loop).tuner_of(channel), given.rows + channel * given.by_channel,
            given.key, channel,
        )


cdef void write_needs(Stepper loop, void *needs, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t channel
    for channel in range(first, stop):
        (<double *>needs)[channel] = (<SelfTuningLoop>loop).still_needs(channel)


cdef class SelfTuningLoop(Stepper):
    def __cinit__(self):
        self.tile_lanes = 2 * LANES

    cdef tuner *tuner_of(self, Py_ssize_t channel) noexcept nogil:
        return <tuner *>self.cell(channel - channel % LANES, COMMON_FIELDS) + channel % LANES

    def _start(self, cnp.ndarray options not None, uint64_t key):
        """`options` has a row of `tuner_options` for each channel, or one row for all."""
        cdef settings given = settings(<tuner_options *>doubles(options), len(options) > 1, key)
        self.each_range(start_channels, &given)

    cdef int advance(self, const tile *work, prepared_steps *notes) noexcept nogil:
        cdef const self_tuning_kernels *kernel = kernels()
        cdef Py_ssize_t lane, channel
        for lane in range(work.lanes):
            channel = work.channel + lane
            if advance_channel(kernel, self.tuner_of(channel), self.cell(channel, 0), work, lane):
                return 1
        return 0

    cdef void absorb_one(self, int64_t tick, int8_t bit, double applied) noexcept nogil:
        learn(kernels(), self.tuner_of(0), self.memory, bit, applied)

    cdef double still_needs(self, Py_ssize_t channel) noexcept nogil:
        """The answers that a result needs in all, or 0 if the channel has them or has stopped."""
        cdef double needed = kernels().answers_needed(self.tuner_of(channel))
        cdef const double *cell = self.cell(channel, 0)
        return needed if cell[COUNT * LANES] < needed and not cell[FINISHED * LANES] else 0

    def _answers_needed(self):
        """That number for each channel."""
        needed = cnp.PyArray_EMPTY(1, [self.count], cnp.NPY_DOUBLE, 0)
        self.require_readable()
        self.each_range(write_needs, doubles(needed))
        return needed

    cdef estimate estimate_of(self, Py_ssize_t channel) noexcept nogil:
        cdef const tuner_options *given = &self.tuner_of(channel).given
        cdef findings found
        kernels().report(self.tuner_of(channel), &found)
        cdef double count = self.cell(channel, COUNT)[0]
        cdef int64_t status = diagnose(&found, given, count)
        cdef double miss = max(found.value - found.low, found.high - found.value)
        if given.tolerance and (status & ~AT_BOUND or not miss <= given.tolerance):
            status |= UNFINISHED
        if count and not status & (STUCK | OUT_OF_RANGE | REVERSED):
            status |= UNFINISHED * (found.searching or self.still_needs(channel) > 0)
        # A channel that has left a finite interval has refuted the assumption behind it.
        if status & ~(AT_BOUND | UNFINISHED) and isfinite(found.high - found.low):
            found.low, found.high = -INFINITY, INFINITY
        return estimate(found.value, found.low, found.high, found.error, given.confidence, status)

    def _has_tolerance(self):
        return self.tuner_of(0).given.tolerance > 0

    @property
    def done(self):
        """Whether every channel has stopped, which happens only with a `tolerance`."""
        self.require_readable()
        return self.all_finished(0, self.count)
