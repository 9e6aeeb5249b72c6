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

from binid._guard cimport Guarded
from binid.binary._self_tuning_belief cimport (
    MOST_ROWS, Belief, channel_stream, forecast, normal, random_word, row_terms, surprise
)
from binid.linear._regressors cimport Regressors
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport (
    BRACKET_SCRATCH, NO_ANSWER, SENSOR_ERROR, Source, brackets, observe_one
)

import numpy as np

from binid._checks import as_floats
from binid.binary._self_tuning_belief import aligned_zeros

cnp.import_array()

cdef enum:
    # The numbers in the rows read at a time, which stay in the first-level cache.
    TILE = 2048
    # With more weights, a merge would keep Ctrl-C waiting.
    MOST_BATCHED = 512
    # Offsets of a threshold from the prediction. They are spread evenly, since an error smaller
    # than the least of them goes unseen on samples that have little noise.
    PROBES = 16

cdef extern from *:
    """
    static const double VAGUE = 1e6, REACH = 5, MARGIN = 3, LAPSE = 0.01, BATCH_VARIANCE = 0.2,
                        MOST_COLLINEAR = 1e11, SETTLED = 24, WIDEST_SCALE = 16;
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
    void prefetch "__builtin_prefetch"(const void *address) nogil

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
    # Which of the `usual` offsets: odd ones lie above the prediction, and even ones below.
    int probe
    bint clipped


# What a bit is worth at a threshold z predictive deviations above the prediction.
cdef struct worth:
    double z, information, root
    # The slope of the log-likelihood in the prediction, for a bit of 0 and of 1; and over `root`,
    # the square root of the information.
    double pull[2]
    double standard_pull[2]
    # The slope and the information in log(scale).
    double stretch[2]
    double stretch_information
    # That slope, or 0 for a probe too narrow to be worth tallying by column.
    double wide_stretch[2]
    # z², and ±|z| with + for the bit that follows the threshold's side.
    double square
    double followed[2]


cdef struct tallies:
    double answers, rows, used, ones
    double scale
    # The inverse variance of log(scale), and the evidence on it since the last review.
    double precision, score, information, progress
    # The scale at which the belief took in its information, and how much has come since.
    double assumed_scale, learnt
    double largest_prediction
    # The latest reviews' evidence on the scale, in standard deviations, as a fading sum.
    double trend
    # A row's loudness is its leverage times the rows used. This is the loudness of those that
    # teach the most, and the leverage that has come since it was set.
    double usual_loudness, exposure
    # What the thresholds' own sizes have told of the weights' common size, and the rows used
    # at a bound since that was last checked.
    double size_information, clipped_rows
    double batching, batch_rows, batch_leverage
    # Σ ±w and Σ w², with + where the bit followed the side: inside the range, and at its ends.
    double followed, followed_norm, ends_followed, ends_norm
    # Over the rows left out: their distance from the range, and a CUSUM of their being inside it.
    double distance, misplaced
    # Rows that may or may not be in range, counted by their position and faded by reviews.
    double doubts
    # By how much the latest batches pulled harder than 1.5 times their due, and its variance.
    double excess, excess_variance
    # The same over a longer past: Σ w × pull over its due, Σ w, and the first sum's variance.
    double pulled, pull_due, pull_variance


cdef inline worth worth_at(double z) noexcept nogil:
    cdef double pdf, one
    cdef worth bit
    normal(z, &pdf, &one)
    pdf, one = (1 - 2 * LAPSE) * pdf, LAPSE + (1 - 2 * LAPSE) * one
    bit.z, bit.pull[0], bit.pull[1] = z, pdf / (1 - one), -pdf / one
    bit.information = -bit.pull[0] * bit.pull[1]
    bit.root = sqrt(bit.information)
    bit.standard_pull[0], bit.standard_pull[1] = bit.pull[0] / bit.root, bit.pull[1] / bit.root
    bit.stretch[0], bit.stretch[1] = z * bit.pull[0], z * bit.pull[1]
    bit.wide_stretch[0] = bit.wide_stretch[1] = 0
    bit.square, bit.followed[0], bit.followed[1] = z * z, -z, z
    bit.stretch_information = bit.square * bit.information
    return bit


cdef inline worth mirrored(worth bit) noexcept nogil:
    bit.z, bit.pull[0], bit.pull[1] = -bit.z, -bit.pull[1], -bit.pull[0]
    bit.standard_pull[0], bit.standard_pull[1] = -bit.standard_pull[1], -bit.standard_pull[0]
    bit.stretch[0], bit.stretch[1] = bit.stretch[1], bit.stretch[0]
    bit.followed[0], bit.followed[1] = bit.followed[1], bit.followed[0]
    return bit


cdef class RegressionLoop(Guarded):
    cdef readonly Belief _belief
    cdef tallies now
    cdef double low, high, centre, half
    cdef uint64_t key, sides
    cdef bint inverted, intercept
    # The row that `ask` was given, while it waits for `tell`.
    cdef readonly object _asked_row
    cdef public bint _asked
    cdef object tile_array
    cdef double *tile
    cdef Py_ssize_t tile_rows
    # Where the next tile's rows lie in the user's array, so that they can be fetched meanwhile.
    cdef const double *coming
    cdef Py_ssize_t coming_stride
    # What follows from `now`, kept for speed.
    cdef double batch_variance, inverse_scale, inverse_loudness
    cdef double most_information, most_progress, most_leverage, most_lever
    # No probe of a prediction this near the centre reaches a bound, even by rounding.
    cdef double room
    cdef worth usual[PROBES]
    # The probes of 16 rows, from the row that is a multiple of 16.
    cdef uint64_t side_bits
    cdef long long sides_from

    def _bind(
        self, Py_ssize_t dim, double low, double high, uint64_t key, bint intercept, bint inverted
    ):
        self.begin()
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
        self.now.usual_loudness = belief.dim
        belief.redraw(channel_stream(key, 1))
        refresh(self)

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
        self.hold()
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
        self.hold()
        try:
            if not self._asked:
                raise RuntimeError("tell must follow ask, once for each sample")
            self._asked = False
            memcpy(self.tile, cnp.PyArray_DATA(self._asked_row), 8 * self._belief.width)
            self._belief.look(self.tile, 1, &guess)
            pose(self, self.tile, &guess, &asked)
            if note(self, &asked, guess.shift, answer, &terms, 0):
                settle(self, 0, 1, &terms, &asked, answer)
            else:
                self._belief.gather(self.tile, 1, &terms, 0)
        finally:
            self.holder = 0

    def _advance(
        self, Regressors X not None, Source source not None, Py_ssize_t row, Py_ssize_t stop
    ):
        """Takes a step of `source` for each row. Stops early, with False, at a row not finite."""
        X.check_span(row, stop)
        if X.dim != self._belief.dim:
            raise ValueError(f"X must have {self._belief.dim} columns; got {X.dim}")
        cdef int outcome
        self._asked = False
        if source._in_python:
            outcome = run_rows(self, X, source, row, stop)
        else:
            with nogil:
                outcome = run_rows(self, X, source, row, stop)
        if outcome == SENSOR_ERROR:
            source.raise_error()
        return outcome == 0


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
    cdef double z = min(SETTLED / now.precision, 0.75) / PROBES
    cdef int probe
    loop.inverse_scale = 1 / now.scale
    loop.room = 1 - PROBES * z * now.scale - 1e-12 * (1 + fabs(loop.centre))
    loop.batch_variance = BATCH_VARIANCE * now.scale * now.scale if now.batching else -1
    for probe in range(1, PROBES, 2):
        loop.usual[probe] = worth_at(probe * z)
        loop.usual[probe - 1] = mirrored(loop.usual[probe])
    for probe in range(PROBES // 2, PROBES):
        loop.usual[probe].wide_stretch = loop.usual[probe].stretch
    loop.inverse_loudness, loop.most_lever = 2 / now.usual_loudness, 2
    loop.most_leverage = 0.5 * loop._belief.dim
    loop.most_information, loop.most_progress = 1 + now.precision / 4, 8 + loop._belief.dim / 2.0


cdef inline int probe_of(RegressionLoop loop, long long row) noexcept nogil:
    if row & ~15 != loop.sides_from:
        loop.sides_from = row & ~15
        loop.side_bits = random_word(loop.sides, row >> 4)
    return loop.side_bits >> 4 * (row & 15) & PROBES - 1


cdef inline bint can_wait(RegressionLoop loop, const forecast *guess) noexcept nogil:
    return 0 < guess.variance <= loop.batch_variance


cdef inline double threshold_at(
    RegressionLoop loop, double mean, int probe, double spread
) noexcept nogil:
    return (mean + loop.usual[probe].z * spread) * loop.half


cdef inline void pose(
    RegressionLoop loop, const double *row, const forecast *guess, question *asked
) noexcept nogil:
    """The threshold for a row, and how its bit will be used. Changes no state."""
    cdef double level, spread = loop.now.scale
    asked.probe = probe_of(loop, <long long>loop.now.rows)
    asked.treatment, asked.mean, asked.variance = BATCHED, guess.mean, guess.variance
    if not can_wait(loop, guess):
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
    level = threshold_at(loop, asked.mean, asked.probe, spread)
    if asked.treatment == OUTSIDE or asked.treatment == NOVEL:
        level = -SIGNS[asked.probe & 1] * INFINITY
    asked.clipped = not loop.low <= level <= loop.high
    asked.threshold = level
    if asked.clipped:
        asked.threshold = loop.low if level < loop.low else loop.high


cdef inline void weigh_scale(
    RegressionLoop loop, tallies *now, const worth *at, int bit, double leverage, double share
) noexcept nogil:
    """Adds a bit's evidence on the scale, which makes up `share` of the predictive variance."""
    # A row counts by its leverage: the density that matters is the one where weights are learnt.
    cdef double lever = min(leverage * (now.used * loop.inverse_loudness), loop.most_lever)
    now.used += 1
    now.score += lever * share * at.stretch[bit]
    now.information += lever * share * share * at.stretch_information
    now.progress += leverage * leverage
    now.exposure += leverage


