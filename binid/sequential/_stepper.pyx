"""The loops of every estimator that moves one threshold per channel: ask, tell and run."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyTypeObject
from libc.math cimport NAN, isfinite
from libc.string cimport memcmp, memcpy, memset

import numpy as np

from binid._core.channels import per_channel
from binid._core.checks import as_floats
from binid._core.ranges import blocks
from binid._core.threads cimport in_threads
from binid._core.vectors cimport (
    aligned, as_vector, data, doubles, new_array, new_vector, spread_out
)
from binid.sensors._answers cimport as_answer, as_answers
from binid.sensors._source cimport (
    BRACKET_SCRATCH, NO_ANSWER, SENSOR_ERROR, TILE_LANES, TILE_SAMPLES, TILE_STEPS, Source,
    whole_groups,
)

cnp.import_array()

cdef extern from "Python.h":
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef *d_method
    object PyDescr_NewMethod(PyTypeObject *, PyMethodDef *)

cdef enum:
    # A tile of up to this many channels runs on through time, with its state in the nearest cache.
    NARROW = 64
    # The channels of the widest tile, whose state fits the second-level cache.
    WIDEST = 4096
    # A pass over this many channels repays the start of a thread, and is brief enough for Ctrl-C.
    PASS_CHANNELS = 8192
    # Channels whose state stays in the nearest cache while one field after another is set.
    FILLED = 256

GROUP = LANES
COMMON = {"threshold": THRESHOLD, "count": COUNT, "inverted": INVERTED, "finished": FINISHED}


def own_methods(type cls not None):
    """Makes the inherited `ask` and `tell` a class's own. CPython calls a compiled method by its
    fast path only on instances of the very class that owns it."""
    cdef PyMethodDef *method
    for name in ("ask", "tell"):
        inherited = getattr(cls, name)
        method = (<PyMethodDescrObject *>inherited).d_method
        setattr(cls, name, PyDescr_NewMethod(<PyTypeObject *>cls, method))
    return cls


cdef object pass_over(
    Stepper estimator, size_t function, size_t out, Py_ssize_t first, Py_ssize_t stop
):
    with nogil:
        (<range_pass>function)(estimator, <void *>out, first, stop)


cdef void write_findings(
    Stepper estimator, void *tables, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef double *number = (<double **>tables)[0]
    cdef int64_t *count = (<int64_t **>tables)[1]
    cdef Py_ssize_t channel, row = estimator.count
    cdef estimate found
    for channel in range(first, stop):
        found = estimator.estimate_of(channel)
        number[channel], number[row + channel] = found.value, found.low
        number[2 * row + channel], number[3 * row + channel] = found.high, found.error
        number[4 * row + channel] = found.confidence
        count[channel] = <int64_t>estimator.cell(channel, COUNT)[0]
        count[row + channel] = found.status


cdef class Stepper(Estimator):
    """State in groups of channels."""

    def __cinit__(self):
        self.tile_lanes, self.tiled, self._threads = WIDEST, True, 1

    def __exit__(self, *_):
        self.holder, self._threads = 0, 1

    def _bind(self, cnp.ndarray state not None, channels):
        self.bind(state, channels, LANES)
        self.memory, self.fields, self.single = doubles(state), state.shape[1], channels is None

    def _fill(self, dict columns not None):
        """Sets fields of a blank state, each to one value or to one per channel."""
        cdef list given = [(field, as_vector(np.ravel(x), -1)) for field, x in columns.items()]
        # A large state's pages are then first touched by whoever has something to write.
        given = [(f, x) for f, x in given if len(x) > 1 or any(x.tobytes())]
        cdef cnp.ndarray values
        cdef Py_ssize_t first, lane, last, lanes = whole_groups(self.count)
        cdef int field
        for first in range(0, lanes, FILLED):
            for field, values in given:
                # Spare lanes copy a real one, so that their arithmetic stays tame.
                last = values.shape[0] - 1
                for lane in range(first, min(first + FILLED, lanes)):
                    self.cell(lane, field)[0] = doubles(values)[min(lane, last)]

    def _columns(self, int fields):
        """Copies, all from one moment, of the first `fields` by channel and of the rest by group,
        and the steps taken. A field that all channels share has one entry."""
        cdef cnp.ndarray rest = np.empty_like(self._state[:, fields:]), column
        cdef Py_ssize_t channel, group, size = (self.fields - fields) * LANES * sizeof(double)
        cdef int field
        columns = []
        self.require_readable()
        for field in range(fields):
            alike = field != THRESHOLD and self.shared(field, 0, self.count)
            column = new_vector(1 if alike else self.count)
            columns.append(column)
            for channel in range(column.shape[0]):
                doubles(column)[channel] = self.cell(channel, field)[0]
        for group in range(rest.shape[0] if size else 0):
            memcpy(<char *>data(rest) + group * size, self.cell(group * LANES, fields), size)
        return columns, rest, self._ticks

    cdef bint shared(self, int field, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil:
        """Whether these channels agree to the bit."""
        cdef Py_ssize_t channel
        for channel in range(first + 1, first + lanes):
            if memcmp(self.cell(channel, field), self.cell(first, field), sizeof(double)):
                return False
        return True

    cdef int each_range(self, range_pass function, void *out) except -1:
        cdef Py_ssize_t threads = min(self._threads, self.count // PASS_CHANNELS), first
        if threads > 1:
            ranges = blocks(0, self.count, PASS_CHANNELS)
            tasks = [(self, <size_t>function, <size_t>out, *ends) for ends in ranges]
            in_threads(pass_over, tasks, threads)
            return 0
        # With the GIL, which keeps out other calls if none holds the estimator.
        for first in range(0, self.count, PASS_CHANNELS):
            if first:
                PyErr_CheckSignals()
            function(self, out, first, min(first + PASS_CHANNELS, self.count))
        return 0

    cdef estimate estimate_of(self, Py_ssize_t channel) noexcept nogil:
        return estimate(NAN, NAN, NAN, NAN, NAN, 0)

    def _findings(self):
        """Rows of value, low, high, stderr and confidence; rows of n and status; and the steps."""
        numbers, counts = np.empty((5, self.count)), np.empty((2, self.count), np.int64)
        cdef void *tables[2]
        tables[0], tables[1] = data(numbers), data(counts)
        self.require_readable()
        self.each_range(write_findings, tables)
        return numbers, counts, self._ticks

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
            answer. A channel that has met a tolerance ignores further bits.
        threshold
            The level really applied, if it was not the latest one asked for. With it, `SelfTuning`
            takes answers that come late, in the order of their asks.
        """
        cdef bint plain = threshold is None or isinstance(threshold, float) and isfinite(threshold)
        if not (self.single and plain and not self.history.every):
            with self:
                self.take_answers(bit, threshold)
            return
        cdef int answer = as_answer("bit", bit)
        if self.holder:
            self.require_free()
        applied = self.memory[THRESHOLD * LANES] if threshold is None else <double>threshold
        self.absorb_one(self._ticks, answer, applied)
        self._ticks += 1

    cdef object thresholds(self):
        self.require_free()
        if self.single:
            return self.memory[THRESHOLD * LANES]
        thresholds = new_array(self._shape)
        cdef double *out = doubles(thresholds)
        self.read_thresholds(0, self.count, out)
        return thresholds

    cdef void read_thresholds(self, Py_ssize_t first, Py_ssize_t lanes, double *out) noexcept nogil:
        """`first` is the start of a group."""
        cdef const double *group = self.cell(first, THRESHOLD)
        cdef Py_ssize_t stride = self.fields * LANES, whole = lanes // LANES, i
        for i in range(whole):
            memcpy(out + i * LANES, group + i * stride, LANES * sizeof(double))
        for i in range(lanes % LANES):
            out[whole * LANES + i] = group[whole * stride + i]

    cdef bint all_finished(self, Py_ssize_t channel, Py_ssize_t lanes) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(lanes):
            if not self.cell(channel + lane, FINISHED)[0]:
                return False
        return True

    cdef Py_ssize_t prepare(
        self, Py_ssize_t channel, Py_ssize_t lanes, Py_ssize_t steps, prepared_steps *notes
    ) noexcept nogil:
        return steps

    cdef int advance(self, const tile *work, prepared_steps *notes) noexcept nogil:
        return 0

    cdef Py_ssize_t follow_chords(
        self, Source source, tile *work, prepared_steps *notes
    ) noexcept nogil:
        return 0

    cdef void absorb(
        self, Py_ssize_t channel, Py_ssize_t lanes, int64_t tick, const int8_t *bits,
        const double *applied,
    ) noexcept nogil:
        """One step of answers."""
        cdef prepared_steps notes
        cdef tile work
        cdef Py_ssize_t start = 0
        cdef int64_t finish = 0
        work.steps, work.tick, work.history, work.finish = 1, tick, self.history, &finish
        while start < lanes:
            work.channel, work.lanes = channel + start, min(lanes - start, <Py_ssize_t>PREPARED)
            work.state = self.cell(work.channel, 0)
            work.bits = bits + start
            work.applied = NULL
            if applied != NULL:
                work.applied = applied + start
            self.advance(&work, &notes)
            start += PREPARED

    cdef void absorb_one(self, int64_t tick, int8_t bit, double applied) noexcept nogil:
        self.absorb(0, 1, tick, &bit, &applied)

    cdef int take_answers(self, bit, threshold) except -1:
        """`tell`, once the caller holds the estimator."""
        cdef int8_t one
        cdef const int8_t *bits = &one
        if self.single:
            one = as_answer("bit", bit)
        else:
            answers = as_answers("bit", bit, self._shape)
            bits = <const int8_t *>data(answers)
        applied = None
        if threshold is not None:
            levels = per_channel("threshold", as_floats("threshold", threshold), self.channels)
            applied = spread_out(levels, self.count)
        self._reserve(1)
        self.absorb(0, self.count, self._ticks, bits, <const double *>data(applied))
        self._ticks += 1
        return 0

    cdef int commit(self, source, list tasks, int64_t steps) except -1:
        cdef Task task
        cdef int64_t tick
        # A task that stopped short takes steps without an answer, to leave no hole in the history.
        for task in tasks if self.history.every else []:
            silence = np.array(NO_ANSWER, np.int8).repeat(task.lanes)
            for tick in range(self._ticks + task.taken, self._ticks + steps):
                self.absorb(task.first, task.lanes, tick, <int8_t *>data(silence), NULL)
        return Estimator.commit(self, source, tasks, steps)

    cdef int run_task(self, sensor, Task task, int64_t steps) except -1:
        cdef Source source = sensor
        cdef bint complete
        if source._replayable and self.tiled:
            with nogil:
                complete = run_by_tile(self, source, task.first, task.lanes, steps, &task.taken)
        else:
            complete = run_untiled(self, source, task.first, task.lanes, steps, &task.taken)
        return 0 if complete else source.raise_error()


