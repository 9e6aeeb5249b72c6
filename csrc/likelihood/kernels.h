/* Log-likelihoods of bits with P(1) = F(z), for an F of links.h. */
#ifndef BINID_LIKELIHOOD_H
#define BINID_LIKELIHOOD_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

/* Arrays are padded to a multiple of this, with entries that count for nothing. */
enum { PADDING = 8 };

/* Counts at each level, to be explained by P(1) = floor + (1 - floor - lapse) F(z). */
typedef struct {
    double *levels, *ones, *zeros;
    ptrdiff_t count;
    int link;
    /* Outside this range of z the rare outcome is too rare to count. */
    double certain[2];
    double floor, lapse;
    /* The log-probabilities of a zero and of a one where F is 0, and where it is 1. */
    double far_below[2], far_above[2];
} response_data;

/* z = height + slope * (level - pivot) */
typedef struct {
    double pivot, height, slope;
} response_line;

/* Entry k is a sum weighted by (level - pivot)^k: the gradient and the information matrices with
 * respect to (height, slope). */
typedef struct {
    double log_likelihood, score[2], observed[3], expected[3];
} response_sums;

typedef struct {
    /* The log-likelihood, the costliest sum, is left at 0 unless `with_likelihood`. */
    void (*sum_response)(const response_data *data, const response_line *line, int with_likelihood,
                         response_sums *sums);
    /* The log-likelihood of single bits, and its slope and downward curvature in each z.
     * signs[i] is 1 for a one, -1 for a zero and 0 for no answer. */
    double (*score_bits)(int link, const double *z, const double *signs, ptrdiff_t count,
                         double *slopes, double *curvatures);
} likelihood_kernels;

DECLARE_TABLES(likelihood)

#endif
