# The part of the rule that every row goes through, inline for the loops that call it.

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport uint64_t

from binid._stats.kalman cimport random_word
from binid.systems.online._bank cimport Bank
from binid.systems.online._checks cimport Checks
from binid.systems.online._posterior cimport Posterior, forecast, row_terms
from binid.systems.online._tallies cimport count_rows, count_streak, is_suspect, tallies
from binid.systems.online._worth cimport worth, worth_at
from binid.sensors._source cimport NO_ANSWER


cdef enum:
    # Offsets of a threshold from the prediction. They are spread evenly, since an error smaller
    # than the least of them goes unseen on samples that have little noise.
    PROBES = 16
    # The prior standard deviation of a row's output.
    REACH = 5
    # A prediction this many of its standard deviations beyond the range is surely outside.
    MARGIN = 3
    # An end can test the channel if it is this many predictive deviations from the prediction.
    TEST_MARGIN = 4
    # A clipped row is in doubt if its leverage is this many times the usual one.
    DOUBTFUL = 100
    # In halves of the range: no one row counts as further outside than this.
    FARTHEST = 100
    # The most that one row counts towards the scale, which a row of the usual loudness reaches.
    MOST_LEVER = 2


cdef enum Treatment:
    SILENT  # a row of zeros, which says nothing
    OUTSIDE  # surely beyond the range, where only a noise model could use its bit
    TEST  # asked at an end of the range, which a live channel is sure to follow
    NOVEL  # next to nothing is known of its output
    SINGLY  # its prediction is uncertain, so its bit is used at once
    BATCHED  # its prediction is good, so its bit can wait


cdef struct question:
    Treatment treatment
    double mean, variance, threshold
    # Which of the `usual` offsets: odd ones lie above the prediction, and even ones below.
    int probe
    bint clipped


@cython.final
cdef class Rule:
    cdef readonly Posterior posterior
    cdef readonly Bank bank
    cdef readonly Checks checks
    cdef tallies now
    cdef double low, high, centre, half
    cdef uint64_t key, sides
    cdef bint inverted, drift
    # What follows from `now`, kept for speed.
    cdef double batch_variance, inverse_scale, inverse_loudness
    cdef double most_information, most_progress, most_leverage
    # No probe of a prediction this near the centre reaches a bound, even by rounding.
    cdef double room
    cdef worth usual[PROBES]
    # The probes of 16 rows, from the row that is a multiple of 16.
    cdef uint64_t side_bits
    cdef long long sides_from

    cdef Rule finished(self)
    cdef void settle(self, const double *row, const question *asked, int bit) noexcept nogil
    cdef double ask_bank(self, const double *row) noexcept nogil
    cdef void tell_bank(
        self, const double *row, double asked, double applied, int bit
    ) noexcept nogil
    cdef bint is_narrow(self) noexcept nogil
    cdef int return_to_bank(self) except -1


cdef inline int probe_of(Rule rule, long long row) noexcept nogil:
    if row & ~15 != rule.sides_from:
        rule.sides_from = row & ~15
        rule.side_bits = random_word(rule.sides, row >> 4)
    return rule.side_bits >> 4 * (row & 15) & PROBES - 1


cdef inline bint can_wait(Rule rule, const forecast *guess) noexcept nogil:
    return 0 < guess.variance <= rule.batch_variance


cdef inline double threshold_at(
    Rule rule, double mean, int probe, double spread
) noexcept nogil:
    return (mean + rule.usual[probe].z * spread) * rule.half


cdef inline void pose(
    Rule rule, const double *row, const forecast *guess, question *asked
) noexcept nogil:
    """The threshold for a row, and how its bit will be used. Changes no state."""
    cdef double level, spread = rule.now.scale
    asked.probe = probe_of(rule, <long long>rule.now.rows)
    asked.treatment, asked.mean, asked.variance = BATCHED, guess.mean, guess.variance
    if not can_wait(rule, guess):
        if rule.posterior.outgrown_by(row):
            asked.treatment, asked.variance = NOVEL, INFINITY
        else:
            asked.variance = rule.posterior.select(row)
            asked.treatment = SINGLY if asked.variance < REACH * REACH else NOVEL
            if asked.variance < 1e-200:
                asked.treatment = SILENT
            elif not asked.variance < 1e200:
                asked.treatment = OUTSIDE
        spread = sqrt(spread * spread + asked.variance)
    cdef double beyond = fabs(asked.mean - rule.centre) - 1
    if beyond > 0 and asked.treatment != SILENT and beyond > MARGIN * sqrt(asked.variance):
        asked.treatment = OUTSIDE
    level = threshold_at(rule, asked.mean, asked.probe, spread)
    if asked.treatment == OUTSIDE or asked.treatment == NOVEL:
        level = INFINITY if asked.probe & 1 else -INFINITY
    elif is_suspect(&rule.now) and asked.treatment != SILENT and -beyond > TEST_MARGIN * spread:
        asked.treatment, level = TEST, rule.low if rule.now.last_bit else rule.high
    asked.clipped = not rule.low <= level <= rule.high
    asked.threshold = level
    if asked.clipped:
        asked.threshold = rule.low if level < rule.low else rule.high


