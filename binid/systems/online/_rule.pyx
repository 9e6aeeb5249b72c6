"""The rule of `SelfTuningRegression`: where to put each threshold, and what its bit teaches.

A bank of Kalman filters takes the first rows, and all rows under drift or with thresholds that
somebody else chose. Otherwise one posterior then takes over, which is several times as fast and
needs no normal noise. It treats the noise as normal near its median, with the `scale` that gives it
the right density there. Thresholds fall a little to a random side of the prediction, and how often
the bits follow that side measures the density. Outputs are counted in halves of the range.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isnan, logb, sqrt
from libc.stdint cimport int64_t, uint64_t

from binid._stats.kalman cimport (
    SIDE_BIT, USUAL_LAPSE, WANTED_ODDS, channel_stream, lesson, random_word
)
from binid.sensors._source cimport NO_ANSWER
from binid.systems.online._bank cimport Bank
from binid.systems.online._checks cimport Checks
from binid.systems.online._posterior cimport MOST_BATCHED, Posterior, forecast, score_test
from binid.systems.online._tallies cimport (
    SETTLED, count_rows, judge_score, longest_opening, review_scale, tallies
)
from binid.systems.online._worth cimport worth, worth_at

# The prior standard deviation of a weight times its column's unit.
cdef double VAGUE = 1e6
# A row may wait in a batch if its variance is below this share of the noise's, unless the batch's
# sums would lose more than MOST_COLLINEAR of their precision.
cdef double BATCH_VARIANCE = 0.2, MOST_COLLINEAR = 1e11
# The widest probe, in predictive deviations. Wider ones tell more of the scale, less of the rest.
cdef double WIDEST_PROBE = 0.75
# A posterior that is surer than its due by less than this is left alone.
cdef double SLACK = 1.1
# Far thresholds that were not asked for need the normal tails, which any lapse would bias.
cdef double GIVEN_LAPSE = 1e-6
# The share of thresholds at a bound beyond which the bank's errors may be too small.
cdef double NARROW = 0.25

cdef enum:
    # The bank hands over early if the input's power doubles so many times. The noise may rise with
    # it, which the bank would be slow to see. Fewer cut the opening short for more steady inputs.
    ONSET = 4
    # The rows that the recent and the usual power are averaged over.
    RECENT_ROWS = 4
    USUAL_ROWS = 32
    # What widens a posterior whose rows prove to be inside the range after all, and the most that
    # one step widens the variance of the weights' size. More recovers sooner, and forgets more.
    WIDENING = 100


@cython.final
cdef class Rule:
    """A posterior of `dim` weights, the intercept included, and the tallies that go with it."""

    def __init__(
        self, Py_ssize_t dim, double low, double high, uint64_t key, double scale, bint intercept,
        bint inverted, bint drift,
    ):
        set_options(self, low, high, key, inverted)
        self.posterior, self.drift = Posterior(dim, VAGUE * (1 + fabs(self.centre))), drift
        self.bank = Bank(self.posterior, self.centre, scale / self.half, drift, intercept)
        self.checks = Checks(self.posterior.width, self.centre)
        self.now.scale = self.now.assumed_scale = self.now.precision = self.now.banked = 1
        self.now.usual_loudness = dim
        redraw(self)
        refresh(self)

    @property
    def tallies(self):
        """A dict. Setting it also takes up any change to the posterior's arrays."""
        return self.now

    @tallies.setter
    def tallies(self, tallies now):
        self.now = now
        self.posterior.focus()
        refresh(self)

    cdef Rule finished(self):
        """A copy that has taken in all that waits, which here would change later thresholds."""
        cdef Rule final = Rule.__new__(Rule)
        set_options(final, self.low, self.high, self.key, self.inverted)
        final.posterior, final.now, final.checks = self.posterior.copy(), self.now, self.checks
        with nogil:
            if final.now.batch_rows:
                merge(final)
            if final.now.scale_information:
                review(final)
        return final

    cdef void settle(self, const double *row, const question *asked, int bit) noexcept nogil:
        """Does the work that `note` called for. Gather the batched rows up to this one first."""
        if asked.treatment == OUTSIDE:
            self.now.misplaced = 0
            self.posterior.widen(WIDENING)
        elif asked.treatment != BATCHED:
            learn(self, row, asked, bit ^ self.inverted)
        if merge_is_due(self, &self.now):
            merge(self)
            redraw(self)
        if review_is_due(self, &self.now):
            review(self)
            refresh(self)

    cdef double ask_bank(self, const double *row) noexcept nogil:
        """The bank's threshold for a row. Changes no state."""
        self.bank.pose(row)
        return bank_threshold(self, 0)

    cdef void tell_bank(
        self, const double *row, double asked, double applied, int bit
    ) noexcept nogil:
        """Takes in the answer to `ask_bank`. `asked` is NaN if the threshold came with the bit."""
        cdef tallies *now = &self.now
        now.answers += bit != NO_ANSWER and self.bank.silent
        if bit == NO_ANSWER or self.bank.silent:
            return
        if not isnan(asked):
            count_side(self, asked, bit ^ self.inverted)
        cdef double level = min(max(applied / self.half, -1e100), 1e100)
        cdef double miss = fabs(applied - asked) / self.half
        cdef bint chosen = miss <= fabs(level - self.bank.seen.median) / 2
        cdef lesson learnt = self.bank.learn(
            row, level, bit ^ self.inverted, USUAL_LAPSE if chosen else GIVEN_LAPSE
        )
        cdef double loudness = self.bank.loudness()
        count_rows(now, 1, bit ^ self.inverted)
        now.clipped_rows += asked <= self.low or asked >= self.high
        self.checks.add_modelled(row, learnt, level, &self.bank.seen, loudness, chosen)
        if self.drift or now.given:
            return
        cdef double octaves = logb(loudness * self.bank.power() + 1e-300)
        now.recent_power += (octaves - now.recent_power) / min(now.rows, <double>RECENT_ROWS)
        now.usual_power += (octaves - now.usual_power) / min(now.rows, <double>USUAL_ROWS)
        cdef bint onset = now.recent_power > now.usual_power + ONSET
        cdef bint settled = 0 < self.bank.seen.doubt * SETTLED < 1
        if onset or settled or now.rows >= longest_opening(self.posterior.dim):
            hand_over(self, onset)

    cdef bint is_narrow(self) noexcept nogil:
        """Whether the bank often asks at a bound, so that its prior holds the weights too small."""
        return self.now.clipped_rows > NARROW * self.now.rows

    cdef int return_to_bank(self) except -1:
        """For good, since only the bank can use thresholds far from the prediction."""
        cdef Rule final
        if not self.now.banked:
            final = self.finished()
            self.now.clipped_rows = 0
            self.bank.take_over(
                final.posterior, final.now.scale, 1 / final.now.precision, final.now.used
            )
        self.now.banked = self.now.given = True
        return 0


