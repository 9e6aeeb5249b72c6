/* Log-likelihoods of bits with P(1) = F(z), for an F of links.h. */
#ifndef BINID_LIKELIHOOD_H
#define BINID_LIKELIHOOD_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

/* Arrays are padded to a multiple of this, with entries that count for nothing. */
enum { PADDING = 8 };

typedef struct {
    /* The log-likelihood of single bits, and its slope and downward curvature in each z.
     * signs[i] is 1 for a one, -1 for a zero and 0 for no answer. */
    double (*score_bits)(int link, const double *z, const double *signs, ptrdiff_t count,
                         double *slopes, double *curvatures);
} likelihood_kernels;

DECLARE_TABLES(likelihood)

#endif
