# distutils: extra_compile_args = -fno-tree-slp-vectorize
"""The rule of `SelfTuningRegression`: where to put each threshold, and what its bit teaches.

Outputs are counted in halves of the comparator's range. The noise is treated as normal near its
median, with the `scale` that gives it the right density there. Thresholds fall a little to a
random side of the prediction, and how often the bits follow that side measures the density.

The compiler flag keeps the tallies apart: paired in vectors, they would all wait for each bit.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdint cimport int8_t, uint64_t
from libc.string cimport memcpy

from binid.binary._belief cimport Belief, channel_stream, forecast, normal, random_word, surprise
from binid.linear._regressors cimport Regressors
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport (
    BRACKET_SCRATCH, NO_ANSWER, SENSOR_ERROR, Source, brackets, observe_one
)

import numpy as np

from binid._checks import as_floats
from binid.binary._belief import aligned_zeros

cnp.import_array()

cdef enum:
    # Rows read at a time, and the numbers in them, which stay in the first-level cache.
    MOST_ROWS = 128
    TILE = 2048
    # With more weights, a merge would keep Ctrl-C waiting.
    MOST_BATCHED = 512

cdef extern from *:
    """
    static const double VAGUE = 1e6, REACH = 5, MARGIN = 3, LAPSE = 0.01, BATCH_VARIANCE = 0.2,
                        MOST_COLLINEAR = 1e11, SETTLED = 14, WIDEST_SCALE = 16;
    """
    # Prior standard deviations: of a weight times its column's unit, and of a row's output.
    const double VAGUE, REACH
    # A prediction this many of its standard deviations beyond the range is surely outside.
    const double MARGIN
    # The chance of a bit that ignores the threshold. It bounds the pull of heavy tails.
    const double LAPSE
    # A row may wait in a batch if its variance is below this share of the noise's, unless the
    # batch's sums would lose more than MOST_COLLINEAR of their precision.
    const double BATCH_VARIANCE, MOST_COLLINEAR
    # Once log(scale) has this precision, thresholds close in on the prediction, as n^(-1/3).
    const double SETTLED
    # Far enough beyond the range to be reported as such.
    const double WIDEST_SCALE

cdef double[2] SIGNS = [1, -1]


cdef enum Treatment:
    SILENT  # a row of zeros, which says nothing
    OUTSIDE  # surely beyond the range, where only a noise model could use its bit
    NOVEL  # next to nothing is known of its output
    SINGLY  # its prediction is uncertain, so its bit is used at once
    BATCHED  # its prediction is good, so its bit can wait


cdef struct question:
    Treatment treatment
    double mean, variance, threshold
    # 1 above the prediction and 0 below.
    int side
    bint clipped


# What a bit is worth at a threshold z predictive deviations above the prediction.
cdef struct worth:
    double z, information
    # The square root of the information, and its reciprocal.
    double root, inverse_root
    # The slope of the log-likelihood in the prediction, for a bit of 0 and of 1.
    double pull[2]


cdef struct tallies:
    double answers, rows, used, ones
    double scale
    # The inverse variance of log(scale), and the evidence on it since the last review.
    double precision, score, information, progress
    # The scale at which the belief took in its information, and how much has come since.
    double assumed_scale, learnt
    double largest_prediction
    double batching, batch_rows, batch_leverage
    # Σ ±w and Σ w², with + where the bit followed the side: inside the range, and at its ends.
    double followed, followed_norm, ends_followed, ends_norm
    # Over the rows left out: their distance from the range, and a CUSUM of their being inside it.
    double distance, misplaced
    # Rows that may or may not be in range, counted by their position and faded by reviews.
    double doubts
    # By how much the latest batches pulled harder than 1.5 times their due, and its variance.
    double excess, excess_variance


cdef inline worth worth_at(double z) noexcept nogil:
    cdef double pdf, one
    cdef worth bit
    normal(z, &pdf, &one)
    pdf, one = (1 - 2 * LAPSE) * pdf, LAPSE + (1 - 2 * LAPSE) * one
    bit.z, bit.pull[0], bit.pull[1] = z, pdf / (1 - one), -pdf / one
    bit.information = -bit.pull[0] * bit.pull[1]
    bit.root = sqrt(bit.information)
    bit.inverse_root = 1 / bit.root
    return bit


cdef class RegressionLoop:
    """As a context manager, it is held by one call at a time."""

    cdef readonly Belief _belief
    cdef tallies now
    cdef double low, high, centre, half
    cdef uint64_t key, sides
    cdef bint inverted, intercept, held
    # The row that `ask` was given, while it waits for `tell`.
    cdef readonly object _asked_row
    cdef public bint _asked
    cdef object tile_array
    cdef double *tile
    cdef Py_ssize_t tile_rows
    # What follows from `now`, kept for speed.
    cdef double batch_variance, inverse_scale, quiet
    cdef double most_information, most_progress, most_leverage
    cdef worth usual[2]
    # The sides of 64 rows, from the row that is a multiple of 64.
    cdef uint64_t side_bits
    cdef long long sides_from

    def _bind(
        self, Py_ssize_t dim, double low, double high, uint64_t key, bint intercept, bint inverted
    ):
        if self._belief is not None:
            raise RuntimeError("an estimator can be initialised only once")
        self.low, self.high, self.half = low, high, high / 2 - low / 2
        self.centre = (low / 2 + high / 2) / self.half
        self.key, self.sides = key, channel_stream(key, 0)
        self.intercept, self.inverted, self.sides_from = intercept, inverted, -1
        cdef Belief belief = Belief(dim + intercept, VAGUE * (1 + fabs(self.centre)))
        self.tile_rows = min(max(TILE // belief.width, 32), <Py_ssize_t>MOST_ROWS)
        self.tile_array = aligned_zeros(self.tile_rows * belief.width)
        self.tile = <double *>cnp.PyArray_DATA(self.tile_array)
        self._asked_row = np.zeros(belief.width)
        self._asked_row[dim : dim + intercept] = 1
        self._belief = belief
        self.now.scale = self.now.assumed_scale = self.now.precision = 1
        belief.redraw(channel_stream(key, 1))
        refresh(self)

    def __enter__(self):
        hold(self)
        return self

    def __exit__(self, *_):
        self.held = False

    @property
    def _tallies(self):
        return self.now

    @_tallies.setter
    def _tallies(self, tallies now):
        self.now = now
        self._belief.focus()
        refresh(self)

    def _finish(self):
        """Takes in all that waits. This changes later thresholds, so it is for a copy."""
        with nogil:
            if self.now.batch_rows:
                merge(self)
            if self.now.information:
                review(self)

    def ask(self, x):
        """The threshold for the next sample, inside the bounds.

        Parameters
        ----------
        x
            The sample's regressors, (dim,). Asking again before `tell` replaces them.
        """
        hold(self)
        cdef double *row = <double *>cnp.PyArray_DATA(self._asked_row)
        cdef forecast guess
        cdef question asked
        try:
            read_row(x, self._belief.dim - self.intercept, row)
            self._asked = True
            self._belief.look(row, 1, &guess)
            pose(self, row, &guess, &asked)
            return asked.threshold
        finally:
            self.held = False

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
        cdef double root, pull
        hold(self)
        try:
            if not self._asked:
                raise RuntimeError("tell must follow ask, once for each sample")
            self._asked = False
            memcpy(self.tile, cnp.PyArray_DATA(self._asked_row), 8 * self._belief.width)
            self._belief.look(self.tile, 1, &guess)
            pose(self, self.tile, &guess, &asked)
            if note(self, &asked, guess.shift, answer, &root, &pull):
                settle(self, self.tile, 1, &root, &pull, &asked, answer)
            else:
                self._belief.gather(self.tile, 1, &root, &pull)
        finally:
            self.held = False

    def _advance(
        self, Regressors X not None, Source source not None, Py_ssize_t row, Py_ssize_t stop
    ):
        """Takes a step of `source` for each row. Stops early, with False, at a row not finite."""
        X.check_span(row, stop)
        if X.dim != self._belief.dim:
            raise ValueError(f"X must have {self._belief.dim} columns; got {X.dim}")
        cdef int outcome
        self._asked = False
        if source.in_python:
            outcome = run_rows(self, X, source, row, stop)
        else:
            with nogil:
                outcome = run_rows(self, X, source, row, stop)
        if outcome == SENSOR_ERROR:
            source.raise_error()
        return outcome == 0


cdef int hold(RegressionLoop loop) except -1:
    if loop.held:
        raise RuntimeError("this estimator is in use by another call")
    if loop._belief is None:
        raise RuntimeError("this estimator was never initialised")
    loop.held = True
    return 0


cdef inline bint all_finite(const double *row, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(dim):
        if not isfinite(row[j]):
            return False
    return True


cdef int read_row(x, Py_ssize_t dim, double *row) except -1:
    if not (
        cnp.PyArray_CheckExact(x) and cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(x) and cnp.PyArray_ISNOTSWAPPED(x)
        and all_finite(<const double *>cnp.PyArray_DATA(x), cnp.PyArray_SIZE(x))
    ):
        x = np.ascontiguousarray(as_floats("x", x))
    if cnp.PyArray_NDIM(x) > 1 or cnp.PyArray_SIZE(x) != dim:
        raise ValueError(f"x must have shape ({dim},); got shape {x.shape}")
    memcpy(row, cnp.PyArray_DATA(x), dim * sizeof(double))
    return 0


cdef void refresh(RegressionLoop loop) noexcept nogil:
    cdef tallies *now = &loop.now
    cdef double z = min(SETTLED / now.precision, 1.0)
    loop.inverse_scale = 1 / now.scale
    loop.batch_variance = BATCH_VARIANCE * now.scale * now.scale if now.batching else -1
    loop.usual[0], loop.usual[1] = worth_at(-z), worth_at(z)
    loop.quiet, loop.most_leverage = 0.3 * loop._belief.dim, 0.5 * loop._belief.dim
    loop.most_information, loop.most_progress = 3 + now.precision / 4, 8 + loop._belief.dim / 2.0


cdef inline int next_side(RegressionLoop loop) noexcept nogil:
    cdef long long row = <long long>loop.now.rows
    if row & ~63 != loop.sides_from:
        loop.sides_from = row & ~63
        loop.side_bits = random_word(loop.sides, row >> 6)
    return loop.side_bits >> (row & 63) & 1


cdef inline void pose(
    RegressionLoop loop, const double *row, const forecast *guess, question *asked
) noexcept nogil:
    """The threshold for a row, and how its bit will be used. Changes no state."""
    cdef double level, spread = loop.now.scale
    asked.side = next_side(loop)
    asked.treatment, asked.mean, asked.variance = BATCHED, guess.mean, guess.variance
    if not 0 < guess.variance <= loop.batch_variance:
        if loop._belief.outgrown_by(row):
            asked.treatment, asked.variance = NOVEL, INFINITY
        else:
            asked.variance = loop._belief.select(row)
            asked.treatment = SINGLY if asked.variance < REACH * REACH else NOVEL
            if asked.variance < 1e-200:
                asked.treatment = SILENT
            elif not asked.variance < 1e200:
                asked.treatment = OUTSIDE
        spread = sqrt(spread * spread + asked.variance)
    cdef double beyond = fabs(asked.mean - loop.centre) - 1
    if beyond > 0 and asked.treatment != SILENT and beyond > MARGIN * sqrt(asked.variance):
        asked.treatment = OUTSIDE
    level = (asked.mean + loop.usual[asked.side].z * spread) * loop.half
    if asked.treatment == OUTSIDE or asked.treatment == NOVEL:
        level = (2 * asked.side - 1) * INFINITY
    asked.clipped = not loop.low <= level <= loop.high
    asked.threshold = level
    if asked.clipped:
        asked.threshold = loop.low if level < loop.low else loop.high


cdef inline void weigh_scale(
    RegressionLoop loop, const worth *at, int bit, double leverage, double share
) noexcept nogil:
    """Adds a bit's evidence on the scale, which makes up `share` of the predictive variance."""
    cdef tallies *now = &loop.now
    # Quiet rows count less: the density that matters is the one where the weights are learnt.
    cdef double loudness = leverage * now.used
    cdef double lever = loudness * share / (loudness + loop.quiet) * at.z
    now.used += 1
    now.score += lever * at.pull[bit]
    now.information += lever * share * at.z * at.information
    now.progress += leverage * leverage


