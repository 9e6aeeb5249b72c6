#ifndef BINID_ROBBINS_MONRO_RULE_H
#define BINID_ROBBINS_MONRO_RULE_H

#include "robbins_monro/kernels.h"
#include "simd.h"

/* Eq. (29) of Csáji and Weyer, which is (16) at a quantile of ½. `surprise` is quantile − bit. */
#define MOVED(iterate, step, surprise) ((iterate) + (step) * (surprise))

/* The step after `count` observations is the gain over this. */
INLINE double decay_one(double count, double power)
{
    return power == 1 ? count + 1 : power == 0 ? 1 : pow(count + 1, power);
}

/* As vbits, the lanes where that takes `pow`. */
INLINE int fractional(vdouble power) { return vbits((power != 0) & (power != 1)); }

/* The same for a vector, which is right in the `wanted` ones among its fractional lanes. */
INLINE vdouble decay(vdouble count, vdouble power, int wanted, known_power *known)
{
    vdouble divisor = count * power + 1;
    if (UNLIKELY(wanted))
        EACH_LANE(i)
            if (wanted >> i & 1) {
                if (count[i] != known->count || power[i] != known->power)
                    *known = (known_power){count[i], power[i], decay_one(count[i], power[i])};
                divisor[i] = known->result;
            }
    return divisor;
}

/* With the projection of eq. (30). */
INLINE double next_iterate_one(double iterate, double step, double surprise, double low,
                               double high)
{
    return vclamp(vsplat(MOVED(iterate, step, surprise)), vsplat(low), vsplat(high))[0];
}

#define MANTISSA ((1ull << 52) - 1)

/* Whole numbers below 2^52 as integers and back, through the mantissa of 2^52. */
INLINE vword as_word(vdouble whole) { return (vword)(whole + 0x1p52) & MANTISSA; }
INLINE vdouble as_whole(vword word) { return (vdouble)(word | (vword)vsplat(0x1p52)) - 0x1p52; }

/* Appends the lowest `taken` of `bits`, oldest first, to the recent ones and their streak. */
INLINE void note_bits(vdouble *recent, vdouble *streak, vword bits, vdouble taken)
{
    vword count = as_word(taken);
    vword word = as_word(*recent) >> count | (bits << (WINDOW - count) & MANTISSA);
    /* Bit i is set if the i-th new bit differs from the one before it. */
    vdouble turns = as_whole(((word ^ word << 1) & MANTISSA) >> (WINDOW - count));
    vdouble last_turn = as_whole((vword)turns >> 52) - 1023;
    *recent = as_whole(word);
    *streak = taken + vselect(turns > 0, -last_turn, *streak);
}

/* The same for the channel whose first field is at `state`, which sought `quantile`. */
INLINE void note_bits_one(double *state, uint64_t bits, int count, double quantile)
{
    vdouble recent = vsplat(state[RECENT * LANES]), streak = vsplat(state[STREAK * LANES]);
    note_bits(&recent, &streak, (vword){0} + bits, vsplat(count));
    state[RECENT * LANES] = recent[0], state[STREAK * LANES] = streak[0];
    state[LAST_QUANTILE * LANES] = quantile;
}

#endif
