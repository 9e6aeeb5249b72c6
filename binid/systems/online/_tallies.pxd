# What `SelfTuningRegression` counts beside its posterior, and the noise's scale that follows.

from libc.math cimport sqrt


cdef enum:
    # Once log(scale) has this precision, thresholds close in on the prediction, as n^(-1/3).
    SETTLED = 24
    # Far enough beyond the range to be reported as such.
    WIDEST_SCALE = 16
    # After so many equal bits, which is one row in 64, an end of the range tests the channel.
    SUSPECT_STREAK = 6
    MOST_TESTS = 12


# The names are those of a saved state.
cdef struct tallies:
    double answers, rows, used, ones
    # Whether the bank takes the rows, and whether a threshold was somebody else's, so it stays.
    double banked, given
    # The mean log₂ of the power of the bank's rows, over the last few and over many.
    double recent_power, usual_power
    # The last bit, how many in a row were equal, and a CUSUM of the tests that the channel failed.
    long long last_bit, streak
    double deafness
    double scale
    # The inverse variance of log(scale), and the evidence on it since the last review.
    double precision, scale_score, scale_information, progress
    # The scale at which the posterior took in its information, and how much has come since.
    double assumed_scale, learnt
    double largest_prediction
    # A row's loudness is its leverage times the rows used. This is the loudness of those that
    # teach the most, and the leverage that has come since it was set.
    double usual_loudness, exposure
    # What the thresholds' own sizes have told of the weights' common size, and the rows used
    # at a bound since that was last checked.
    double size_information, clipped_rows
    double batching, batch_rows, batch_leverage
    # Σ ±w and Σ w², with + where the bit followed the side: inside the range, and at its ends.
    double followed, followed_norm, ends_followed, ends_norm
    # Whether the bank had already shown that the bits follow the threshold.
    double responded
    # Over the rows left out: their distance from the range, and a CUSUM of their being inside it.
    double distance, misplaced
    # Rows that may or may not be in range, counted by their position and faded by reviews.
    double doubts
    # By how much the latest batches' squared scores exceed 1.5 times their due, and its variance.
    double excess, excess_variance
    # The same over a longer past: Σ w × square over its due, Σ w, and the first sum's variance.
    double dispersion_sum, dispersion_weight, dispersion_variance


cdef inline Py_ssize_t longest_opening(Py_ssize_t dim) noexcept nogil:
    """The most rows before the bank hands over. More are safer, and slow a short run."""
    return 300 + 30 * dim


cdef inline void count_rows(tallies *now, Py_ssize_t rows, Py_ssize_t ones) noexcept nogil:
    now.answers += rows
    now.rows += rows
    now.ones += ones


cdef inline bint is_suspect(const tallies *now) noexcept nogil:
    return SUSPECT_STREAK <= now.streak < SUSPECT_STREAK + MOST_TESTS


cdef inline void count_streak(tallies *now, int bit) noexcept nogil:
    now.streak, now.last_bit = (now.streak & -(bit == now.last_bit)) + 1, bit


cdef inline double usual_dispersion(const tallies *now) noexcept nogil:
    """By how much the batches' squared scores exceed those of independent bits, if surely."""
    cdef double by_chance = 1.2 * now.dispersion_weight + 3 * sqrt(now.dispersion_variance)
    return now.dispersion_sum / now.dispersion_weight if now.dispersion_sum > by_chance else 1


cdef inline double judge_score(
    tallies *now, double square, double deviation, double ceiling
) noexcept nogil:
    """Counts a batch's squared score over its due. Returns its excess if implausible, or 0.

    Correlated noise makes every score large. Were that taken for a change of the system, the
    posterior would forget ever faster and end up following the noise. So the usual dispersion is
    allowed for, up to the `ceiling` that the noise could explain.
    """
    # What each batch keeps of the two sums: less shows a change sooner, and chance more often.
    cdef double brief = 0.6, lasting = 0.92
    cdef double usual = min(usual_dispersion(now), ceiling), excess = square / usual
    cdef double plausible = 2 + 8 * deviation, weight = 1 / (deviation * deviation)
    now.excess = brief * now.excess + min(excess, 3 * plausible) - 1.5
    now.excess_variance = brief * brief * now.excess_variance + deviation * deviation
    now.dispersion_sum = lasting * now.dispersion_sum + weight * usual * min(excess, plausible)
    now.dispersion_weight = lasting * now.dispersion_weight + weight
    now.dispersion_variance = lasting * lasting * now.dispersion_variance + weight
    return excess if excess > plausible else 0


cdef inline void review_scale(tallies *now, Py_ssize_t dim) noexcept nogil:
    """One Kalman step of log(scale), which may drift while the weights are still being found."""
    # What each review keeps of the precision and of the doubts; less follows faster.
    cdef double kept = 0.9, fading = 0.7
    # The most that one review multiplies the scale by, and the most that it divides it by.
    cdef double most_rise = 2.5, most_fall = 3
    # It keeps above this share of the posterior's, or a lull would leave it too small for the rows
    # that follow. No row counts as louder than this many times the number of weights.
    cdef double least_share = 0.15, loudest = 30
    cdef double drift = now.progress / dim
    cdef double doubt = 1 / (kept * now.precision) + drift * drift, miss, limit
    if now.scale_information > 0:
        miss = now.scale_score / now.scale_information
        limit = 6 if now.precision < SETTLED else 12  # of χ², for a scale that has jumped
        if miss * miss > limit * (doubt + 1 / now.scale_information):
            doubt = miss * miss
    now.precision = 1 / min(doubt, 1.0) + now.scale_information
    # The chance of following the side is linear in the density, which is 1 / scale.
    now.scale /= min(max(1 - now.scale_score / now.precision, 1 / most_rise), most_fall)
    cdef double least = max(least_share * now.assumed_scale, 1e-13 * now.largest_prediction, 1e-40)
    now.scale = min(max(now.scale, least), <double>WIDEST_SCALE)
    now.doubts *= fading
    now.usual_loudness = (
        (dim * now.usual_loudness + min(now.used * now.progress, loudest * dim * now.exposure))
        / (dim + now.exposure)
    )
    now.scale_score = now.scale_information = now.progress = now.exposure = 0
    now.largest_prediction = 0

    now.assumed_scale += (now.scale - now.assumed_scale) * now.learnt / (now.learnt + dim)
    now.learnt = 0