cdef inline bint review_is_due(RegressionLoop loop, const tallies *now) noexcept nogil:
    return now.information > loop.most_information or now.progress > loop.most_progress


cdef inline bint merge_is_due(RegressionLoop loop, const tallies *now) noexcept nogil:
    """When the batch adds half to the information, or holds half of all rows."""
    return now.batch_leverage > loop.most_leverage or 2 * now.batch_rows > now.used


cdef inline void count_rows(tallies *now, Py_ssize_t rows, Py_ssize_t ones) noexcept nogil:
    now.answers += rows
    now.rows += rows
    now.ones += ones


cdef inline void count_response(tallies *now, const worth *probe, int bit) noexcept nogil:
    now.followed += probe.followed[bit]
    now.followed_norm += probe.square


cdef inline bint batch(
    RegressionLoop loop, tallies *now, const forecast *guess, const worth *at, double reach,
    int bit, row_terms *terms, Py_ssize_t i,
) noexcept nogil:
    """Gives a row's terms for the batch. `reach` is as in `limit_size`. True if work is due."""
    cdef double leverage = guess.variance * (loop.inverse_scale * loop.inverse_scale)
    cdef double weight = at.root * loop.inverse_scale
    weigh_scale(loop, now, at, bit, leverage, 1)
    now.size_information += (reach * weight) * (reach * weight)
    now.batch_rows += 1
    now.batch_leverage += leverage * at.information
    terms.roots[i], terms.pulls[i] = weight, at.standard_pull[bit] + weight * guess.shift
    terms.stretches[i] = at.wide_stretch[bit]
    return review_is_due(loop, now) or merge_is_due(loop, now)


