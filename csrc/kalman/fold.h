/* A sum over eight lanes that is the same on every instruction set. */
#ifndef BINID_FOLD_H
#define BINID_FOLD_H

#include "simd.h"

enum { VECTORS = 8 / WIDTH };

/* Folds the upper half of the lanes onto the lower, and again. */
INLINE double fold(const vdouble vectors[VECTORS])
{
    typedef double pair __attribute__((vector_size(16)));
    pair pairs[4];
    memcpy(pairs, vectors, sizeof pairs);
    pair sums = (pairs[0] + pairs[2]) + (pairs[1] + pairs[3]);
    return sums[0] + sums[1];
}

#endif
