# distutils: extra_compile_args = -fno-tree-slp-vectorize
"""Feeds rows and bits to the rule of `SelfTuningRegression`, one at a time or in tiles.

The compiler flag keeps the tallies apart: paired in vectors, they would all wait for each bit.
"""

cimport numpy as cnp
from libc.math cimport NAN, fabs, isfinite
from libc.stdint cimport int8_t, int64_t
from libc.string cimport memcpy

from binid._core.estimator cimport Estimator, Task
from binid._core.matrix cimport Matrix
from binid._core.vectors cimport aligned, doubles
from binid.systems.online._posterior cimport MOST_ROWS, forecast, row_terms
from binid.systems.online._rule cimport (
    BATCHED, Rule, batch, can_wait, count_response, note, pose, probe_of, question, threshold_at
)
from binid.systems.online._tallies cimport count_rows, count_streak, is_suspect, tallies
from binid.systems.online._worth cimport worth
from binid.linear._regressors cimport Regressors
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport (
    BRACKET_SCRATCH, NO_ANSWER, SENSOR_ERROR, Source, brackets, observe_one
)

import numpy as np

from binid._core.checks import as_float, as_floats
from binid.linear._inputs import require_finite_rows

cnp.import_array()

cdef enum:
    # The numbers in the rows read at a time, which stay in the first-level cache.
    TILE = 2048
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
    cdef bint intercept
    # The row that `ask` was given, while it waits for `tell`.
    cdef readonly object _asked_row
    cdef public bint _asked
    # With an intercept, rows are counted from the first, so that a large offset costs no digits.
    cdef readonly cnp.ndarray _origin
    cdef object tile_array
    cdef double *tile
    cdef Py_ssize_t tile_rows
    # Where the next tile's rows lie in the user's array, so that they can be fetched meanwhile.
    cdef const double *coming
    cdef Py_ssize_t coming_stride
    # The delay line: the last samples of each input of a `Lagged` and of its output, a row each.
    # They complete the first rows of the next. `_line_cursor` is the sensor's after them.
    cdef public object _line
    cdef public int64_t _line_cursor
    # During a run: its rows, those that the line completes, and the next row.
    cdef Regressors X, seam
    cdef Py_ssize_t row
    cdef Matrix given

    def _bind(self, Rule rule not None, bint intercept):
        self.bind(None, None, 1)
        cdef Py_ssize_t dim = rule.posterior.dim, width = rule.posterior.width
        self._rule, self.intercept = rule, intercept
        self.tile_rows = min(max(TILE // width, 32), <Py_ssize_t>MOST_ROWS)
        self.tile_array = np.zeros(self.tile_rows * width + 7)
        self.tile = aligned(doubles(self.tile_array))
        self._asked_row, self._origin = np.zeros(width), np.zeros(dim - intercept)
        self._asked_row[dim - intercept : dim] = 1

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
            read_row(x, self._rule.posterior.dim - self.intercept, doubles(self._asked_row))
            self._asked = True
            return self.pose_asked(&guess, &asked)
        finally:
            self.holder = 0

    cdef double pose_asked(self, forecast *guess, question *asked) noexcept:
        memcpy(self.tile, doubles(self._asked_row), 8 * self._rule.posterior.width)
        centre_rows(self, self.tile, 1)
        if self._rule.now.banked:
            return self._rule.ask_bank(self.tile)
        self._rule.posterior.look(self.tile, 1, guess)
        pose(self._rule, self.tile, guess, asked)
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
                self._rule.tell_bank(self.tile, level, applied, answer)
                return
            due = note(self._rule, &asked, guess.shift, answer, &terms, 0)
            self._rule.checks.add(self.tile, 1, &terms, &guess, 0)
            self._rule.posterior.gather(self.tile, asked.treatment == BATCHED, &terms, 0)
            if due:
                self._rule.settle(self.tile, &asked, answer)
        finally:
            self.holder = 0

    def _feed(self, Regressors X):
        """Makes `X`, which goes on from the delay line, the rows of a run. None ends the run."""
        if X is not None and X.dim != self._rule.posterior.dim:
            raise ValueError(f"X must have {self._rule.posterior.dim} columns; got {X.dim}")
        self.X, self.seam, self.given, self.row, self._asked = X, None, None, 0, False
        if X is not None and X.first:
            joined = self.line_and(0, X.first)
            inputs = len(joined) - 1
            self.seam = X.over(joined[:inputs].T if inputs > 1 else joined[0], joined[inputs])

    cdef object line_and(self, Py_ssize_t start, Py_ssize_t stop):
        """The delay line, followed by these samples."""
        cdef Py_ssize_t held = self._line.shape[1]
        joined = np.zeros((len(self._line), held + stop - start))
        joined[:, :held] = self._line
        joined[:-1, held:] = self.X.inputs.array[start:stop].T
        if self.X.poles:
            joined[-1, held:] = self.X.outputs.array[start:stop]
        return joined

    cdef int run_task(self, sensor, Task task, int64_t steps) except -1:
        cdef Source source = sensor
        cdef int outcome
        self.X.check_rows(self.row, self.row + steps)
        self.given = (<GivenBits>source).thresholds if isinstance(source, GivenBits) else None
        if self.given is not None:
            self._rule.return_to_bank()
        if source._in_python:
            outcome = run_rows(self, source, steps, &task.taken)
        else:
            with nogil:
                outcome = run_rows(self, source, steps, &task.taken)
        if outcome == NOT_FINITE:
            require_finite_rows(self.X)
            require_finite_rows(self.seam)
        return source.raise_error() if outcome else 0

    cdef int commit(self, sensor, list tasks, int64_t steps) except -1:
        cdef Source source = sensor
        cdef Py_ssize_t depth = self.X.depth
        if self.X.taps:
            joined = self.line_and(self.row + max(steps - depth, 0), self.row + steps)
            self._line = joined[:, max(joined.shape[1] - depth, 0) :]
        self.row += steps
        self._line_cursor = (source.cursor + steps) * source._replayable
        return Estimator.commit(self, source, tasks, steps)


cdef inline bint all_finite(const double *row, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(dim):
        if not isfinite(row[j]):
            return False
    return True


cdef bint holds_plain_numbers(x):
    """Whether NumPy's own conversion to doubles hides nothing, such as a mask or a string."""
    if cnp.PyArray_CheckExact(x):
        return (<cnp.ndarray>x).descr.kind in b"fiub"
    if not isinstance(x, (list, tuple)):
        return False
    for item in x:
        if not (isinstance(item, float) or (type(item) is int and -1e300 < item < 1e300)):
            return False
    return True


cdef int read_row(x, Py_ssize_t dim, double *row) except -1:
    cdef cnp.ndarray values = cnp.PyArray_FROMANY(
        x if holds_plain_numbers(x) else as_floats("x", x), cnp.NPY_DOUBLE, 0, 0,
        cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST,
    )
    if not all_finite(doubles(values), cnp.PyArray_SIZE(values)):
        as_floats("x", values)
    if values.ndim > 1 or cnp.PyArray_SIZE(values) != dim:
        raise ValueError(f"x must have shape ({dim},); got shape {np.shape(values)}")
    memcpy(row, doubles(values), dim * sizeof(double))
    return 0


cdef inline void centre_rows(RegressionLoop loop, double *rows, Py_ssize_t count) noexcept nogil:
    cdef double *origin = <double *>cnp.PyArray_DATA(loop._origin)
    cdef Py_ssize_t columns = loop._rule.posterior.dim - 1, width = loop._rule.posterior.width, i, j
    if not loop.intercept:
        return
    if loop._rule.now.answers == 0:
        memcpy(origin, rows, columns * sizeof(double))
    for i in range(count):
        for j in range(columns):
            rows[i * width + j] -= origin[j]


cdef inline int answer_of(Source source, int64_t time, double threshold) noexcept nogil:
    cdef int8_t bit
    return bit if source.read(time, 1, 0, 1, &threshold, &bit) else SENSOR_ERROR


cdef int run_rows(
    RegressionLoop loop, Source source, int64_t steps, int64_t *taken
) noexcept nogil:
    """0, SENSOR_ERROR or NOT_FINITE. `taken` counts the samples done."""
    cdef double scratch[BRACKET_SCRATCH]
    cdef brackets signal
    cdef Py_ssize_t width = loop._rule.posterior.width, row, rows
    cdef int outcome = 0
    while taken[0] < steps and outcome == 0:
        row, rows = loop.row + taken[0], min(loop.tile_rows, steps - taken[0])
        loop.coming, loop.coming_stride = loop.tile, 0
        if row >= loop.X.first:
            loop.X.read(row, rows, loop.tile, width)
            if not loop.X.taps and loop.X.inputs.doubles and row + 2 * rows <= loop.X.samples:
                loop.coming_stride = loop.X.inputs.doubles_per_row
                loop.coming = loop.X.inputs.doubles + (row + rows) * loop.coming_stride
        elif row + loop.seam.samples - loop.X.first >= loop.seam.first:
            rows = min(rows, loop.X.first - row)
            loop.seam.read(row + loop.seam.samples - loop.X.first, rows, loop.tile, width)
        else:  # a sample without a row still takes its step
            if not source._replayable and SENSOR_ERROR == answer_of(
                source, source.cursor + taken[0], loop._rule.centre * loop._rule.half
            ):
                return SENSOR_ERROR
            taken[0] += 1
            continue
        if loop._rule.now.banked:
            outcome = run_bank(loop, loop._rule, source, rows, taken)
            continue
        centre_rows(loop, loop.tile, rows)
        if source._replayable:
            source.bracket(source.cursor + taken[0], rows, 0, 1, &signal, scratch)
        outcome = run_tile(
            loop, loop._rule, source, &signal if source._replayable else NULL, rows, taken
        )
    return outcome


cdef int run_bank(
    RegressionLoop loop, Rule rule, Source source, Py_ssize_t rows, int64_t *taken
) noexcept nogil:
    """Gives the rows of a tile to the bank, until it hands over."""
    cdef double *row = loop.tile
    cdef double asked, applied
    cdef int bit
    while rule.now.banked and row < loop.tile + rows * rule.posterior.width:
        if not all_finite(row, rule.posterior.dim):
            return NOT_FINITE
        centre_rows(loop, row, 1)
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
    RegressionLoop loop, Rule rule, Source source, const brackets *signal, Py_ssize_t rows,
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
            rule.posterior.look(loop.tile + i * width, ahead, guesses + i)
            seen += ahead
        due, done = False, i
        if signal != NULL and is_plain(rule, guesses + i):
            i = run_plain(loop, rule, signal, guesses, i, seen, &terms, &due)
            asked.treatment = BATCHED
        if i == done:
            pose(rule, loop.tile + i * width, guesses + i, &asked)
            if asked.treatment != BATCHED and not all_finite(loop.tile + i * width, width):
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
            rule.checks.add(loop.tile + start * width, i - start, &terms, guesses, start)
            done = i - (asked.treatment != BATCHED)
            rule.posterior.gather(loop.tile + start * width, done - start, &terms, start)
            rule.settle(loop.tile + done * width, &asked, bit)
            start = seen = i
    rule.checks.add(loop.tile + start * width, i - start, &terms, guesses, start)
    rule.posterior.gather(loop.tile + start * width, i - start, &terms, start)
    return outcome


cdef Py_ssize_t run_plain(
    RegressionLoop loop, Rule rule, const brackets *signal, const forecast *guesses,
    Py_ssize_t i, Py_ssize_t stop, row_terms *terms, bint *due,
) noexcept nogil:
    """`pose` and `note` for a block of the commonest rows: batched, in range and bracketed.

    With no call in the loop, the tallies stay in registers. Returns the first row not done.
    """
    cdef tallies now = rule.now
    cdef long long row = <long long>now.rows - i
    cdef const worth *at
    cdef double threshold
    cdef Py_ssize_t first = i, ones = 0
    cdef int probe, bit
    while i < stop and is_plain(rule, guesses + i) and not is_suspect(&now):
        prefetch(loop.coming + i * loop.coming_stride)
        prefetch(loop.coming + i * loop.coming_stride + loop.coming_stride // 2)
        probe = probe_of(rule, row + i)
        at, threshold = &rule.usual[probe], threshold_at(rule, guesses[i].mean, probe, now.scale)
        bit = signal.upper[i * signal.stride] <= threshold
        if bit == (signal.lower[i * signal.stride] > threshold):
            break
        bit ^= rule.inverted
        ones += bit
        count_response(&now, at, bit)
        count_streak(&now, bit)
        i += 1
        if batch(
            rule, &now, guesses + i - 1, at, guesses[i - 1].mean + at.z * now.scale, bit,
            terms, i - 1,
        ):
            due[0] = True
            break
    count_rows(&now, i - first, ones)
    rule.now = now
    return i
