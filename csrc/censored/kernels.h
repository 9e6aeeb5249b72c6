/* Log-likelihoods of bits, counts, intervals and exact values, for an F of links.h. */
#ifndef BINID_CENSORED_H
#define BINID_CENSORED_H

#include <stddef.h>

#include "dispatch.h"

/* Arrays are padded to a multiple of this, with entries that count for nothing. */
enum { PADDING = 8 };

/* The derivatives of each sample's log-likelihood l(z, h), where the sample lies between z - h and
 * z + h in units of the noise's scale. Both z and h are proportional to the precision. */
typedef struct {
    double *slope, *curvature; /* l_z and -l_zz */
    double *widening;          /* h l_h */
    double *shift;             /* -h l_zh / curvature */
    double *stiffness;         /* -h^2 l_hh, less the curvature times the square of the shift */
} sample_terms;

typedef struct {
    /* The log-likelihood of single bits, and its slope and downward curvature in each z.
     * signs[i] is 1 for a one, -1 for a zero and 0 for no answer. */
    double (*score_bits)(int link, const double *z, const double *signs, ptrdiff_t count,
                         double *slopes, double *curvatures);
    /* Sets the slope and curvature of `ones` and `zeros` at each z. */
    double (*score_counts)(int link, const double *z, const double *ones, const double *zeros,
                           ptrdiff_t count, const sample_terms *terms);
    /* Sets the terms where h = precision * half_width is at least 0, and clears the last three
     * elsewhere. A width of 0 is an exact value, whose likelihood is its density. */
    double (*score_intervals)(int link, const double *z, const double *half_widths,
                              double precision, ptrdiff_t count, const sample_terms *terms);
} censored_kernels;

DECLARE_TABLES(censored)

#endif