cdef inline bint review_is_due(RegressionLoop loop) noexcept nogil:
    return loop.now.information > loop.most_information or loop.now.progress > loop.most_progress


cdef inline bint merge_is_due(RegressionLoop loop) noexcept nogil:
    """When the batch adds half to the information, or holds half of all rows."""
    return loop.now.batch_leverage > loop.most_leverage or 2 * loop.now.batch_rows > loop.now.used


cdef inline bint note(
    RegressionLoop loop, const question *asked, double shift, int bit, double *root, double *pull
) noexcept nogil:
    """Counts an answer, and gives the row's terms for the batch. True if `settle` is due."""
    cdef tallies *now = &loop.now
    cdef const worth *at = &loop.usual[asked.side]
    cdef worth at_bound
    cdef double z = loop.usual[1].z, beyond, leverage
    root[0] = pull[0] = 0
    if bit == NO_ANSWER:
        return False
    bit ^= loop.inverted
    now.answers += 1
    if asked.treatment == SILENT:
        return False
    now.rows += 1
    now.ones += bit
    cdef double followed = SIGNS[bit ^ asked.side]
    if asked.clipped:
        beyond = fabs(asked.mean - loop.centre) - 1
        leverage = asked.variance / (asked.variance + now.scale * now.scale)
        if 0 < beyond < 2 * MARGIN * sqrt(asked.variance):
            now.doubts += now.rows * (leverage * now.rows > 100 * loop._belief.dim)
        if asked.treatment == OUTSIDE:
            now.ends_followed += followed
            now.ends_norm += 1
            now.distance += beyond if 0 < beyond < 100 else 100
            # `followed` has the mean P(inside), which is at most 1/2 for a sound prediction.
            now.misplaced = max(now.misplaced + followed - 0.7, 0.0)
            return now.misplaced > 12
    now.followed += z * followed
    now.followed_norm += z * z
    if asked.treatment != BATCHED:
        return True
    if asked.clipped:
        at_bound = worth_at((asked.threshold / loop.half - asked.mean) * loop.inverse_scale)
        at = &at_bound
    leverage = asked.variance * loop.inverse_scale * loop.inverse_scale
    root[0] = at.root * loop.inverse_scale
    pull[0] = at.pull[bit] * at.inverse_root + root[0] * shift
    weigh_scale(loop, at, bit, leverage, 1)
    now.batch_rows += 1
    now.batch_leverage += leverage * at.information
    return review_is_due(loop) or merge_is_due(loop)


