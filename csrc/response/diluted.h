/* What a floor and a lapse make of a link's outcomes. */
#ifndef BINID_DILUTED_H
#define BINID_DILUTED_H

#include "links.h"
#include "response/kernels.h"

/* The outcome `pure` when its probability is chance + reach * p. */
INLINE outcome diluted(outcome pure, int by_chance, vdouble chance, vdouble reach)
{
    if (!by_chance) {
        pure.probability *= reach, pure.divisor /= reach;
        return pure;
    }
    vdouble probability = chance + reach * pure.probability, divisor = 1 / probability;
    vdouble share = reach * pure.probability * divisor, slope = share * pure.slope;
    return (outcome){probability, vsplat(0), divisor, slope,
                     share * pure.curvature - slope * pure.slope * chance * divisor};
}

/* The first derivative of the counts' log-likelihood in P(1), minus the second, and its mean. */
typedef struct {
    vdouble score, observed, expected;
} chance_terms;

INLINE chance_terms in_chance(vdouble ones, vdouble zeros, outcome one, outcome zero)
{
    const vdouble least = vsplat(1e-50); /* keeps the squares finite */
    vdouble per_one = 1 / vmax(one.probability, least),
            per_zero = 1 / vmax(zero.probability, least);
    vdouble up = ones * per_one, down = zeros * per_zero;
    return (chance_terms){up - down, up * per_one + down * per_zero,
                          (ones + zeros) * per_one * per_zero};
}

#endif
