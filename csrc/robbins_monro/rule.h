#ifndef BINID_ROBBINS_MONRO_RULE_H
#define BINID_ROBBINS_MONRO_RULE_H

#include "simd.h"

/* Eq. (29) of Csáji and Weyer, which is (16) at a quantile of ½. `surprise` is quantile − bit. */
#define MOVED(iterate, step, surprise) ((iterate) + (step) * (surprise))

/* Eq. (30). */
INLINE vdouble next_iterate(vdouble iterate, vdouble step, vdouble surprise, vdouble low,
                            vdouble high)
{
    return vclamp(MOVED(iterate, step, surprise), low, high);
}

INLINE double next_iterate_one(double iterate, double step, double surprise, double low,
                               double high)
{
    return next_iterate(vsplat(iterate), vsplat(step), vsplat(surprise), vsplat(low),
                        vsplat(high))[0];
}

#endif
