/* The unit of work of an estimator that moves one threshold per channel. */
#ifndef BINID_TILE_H
#define BINID_TILE_H

#include "brackets.h"
#include "history.h"

/* Fields that every such estimator has, at the start of its own. */
enum { THRESHOLD, COUNT, INVERTED, FINISHED, COMMON_FIELDS };

typedef struct {
    /* State of the tile's first group. Field f of lane i in a group is at [f * LANES + i]. */
    double *state;
    ptrdiff_t channel, lanes, steps;
    int64_t tick; /* steps that the estimator took before this tile */
    /* Either one step of answers, with the thresholds really applied if they differ... */
    const int8_t *bits;
    const double *applied;
    /* ...or, when `bits` is NULL, many steps of a built-in sensor. */
    brackets signal;
    history_rows history;
    int64_t *finish; /* raised to the steps taken when a channel finishes */
} tile;

#endif
