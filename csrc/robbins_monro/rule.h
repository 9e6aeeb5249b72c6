#ifndef BINID_ROBBINS_MONRO_RULE_H
#define BINID_ROBBINS_MONRO_RULE_H

#include "robbins_monro/kernels.h"
#include "simd.h"

/* Eq. (29) of Csáji and Weyer, which is (16) at a quantile of ½. `surprise` is quantile − bit. */
#define MOVED(iterate, step, surprise) ((iterate) + (step) * (surprise))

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

#define MANTISSA ((1ull << 52) - 1)

/* Whole numbers below 2^52 as integers and back, through the mantissa of 2^52. */
INLINE vword as_word(vdouble whole) { return (vword)(whole + 0x1p52) & MANTISSA; }
INLINE vdouble as_whole(vword word) { return (vdouble)(word | (vword)vsplat(0x1p52)) - 0x1p52; }

/* Appends the lowest `count` of `bits`, oldest first, to the recent ones and their streak. */
INLINE void note_bits(vdouble *recent, vdouble *streak, vdouble cap, vword bits, vword count)
{
    vword word = as_word(*recent) >> count | (bits << (WINDOW - count) & MANTISSA);
    /* Bit i is set if the i-th new bit differs from the one before it. */
    vdouble turns = as_whole(((word ^ word << 1) & MANTISSA) >> (WINDOW - count));
    vdouble last_turn = as_whole((vword)turns >> 52) - 1023;
    *recent = as_whole(word);
    *streak = vmin(as_whole(count) + vselect(turns > 0, -last_turn, *streak), cap);
}

/* The same for the channel whose first field is at `state`. */
INLINE void note_bits_one(double *state, uint64_t bits, int count)
{
    vdouble recent = vsplat(state[RECENT * LANES]), streak = vsplat(state[STREAK * LANES]);
    note_bits(&recent, &streak, vsplat(state[STREAK_CAP * LANES]), (vword){0} + bits,
              (vword){0} + count);
    state[RECENT * LANES] = recent[0], state[STREAK * LANES] = streak[0];
}

#endif