cdef void settle(
    RegressionLoop loop, double *rows, Py_ssize_t count, const double *roots, double *pulls,
    const question *asked, int bit,
) noexcept nogil:
    """Batches `count` rows, and does the work that the last of them calls for."""
    loop._belief.gather(rows, count - (asked.treatment != BATCHED), roots, pulls)
    if asked.treatment == OUTSIDE:
        loop.now.misplaced = 0
        loop._belief.widen(100)
    elif asked.treatment != BATCHED:
        learn(loop, rows + (count - 1) * loop._belief.width, asked, bit ^ loop.inverted)
    if merge_is_due(loop):
        merge(loop)
    if review_is_due(loop):
        review(loop)


cdef void learn(
    RegressionLoop loop, const double *row, const question *asked, int bit
) noexcept nogil:
    """Matches the belief's mean to one bit, and its variance to what such a bit is worth."""
    cdef forecast guess = forecast(asked.mean, 0, asked.variance)
    if asked.treatment == NOVEL and not confine(loop, row, &guess):
        return
    cdef double total = guess.variance + loop.now.scale * loop.now.scale, spread = sqrt(total)
    cdef double leverage = guess.variance / total
    cdef worth at = worth_at((asked.threshold / loop.half - guess.mean) / spread)
    cdef double gained = at.information * leverage
    loop._belief.add_energy(at.information / total)
    loop._belief.update(guess.variance, at.pull[bit] / spread, 1 - gained)
    weigh_scale(loop, &at, bit, leverage, 1 - leverage)
    loop.now.learnt += gained
    loop.now.largest_prediction = max(loop.now.largest_prediction, fabs(guess.mean))


