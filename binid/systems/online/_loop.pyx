# distutils: extra_compile_args = -fno-tree-slp-vectorize
"""Feeds rows and bits to the rule of `SelfTuningRegression`, one at a time or in tiles.

The compiler flag keeps the tallies apart: paired in vectors, they would all wait for each bit.
"""

cimport numpy as cnp
from libc.math cimport fabs, isfinite
from libc.stdint cimport int8_t
from libc.string cimport memcpy

from binid._core.guard cimport Guarded
from binid._core.vectors cimport aligned, doubles
from binid.systems.online._belief cimport MOST_ROWS, forecast, row_terms
from binid.systems.online._rule cimport (
    BATCHED, Rule, batch, can_wait, count_response, note, pose, probe_of, question, threshold_at
)
from binid.systems.online._tallies cimport count_rows, tallies
from binid.systems.online._worth cimport worth
from binid.linear._regressors cimport Regressors
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport BRACKET_SCRATCH, SENSOR_ERROR, Source, brackets, observe_one

import numpy as np

from binid._core.checks import as_floats

cnp.import_array()

cdef enum:
    # The numbers in the rows read at a time, which stay in the first-level cache.
    TILE = 2048

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) nogil


cdef class RegressionLoop(Guarded):
    cdef readonly Rule _rule
    cdef bint intercept
    # The row that `ask` was given, while it waits for `tell`.
    cdef readonly object _asked_row
    cdef public bint _asked
    cdef object tile_array
    cdef double *tile
    cdef Py_ssize_t tile_rows
    # Where the next tile's rows lie in the user's array, so that they can be fetched meanwhile.
    cdef const double *coming
    cdef Py_ssize_t coming_stride

    def _bind(self, Rule rule not None, bint intercept):
        self.begin()
        cdef Py_ssize_t dim = rule.belief.dim, width = rule.belief.width
        self._rule, self.intercept = rule, intercept
        self.tile_rows = min(max(TILE // width, 32), <Py_ssize_t>MOST_ROWS)
        self.tile_array = np.zeros(self.tile_rows * width + 7)
        self.tile = aligned(doubles(self.tile_array))
        self._asked_row = np.zeros(width)
        self._asked_row[dim - intercept : dim] = 1

    def ask(self, x):
        """The threshold for the next sample, inside the bounds.

        Parameters
        ----------
        x
            The sample's regressors, (dim,). Asking again before `tell` replaces them.
        """
        self.hold()
        cdef double *row = doubles(self._asked_row)
        cdef forecast guess
        cdef question asked
        try:
            read_row(x, self._rule.belief.dim - self.intercept, row)
            self._asked = True
            self._rule.belief.look(row, 1, &guess)
            pose(self._rule, row, &guess, &asked)
            return asked.threshold
        finally:
            self.holder = 0

    def tell(self, bit):
        """Learn from the answer to the last `ask`.

        Parameters
        ----------
        bit
            1 if the sample was at or below the threshold. A masked bit is no answer.
        """
        cdef int answer = as_answer("bit", bit)
        cdef forecast guess
        cdef question asked
        cdef row_terms terms
        cdef bint due
        self.hold()
        try:
            if not self._asked:
                raise RuntimeError("tell must follow ask, once for each sample")
            self._asked = False
            memcpy(self.tile, doubles(self._asked_row), 8 * self._rule.belief.width)
            self._rule.belief.look(self.tile, 1, &guess)
            pose(self._rule, self.tile, &guess, &asked)
            due = note(self._rule, &asked, guess.shift, answer, &terms, 0)
            self._rule.belief.gather(self.tile, asked.treatment == BATCHED, &terms, 0)
            if due:
                self._rule.settle(self.tile, &asked, answer)
        finally:
            self.holder = 0

    def _advance(
        self, Regressors X not None, Source source not None, Py_ssize_t row, Py_ssize_t stop
    ):
        """Takes a step of `source` for each row. Stops early, with False, at a row not finite."""
        X.check_span(row, stop)
        if X.dim != self._rule.belief.dim:
            raise ValueError(f"X must have {self._rule.belief.dim} columns; got {X.dim}")
        cdef int outcome
        self._asked = False
        if source._in_python:
            outcome = run_rows(self, self._rule, X, source, row, stop)
        else:
            with nogil:
                outcome = run_rows(self, self._rule, X, source, row, stop)
        if outcome == SENSOR_ERROR:
            source.raise_error()
        return outcome == 0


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


cdef inline int answer_of(Source source, double threshold) noexcept nogil:
    cdef int8_t bit
    return bit if source.read(source.cursor, 1, 0, 1, &threshold, &bit) else SENSOR_ERROR


cdef int run_rows(
    RegressionLoop loop, Rule rule, Regressors X, Source source, Py_ssize_t row, Py_ssize_t stop
) noexcept nogil:
    """0, SENSOR_ERROR, or 1 at a row that is not finite. The cursor follows the rows done."""
    cdef double scratch[BRACKET_SCRATCH]
    cdef brackets signal
    cdef Py_ssize_t rows
    cdef int outcome = 0
    while row < min(X.first, stop):
        if not source._replayable and answer_of(source, rule.centre * rule.half) == SENSOR_ERROR:
            return SENSOR_ERROR
        source.cursor += 1
        row += 1
    while row < stop and outcome == 0:
        rows = min(loop.tile_rows, stop - row)
        X.read(row, rows, loop.tile, rule.belief.width)
        loop.coming, loop.coming_stride = loop.tile, 0
        if not X.taps and X.inputs.doubles and row + 2 * rows <= stop:
            loop.coming_stride = X.inputs.doubles_per_row
            loop.coming = X.inputs.doubles + (row + rows) * loop.coming_stride
        if source._replayable:
            source.bracket(source.cursor, rows, 0, 1, &signal, scratch)
        outcome = run_tile(loop, rule, source, &signal if source._replayable else NULL, rows)
        row += rows
    return outcome


cdef inline bint is_plain(Rule rule, const forecast *guess) noexcept nogil:
    return can_wait(rule, guess) and fabs(guess.mean - rule.centre) < rule.room


cdef int run_tile(
    RegressionLoop loop, Rule rule, Source source, const brackets *signal, Py_ssize_t rows
) noexcept nogil:
    cdef forecast guesses[MOST_ROWS]
    cdef row_terms terms
    cdef Py_ssize_t width = rule.belief.width, i = 0, ahead, done
    # Rows before `start` are in the belief, and those before `seen` have a forecast.
    cdef Py_ssize_t start = 0, seen = 0
    cdef question asked
    cdef int bit = 0, outcome = 0
    cdef bint due
    while i < rows:
        if i == seen:  # a change of the belief voids the forecasts, so look less far after one
            ahead = min(rows - i, 1 + 3 * (i - start) if start else rows)
            rule.belief.look(loop.tile + i * width, ahead, guesses + i)
            seen += ahead
        due, done = False, i
        if signal != NULL and is_plain(rule, guesses + i):
            i = run_plain(loop, rule, signal, guesses, i, seen, &terms, &due)
            asked.treatment = BATCHED
        if i == done:
            pose(rule, loop.tile + i * width, guesses + i, &asked)
            if asked.treatment != BATCHED and not all_finite(loop.tile + i * width, width):
                outcome = 1
                break
            if signal == NULL:
                bit = answer_of(source, asked.threshold)
            else:
                bit = observe_one(signal, i, 0, asked.threshold)
            if bit == SENSOR_ERROR:
                outcome = SENSOR_ERROR
                break
            due = note(rule, &asked, guesses[i].shift, bit, &terms, i)
            i += 1
        source.cursor += i - done
        if due:
            done = i - (asked.treatment != BATCHED)
            rule.belief.gather(loop.tile + start * width, done - start, &terms, start)
            rule.settle(loop.tile + done * width, &asked, bit)
            start = seen = i
    rule.belief.gather(loop.tile + start * width, i - start, &terms, start)
    return outcome


cdef Py_ssize_t run_plain(
    RegressionLoop loop, Rule rule, const brackets *signal, const forecast *guesses,
    Py_ssize_t i, Py_ssize_t stop, row_terms *terms, bint *due,
) noexcept nogil:
    """`pose` and `note` for a stretch of the commonest rows: batched, in range and bracketed.

    With no call in the loop, the tallies stay in registers. Returns the first row not done.
    """
    cdef tallies now = rule.now
    cdef long long row = <long long>now.rows - i
    cdef const worth *at
    cdef double threshold
    cdef Py_ssize_t first = i, ones = 0
    cdef int probe, bit
    while i < stop and is_plain(rule, guesses + i):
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