cdef inline bint note(
    RegressionLoop loop, const question *asked, double shift, int bit, row_terms *terms,
    Py_ssize_t i,
) noexcept nogil:
    """Counts an answer, and gives the row's terms for the batch. True if `settle` is due."""
    cdef tallies *now = &loop.now
    cdef const worth *at = &loop.usual[asked.probe]
    cdef forecast guess = forecast(asked.mean, shift, asked.variance)
    cdef worth at_bound
    cdef double beyond = fabs(asked.mean - loop.centre) - 1, leverage, followed
    terms.roots[i] = terms.pulls[i] = terms.stretches[i] = 0
    if bit == NO_ANSWER:
        return False
    if asked.treatment == SILENT:
        now.answers += 1
        return False
    bit ^= loop.inverted
    count_rows(now, 1, bit)
    if asked.clipped:
        leverage = asked.variance / (asked.variance + now.scale * now.scale)
        if 0 < beyond < 2 * MARGIN * sqrt(asked.variance):
            if leverage * (now.used + now.rows / 16) > 100 * loop._belief.dim:
                now.doubts += now.rows
        if asked.treatment == OUTSIDE:
            followed = SIGNS[bit ^ asked.probe & 1]
            now.ends_followed += followed
            now.ends_norm += 1
            now.distance += beyond if 0 < beyond < 100 else 100
            # `followed` has the mean P(inside), which is at most 1/2 for a sound prediction.
            now.misplaced = max(now.misplaced + followed - 0.7, 0.0)
            return now.misplaced > 12
        now.clipped_rows += 1
    count_response(now, at, bit)
    if asked.treatment != BATCHED:
        return True
    if not asked.clipped:
        return batch(loop, now, &guess, at, asked.mean + at.z * now.scale, bit, terms, i)
    at_bound = worth_at((asked.threshold / loop.half - asked.mean) * loop.inverse_scale)
    if beyond > 0:  # its bit would blame the scale for an error in the weights' size
        at_bound.stretch[0] = at_bound.stretch[1] = at_bound.stretch_information = 0
    return batch(loop, now, &guess, &at_bound, 0, bit, terms, i)


