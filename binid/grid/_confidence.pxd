# Robbins's confidence sequence for the chance of a 1. A chance p is ruled out once the likelihood
# of the bits under p falls to α times their likelihood under a prior fixed beforehand. For the
# true p that ever happens with probability at most α, by Ville's inequality.

from libc.math cimport INFINITY, exp, fabs, fmax, lgamma, log, log1p, sqrt


cdef struct Evidence:
    double ones, zeros
    # A chance whose log-likelihood is no more than this is ruled out.
    double cutoff


cdef inline double log_add(double a, double b) noexcept nogil:
    return fmax(a, b) + log1p(exp(-fabs(a - b)))


cdef inline double log_beta(double a, double b) noexcept nogil:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


cdef inline double under_beta(double ones, double zeros, double shape) noexcept nogil:
    """The log-likelihood under the prior Beta(shape, shape)."""
    return log_beta(ones + shape, zeros + shape) - log_beta(shape, shape)


cdef inline Evidence weigh(
    double ones, double zeros, double spread, double log_alpha
) noexcept nogil:
    """The sequence whose prior has ¾ of its mass about `spread` from ½, where it is sharpest."""
    cdef double near = log(0.75) + under_beta(ones, zeros, 0.125 / (spread * spread))
    cdef double far = log(0.25) + under_beta(ones, zeros, 0.5)
    return Evidence(ones, zeros, log_add(near, far) + log_alpha)


cdef inline Evidence mirrored(Evidence evidence) noexcept nogil:
    return Evidence(evidence.zeros, evidence.ones, evidence.cutoff)


cdef inline bint is_below(Evidence evidence, double chance) noexcept nogil:
    """Whether every chance from this one up is ruled out."""
    return (
        evidence.ones < chance * (evidence.ones + evidence.zeros)
        and evidence.ones * log(chance) + evidence.zeros * log1p(-chance) <= evidence.cutoff
    )


cdef inline double upper_limit(Evidence evidence) noexcept nogil:
    """The largest chance that is not ruled out."""
    if evidence.zeros == 0:
        return 1
    # The log-likelihood is concave in the log-odds, so Newton's steps from outside stay outside.
    cdef double count = evidence.ones + evidence.zeros
    cdef double odds = -evidence.cutoff / evidence.zeros, step = 1, chance = 1
    while step > 1e-3 / sqrt(count):
        chance = 1 / (1 + exp(-odds))
        step = (
            (evidence.cutoff - count * log(chance) + evidence.zeros * odds)
            / (count * chance - evidence.ones)
        )
        odds -= step
    return chance


cdef inline double lower_limit(Evidence evidence) noexcept nogil:
    return 1 - upper_limit(mirrored(evidence))


cdef inline double log_wealth(double hits, double misses) noexcept nogil:
    """The log of what a stake of 1 has become, spread over bets that hits outnumber misses.

    Bet k gets 1/((k + 1)(k + 2)) of it and is half as bold as the one before. The first is all but
    certain, for bits without noise, yet survives a miss. Those too timid to matter are written off.
    """
    cdef double total = -INFINITY, edge = 0.98, k = 0
    while edge * edge * (hits + misses) > 0.5:
        total = log_add(total, hits * log1p(edge) + misses * log1p(-edge) - log((k + 1) * (k + 2)))
        edge, k = edge / 2, k + 1
    return total
