"""Feeds rows and bits to the rule of `SelfTuningRegression`, one at a time or in tiles."""

cimport numpy as cnp
from libc.math cimport NAN, fabs
from libc.stdint cimport int8_t, int64_t
from libc.string cimport memcpy

from binid._core.estimator cimport Estimator, Task
from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles
from binid.systems.online._posterior cimport MOST_ROWS, forecast, row_terms
from binid.systems.online._reader cimport RowReader, all_finite
from binid.systems.online._rule cimport (
    BATCHED, Rule, batch, can_wait, count_response, note, pose, probe_of, question, threshold_at
)
from binid.systems.online._tallies cimport count_rows, count_streak, is_suspect, tallies
from binid.systems.online._worth cimport worth
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport (
    BRACKET_SCRATCH, NO_ANSWER, SENSOR_ERROR, Source, brackets, observe_one
)

import numpy as np

from binid._core.checks import as_float
from binid.linear._inputs import require_finite_rows

cnp.import_array()

cdef enum:
    NOT_FINITE = 1

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) nogil


cdef class GivenBits(Source):
    """Bits, as `as_bits` gives them, that were taken at `thresholds`: one, or one for each."""

    cdef cnp.ndarray bits
    cdef Matrix thresholds

    def __init__(self, thresholds, bits):
        self.begin()
        self.bits, self.end = np.ascontiguousarray(bits, np.int8), len(bits)
        self.thresholds = Matrix(np.broadcast_to(thresholds, self.end))

    cdef Py_ssize_t read(
        self, int64_t time, Py_ssize_t steps, Py_ssize_t channel, Py_ssize_t lanes,
        const double *thresholds, int8_t *bits,
    ) noexcept nogil:
        memcpy(bits, <int8_t *>cnp.PyArray_DATA(self.bits) + time, steps)
        return steps


cdef class RegressionLoop(Estimator):
    cdef readonly Rule _rule
    cdef readonly RowReader _reader
    # Whether the reader's `asked` row waits for `tell`.
    cdef public bint _asked
    # The sensor's cursor after the reader's delay line.
    cdef public int64_t _line_cursor
    # The thresholds of a run, if somebody else chose them.
    cdef Matrix given

    def _bind(self, Rule rule not None, bint intercept):
        self.bind(None, None, 1)
        self._rule = rule
        self._reader = RowReader(rule.posterior.dim, rule.posterior.width, intercept)

    def ask(self, x):
        """The threshold for the next sample, inside the bounds.

        Parameters
        ----------
        x
            The sample's regressors, (dim,). Asking again before `tell` replaces them.
        """
        self.hold()
        cdef forecast guess
        cdef question asked
        try:
            self._reader.keep_asked(x)
            self._asked = True
            return self.pose_asked(&guess, &asked)
        finally:
            self.holder = 0

    cdef double pose_asked(self, forecast *guess, question *asked) noexcept:
        cdef double *row = self._reader.tile
        memcpy(row, doubles(self._reader.asked), self._reader.width * sizeof(double))
        self._reader.centre(row, 1, self._rule.now.answers == 0)
        if self._rule.now.banked:
            return self._rule.ask_bank(row)
        self._rule.posterior.look(row, 1, guess)
        pose(self._rule, row, guess, asked)
        return asked.threshold

    def tell(self, bit, *, threshold=None):
        """Learn from the answer to the last `ask`.

        Parameters
        ----------
        bit
            1 if the sample was at or below the threshold. A masked bit is no answer.
        threshold
            The level really applied, if it was not the one asked for. As with `update`, the noise
            is then taken to be normal.
        """
        cdef int answer = as_answer("bit", bit)
        cdef double applied = NAN if threshold is None else as_float("threshold", threshold), level
        cdef forecast guess
        cdef question asked
        cdef row_terms terms
        cdef double *row = self._reader.tile
        cdef bint due
        self.hold()
        try:
            if not self._asked:
                raise RuntimeError("tell must follow ask, once for each sample")
            self._asked, level = False, self.pose_asked(&guess, &asked)
            if threshold is None or applied == level or answer == NO_ANSWER:
                applied = level
            elif not self._rule.now.given:
                self._rule.return_to_bank()
                self.pose_asked(&guess, &asked)
            if self._rule.now.banked:
                self._rule.tell_bank(row, level, applied, answer)
                return
            due = note(self._rule, &asked, guess.shift, answer, &terms, 0)
            self._rule.checks.add(row, 1, &terms, &guess, 0)
            self._rule.posterior.gather(row, asked.treatment == BATCHED, &terms, 0)
            if due:
                self._rule.settle(row, &asked, answer)
        finally:
            self.holder = 0

    cdef int run_task(self, sensor, Task task, int64_t steps) except -1:
        cdef Source source = sensor
        cdef int outcome
        self._reader.X.check_rows(self._reader.row, self._reader.row + steps)
        self.given = (<GivenBits>source).thresholds if isinstance(source, GivenBits) else None
        if self.given is not None:
            self._rule.return_to_bank()
        if source._in_python:
            outcome = run_rows(self, source, steps, &task.taken)
        else:
            with nogil:
                outcome = run_rows(self, source, steps, &task.taken)
        self.given = None
        if outcome == NOT_FINITE:
            require_finite_rows(self._reader.X)
            require_finite_rows(self._reader.seam)
        return source.raise_error() if outcome else 0

    cdef int commit(self, sensor, list tasks, int64_t steps) except -1:
        cdef Source source = sensor
        self._reader.advance(steps)
        self._line_cursor = (source.cursor + steps) * source._replayable
        return Estimator.commit(self, source, tasks, steps)


