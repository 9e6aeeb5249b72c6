# What `SelfTuningRegression` counts beside its belief, and the noise's scale that follows from it.

from libc.math cimport sqrt


cdef enum:
    # Once log(scale) has this precision, thresholds close in on the prediction, as n^(-1/3).
    SETTLED = 24
    # Far enough beyond the range to be reported as such.
    WIDEST_SCALE = 16


# The names are those of a saved state.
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


cdef inline void count_rows(tallies *now, Py_ssize_t rows, Py_ssize_t ones) noexcept nogil:
    now.answers += rows
    now.rows += rows
    now.ones += ones


cdef inline double usual_pull(const tallies *now) noexcept nogil:
    """By how much batches pull harder than independent bits would, if they surely do."""
    cdef bint sure = now.pulled > 1.2 * now.pull_due + 3 * sqrt(now.pull_variance)
    return now.pulled / now.pull_due if sure else 1


cdef inline double judge_pull(
    tallies *now, double pull, double deviation, double ceiling
) noexcept nogil:
    """Counts a batch's pull, in multiples of its due. Returns its excess if implausible, or 0.

    Correlated noise makes every batch pull hard. Were that taken for a change of the system, the
    belief would forget ever faster and end up following the noise. So the usual pull is
    allowed for, up to the `ceiling` that the noise could explain.
    """
    cdef double usual = min(usual_pull(now), ceiling), excess = pull / usual
    cdef double plausible = 2 + 8 * deviation, weight = 1 / (deviation * deviation)
    now.excess = 0.6 * now.excess + min(excess, 3 * plausible) - 1.5
    now.excess_variance = 0.36 * now.excess_variance + deviation * deviation
    now.pulled = 0.92 * now.pulled + weight * usual * min(excess, plausible)
    now.pull_due = 0.92 * now.pull_due + weight
    now.pull_variance = 0.92 * 0.92 * now.pull_variance + weight
    return excess if excess > plausible else 0


cdef inline void review_scale(tallies *now, Py_ssize_t dim) noexcept nogil:
    """One Kalman step of log(scale), which may drift while the weights are still being found."""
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
    now.scale = min(max(now.scale, least), <double>WIDEST_SCALE)
    now.doubts *= 0.7
    now.usual_loudness = (
        (dim * now.usual_loudness + min(now.used * now.progress, 30 * dim * now.exposure))
        / (dim + now.exposure)
    )
    now.score = now.information = now.progress = now.exposure = now.largest_prediction = 0

    now.assumed_scale += (now.scale - now.assumed_scale) * now.learnt / (now.learnt + dim)
    now.learnt = 0
