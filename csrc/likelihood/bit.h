/* The likelihood of one bit. */
#ifndef BINID_BIT_H
#define BINID_BIT_H

#include "special.h"

/* An outcome of probability p. Its log is exponent - log(divisor), which never underflows. */
typedef struct {
    vdouble probability, exponent, divisor;
    vdouble slope, curvature; /* the first derivative of log p, and minus the second */
} outcome;

/* The outcomes of probability F(-|z|) and F(|z|), each with derivatives in its own argument. */
typedef struct {
    outcome rare, common;
} outcomes;

INLINE outcomes outcomes_at(vdouble z, int logistic)
{
    vdouble size = vabs(z), zero = vsplat(0);
    if (logistic) {
        vdouble odds = vexp(-size), large = 1 / (1 + odds), small = odds * large;
        return (outcomes){{small, -size, 1 + odds, large, small * large},
                          {large, zero, 1 + odds, small, small * large}};
    }
    vdouble excess = vnormal_hazard_excess(size), hazard = size + excess;
    vdouble pdf = vnormal_pdf(z), small = pdf / hazard, divisor = 1 / (1 - small);
    vdouble slope = pdf * divisor;
    return (outcomes){{small, vnormal_log_pdf(z), hazard, hazard, hazard * excess},
                      {1 - small, zero, divisor, slope, slope * (slope + size)}};
}

INLINE outcome pick(outcomes both, vmask rare)
{
    return (outcome){vselect(rare, both.rare.probability, both.common.probability),
                     vselect(rare, both.rare.exponent, both.common.exponent),
                     vselect(rare, both.rare.divisor, both.common.divisor),
                     vselect(rare, both.rare.slope, both.common.slope),
                     vselect(rare, both.rare.curvature, both.common.curvature)};
}

/* The same outcome when its probability is chance + reach * p. */
INLINE outcome diluted(outcome pure, double chance, double reach)
{
    if (chance == 0) {
        pure.divisor *= 1 / reach;
        return pure;
    }
    vdouble probability = chance + reach * pure.probability, divisor = 1 / probability;
    vdouble share = reach * pure.probability * divisor, slope = share * pure.slope;
    return (outcome){probability, vsplat(0), divisor, slope,
                     share * pure.curvature - slope * pure.slope * chance * divisor};
}

#endif