cdef bint confine(RegressionLoop loop, const double *row, forecast *guess) noexcept nogil:
    """The prior: a row's output is within a few ranges of the centre. False if it overflows."""
    cdef double kept
    cdef int _
    if loop._belief.outgrown_by(row):
        if loop.now.batch_rows:
            merge(loop)
        loop._belief.fit_units(row)
        loop.now.batching = False
        refresh(loop)
    # In steps, since one step cannot shrink a variance by more than the precision of a double.
    for _ in range(32):
        loop._belief.look(row, 1, guess)
        guess.variance = loop._belief.select(row)
        if not 1e-200 < guess.variance < 1e200:
            break
        kept = max(REACH * REACH / guess.variance, 1e-12)
        if kept > 0.99:
            return True
        loop._belief.update(
            guess.variance, (1 - kept) * (loop.centre - guess.mean) / guess.variance, kept
        )
    return False


cdef void merge(RegressionLoop loop) noexcept nogil:
    """Takes the batch in, and widens the belief if the batch showed it to be too sure."""
    cdef tallies *now = &loop.now
    cdef surprise pull = loop._belief.merge()
    now.learnt += now.batch_leverage
    now.batch_rows = now.batch_leverage = 0
    cdef double excess, deviation, plausible
    if pull.mean > 0:
        excess, deviation = pull.seen / pull.mean, sqrt(pull.variance) / pull.mean
        plausible = 2 + 8 * deviation
        now.excess = 0.6 * now.excess + min(excess, 3 * plausible) - 1.5
        now.excess_variance = 0.36 * now.excess_variance + deviation * deviation
        if excess > plausible:
            loop._belief.widen(sqrt(excess))
            now.precision = max(now.precision / excess, 1.0)
            refresh(loop)
    loop._belief.redraw(channel_stream(loop.key, 1 + <uint64_t>now.rows))


