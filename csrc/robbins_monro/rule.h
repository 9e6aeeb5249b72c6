#ifndef BINID_ROBBINS_MONRO_RULE_H
#define BINID_ROBBINS_MONRO_RULE_H

#include "simd.h"

/* Eq. (29) of Csáji and Weyer, which is (16) at a quantile of ½. `surprise` is quantile − bit. */
#define MOVED(iterate, step, surprise) ((iterate) + (step) * (surprise))

/* The last power that was taken, since channels mostly ask for the same. */
typedef struct {
    double count, power, result;
} known_power;

/* The step after `count` observations is the gain over this, in the `wanted` lanes (as vbits). */
INLINE vdouble decay(vdouble count, vdouble power, int wanted, known_power *known)
{
    vdouble divisor = vselect(power == 0, vsplat(1), count + 1);
    if (UNLIKELY(wanted &= vbits((power != 0) & (power != 1))))
        EACH_LANE(i)
            if (wanted >> i & 1) {
                if (count[i] != known->count || power[i] != known->power)
                    *known = (known_power){count[i], power[i], pow(divisor[i], power[i])};
                divisor[i] = known->result;
            }
    return divisor;
}

INLINE double decay_one(double count, double power)
{
    return decay(vsplat(count), vsplat(power), 1, &(known_power){0})[0];
}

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
