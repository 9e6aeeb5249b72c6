# A likelihood-ratio test on batch means: do the later bits at a threshold agree with the earlier
# ones as well as independent bits would? Correlation and drift both make them agree less.

from libc.math cimport log
from libc.stdint cimport int64_t

cdef enum:
    # Logarithms are held as whole numbers, in units of 1/NAT, so that they add up exactly.
    NAT = 1 << 20
    # The rival to independence gives batch means this many times the variance. At about that, the
    # failures of a search reach δ; a smaller factor takes longer to rule out.
    INFLATION = 3
    # Log-odds for the rival. From UNSTEADY_ODDS on it is accepted: less flags more healthy
    # channels. From STEADY_ODDS down it is dismissed: lower misses less and takes more bits.
    UNSTEADY_ODDS = 4 * NAT
    STEADY_ODDS = -NAT
    # In nats: odds that no later bits undo, and that can still be summed.
    CERTAIN = 1 << 20


cdef inline int64_t batch_log_odds(
    double earlier_answers, double earlier_ones, double answers, double ones
) noexcept nogil:
    """What one batch says for the rival, given the counts at its threshold before and after it."""
    cdef double size = answers - earlier_answers
    if size <= 0 or earlier_answers <= 0:
        return 0
    cdef double share = ones / answers, excess = ones - earlier_ones - size * share
    # For independent bits, `square` has the mean `freedom` and is no wider than such a χ². Bits
    # that nearly all agree say little, and count for that fraction of a degree of freedom.
    cdef double square = 4 * excess * excess * (answers - 1) / (size * earlier_answers)
    cdef double freedom = 4 * share * (1 - share)
    cdef double log_odds = (square * (1 - 1.0 / INFLATION) - freedom * log(INFLATION)) / 2
    return <int64_t>(NAT * max(min(log_odds, CERTAIN), -CERTAIN))