cdef inline int answer_of(Source source, int64_t time, double threshold) noexcept nogil:
    cdef int8_t bit
    return bit if source.read(time, 1, 0, 1, &threshold, &bit) else SENSOR_ERROR


cdef int run_rows(
    RegressionLoop loop, Source source, int64_t steps, int64_t *taken
) noexcept nogil:
    """0, SENSOR_ERROR or NOT_FINITE. `taken` counts the samples done."""
    cdef double scratch[BRACKET_SCRATCH]
    cdef brackets signal
    cdef Py_ssize_t rows
    cdef int outcome = 0
    while taken[0] < steps and outcome == 0:
        rows = loop._reader.fill_tile(taken[0], steps)
        if not rows:  # a sample without a row still takes its step
            if not source._replayable and SENSOR_ERROR == answer_of(
                source, source.cursor + taken[0], loop._rule.centre * loop._rule.half
            ):
                return SENSOR_ERROR
            taken[0] += 1
            continue
        if loop._rule.now.banked:
            outcome = run_bank(loop, loop._rule, source, rows, taken)
            continue
        loop._reader.centre(loop._reader.tile, rows, loop._rule.now.answers == 0)
        if source._replayable:
            source.bracket(source.cursor + taken[0], rows, 0, 1, &signal, scratch)
        outcome = run_tile(
            loop._reader, loop._rule, source, &signal if source._replayable else NULL, rows, taken
        )
    return outcome


cdef int run_bank(
    RegressionLoop loop, Rule rule, Source source, Py_ssize_t rows, int64_t *taken
) noexcept nogil:
    """Gives the rows of a tile to the bank, until it hands over."""
    cdef double *row = loop._reader.tile
    cdef double asked, applied
    cdef int bit
    while rule.now.banked and row < loop._reader.tile + rows * rule.posterior.width:
        if not all_finite(row, rule.posterior.dim):
            return NOT_FINITE
        loop._reader.centre(row, 1, rule.now.answers == 0)
        asked = applied = rule.ask_bank(row)
        if loop.given is not None:
            asked, applied = NAN, loop.given.at(source.cursor + taken[0], 0)
        bit = answer_of(source, source.cursor + taken[0], applied)
        if bit == SENSOR_ERROR:
            return SENSOR_ERROR
        rule.tell_bank(row, asked, applied, bit)
        row += rule.posterior.width
        taken[0] += 1
    return 0


