/* Where a run writes its history. */
#ifndef BINID_HISTORY_H
#define BINID_HISTORY_H

#include <stddef.h>
#include <stdint.h>

/* A row for every `every` steps; 0 keeps none. `low` and `high` may be NULL. */
typedef struct {
    double *thresholds, *values, *low, *high;
    int8_t *bits;
    ptrdiff_t channels;
    int64_t every;
} history_rows;

/* Where the history stands: the tile's next step to keep, and the row that it goes to. */
typedef struct {
    int64_t step, row;
} history_cursor;

#endif
