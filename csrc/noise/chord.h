/* The random cells of simulated samples, measured from a chord. */
#ifndef BINID_NOISE_CHORD_H
#define BINID_NOISE_CHORD_H

#include "noise/kernels.h"
#include "simd.h"

/* Far more than the share of their terms that rounding can add to a few hundred operations. */
#define ROUNDING 0x1p-40

/* A cell's bits, set in the mantissa of this, add its number. Doubles near it are 1/16 apart. */
#define FIRST_CELL 0x1p48

/* The words of the vector at `lane`, with the cell of `time` lowest. */
INLINE vword draw_cells(const chord *line, ptrdiff_t lane, uint64_t time)
{
    vword words;
    memcpy(&words, line->streams + lane, sizeof words);
    words = UNMIXED_WORD(words, time / STEPS_PER_WORD);
    return MIX(words) >> time % STEPS_PER_WORD * 16;
}

/* By how many cells the lowest of `words` lie above the chord. They then move on a step. */
INLINE vdouble above_chord(const chord *line, ptrdiff_t lane, vword *words, vdouble threshold)
{
    vdouble cell = (vdouble)((*words & (uint16_t)CELL_MASK) | (vword)vsplat(FIRST_CELL));
    *words >>= 16;
    return vfma(-threshold, vload(line->slope + lane), cell - vload(line->offset + lane));
}

#endif