cdef bint run_untiled(
    Stepper estimator, Source source, Py_ssize_t channel, Py_ssize_t lanes, Py_ssize_t steps,
    int64_t *taken,
) except -1:
    thresholds, bits = np.empty(lanes), np.empty(lanes, np.int8)
    cdef double *levels = doubles(thresholds)
    cdef int8_t *answers = <int8_t *>data(bits)
    if source._in_python:
        return run_by_step(estimator, source, channel, lanes, steps, levels, answers, taken)
    with nogil:
        return run_by_step(estimator, source, channel, lanes, steps, levels, answers, taken)


cdef bint run_by_step(
    Stepper estimator, Source source, Py_ssize_t channel, Py_ssize_t lanes, Py_ssize_t steps,
    double *thresholds, int8_t *bits, int64_t *taken,
) noexcept nogil:
    cdef Py_ssize_t step, lane, answered
    cdef int64_t start = estimator._ticks
    cdef bint alone = estimator.count == 1 and not estimator.history.every
    for step in range(steps):
        if estimator.all_finished(channel, lanes):
            break
        estimator.read_thresholds(channel, lanes, thresholds)
        for lane in range(0 if source._in_python else lanes):
            if estimator.cell(channel + lane, FINISHED)[0]:
                thresholds[lane] = NAN
        if source._in_python:  # it may save its estimator, whose history must then be up to date
            estimator._ticks = start + step
        answered = source.read(source.cursor + step, 1, channel, lanes, thresholds, bits)
        if source._in_python:
            estimator._ticks = start
        if answered == 0:
            return False
        if alone:
            estimator.absorb_one(start + step, bits[0], thresholds[0])
        else:
            memset(bits + answered, NO_ANSWER, lanes - answered)
            estimator.absorb(channel, lanes, start + step, bits, NULL)
        taken[0] = step + 1
        if answered < lanes:
            return False
    return True