cdef inline double bank_threshold(Rule rule, uint64_t flipped) noexcept nogil:
    """For the row that was posed, with these bits of its random word flipped."""
    cdef uint64_t word = random_word(rule.sides, <int64_t>rule.now.rows) ^ flipped
    cdef double level = rule.bank.choose(word) * rule.half
    return min(level, rule.high) if level > rule.low else rule.low


cdef inline void count_side(Rule rule, double asked, int bit) noexcept nogil:
    """Whether a bit follows the random side, weighed by how far that moved its threshold: in
    predictive deviations, up to one.

    The bank's own forecasts cannot show a reversed channel: it drives the weights out of the range,
    where they foretell most bits.
    """
    cdef double lead = (asked / 2 - bank_threshold(rule, SIDE_BIT) / 2) / rule.half
    lead /= max(min(rule.bank.seen.spread, 1.0), fabs(lead), 1e-300)
    rule.now.followed += lead if bit else -lead
    rule.now.followed_norm += lead * lead


cdef void hand_over(Rule rule, bint onset) noexcept nogil:
    """Within narrow bounds the posterior starts afresh, since it can also widen its prior."""
    cdef tallies *now = &rule.now
    cdef bint narrow = rule.is_narrow()
    now.banked, now.clipped_rows = False, 0
    if narrow:
        rule.posterior.focus()
        return
    now.scale = now.assumed_scale = rule.bank.describe(rule.posterior, rule.posterior.gain)
    now.precision = 1 / max(rule.bank.doubt(), 1.0 / SETTLED)
    if onset:
        now.precision = 1
        now.scale = now.assumed_scale = max(now.scale, min(rule.bank.seen.spread, 1.0))
    now.responded = rule.bank.filters.vitals.odds >= WANTED_ODDS
    now.used = now.rows
    now.size_information = 1e300  # `limit_size` lowers it to what the posterior holds
    review(rule)
    redraw(rule)
    refresh(rule)


cdef void set_options(Rule rule, double low, double high, uint64_t key, bint inverted) noexcept:
    rule.low, rule.high, rule.half = low, high, high / 2 - low / 2
    rule.centre = (low / 2 + high / 2) / rule.half
    rule.key, rule.sides, rule.sides_from = key, channel_stream(key, 0), -1
    rule.inverted = inverted


