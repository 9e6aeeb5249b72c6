/* Counts of bits at rising levels, under P(1) = floor + (1 - floor - lapse) F(z). */
#ifndef BINID_RESPONSE_H
#define BINID_RESPONSE_H

#include <stddef.h>

#include "dispatch.h"

/* A floor and a lapse are "rates". These are their places in an array, and 1 << them in a set. */
enum { FLOOR, LAPSE };

/* The arrays are padded to a multiple of this, with entries that count for nothing. */
enum { PADDING = 8 };

typedef struct {
    double *levels, *ones, *zeros;
    ptrdiff_t count;
    double trials, control_ones, control_zeros; /* F is 0 at a control */
    int link;
    /* Outside this range of z the rarer outcome of F is too rare to count. */
    double certain[2];
    double rates[2];
    /* The log-probabilities of a zero and of a one where F is 0, and where it is 1. */
    double far_below[2], far_above[2];
} response_data;

/* z = height + slope * (level - pivot) */
typedef struct {
    double pivot, height, slope;
} response_line;

/* The gradient and the information matrices for (height, slope, floor, lapse). A matrix is its
 * lower triangle, row by row, so that the first three entries are those of the line alone. */
typedef struct {
    double log_likelihood, score[4], observed[10], expected[10];
} response_sums;

/* How much of response_sums to fill. Each includes those before it. */
enum { LINE_SUMS, WITH_LIKELIHOOD, WITH_RATES };

/* A row of a posterior's grid: curves of one slope, at pivot + each of the locations. */
typedef struct {
    double pivot, slope, *locations, *cells;
    ptrdiff_t count;
    double lowest, highest; /* the prior's range of locations */
    /* Results. The masses are multiples of exp(log_top), and `spread` is their mean distance. */
    double *masses, log_top, total, mean, spread;
} posterior_row;

/* Cells of a posterior, in each of which a quantity lies within about 1 / sharpness of a value. */
typedef struct {
    double *values, *sharpness, *masses;
    ptrdiff_t count;
} posterior_cells;

typedef struct {
    void (*sum)(const response_data *data, const response_line *line, int wanted,
                response_sums *sums);
    /* The log-likelihood and the expected information; each level's ones less their mean, and their
     * variance; and for each rate its score in standard errors, which says whether the counts may
     * ask for another. */
    void (*examine)(const response_data *data, const response_line *line, response_sums *sums,
                    double *residuals, double *variances, double *doubts);
    /* Fills a row from likelihoods to the power `weight`, integrated over the `free` rates. */
    void (*weigh_row)(const response_data *data, int free, double weight, posterior_row *row);
    /* The mass below `value` if `side` is 1, or above it if -1, and the density there. */
    double (*mass_beyond)(const posterior_cells *cells, double value, double side, double *density);
} response_kernels;

DECLARE_TABLES(response)

#endif