cdef bint run_by_tile(
    Stepper estimator, Source source, Py_ssize_t channel, Py_ssize_t lanes, Py_ssize_t steps,
    int64_t *taken,
) noexcept nogil:
    cdef double unaligned[BRACKET_SCRATCH]
    cdef double *scratch = aligned(unaligned)
    cdef prepared_steps notes
    cdef tile work
    cdef Py_ssize_t width = min(lanes, source.tile_lanes, estimator.tile_lanes)
    cdef Py_ssize_t samples = TILE_SAMPLES if width > NARROW else TILE_SAMPLES // 2
    cdef Py_ssize_t height = max(samples // (1 if width == 1 else whole_groups(width)), 1)
    if height > TILE_STEPS or width > TILE_LANES:
        height += -height & TILE_STEPS - 1
    # A recording in rows is read in its own order, unless the state is the larger thing to fetch.
    cdef bint by_rows = width > NARROW
    cdef Py_ssize_t first = 0, length, top, left
    cdef int64_t finish = estimator._ticks
    work.bits, work.applied, work.history, work.finish = NULL, NULL, estimator.history, &finish
    while first < steps:
        notes.tick = estimator._ticks + first
        length = estimator.prepare(channel, lanes, min(steps - first, <Py_ssize_t>PREPARED), &notes)
        top = left = 0
        while top < length and left < lanes:
            work.channel, work.lanes = channel + left, min(width, lanes - left)
            work.state = estimator.cell(work.channel, 0)
            if source.has_chords and top == 0:
                work.tick, work.steps = notes.tick, length
                if (top := estimator.follow_chords(source, &work, &notes)) == SENSOR_ERROR:
                    return False
            work.tick, work.steps = notes.tick + top, min(height, length - top)
            if work.steps and (
                work.history.every or not estimator.all_finished(work.channel, work.lanes)
            ):
                if not advance_on(estimator, source, &work, &notes, scratch):
                    return False
            if by_rows:
                left += width
                if left >= lanes:
                    top, left = top + height, 0
            else:
                top += height
                if top >= length:
                    top, left = 0, left + width
        first += length
    taken[0] = finish - estimator._ticks if estimator.all_finished(channel, lanes) else steps
    return True


cdef bint advance_on(
    Stepper estimator, Source source, tile *work, prepared_steps *notes, double *scratch
) noexcept nogil:
    source.bracket(
        source.cursor + work.tick - estimator._ticks, work.steps, work.channel, work.lanes,
        &work.signal, scratch,
    )
    return not estimator.advance(work, notes)
