/* What the kernels that take a tile share: finding state, reading bits and keeping history. */
#ifndef BINID_TILE_STEPS_H
#define BINID_TILE_STEPS_H

#include "simd.h"
#include "tile.h"

INLINE double *lane_state(double *state, ptrdiff_t lane, int fields)
{
    return state + (size_t)lane / LANES * LANES * fields + (size_t)lane % LANES;
}

#define FIELD(state, field) ((state) + (field) * LANES)

/* As vbits, the lanes of the vector at `lane` that are real channels. */
INLINE int real_lanes(const tile *work, ptrdiff_t lane)
{
    return (1 << (work->lanes - lane < WIDTH ? work->lanes - lane : WIDTH)) - 1;
}

static __attribute__((noinline, cold)) vmask resolve_lanes(const tile *work, ptrdiff_t step,
                                                           ptrdiff_t lane, int unsure,
                                                           vdouble threshold, vmask ones,
                                                           int *failed)
{
    EACH_LANE(i)
        if (unsure >> i & 1 && !*failed) {
            int bit = observe_one(&work->signal, step, lane + i, threshold[i]);
            *failed = bit == SENSOR_ERROR;
            ones[i] = -(bit == 1);
        }
    return ones;
}

/* The lanes whose sample is surely at or below its threshold, and in `sure` those where the bracket
 * decides either way. `signal` is a copy of the tile's, which the compiler can keep in registers.
 */
INLINE vmask bracketed(const brackets *signal, ptrdiff_t step, ptrdiff_t lane, vdouble threshold,
                       vmask *sure)
{
    ptrdiff_t at = step * signal->stride + lane;
    vmask ones = vload(signal->upper + at) <= threshold;
    *sure = ones | (vload(signal->lower + at) > threshold);
    return ones;
}

/* The bits of the `wanted` lanes. */
INLINE vmask observe(const tile *work, const brackets *signal, ptrdiff_t step, ptrdiff_t lane,
                     int wanted, vdouble threshold, int *failed)
{
    vmask sure, ones = bracketed(signal, step, lane, threshold, &sure);
    int unsure = ~vbits(sure) & wanted;
    if (UNLIKELY(unsure)) return resolve_lanes(work, step, lane, unsure, threshold, ones, failed);
    return ones;
}

/* The tile's answers as numbers, NO_ANSWER beyond its last channel. */
INLINE vdouble told_bits(const tile *work, ptrdiff_t lane)
{
    vdouble bits;
    if (lane + WIDTH <= work->lanes)
        EACH_LANE(i) bits[i] = work->bits[lane + i];
    else
        EACH_LANE(i) bits[i] = lane + i < work->lanes ? work->bits[lane + i] : NO_ANSWER;
    return bits;
}

INLINE history_cursor first_kept(const tile *work)
{
    int64_t every = work->history.every;
    if (!every) return (history_cursor){-1, 0};
    return (history_cursor){every - 1 - work->tick % every, work->tick / every};
}

/* Moves the cursor on, and returns the place in the history of the tile's lane 0. */
INLINE ptrdiff_t next_row(const tile *work, history_cursor *kept)
{
    kept->step += work->history.every;
    return kept->row++ * work->history.channels + work->channel;
}

INLINE void keep(const tile *work, ptrdiff_t at, double threshold, int bit, double value,
                 double low, double high)
{
    const history_rows *rows = &work->history;
    rows->thresholds[at] = threshold;
    rows->bits[at] = (int8_t)bit;
    rows->values[at] = value;
    if (rows->low) rows->low[at] = low, rows->high[at] = high;
}

#endif
