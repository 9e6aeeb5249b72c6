/* The likelihood of one bit. */
#ifndef BINID_BIT_H
#define BINID_BIT_H

#define SPECIAL_MAY_FUSE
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

/* The costly parts of the likelihood for a batch of z. One short loop for each lets the processor
 * overlap many vectors, where one long loop would wait on its own results. */
enum { BATCH = 16 };
typedef struct {
    vdouble z[BATCH], decay[BATCH], excess[BATCH];
} tail_batch;

INLINE void fill_tails(tail_batch *batch, int count, int logistic)
{
    for (int i = 0; i < count; i++)
        batch->decay[i] = logistic ? vexp(-vabs(batch->z[i])) : vnormal_pdf(batch->z[i]);
    if (logistic) return;
    for (int i = 0; i < count; i++) batch->excess[i] = vnormal_hazard_excess(vabs(batch->z[i]));
}

INLINE outcomes outcomes_at(const tail_batch *batch, int i, int logistic)
{
    vdouble size = vabs(batch->z[i]), zero = vsplat(0);
    if (logistic) {
        vdouble odds = batch->decay[i], large = 1 / (1 + odds), small = odds * large;
        return (outcomes){{small, -size, 1 + odds, large, small * large},
                          {large, zero, 1 + odds, small, small * large}};
    }
    vdouble pdf = batch->decay[i], excess = batch->excess[i], hazard = size + excess;
    vdouble small = pdf / hazard, divisor = hazard / (hazard - pdf), slope = pdf * divisor;
    return (outcomes){{small, vnormal_log_pdf(size), hazard, hazard, hazard * excess},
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