cdef void settle(
    RegressionLoop loop, Py_ssize_t start, Py_ssize_t stop, row_terms *terms,
    const question *asked, int bit,
) noexcept nogil:
    """Batches a span of the tile's rows, and does the work that the last of them calls for."""
    cdef double *rows = loop.tile + start * loop._belief.width
    cdef Py_ssize_t count = stop - start
    loop._belief.gather(rows, count - (asked.treatment != BATCHED), terms, start)
    if asked.treatment == OUTSIDE:
        loop.now.misplaced = 0
        loop._belief.widen(100)
    elif asked.treatment != BATCHED:
        learn(loop, rows + (count - 1) * loop._belief.width, asked, bit ^ loop.inverted)
    if merge_is_due(loop, &loop.now):
        merge(loop)
    if review_is_due(loop, &loop.now):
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
    weigh_scale(loop, &loop.now, &at, bit, leverage, 1 - leverage)
    loop.now.learnt += gained
    cdef double reach = asked.threshold / loop.half / spread * (0.5 if asked.clipped else 1)
    loop.now.size_information += at.information * reach * reach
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
    cdef bint narrow = now.ends_norm > now.used
    cdef surprise pull = loop._belief.merge(narrow)
    if narrow:  # the size starts too small, and so does the scale that earlier rows were read at
        now.size_information *= 1 - 0.5 * now.batch_rows / now.used
    now.learnt += now.batch_leverage
    now.batch_rows = now.batch_leverage = 0
    cdef double excess, deviation, plausible, weight
    if pull.mean > 0 and pull.variance > 0:
        excess, deviation = pull.seen / pull.mean, sqrt(pull.variance) / pull.mean
        plausible = 2 + 8 * deviation
        now.excess = 0.6 * now.excess + min(excess, 3 * plausible) - 1.5
        now.excess_variance = 0.36 * now.excess_variance + deviation * deviation
        weight = 1 / (deviation * deviation)
        now.pulled = 0.92 * now.pulled + weight * min(excess, plausible)
        now.pull_due = 0.92 * now.pull_due + weight
        now.pull_variance = 0.92 * 0.92 * now.pull_variance + weight
        if excess > plausible:
            loop._belief.widen(sqrt(excess))
            now.precision = max(now.precision / excess, 1.0)
            refresh(loop)
    limit_size(loop)
    redraw(loop)


cdef void redraw(RegressionLoop loop) noexcept nogil:
    loop._belief.redraw(channel_stream(loop.key, 1 + <uint64_t>loop.now.rows))


cdef bint limit_size(RegressionLoop loop) noexcept nogil:
    """Widens the belief, and says so, if it is surer of the weights' size than bits can make it.

    Weights and noise that grow together leave the bits at a threshold of zero unchanged. So the
    size is told by each threshold's distance from zero, its reach, however far the prediction is.
    At a bound, the size is hard to tell from the scale, so the reach counts less or not at all.
    """
    if loop.now.clipped_rows < loop._belief.dim or loop._belief.dim > MOST_BATCHED:
        return False
    cdef double held = loop._belief.select_size(), due = loop.now.size_information
    loop.now.clipped_rows, loop.now.size_information = 0, held if held < due else due
    if not 1.1 * due + 1 < held < INFINITY:
        return False
    loop._belief.update(held, 0, min(held / (due + 1), 100.0))
    return True