cdef void refresh(Rule rule) noexcept nogil:
    cdef tallies *now = &rule.now
    cdef double z = min(SETTLED / now.precision, WIDEST_PROBE) / PROBES
    cdef int probe
    rule.inverse_scale = 1 / now.scale
    rule.room = 1 - PROBES * z * now.scale - 1e-12 * (1 + fabs(rule.centre))
    rule.batch_variance = BATCH_VARIANCE * now.scale * now.scale if now.batching else -1
    for probe in range(PROBES):
        rule.usual[probe] = worth_at((probe if probe & 1 else -probe - 1) * z)
    for probe in range(PROBES // 2, PROBES):
        rule.usual[probe].wide_scale_score = rule.usual[probe].scale_score
    rule.inverse_loudness = MOST_LEVER / now.usual_loudness
    # A merge or a review is due when it would add about a half or a quarter to what is known.
    # Sooner ones follow the bits more closely, and take more time.
    rule.most_leverage = 0.5 * rule.posterior.dim
    rule.most_information, rule.most_progress = 1 + now.precision / 4, 8 + rule.posterior.dim / 2.0


cdef void learn(
    Rule rule, const double *row, const question *asked, int bit
) noexcept nogil:
    """Matches the posterior's mean to one bit, and its variance to what such a bit is worth."""
    cdef forecast guess = forecast(asked.mean, 0, asked.variance)
    if asked.treatment == NOVEL and not confine(rule, row, &guess):
        return
    cdef double total = guess.variance + rule.now.scale * rule.now.scale, spread = sqrt(total)
    cdef double leverage = guess.variance / total
    cdef worth at = worth_at((asked.threshold / rule.half - guess.mean) / spread)
    cdef double gained = at.information * leverage
    rule.posterior.add_energy(at.information / total)
    rule.posterior.update(guess.variance, at.score[bit] / spread, 1 - gained)
    weigh_scale(rule, &rule.now, &at, bit, leverage, 1 - leverage)
    rule.now.learnt += gained
    cdef double reach = asked.threshold / rule.half / spread * (0.5 if asked.clipped else 1)
    rule.now.size_information += at.information * reach * reach
    rule.now.largest_prediction = max(rule.now.largest_prediction, fabs(guess.mean))


cdef bint confine(Rule rule, const double *row, forecast *guess) noexcept nogil:
    """The prior: a row's output is within a few ranges of the centre. False if it overflows."""
    cdef double kept
    cdef int _
    if rule.posterior.outgrown_by(row):
        if rule.now.batch_rows:
            merge(rule)
            redraw(rule)
        rule.posterior.fit_units(row)
        rule.now.batching = False
        refresh(rule)
    # In steps, since one step cannot shrink a variance by more than the precision of a double.
    for _ in range(32):
        rule.posterior.look(row, 1, guess)
        guess.variance = rule.posterior.select(row)
        if not 1e-200 < guess.variance < 1e200:
            break
        kept = max(REACH * REACH / guess.variance, 1e-12)
        if kept > 0.99:
            return True
        rule.posterior.update(
            guess.variance, (1 - kept) * (rule.centre - guess.mean) / guess.variance, kept
        )
    return False


cdef void merge(Rule rule) noexcept nogil:
    """Takes the batch in, and widens a posterior that it shows to be too sure. Redraw next."""
    cdef tallies *now = &rule.now
    cdef score_test test = rule.posterior.merge()
    # Within narrow bounds the size starts too small, and so does the scale of the earlier rows.
    if now.ends_norm > now.used:
        now.size_information *= 1 - 0.5 * now.batch_rows / now.used
    now.learnt += now.batch_leverage
    now.batch_rows = now.batch_leverage = 0
    cdef double excess = 0
    if test.mean > 0 and test.variance > 0:
        excess = judge_score(
            now, test.seen / test.mean, sqrt(test.variance) / test.mean,
            rule.posterior.most_dispersion(),
        )
    if excess:
        rule.posterior.widen(sqrt(excess))
        now.precision = max(now.precision / excess, 1.0)
        refresh(rule)
    limit_size(rule)


cdef void redraw(Rule rule) noexcept nogil:
    rule.posterior.redraw(channel_stream(rule.key, 1 + <uint64_t>rule.now.rows))


cdef bint limit_size(Rule rule) noexcept nogil:
    """Widens the posterior, and says so, if it is surer of the weights' size than bits can make it.

    Weights and noise that grow together leave the bits at a threshold of zero unchanged. So the
    size is told by each threshold's distance from zero, its reach, however far the prediction is.
    At a bound, the size is hard to tell from the scale, so the reach counts less or not at all.
    """
    if rule.now.clipped_rows < rule.posterior.dim or rule.posterior.dim > MOST_BATCHED:
        return False
    cdef double held = rule.posterior.select_size(), due = rule.now.size_information
    rule.now.clipped_rows, rule.now.size_information = 0, held if held < due else due
    if not SLACK * due + 1 < held < INFINITY:
        return False
    rule.posterior.update(held, 0, min(held / (due + 1), <double>WIDENING))
    return True


cdef void review(Rule rule) noexcept nogil:
    """Moves the scale, and brings the posterior in line with it. Refresh next."""
    cdef tallies *now = &rule.now
    cdef Py_ssize_t dim = rule.posterior.dim
    review_scale(now, dim)
    if now.scale > SLACK * now.assumed_scale:  # the rows so far were trusted too much
        rule.posterior.widen(now.scale / now.assumed_scale)
        now.assumed_scale = now.scale
    if not now.batch_rows and limit_size(rule):
        redraw(rule)
    now.batching = dim <= MOST_BATCHED and rule.posterior.collinearity() < MOST_COLLINEAR
