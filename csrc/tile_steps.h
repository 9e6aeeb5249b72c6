/* What the kernels that take a tile share: finding state and keeping history. */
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