cdef void review(RegressionLoop loop) noexcept nogil:
    """One Kalman step of log(scale), which may drift while the weights are still being found."""
    cdef tallies *now = &loop.now
    cdef Py_ssize_t dim = loop._belief.dim
    cdef double drift = now.progress / dim
    cdef double doubt = 1 / (0.9 * now.precision) + drift * drift, miss
    if now.information > 0:
        miss = now.score / now.information
        if miss * miss > (6 if now.precision < SETTLED else 12) * (doubt + 1 / now.information):
            doubt = miss * miss
        now.trend = 0.7 * now.trend + now.score / sqrt(now.information)
        # While the scale keeps proving too large, let it fall faster.
        if now.trend < -2 and now.precision < SETTLED:
            doubt = max(doubt, 2 * miss * miss)
    now.precision = 1 / min(doubt, 1.0) + now.information
    # The chance of following the side is linear in the density, which is 1 / scale.
    now.scale /= min(max(1 - now.score / now.precision, 0.4), 3.0)
    # It keeps near the belief's, or a lull would leave it too small for the rows that follow.
    cdef double least = max(0.15 * now.assumed_scale, 1e-13 * now.largest_prediction, 1e-40)
    now.scale = min(max(now.scale, least), WIDEST_SCALE)
    now.doubts *= 0.7
    now.usual_loudness = (
        (dim * now.usual_loudness + min(now.used * now.progress, 30 * dim * now.exposure))
        / (dim + now.exposure)
    )
    now.score = now.information = now.progress = now.exposure = now.largest_prediction = 0

    now.assumed_scale += (now.scale - now.assumed_scale) * now.learnt / (now.learnt + dim)
    now.learnt = 0
    if now.scale > 1.1 * now.assumed_scale:  # the rows so far were trusted too much
        loop._belief.widen(now.scale / now.assumed_scale)
        now.assumed_scale = now.scale
    if not now.batch_rows and limit_size(loop):
        redraw(loop)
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
        if not source._replayable and answer_of(source, loop.centre * loop.half) == SENSOR_ERROR:
            return SENSOR_ERROR
        source.cursor += 1
        row += 1
    while row < stop and outcome == 0:
        rows = min(loop.tile_rows, stop - row)
        X.read(row, rows, loop.tile, loop._belief.width)
        loop.coming, loop.coming_stride = loop.tile, 0
        if not X.taps and X.inputs.doubles and row + 2 * rows <= stop:
            loop.coming_stride = X.inputs.doubles_per_row
            loop.coming = X.inputs.doubles + (row + rows) * loop.coming_stride
        if source._has_brackets:
            source.bracket(source.cursor, rows, 0, 1, &signal, scratch)
        outcome = run_tile(loop, source, &signal if source._has_brackets else NULL, rows)
        row += rows
    return outcome


cdef inline bint is_plain(RegressionLoop loop, const forecast *guess) noexcept nogil:
    return can_wait(loop, guess) and fabs(guess.mean - loop.centre) < loop.room


cdef int run_tile(
    RegressionLoop loop, Source source, const brackets *signal, Py_ssize_t rows
) noexcept nogil:
    cdef forecast guesses[MOST_ROWS]
    cdef row_terms terms
    cdef Py_ssize_t width = loop._belief.width, i = 0, ahead, done
    # Rows before `start` are in the belief, and those before `seen` have a forecast.
    cdef Py_ssize_t start = 0, seen = 0
    cdef question asked
    cdef int bit = 0, outcome = 0
    cdef bint due
    while i < rows:
        if i == seen:  # a change of the belief voids the forecasts, so look less far after one
            ahead = min(rows - i, 1 + 3 * (i - start) if start else rows)
            loop._belief.look(loop.tile + i * width, ahead, guesses + i)
            seen += ahead
        due, done = False, i
        if signal != NULL and is_plain(loop, guesses + i):
            i = run_plain(loop, signal, guesses, i, seen, &terms, &due)
            asked.treatment = BATCHED
        if i == done:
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
            due = note(loop, &asked, guesses[i].shift, bit, &terms, i)
            i += 1
        source.cursor += i - done
        if due:
            settle(loop, start, i, &terms, &asked, bit)
            start = seen = i
    loop._belief.gather(loop.tile + start * width, i - start, &terms, start)
    return outcome


cdef Py_ssize_t run_plain(
    RegressionLoop loop, const brackets *signal, const forecast *guesses, Py_ssize_t i,
    Py_ssize_t stop, row_terms *terms, bint *due,
) noexcept nogil:
    """`pose` and `note` for a stretch of the commonest rows: batched, in range and bracketed.

    With no call in the loop, the tallies stay in registers. Returns the first row not done.
    """
    cdef tallies now = loop.now
    cdef long long row = <long long>now.rows - i
    cdef const worth *at
    cdef double threshold
    cdef Py_ssize_t first = i, ones = 0
    cdef int probe, bit
    while i < stop and is_plain(loop, guesses + i):
        prefetch(loop.coming + i * loop.coming_stride)
        prefetch(loop.coming + i * loop.coming_stride + loop.coming_stride // 2)
        probe = probe_of(loop, row + i)
        at, threshold = &loop.usual[probe], threshold_at(loop, guesses[i].mean, probe, now.scale)
        bit = signal.upper[i * signal.stride] <= threshold
        if bit == (signal.lower[i * signal.stride] > threshold):
            break
        bit ^= loop.inverted
        ones += bit
        count_response(&now, at, bit)
        i += 1
        if batch(
            loop, &now, guesses + i - 1, at, guesses[i - 1].mean + at.z * now.scale, bit,
            terms, i - 1,
        ):
            due[0] = True
            break
    count_rows(&now, i - first, ones)
    loop.now = now
    return i
