/* Log-likelihoods of samples that say more than one bit: counts, intervals and exact values.
 * Single bits are likelihood/kernels.h's, whose padding these arrays share. */
#ifndef BINID_CENSORED_H
#define BINID_CENSORED_H

#include <stddef.h>

#include "dispatch.h"

/* The derivatives of each sample's log-likelihood l(z, h), where the sample lies between z - h and
 * z + h in units of the noise's scale. Both z and h are proportional to the precision. */
typedef struct {
    double *slope, *curvature; /* l_z and -l_zz */
    double *widening;          /* h l_h */
    double *shift;             /* -h l_zh / curvature */
    double *stiffness;         /* -h^2 l_hh, less the curvature times the square of the shift */
} sample_terms;

typedef struct {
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
