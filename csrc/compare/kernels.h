/* The bits of a built-in sensor at thresholds that stay put. */
#ifndef BINID_COMPARE_H
#define BINID_COMPARE_H

#include "brackets.h"
#include "dispatch.h"

typedef struct {
    /* bits[step * bits_stride + lane] at thresholds[lane], with NO_ANSWER where that is NaN.
     * There are at most TILE_LANES lanes.
     * Returns how many are done, step by step: all, unless the sensor failed. */
    ptrdiff_t (*read)(const brackets *signal, ptrdiff_t steps, ptrdiff_t lanes,
                      const double *thresholds, int8_t *bits, ptrdiff_t bits_stride);
    /* Turns samples, and their mask in `upper`, into brackets, in whole vectors. */
    void (*open_gaps)(const double *samples, ptrdiff_t count, double *lower, double *upper);
} compare_kernels;

DECLARE_TABLES(compare)

#endif