cdef inline void weigh_scale(
    Rule rule, tallies *now, const worth *at, int bit, double leverage, double share
) noexcept nogil:
    """Adds a bit's evidence on the scale, which makes up `share` of the predictive variance."""
    # A row counts by its leverage: the density that matters is the one where weights are learnt.
    cdef double lever = min(leverage * (now.used * rule.inverse_loudness), <double>MOST_LEVER)
    now.used += 1
    now.scale_score += lever * share * at.scale_score[bit]
    now.scale_information += lever * share * share * at.scale_information
    now.progress += leverage * leverage
    now.exposure += leverage


cdef inline bint review_is_due(Rule rule, const tallies *now) noexcept nogil:
    return now.scale_information > rule.most_information or now.progress > rule.most_progress


cdef inline bint merge_is_due(Rule rule, const tallies *now) noexcept nogil:
    """When the batch adds half to the information, or holds half of all rows."""
    return now.batch_leverage > rule.most_leverage or 2 * now.batch_rows > now.used


cdef inline void count_response(tallies *now, const worth *probe, int bit) noexcept nogil:
    now.followed += probe.followed[bit]
    now.followed_norm += probe.square


cdef inline bint batch(
    Rule rule, tallies *now, const forecast *guess, const worth *at, double reach,
    int bit, row_terms *terms, Py_ssize_t i,
) noexcept nogil:
    """Gives a row's terms for the batch. `reach` is as in `limit_size`. True if work is due."""
    cdef double leverage = guess.variance * (rule.inverse_scale * rule.inverse_scale)
    cdef double weight = at.root * rule.inverse_scale
    weigh_scale(rule, now, at, bit, leverage, 1)
    now.size_information += (reach * weight) * (reach * weight)
    now.batch_rows += 1
    now.batch_leverage += leverage * at.information
    terms.roots[i], terms.scores[i] = weight, at.standard_score[bit]
    terms.shifts[i], terms.scale_scores[i] = weight * guess.shift, at.wide_scale_score[bit]
    return review_is_due(rule, now) or merge_is_due(rule, now)


cdef inline bint note(
    Rule rule, const question *asked, double shift, int bit, row_terms *terms,
    Py_ssize_t i,
) noexcept nogil:
    """Counts an answer, and gives the row's terms for the batch. True if `settle` is due."""
    cdef tallies *now = &rule.now
    cdef const worth *at = &rule.usual[asked.probe]
    cdef forecast guess = forecast(asked.mean, shift, asked.variance)
    cdef worth at_bound
    cdef double beyond = fabs(asked.mean - rule.centre) - 1, leverage, followed
    # Each CUSUM's allowance lies between the means of a sound and of a faulty channel, and nearer
    # to the first it acts sooner and errs more. A lower ceiling sees a channel revive sooner.
    cdef double failures_allowed = 0.2, most_deafness = 8
    cdef double inside_allowed = 0.7, surely_misplaced = 12
    terms.roots[i] = terms.scores[i] = terms.shifts[i] = terms.scale_scores[i] = 0
    if bit == NO_ANSWER:
        return False
    if asked.treatment == SILENT:
        now.answers += 1
        return False
    bit ^= rule.inverted
    count_rows(now, 1, bit)
    if asked.treatment == TEST:  # a deaf channel fails half of these, and a live one under a fifth
        now.deafness += bit == now.last_bit
        now.deafness = min(max(now.deafness - failures_allowed, 0.0), most_deafness)
        count_streak(now, bit)
        return False
    if asked.clipped:
        leverage = asked.variance / (asked.variance + now.scale * now.scale)
        if 0 < beyond < 2 * MARGIN * sqrt(asked.variance):
            if leverage * (now.used + now.rows / 16) > DOUBTFUL * rule.posterior.dim:
                now.doubts += now.rows
        if asked.treatment == OUTSIDE:
            followed = 1 - 2 * (bit ^ asked.probe & 1)
            now.ends_followed += followed
            now.ends_norm += 1
            now.distance += beyond if 0 < beyond < FARTHEST else FARTHEST
            # `followed` has the mean P(inside), which is at most 1/2 for a sound prediction.
            now.misplaced = max(now.misplaced + followed - inside_allowed, 0.0)
            return now.misplaced > surely_misplaced
        now.clipped_rows += 1
    count_response(now, at, bit)
    count_streak(now, bit)
    if asked.treatment == SINGLY and not asked.clipped:  # for the checks; it joins no batch
        terms.roots[i] = 1 / sqrt(asked.variance + now.scale * now.scale)
        terms.scores[i] = at.score[bit]
    if asked.treatment != BATCHED:
        return True
    if not asked.clipped:
        return batch(rule, now, &guess, at, asked.mean + at.z * now.scale, bit, terms, i)
    at_bound = worth_at((asked.threshold / rule.half - asked.mean) * rule.inverse_scale)
    if beyond > 0:  # its bit would blame the scale for an error in the weights' size
        at_bound.scale_score[0] = at_bound.scale_score[1] = at_bound.scale_information = 0
    return batch(rule, now, &guess, &at_bound, 0, bit, terms, i)
