# distutils: sources = csrc/self_tuning/baseline.c csrc/bank/baseline.c
"""The per-sample loop of the self-tuning estimator, and the status of each channel."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, isfinite, sqrt
from libc.stdint cimport int8_t, int64_t, uint64_t

from binid._core.cpu cimport chosen_set
from binid._core.status import Status
from binid.sequential._stepper cimport (
    COMMON_FIELDS, COUNT, FINISHED, INVERTED, THRESHOLD, Stepper, estimate, prepared_steps, tile
)
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport LANES, NO_ANSWER

cnp.import_array()

cdef extern from "self_tuning/kernels.h" nogil:
    enum: SELF_TUNING_FIELDS

    ctypedef struct tuner_options:
        double low, high, resolution, tolerance, confidence

    ctypedef struct tuner:
        tuner_options given

    ctypedef struct findings:
        double value, error, low, high, scale, stuck, outside, reversed
        bint beyond, unsteady

    ctypedef struct self_tuning_kernels:
        double (*start)(tuner *, const tuner_options *, uint64_t, Py_ssize_t) noexcept nogil
        double (*tell)(tuner *, double, double, int, double *) noexcept nogil
        int (*advance)(const tile *) noexcept nogil
        void (*report)(const tuner *, findings *) noexcept nogil

    const self_tuning_kernels *self_tuning_for(int)

FIELD_COUNT = SELF_TUNING_FIELDS

cdef int64_t STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int64_t UNIDENTIFIED = Status.UNIDENTIFIED, UNSTEADY = Status.UNSTEADY
cdef int64_t AT_BOUND = Status.AT_BOUND, UNFINISHED = Status.UNFINISHED


cdef const self_tuning_kernels *kernels() noexcept nogil:
    return self_tuning_for(chosen_set())


cdef int64_t diagnose(const findings *found, const tuner_options *given, double count) noexcept:
    """Each limit lets through about one healthy channel in a thousand, or fewer."""
    if count == 0:
        return UNIDENTIFIED
    if found.reversed > 3.3:
        return REVERSED
    if found.stuck > 25:
        return STUCK
    if found.outside > 6:
        return OUT_OF_RANGE
    if found.scale > given.high - given.low and not isfinite(found.high - found.low):
        return UNIDENTIFIED
    if found.unsteady:
        return UNSTEADY
    return AT_BOUND if found.beyond else 0


cdef int64_t judge(findings *found, const tuner_options *given, double count) noexcept:
    """The status, with the findings that it voids set to NaN or ±inf."""
    cdef int64_t status = diagnose(found, given, count)
    cdef bint no_value = status & (STUCK | OUT_OF_RANGE | REVERSED | UNIDENTIFIED)
    # A channel that has left a finite interval has refuted the assumption behind it.
    if status & (REVERSED | UNSTEADY) or (no_value and isfinite(found.high - found.low)):
        found.low, found.high, found.error = -INFINITY, INFINITY, NAN
    if no_value:
        found.value = found.error = NAN
    elif found.scale < given.resolution and found.error < given.resolution / sqrt(12):
        # Between two codes the value is an interpolation, which more bits do not improve.
        found.error = max(found.error, (given.resolution - found.scale) / sqrt(12))
    if given.tolerance and not (
        found.value - found.low <= given.tolerance and found.high - found.value <= given.tolerance
    ):
        status |= UNFINISHED
    return status


cdef inline void learn(double *cell, int answer, double applied) noexcept nogil:
    """One step of a lone channel, which spares it the tile."""
    if answer != NO_ANSWER and not cell[FINISHED * LANES]:
        cell[THRESHOLD * LANES] = kernels().tell(
            <tuner *>(cell + COMMON_FIELDS * LANES), cell[COUNT * LANES], applied,
            answer != cell[INVERTED * LANES], &cell[FINISHED * LANES],
        )
        cell[COUNT * LANES] += 1


cdef class SelfTuningLoop(Stepper):
    def __cinit__(self):
        self.tile_lanes = LANES

    cdef tuner *tuner_of(self, Py_ssize_t channel) noexcept nogil:
        return <tuner *>self.cell(channel - channel % LANES, COMMON_FIELDS) + channel % LANES

    def _start(self, cnp.ndarray options not None, uint64_t key):
        """`options` has a row of `tuner_options` for each channel, or one row for all."""
        cdef const tuner_options *given = <const tuner_options *>cnp.PyArray_DATA(options)
        cdef Py_ssize_t channel, stride = len(options) > 1
        for channel in range(self.count):
            self.cell(channel, THRESHOLD)[0] = kernels().start(
                self.tuner_of(channel), given + channel * stride, key, channel
            )

    cdef int advance(self, const tile *work, prepared_steps *notes) noexcept nogil:
        return kernels().advance(work)

    cdef void absorb_alone(self, int64_t tick, int8_t bit) noexcept nogil:
        learn(self.memory, bit, self.memory[THRESHOLD * LANES])

    cdef estimate find(self, Py_ssize_t channel) noexcept:
        cdef const tuner *state = self.tuner_of(channel)
        cdef findings found
        kernels().report(state, &found)
        cdef int64_t status = judge(&found, &state.given, self.cell(channel, COUNT)[0])
        return estimate(
            found.value, found.low, found.high, found.error, state.given.confidence, status
        )

    def _has_tolerance(self):
        return self.tuner_of(0).given.tolerance > 0

    @property
    def done(self):
        """Whether every channel has stopped, which happens only with a `tolerance`."""
        self.require_readable()
        return self.all_finished(0, self.count)

    @cython.always_allow_keywords(False)
    def ask(self):
        """The threshold to apply next: a float, or one per channel."""
        if self.single and not self.holder:
            return self.memory[THRESHOLD * LANES]
        return self.thresholds()

    def tell(self, bit, *, threshold=None):
        """Take the sensor's answer at the threshold from `ask`.

        Parameters
        ----------
        bit
            1 if the signal was at or below the threshold, one per channel. A masked bit is no
            answer. A channel that has met its tolerance ignores further bits.
        threshold
            The level really applied, if it was not the one asked for.
        """
        cdef int answer
        cdef double *cell = self.memory
        cdef bint plain = threshold is None or isinstance(threshold, float) and isfinite(threshold)
        if not (self.single and plain and not self.history.every):
            with self:
                self.take_answers(bit, threshold)
            return
        answer = as_answer("bit", bit)
        if self.holder:
            self.require_free()
        self._ticks += 1
        learn(cell, answer, cell[THRESHOLD * LANES] if threshold is None else <double>threshold)
