/* Counting one block of bits, and the pairs of them that differ. A bit is a byte: 0, 1, or negative
 * for no answer. A pair is two successive answers, whatever gaps lie between them. */
#ifndef BINID_TALLY_H
#define BINID_TALLY_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

/* A tile has as many rows, in fours, as a counter of one byte can add up. */
enum { TILE_ROWS = 252, TILE_COLUMNS = 1024 };

typedef struct {
    int64_t answers, ones, rewards;
    int64_t unpaired; /* the answer that waits for its partner, or negative */
} tally;

/* Each kernel returns whether every byte was 0 or 1. Those for pairs add nothing otherwise. */
typedef struct {
    /* A block of one channel has at most `block` bits. One of pairs has a multiple of `vector`, and
     * no answer waits before it. */
    ptrdiff_t vector, block;
    int (*add_pairs)(const int8_t *bits, ptrdiff_t count, tally *total);
    int (*add_block)(const int8_t *bits, ptrdiff_t count, ptrdiff_t stride, tally *total);
    /* Column j of a tile goes to tallies[j]. A tile of pairs has a multiple of four rows, and is
     * refused if an answer waits. */
    int (*add_tile_of_pairs)(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns,
                             ptrdiff_t stride, tally *tallies);
    int (*add_tile)(const int8_t *bits, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t stride,
                    tally *tallies);
} tally_kernels;

DECLARE_TABLES(tally)

#endif