cdef inline bint is_plain(Rule rule, const forecast *guess) noexcept nogil:
    return can_wait(rule, guess) and fabs(guess.mean - rule.centre) < rule.room


cdef int run_tile(
    RowReader reader, Rule rule, Source source, const brackets *signal, Py_ssize_t rows,
    int64_t *taken,
) noexcept nogil:
    cdef forecast guesses[MOST_ROWS]
    cdef row_terms terms
    cdef Py_ssize_t width = rule.posterior.width, i = 0, ahead, done
    # Rows before `start` are in the posterior, and those before `seen` have a forecast.
    cdef Py_ssize_t start = 0, seen = 0
    cdef question asked
    cdef int bit = 0, outcome = 0
    cdef bint due
    while i < rows:
        if i == seen:  # a change of the posterior voids the forecasts, so look less far after one
            ahead = min(rows - i, 1 + 3 * (i - start) if start else rows)
            rule.posterior.look(reader.tile + i * width, ahead, guesses + i)
            seen += ahead
        due, done = False, i
        if signal != NULL and is_plain(rule, guesses + i):
            i = run_plain(reader, rule, signal, guesses, i, seen, &terms, &due)
            asked.treatment = BATCHED
        if i == done:
            pose(rule, reader.tile + i * width, guesses + i, &asked)
            if asked.treatment != BATCHED and not all_finite(reader.tile + i * width, width):
                outcome = NOT_FINITE
                break
            if signal == NULL:
                bit = answer_of(source, source.cursor + taken[0], asked.threshold)
            else:
                bit = observe_one(signal, i, 0, asked.threshold)
            if bit == SENSOR_ERROR:
                outcome = SENSOR_ERROR
                break
            due = note(rule, &asked, guesses[i].shift, bit, &terms, i)
            i += 1
        taken[0] += i - done
        if due:
            rule.checks.add(reader.tile + start * width, i - start, &terms, guesses, start)
            done = i - (asked.treatment != BATCHED)
            rule.posterior.gather(reader.tile + start * width, done - start, &terms, start)
            rule.settle(reader.tile + done * width, &asked, bit)
            start = seen = i
    rule.checks.add(reader.tile + start * width, i - start, &terms, guesses, start)
    rule.posterior.gather(reader.tile + start * width, i - start, &terms, start)
    return outcome


cdef Py_ssize_t run_plain(
    RowReader reader, Rule rule, const brackets *signal, const forecast *guesses,
    Py_ssize_t i, Py_ssize_t stop, row_terms *terms, bint *due,
) noexcept nogil:
    """`pose` and `note` for a block of the commonest rows: batched, in range and bracketed.

    Its loop makes no call, which saves an eighth of a run. Returns the first row not done.
    """
    cdef tallies *now = &rule.now
    cdef long long row = <long long>now.rows - i
    cdef const worth *at
    cdef double threshold
    cdef Py_ssize_t first = i, ones = 0
    cdef int probe, bit
    while i < stop and is_plain(rule, guesses + i) and not is_suspect(now):
        prefetch(reader.coming + i * reader.coming_stride)
        prefetch(reader.coming + i * reader.coming_stride + reader.coming_stride // 2)
        probe = probe_of(rule, row + i)
        at, threshold = &rule.usual[probe], threshold_at(rule, guesses[i].mean, probe, now.scale)
        bit = signal.upper[i * signal.stride] <= threshold
        if bit == (signal.lower[i * signal.stride] > threshold):
            break
        bit ^= rule.inverted
        ones += bit
        count_response(now, at, bit)
        count_streak(now, bit)
        i += 1
        if batch(
            rule, now, guesses + i - 1, at, guesses[i - 1].mean + at.z * now.scale, bit,
            terms, i - 1,
        ):
            due[0] = True
            break
    count_rows(now, i - first, ones)
    return i
