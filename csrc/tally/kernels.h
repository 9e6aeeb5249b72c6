/* Counting bits, and the pairs of them that differ. A bit is a byte: 0, 1, or negative for no
 * answer. A pair is two successive answers, whatever gaps lie between them. */
#ifndef BINID_TALLY_H
#define BINID_TALLY_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

typedef struct {
    int64_t answers, ones, rewards;
    int64_t unpaired; /* the answer that waits for its partner, or negative */
} tally;

typedef struct {
    /* Adds column j of `bits` to tallies[j]. Returns the OR of all the bytes, which exceeds 1
     * unless each is 0 or 1. */
    int (*add)(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t row_stride,
               ptrdiff_t column_stride, tally *tallies);
} tally_kernels;

DECLARE_TABLES(tally)

#endif
