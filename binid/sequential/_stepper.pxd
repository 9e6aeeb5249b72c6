cimport numpy as cnp
from libc.stdint cimport int8_t, int64_t

from binid._core.estimator cimport Estimator, Task, history_rows
from binid.sensors._source cimport LANES, Source, brackets


cdef extern from "tile_steps.h" nogil:
    enum: THRESHOLD, COUNT, INVERTED, FINISHED, COMMON_FIELDS

    ctypedef struct tile:
        double *state
        Py_ssize_t channel, lanes, steps
        int64_t tick
        const int8_t *bits
        const double *applied
        brackets signal
        history_rows history
        int64_t *finish

    ctypedef struct history_cursor:
        int64_t step, row

    history_cursor first_kept(const tile *)
    Py_ssize_t next_row(const tile *, history_cursor *)


cdef enum:
    # The most steps that are prepared at once, and the most lanes in a tile of answers.
    PREPARED = 1024

# What an estimator works out once for all the tiles of a task over some steps, from step `tick` on.
cdef struct prepared_steps:
    int64_t tick
    # Whether the `steps` serve every channel, and whether they hold its gain too.
    bint in_step, one_gain
    double steps[PREPARED]
    double quantiles[PREPARED]


# One channel of an `Estimate`.
cdef struct estimate:
    double value, low, high, error, confidence
    int64_t status


cdef class Stepper

ctypedef void (*range_pass)(Stepper, void *out, Py_ssize_t first, Py_ssize_t stop) noexcept nogil


cdef class Stepper(Estimator):
    # The state, options included, is (groups, fields, LANES).
    cdef double *memory
    cdef Py_ssize_t fields
    # Whether thresholds and bits are scalars.
    cdef bint single
    # Whether a run may take many steps to a tile.
    cdef bint tiled
    # Channels of a tile whose state, with its samples, stays in the cache.
    cdef Py_ssize_t tile_lanes
    # The threads of the run that holds the estimator, which also share the passes around its steps.
    cdef public Py_ssize_t _threads

    # Returns for how many of the `steps` it has, at least one.
    cdef Py_ssize_t prepare(
        self, Py_ssize_t channel, Py_ssize_t lanes, Py_ssize_t steps, prepared_steps *notes
    ) noexcept nogil
    # Nonzero when the sensor failed.
    cdef int advance(self, const tile *work, prepared_steps *notes) noexcept nogil
    # Takes as many of the prepared steps as it can without brackets, and returns their number or
    # SENSOR_ERROR.
    cdef Py_ssize_t follow_chords(
        self, Source source, tile *work, prepared_steps *notes
    ) noexcept nogil
    cdef void absorb(
        self, Py_ssize_t channel, Py_ssize_t lanes, int64_t tick, const int8_t *bits,
        const double *applied,
    ) noexcept nogil
    # The same for an estimator with one channel and no history.
    cdef void absorb_one(self, int64_t tick, int8_t bit, double applied) noexcept nogil
    cdef estimate estimate_of(self, Py_ssize_t channel) noexcept nogil
    # Calls `function` on ranges that cover the channels.
    cdef int each_range(self, range_pass function, void *out) except -1
    cdef bint shared(self, int field, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil
    cdef bint all_finished(self, Py_ssize_t channel, Py_ssize_t lanes) noexcept nogil
    cdef int take_answers(self, bit, threshold) except -1
    cdef object thresholds(self)
    cdef void read_thresholds(self, Py_ssize_t first, Py_ssize_t lanes, double *out) noexcept nogil

    cdef inline double *cell(self, Py_ssize_t channel, int field) noexcept nogil:
        return (
            self.memory + (<size_t>channel // LANES * self.fields + field) * LANES
            + <size_t>channel % LANES
        )