cdef void review(RegressionLoop loop) noexcept nogil:
    """One Kalman step of log(scale), which may drift while the weights are still being found."""
    cdef tallies *now = &loop.now
    cdef Py_ssize_t dim = loop._belief.dim
    cdef double drift = now.progress / dim
    cdef double doubt = 1 / (0.9 * now.precision) + drift * drift, miss
    if now.information > 0:
        miss = now.score / now.information
        if miss * miss > 6 * (doubt + 1 / now.information):
            doubt = miss * miss
    now.precision = 1 / min(doubt, 1.0) + now.information
    # The chance of following the side is linear in the density, which is 1 / scale.
    now.scale /= min(max(1 - now.score / now.precision, 0.4), 3.0)
    # It keeps near the belief's, or a lull would leave it too small for the rows that follow.
    cdef double least = max(0.15 * now.assumed_scale, 1e-13 * now.largest_prediction, 1e-40)
    now.scale = min(max(now.scale, least), WIDEST_SCALE)
    now.doubts *= 0.7
    now.score = now.information = now.progress = now.largest_prediction = 0

    now.assumed_scale += (now.scale - now.assumed_scale) * now.learnt / (now.learnt + dim)
    now.learnt = 0
    if now.scale > 1.1 * now.assumed_scale:  # the rows so far were trusted too much
        loop._belief.widen(now.scale / now.assumed_scale)
        now.assumed_scale = now.scale
    now.batching = dim <= MOST_BATCHED and loop._belief.collinearity() < MOST_COLLINEAR
    refresh(loop)


cdef inline int answer_of(Source source, double threshold) noexcept nogil:
    cdef int8_t bit
    return bit if source.read(source.cursor, 1, 0, 1, &threshold, &bit) else SENSOR_ERROR


cdef int run_rows(
    RegressionLoop loop, Regressors X, Source source, Py_ssize_t row, Py_ssize_t stop
) noexcept nogil:
    """0, SENSOR_ERROR, or 1 at a row that is not finite. The cursor follows the rows done."""
    cdef double scratch[BRACKET_SCRATCH]
    cdef brackets signal
    cdef Py_ssize_t rows
    cdef int outcome = 0
    while row < min(X.first, stop):
        if not source.replayable and answer_of(source, loop.centre * loop.half) == SENSOR_ERROR:
            return SENSOR_ERROR
        source.cursor += 1
        row += 1
    while row < stop and outcome == 0:
        rows = min(loop.tile_rows, stop - row)
        X.read(row, rows, loop.tile, loop._belief.width)
        if source.has_brackets:
            source.bracket(source.cursor, rows, 0, 1, &signal, scratch)
        outcome = run_tile(loop, source, &signal if source.has_brackets else NULL, rows)
        row += rows
    return outcome


cdef int run_tile(
    RegressionLoop loop, Source source, const brackets *signal, Py_ssize_t rows
) noexcept nogil:
    cdef forecast guesses[MOST_ROWS]
    cdef double roots[MOST_ROWS]
    cdef double pulls[MOST_ROWS]
    cdef Py_ssize_t width = loop._belief.width, i = 0, ahead
    # Rows before `start` are in the belief, and those before `seen` have a forecast.
    cdef Py_ssize_t start = 0, seen = 0
    cdef question asked
    cdef int bit, outcome = 0
    while i < rows:
        if i == seen:  # a change of the belief voids the forecasts, so look less far after one
            ahead = min(rows - i, 1 + 3 * (i - start) if start else rows)
            loop._belief.look(loop.tile + i * width, ahead, guesses + i)
            seen += ahead
        pose(loop, loop.tile + i * width, guesses + i, &asked)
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
        source.cursor += 1
        if note(loop, &asked, guesses[i].shift, bit, roots + i, pulls + i):
            settle(
                loop, loop.tile + start * width, i + 1 - start, roots + start, pulls + start,
                &asked, bit,
            )
            start = seen = i + 1
        i += 1
    loop._belief.gather(loop.tile + start * width, i - start, roots + start, pulls + start)
    return outcome
