/* Simulated noise. The sample of a channel at a step is the noise's quantile at a uniform number U.
 * The top bits of U choose one of CELLS equally likely cells, whose ends bracket the sample. */
#ifndef BINID_NOISE_H
#define BINID_NOISE_H

#include <stddef.h>

#include "brackets.h"
#include "dispatch.h"
#include "random.h"

enum { CELL_BITS = 10, CELLS = 1 << CELL_BITS, STEPS_PER_WORD = 4 };

/* Four steps share a word, 16 bits each. The cell sits above four spare bits, where it is also the
 * offset in bytes of its pair of ends. */
#define CELL_MASK ((CELLS - 1) * 0x0010001000100010u)

static inline unsigned cell_at(uint64_t stream, int64_t time)
{
    uint64_t cells = random_word(stream, time / STEPS_PER_WORD) & CELL_MASK;
    return (uint16_t)(cells >> (time % STEPS_PER_WORD * 16)) / 16;
}

/* U in full, in (0, 1]: its cell, refined by a word from the far end of the stream. */
static inline double uniform_at(uint64_t stream, int64_t time, unsigned cell)
{
    return (cell + ((random_word(stream, ~(uint64_t)time) >> 11) + 1) * 0x1p-53) / CELLS;
}

/* [step * stride + lane], with a stride of 0 for what is constant in time. */
typedef struct {
    const double *data;
    ptrdiff_t stride;
} noise_field;

typedef struct {
    /* Brackets of value + scale × noise for `words` × STEPS_PER_WORD steps from word `first`.
     * `lanes` is 1 or a multiple of LANES, and is the stride of the output. A field of one lane
     * that is constant in time holds LANES copies. `cells` holds CELLS pairs of ends. */
    void (*bracket)(const double *cells, uint64_t key, uint64_t channel, ptrdiff_t lanes,
                    int64_t first, ptrdiff_t words, noise_field value, noise_field scale,
                    double *lower, double *upper);
    /* For one channel, the bits of as many steps: 1 in cells below `ones`, 0 from `zeros` on, and
     * 2 between them. */
    void (*classify)(uint64_t stream, int64_t first, ptrdiff_t words, int ones, int zeros,
                     int8_t *bits);
} noise_kernels;

DECLARE_TABLES(noise)

#endif
